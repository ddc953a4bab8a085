package a2aapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// reasons are the errors of A2A that codes stand for. Any other is a server error.
var reasons = map[mesh.Code]error{
	mesh.InvalidArgument:  a2a.ErrInvalidParams,
	mesh.AlreadyExists:    a2a.ErrInvalidParams,
	mesh.NotFound:         a2a.ErrTaskNotFound,
	mesh.Unauthenticated:  a2a.ErrUnauthenticated,
	mesh.PermissionDenied: a2a.ErrUnauthorized,
	mesh.Internal:         a2a.ErrInternalError,
}

func refuse(reason error, format string, args ...any) error {
	return a2a.NewError(reason, fmt.Sprintf(format, args...))
}

// protocolError returns err as an error of A2A, with its code among the details.
func protocolError(err error) error {
	if _, already := errors.AsType[*a2a.Error](err); already || err == nil {
		return err
	}
	e := mesh.ErrorOf(err)
	return a2a.NewError(cmp.Or(reasons[e.Code], a2a.ErrServerError), e.Message).WithErrorInfoMeta(map[string]string{"code": e.Code.String()})
}

// refuseContentType answers a JSON-RPC request that is in some other format.
func refuseContentType(w http.ResponseWriter, sent string) {
	const contentTypeNotSupported = -32005
	door.WriteJSON(w, http.StatusOK, map[string]any{"jsonrpc": "2.0", "id": nil, "error": map[string]any{
		"code": contentTypeNotSupported, "message": fmt.Sprintf("the body must be JSON, and is %.140q", sent),
	}})
}

// An errorNamer names the event with which the SDK ends a failed HTTP+JSON stream.
// The JavaScript client passes over an error in an unnamed event, and ends as if all were well.
type errorNamer struct{ http.ResponseWriter }

// Write takes a whole line of the SDK.
func (n errorNamer) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte(`data: {"error":`)) {
		if _, err := io.WriteString(n.ResponseWriter, "event: error\n"); err != nil {
			return 0, err
		}
	}
	return n.ResponseWriter.Write(line)
}

func (n errorNamer) Flush() {
	_ = http.NewResponseController(n.ResponseWriter).Flush() // the next write reports it
}
