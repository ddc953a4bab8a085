package openai

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/mesh"
)

// errorBytes is how much of an error's body is read.
const errorBytes = 64 << 10

// codes has the code for a server's HTTP status. Any other is INTERNAL.
var codes = map[int]mesh.Code{
	http.StatusBadRequest:            mesh.InvalidArgument,
	http.StatusRequestEntityTooLarge: mesh.InvalidArgument,
	http.StatusUnprocessableEntity:   mesh.InvalidArgument,
	http.StatusNotFound:              mesh.NotFound,
	http.StatusTooManyRequests:       mesh.ResourceExhausted,
	http.StatusNotImplemented:        mesh.Unimplemented,
	http.StatusBadGateway:            mesh.Unavailable,
	http.StatusServiceUnavailable:    mesh.Unavailable,
	http.StatusRequestTimeout:        mesh.DeadlineExceeded,
	http.StatusGatewayTimeout:        mesh.DeadlineExceeded,
}

// refusal returns the error for an answer whose status is not 200.
func (s *Server) refusal(status int, header http.Header, body []byte) error {
	err := s.failure(status, body)
	if seconds, bad := strconv.Atoi(header.Get("Retry-After")); bad == nil && seconds > 0 {
		err.Details["retry_after"] = (time.Duration(seconds) * time.Second).String()
	}
	return err
}

// failure reads an error, which is in the member "error" of body or is all of it. One
// within a stream has the status 0, and vLLM and llama.cpp then give theirs as its code.
func (s *Server) failure(status int, body []byte) *mesh.Error {
	problem := gjson.ParseBytes(body)
	if inner := problem.Get("error"); inner.Exists() {
		problem = inner
	}
	status = cmp.Or(status, int(problem.Get("code").Int()))
	err := &mesh.Error{Code: cmp.Or(codes[status], mesh.Internal), Details: map[string]string{}}
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		// It is not the caller's credential, and the server's words may quote a part of it.
		err.Message = fmt.Sprintf("the server of %q has refused the worker's key, with the status %d", s.Name, status)
		return err
	}
	reason := cmp.Or(problem.Get("message").Str, problem.Str, strings.TrimSpace(string(body)))
	if status != 0 {
		reason = fmt.Sprintf("%d %s", status, reason)
	}
	err.Message = fmt.Sprintf("the server of %q answers: %.2000s", s.Name, s.remote.Redact(reason))
	for detail, member := range map[string]string{model.CodeDetail: "code", model.ParamDetail: "param"} {
		if text := problem.Get(member).Str; text != "" {
			err.Details[detail] = fmt.Sprintf("%.200s", s.remote.Redact(text))
		}
	}
	return err
}

// malformed is the error for an answer that is not what the API describes.
func (s *Server) malformed(what string, data []byte) error {
	return mesh.Errorf(mesh.Internal, "the server of %q has sent %s: %.200q", s.Name, what, s.remote.Redact(string(data)))
}
