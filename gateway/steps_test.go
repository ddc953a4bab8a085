package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

var refund = mesh.Func("refund", func(ctx context.Context, _ none) (string, error) {
	amount, err := step.Wait[int](ctx, "amount", step.WithPrompt("How much?"))
	return fmt.Sprint("paid ", amount), err
}, mesh.WithSteps())

func TestAWaitIsAnsweredOverHTTPByItsOwner(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ann", Key: "a"}, {Name: "bob", Key: "b"}}}, refund)
	ann, bob := s.as("a"), s.as("b")
	id := ann.submit("refund", "{}")
	events := ann.events("GET /calls/"+id+"/events", "")
	check.Contains(t, events.until(`"kind":"step"`), `"prompt":"How much?"`)
	ann.do("GET /calls/"+id, "").is(http.StatusOK, `"waits":[{"name":"amount"`, `"schema":{"type":"integer"}`)

	signal := "POST /calls/" + id + "/signals/amount"
	bob.do(signal, "1").is(http.StatusNotFound)
	bob.do("GET /calls/"+id+"/steps", "").is(http.StatusNotFound)
	ann.do(signal, `"all"`).is(http.StatusBadRequest, "amount")
	ann.do(signal, `{`).is(http.StatusBadRequest, "not JSON")
	ann.do(signal, "12").is(http.StatusOK)
	ann.do(signal, "13").is(http.StatusConflict)
	check.Contains(t, events.until(`"type":"result"`), "paid 12")
	ann.do("GET /calls/"+id+"/steps", "").is(http.StatusOK, `"kind":"wait"`, `"ended"`)
}

func TestAModelAnswersAWaitThroughTheTaskTools(t *testing.T) {
	m := open(t, gateway.Config{}, refund).model("?include=refund")
	check.Equal(t, m.toolNames(), []string{"refund", "task_cancel", "task_result", "task_signal", "task_status"})
	task := fmt.Sprintf(`{"task_id":%q`, decode[map[string]string](t, m.structured("refund", "{}"))["task_id"])
	check.Contains(t, m.structured("task_result", task+`,"wait_seconds":300}`), `"prompt":"How much?"`)
	check.Contains(t, m.failure("task_signal", task+`,"name":"amount","value":"lots"}`), "INVALID_ARGUMENT")
	m.structured("task_signal", task+`,"name":"amount","value":"7"}`)
	check.Contains(t, m.structured("task_result", task+"}"), "paid 7")
}

func TestNoDoorGluesARetryToWhatItVoids(t *testing.T) {
	type in struct {
		Lines mesh.Writer[string] `json:"lines"`
	}
	var runs atomic.Int64
	read := make(chan none)
	s := open(t, gateway.Config{}, mesh.Func("draft", func(ctx context.Context, in in) (none, error) {
		if _, err := step.Run(ctx, "head", func(ctx context.Context) (bool, error) { return true, in.Lines.Put(ctx, "head") }); err != nil {
			return none{}, err
		}
		run := runs.Add(1)
		if err := in.Lines.Put(ctx, fmt.Sprint("body ", run)); err != nil || run == 2 {
			return none{}, err
		}
		<-read
		return none{}, errors.New("it broke")
	}, mesh.WithSteps()))
	s.do("POST /submit/draft?retries=many", "").is(http.StatusBadRequest, "retries")
	s.do("POST /submit/draft?at=2030-01-01T10:00:00", "").is(http.StatusBadRequest, "offset")
	later := decode[struct{ ID string }](t, s.do("POST /submit/draft?at=2130-01-01T10:00:00+02:00", "").is(http.StatusAccepted).body).ID
	s.do("GET /calls/"+later, "").is(http.StatusOK, `"dormant":true`, `"until":"2130-01-01T08:00:00`)

	id := decode[struct{ ID string }](t, s.do("POST /submit/draft?retries=1&backoff=1ms", "").is(http.StatusAccepted).body).ID
	result := make(chan answer)
	go func() { result <- s.do("GET /calls/"+id+"/result", "") }()
	events := s.events("GET /calls/"+id+"/events", "")
	events.until("body 1")
	close(read)
	check.Contains(t, events.until(`"kind":"rewind"`), `"kept":{"lines":1}`)
	check.Contains(t, events.next(), "body 2")
	check.Receive(t, result).is(http.StatusOK, `"lines":["head","body 2"]`)
}
