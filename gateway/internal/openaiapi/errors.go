package openaiapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/model"
)

// An errorBody is an error as OpenAI's clients read it, in an answer or in a stream.
type errorBody struct {
	Error struct {
		Message    string  `json:"message"`
		Type       string  `json:"type"`
		Param      *string `json:"param"`
		Code       string  `json:"code"`
		NotStarted bool    `json:"not_started,omitempty"`
	} `json:"error"`
}

func errorBodyOf(problem door.Problem) (body errorBody) {
	e := &body.Error
	e.Message = cmp.Or(problem.Detail, problem.Code)
	e.Type = typeOf(problem.Status)
	e.Code = cmp.Or(problem.Details[model.CodeDetail], strings.ToLower(problem.Code))
	e.NotStarted = problem.NotStarted
	if param, given := problem.Details[model.ParamDetail]; given {
		e.Param = &param
	}
	return body
}

func typeOf(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status >= http.StatusInternalServerError:
		return "server_error"
	default:
		return "invalid_request_error"
	}
}
