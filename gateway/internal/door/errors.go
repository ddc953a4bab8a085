package door

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// statuses is the table of errors. Any other code is 500.
var statuses = map[mesh.Code]int{
	mesh.OK:                 http.StatusOK,
	mesh.Canceled:           499,
	mesh.InvalidArgument:    http.StatusBadRequest,
	mesh.FailedPrecondition: http.StatusBadRequest,
	mesh.OutOfRange:         http.StatusBadRequest,
	mesh.Unauthenticated:    http.StatusUnauthorized,
	mesh.PermissionDenied:   http.StatusForbidden,
	mesh.NotFound:           http.StatusNotFound,
	mesh.AlreadyExists:      http.StatusConflict,
	mesh.Aborted:            http.StatusConflict,
	mesh.ResourceExhausted:  http.StatusTooManyRequests,
	mesh.Unimplemented:      http.StatusNotImplemented,
	mesh.Unavailable:        http.StatusServiceUnavailable,
	mesh.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// A Problem is an error as every door shows it in JSON.
type Problem struct {
	Code       string            `json:"code"`
	Status     int               `json:"status"`
	Detail     string            `json:"detail"`
	NotStarted bool              `json:"not_started,omitempty"`
	Details    map[string]string `json:"details,omitempty"`
}

// A statusError has an HTTP status that is more exact than that of its code.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// WithStatus gives err an HTTP status other than that of its code.
func WithStatus(status int, err error) error { return statusError{err, status} }

// ProblemOf describes err, which is not nil.
func ProblemOf(err error) Problem {
	e := mesh.ErrorOf(err)
	status, listed := statuses[e.Code]
	if exact, ok := errors.AsType[statusError](err); ok {
		status = exact.status
	} else if !listed {
		status = http.StatusInternalServerError
	}
	return Problem{Code: e.Code.String(), Status: status, Detail: e.Message, NotStarted: e.NotStarted, Details: e.Details}
}

// ProblemOrNil is [ProblemOf] for an err that may be nil.
func ProblemOrNil(err error) *Problem {
	if err == nil {
		return nil
	}
	return new(ProblemOf(err))
}

// Refuse returns an error that says that no handler ran.
func Refuse(code mesh.Code, format string, args ...any) error {
	return &mesh.Error{Code: code, Message: fmt.Sprintf(format, args...), NotStarted: true}
}

// TooLarge refuses a request that is over limit bytes.
func TooLarge(limit int64) error {
	return WithStatus(http.StatusRequestEntityTooLarge, Refuse(mesh.ResourceExhausted, "the request is over the gateway's limit of %d bytes", limit))
}

// WriteError answers a request with err.
func WriteError(w http.ResponseWriter, err error) {
	writeProblem(w, err, func(problem Problem) any { return problem })
}

// WordErrors gives the errors of all requests below a path the body that a protocol has
// for them, also where the core itself refuses a request. Only a [Mount] may call it.
func (c *Core) WordErrors(prefix string, body func(Problem) any) { c.wordings[prefix] = body }

func (c *Core) writeError(w http.ResponseWriter, r *http.Request, err error) {
	for prefix, body := range c.wordings {
		if strings.HasPrefix(r.URL.Path, prefix) {
			writeProblem(w, err, body)
			return
		}
	}
	WriteError(w, err)
}

func writeProblem(w http.ResponseWriter, err error, body func(Problem) any) {
	problem := ProblemOf(err)
	if problem.Status == http.StatusUnauthorized && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if wait, err := time.ParseDuration(problem.Details["retry_after"]); err == nil && wait > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	}
	WriteJSON(w, problem.Status, body(problem))
}

// WriteJSON answers a request with value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		WriteError(w, mesh.Errorf(mesh.Internal, "the answer cannot be written as JSON: %w", err))
		return
	}
	WritePieces(w, status, [][]byte{body})
}

// WritePieces answers a request with JSON that is in pieces.
func WritePieces(w http.ResponseWriter, status int, pieces [][]byte) {
	pieces = append(pieces, []byte("\n"))
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(SizeOf(pieces)))
	w.WriteHeader(status)
	_ = portjson.Verbatim(pieces...)(w) // the client may have left
}
