package door

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestErrorsBecomeProblems(t *testing.T) {
	for _, c := range []struct {
		err  error
		want Problem
	}{
		{errors.New("odd"), Problem{Code: "UNKNOWN", Status: 500, Detail: "odd"}},
		{context.DeadlineExceeded, Problem{Code: "DEADLINE_EXCEEDED", Status: 504, Detail: "context deadline exceeded"}},
		{Refuse(mesh.NotFound, "no %s", "maps"), Problem{Code: "NOT_FOUND", Status: 404, Detail: "no maps", NotStarted: true}},
		{WithStatus(413, mesh.Errorf(mesh.ResourceExhausted, "large")), Problem{Code: "RESOURCE_EXHAUSTED", Status: 413, Detail: "large"}},
	} {
		check.Equal(t, ProblemOf(c.err), c.want)
	}
	check.Equal(t, ProblemOf(fmt.Errorf("upload: %w", TooLarge(1))).Status, 413)
	check.Equal(t, ProblemOrNil(nil), nil)
}

func TestAnErrorSaysWhenToTryAgain(t *testing.T) {
	for wait, header := range map[string]string{"1.2s": "2", "1ms": "1", "-1s": "", "soon": ""} {
		w := httptest.NewRecorder()
		WriteError(w, &mesh.Error{Code: mesh.ResourceExhausted, Message: "busy", Details: map[string]string{"retry_after": wait}})
		check.Equal(t, w.Code, http.StatusTooManyRequests)
		check.Equal(t, w.Header().Get("Retry-After"), header)
	}
}

func TestAnAnswerThatIsNotJSONBecomesAnError(t *testing.T) {
	w := httptest.NewRecorder()
	WriteJSON(w, http.StatusOK, json.RawMessage("{"))
	check.Equal(t, w.Code, http.StatusInternalServerError)
	check.Contains(t, w.Body.String(), `"code":"INTERNAL"`)
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	core := offlineCore(t, Config{Limits: Limits{Body: 4}})
	for _, declared := range []int64{5, -1} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("12345"))
		r.ContentLength = declared
		_, err := core.ReadBody(httptest.NewRecorder(), r)
		check.Refused(t, err, mesh.ResourceExhausted, "4 bytes")
	}
}
