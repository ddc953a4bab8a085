package a2aapi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/worker"
)

const params = "capabilities.extensions.0.params."

func TestCards(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	card, _ := c.card()
	card.has("skills.#.id", `["echo","fetch","relay","report","sha256","sleep","tick","upper","wordcount"]`, "securitySchemes", "",
		"supportedInterfaces.0.url", `"`+c.url+`/a2a"`, params+"skills.upper.input_schema.required", `["text"]`,
		params+"agents.clerk", `"`+c.url+`/agents/clerk/.well-known/agent-card.json"`)

	clerk := c.at("/agents/clerk")
	card, _ = clerk.card()
	card.has("name", `"clerk"`, "version", `"1.2.0"`, "description", `"Finds files."`, "skills.#.id", `["fetch"]`, "supportedInterfaces.0.url", `"`+clerk.url+`/a2a"`,
		params+"tools_used", `["grep"]`, params+"egress", `["example.com"]`, params+"workspace", "true", params+"skills.fetch.may_request_grant", "true",
		params+"skills.fetch.input_schema.properties.@keys", `["paths"]`, params+"skills.fetch.output_schema.properties.@keys", `["files"]`)
	clerk.send("upper", `{"text":"x"}`).fails(-32602, `no tool "upper"`)
	clerk.call("GetTask", named(c.send("upper", `{"text":"x"}`))).fails(-32001, "no task")
	_, status := c.at("/agents/nobody").card()
	check.Equal(t, status, http.StatusNotFound)
}

const asked = "result.task.status.message.parts.1.data."

func TestAWiderGrantIsAnsweredAtAnyReplica(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := f.replica(gateway.Config{}).at("/agents/clerk"), f.replica(gateway.Config{})
	paused := first.with(agent.GrantHeader, signedGrant(t, "a")).send("", `{"text":"a"},{"text":"b"},{"text":"c"},{"text":"d"}`).
		has(state, `"TASK_STATE_AUTH_REQUIRED"`, asked+"id", "1", asked+"read", `["b"]`, asked+"bucket", `"office"`)
	task, to := named(paused), `"taskId":`+paused.Get("result.task.id").Raw
	second.call("GetTask", task).has("result.status.state", `"TASK_STATE_AUTH_REQUIRED"`)
	second.call("ListTasks", `{"status":"TASK_STATE_AUTH_REQUIRED"}`).has("result.totalSize", "1")
	watch, _ := second.stream("SubscribeToTask", task)
	watch().has(state, `"TASK_STATE_AUTH_REQUIRED"`)

	grant := fmt.Sprintf(`{"data":{"id":1,"grant":%q}}`, signedGrant(t, "b"))
	for _, wrong := range []string{`{"text":"yes"}`, `{"data":{"id":1}}`, `{"data":{"id":2,"denial":"no"}}`, `{"data":{"id":1,"denial":"no","more":1}}`} {
		second.send("", wrong, to).fails(-32602, `{"id":1,"grant"`)
	}
	second.send("", grant, to, `"contextId":"other"`).fails(-32602, "of the context")
	second.send("", grant, to).has(state, `"TASK_STATE_AUTH_REQUIRED"`, asked+"id", "2")
	first.send("", grant, to).fails(-32602, `{"id":2,`)
	first.send("", `{"data":{"id":2,"denial":"private"}}`, to).has(asked+"id", "3")
	first.send("", `{"data":{"id":3,"grant":"forged"}}`, to).
		has(state, `"TASK_STATE_COMPLETED"`, firstParts+".#.text", `["file a","file b","PERMISSION_DENIED","PERMISSION_DENIED"]`, "result.task.artifacts.#", "1")
	first.send("", grant, to).fails(-32004, "not waiting")

	var last answer
	for event := watch(); event.Exists(); event = watch() {
		last = event
	}
	last.has(newState, `"TASK_STATE_COMPLETED"`)
}

func TestARequestThatNobodyAnswers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.AddWorker(worker.Config{}, agent.Tool(f.clerk("hasty", 50*time.Millisecond), mesh.Define[fetchIn, none]("snatch"), fetch))
	c := f.replica(gateway.Config{})
	task := c.start("snatch", `{"text":"a"}`)
	check.Eventually(t, "the tool gives up", func() bool { return c.call("GetTask", task).Get("result.status.state").Str == "TASK_STATE_COMPLETED" })
	c.call("GetTask", task).has("result.artifacts.0.parts.0.text", `"DEADLINE_EXCEEDED"`)

	task = named(c.send("fetch", `{"text":"a"}`).has(state, `"TASK_STATE_AUTH_REQUIRED"`))
	c.call("CancelTask", task).has("result.status.state", `"TASK_STATE_CANCELED"`)
	c.call("GetTask", task).has("result.status.state", `"TASK_STATE_CANCELED"`)
}
