package a2aapi_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

func TestAWaitIsInputRequired(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mesh.Func("book", func(ctx context.Context, _ none) (string, error) {
		city, err := step.Wait[string](ctx, "city", step.WithPrompt("Where to?"))
		if err != nil {
			return "", err
		}
		stay, err := step.Wait[map[string]int](ctx, "stay")
		return fmt.Sprint(city, " ", stay["nights"]), err
	}, mesh.WithSteps()))
	c, other := f.replica(gateway.Config{}), f.replica(gateway.Config{})
	const inputRequired = `"TASK_STATE_INPUT_REQUIRED"`
	asked := c.send("book", `{"data":{}}`).has(state, inputRequired, "result.task.status.message.parts.0.text", `"Where to?"`)
	other.call("GetTask", named(asked)).has("result.status.state", inputRequired, "result.status.message.parts.1.data.waits.0.name", `"city"`)
	other.call("ListTasks", `{"status":`+inputRequired+`}`).has("result.totalSize", "1")

	task := `"taskId":` + asked.Get("result.task.id").Raw
	other.send("", `{"text":"Oslo"}`, task).has(state, inputRequired, "result.task.status.message.parts.1.data.waits.0.name", `"stay"`)
	c.send("", `{"data":{"nights":"two"}}`, task).fails(-32602, "stay")
	c.send("", `{"data":{"nights":2}}`, task).has(state, `"TASK_STATE_COMPLETED"`, "result.task.artifacts.0.parts.0.text", `"Oslo 2"`)
}
