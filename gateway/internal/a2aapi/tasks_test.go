package a2aapi_test

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func TestTheTypeScriptSDK(t *testing.T) {
	t.Parallel()
	script := check.NodeScript(t, "testdata/client.mjs")
	f := newFixture(t)
	cfg := gateway.Config{APIKeys: []gateway.APIKey{{Name: "ada", Key: "ada-key"}}}
	node := exec.CommandContext(check.Context(t), script[0], script[1], f.replica(cfg).url, f.replica(cfg).url, "ada-key", signedGrant(t, "a"))
	output, err := node.CombinedOutput()
	check.True(t, err == nil, "%v: %s", err, output)
	check.Contains(t, string(output), "JSONRPC passed", "HTTP+JSON passed")
}

func TestMessagesBecomeArgumentsAndOutputsArtifacts(t *testing.T) {
	t.Parallel()
	type pair struct {
		Kept    int64 `json:"kept"`
		Dropped int64 `json:"dropped"`
	}
	c := newFixture(t,
		mesh.Func("twice", func(_ context.Context, n int64) (pair, error) { return pair{n, n}, nil }, mesh.WithJSONField("kept", "n"), mesh.WithToolName("again")),
		mesh.Func("cut", func(ctx context.Context, in relayIn) (none, error) {
			err := in.Words.Put(ctx, "half")
			in.Words.Abort(mesh.Errorf(mesh.DataLoss, "the rest is lost"))
			return none{}, err
		}),
	).replica(gateway.Config{})

	c.send("upper", `{"data":{"text":"héllo"}}`).has(state, `"TASK_STATE_COMPLETED"`,
		"result.task.artifacts", `[{"artifactId":"result","name":"result","parts":[{"text":"HÉLLO","mediaType":"text/plain"}]}]`)
	c.send("upper", `{"text":"plain"}`).has(firstParts+".0.text", `"PLAIN"`)
	c.send("tick", `{"data":{"every":"0s"}},{"text":"3"}`).has(firstParts+".#.data", `[1,2,3]`)
	c.send("echo", `{"raw":"AAE=","mediaType":"image/png"},{"text":""},{"raw":"/w==","mediaType":"text/plain"}`).has(firstParts,
		`[{"raw":"AAE=","mediaType":"image/png"},{"text":"","mediaType":"text/plain"},{"raw":"/w==","mediaType":"text/plain"}]`)
	c.send("again", `{"data":{"input":9007199254740993}}`).has("result.task.artifacts.#.name", `["n"]`, firstParts+".0.data", "9007199254740993")
	c.send("cut", `{"data":{}}`).has(state, `"TASK_STATE_FAILED"`, firstParts+".0.text", `"half"`, "result.task.status.message.parts.1.data.code", `"DATA_LOSS"`)
	c.with("x-a11-deadline", "1").send("relay", "").has(state, `"TASK_STATE_FAILED"`, "result.task.status.message.parts.1.data.code", `"DEADLINE_EXCEEDED"`)

	keyed := c.with("Idempotency-Key", "k")
	check.Equal(t, named(keyed.send("upper", `{"text":"a"}`)), named(keyed.send("upper", `{"text":"a"}`).has(firstParts+".0.text", `"A"`)))
	keyed.call("SendMessage", `{"configuration":{"returnImmediately":true},`+message("upper", `{"text":"a"}`)[1:]).has(state, `"TASK_STATE_COMPLETED"`)
	repeated, _ := keyed.stream("SendStreamingMessage", message("upper", `{"text":"a"}`))
	repeated().has(state, `"TASK_STATE_COMPLETED"`, firstParts+".0.text", `"A"`)
	keyed.send("upper", `{"text":"b"}`).fails(-32602, "other inputs")
}

func TestBadRequestsMakeNoTask(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{MaxBody: 4096})
	for params, part := range map[string]string{
		`{}`: "needs a message",
		`{"message":{"messageId":"m","parts":[]}}`:                         "ROLE_USER",
		message("uper", `{"text":"x"}`):                                    `"upper"`,
		message("hidden", ""):                                              `no tool "hidden"`,
		message("", `{"text":"x"}`):                                        "metadata.skill",
		message("upper", `null`):                                           "malformed",
		message("upper", `{"data":{}}`):                                    `requires the input "text"`,
		message("upper", `{"data":{"txt":"x"}}`):                           `"txt"`,
		message("upper", `{"data":[]}`):                                    "must be a JSON object",
		message("upper", `{"data":{}},{"data":{}}`):                        "only one data part",
		message("upper", `{"text":"a"},{"text":"b"}`):                      "takes one value",
		message("upper", `{"raw":"/w=="}`):                                 "UTF-8",
		message("tick", `{"data":{"count":"x"}}`):                          `"count"`,
		message("relay", `{"text":"x"}`):                                   "no single input",
		message("relay", "", `"contextId":"`+strings.Repeat("c", 129)+`"`): "limit of 128",
	} {
		c.call("SendMessage", params).fails(-32602, part)
		next, _ := c.stream("SendStreamingMessage", params)
		next().fails(-32602, part)
	}
	c.send("upper", `{"url":"file:///notes.txt"}`).fails(-32005, "fetches no URL")
	c.with("A2A-Version", "").send("upper", `{"text":"x"}`).fails(-32009, "0.3")
	c.call("CreateTaskPushNotificationConfig", `{}`).fails(-32003, "")
	c.send("", `{"data":{}}`, `"taskId":"nope"`).fails(-32001, "no task")
	for _, method := range []string{"GetTask", "CancelTask"} {
		c.call(method, `{"id":"a.b >"}`).fails(-32001, "no task")
	}
	_, status := c.do(http.MethodPost, "/a2a", envelope("SendMessage", message("upper", `{"text":"`+strings.Repeat("x", 4096)+`"}`)))
	check.Equal(t, status, http.StatusRequestEntityTooLarge)
	c.call("ListTasks", `{}`).has("result.tasks", `[]`)
}

func TestATaskOutlivesItsReplica(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second := f.replica(gateway.Config{}), f.replica(gateway.Config{})
	next, _ := first.stream("SendStreamingMessage", message("relay", "", `"contextId":"talk"`))
	task := named(next().has(state, `"TASK_STATE_SUBMITTED"`))
	next().has(newState, `"TASK_STATE_WORKING"`)
	f.steps <- "one"
	next().has(newText, `"one"`, "result.artifactUpdate.append", "")
	check.OK(t, first.gateway.Close())
	next().fails(-32000, "shut down") // so that the stream does not look complete

	second.call("GetTask", task).has("result.status.state", `"TASK_STATE_WORKING"`, "result.contextId", `"talk"`, "result.artifacts.0.parts.#.text", `["one"]`)
	second.send("", `{"data":{}}`, `"taskId":`+task[6:len(task)-1]).fails(-32004, "not waiting")
	next, _ = second.stream("SubscribeToTask", task)
	next().has(firstParts+".#.text", `["one"]`)
	f.steps <- "two"
	next().has(newText, `"two"`, "result.artifactUpdate.append", "true")
	f.steps <- ""
	next().has("result.artifactUpdate.artifact.parts.0.data", "2", "result.artifactUpdate.lastChunk", "true")
	next().has(newState, `"TASK_STATE_COMPLETED"`)
	check.Equal(t, next().Raw, "")

	second.call("CancelTask", task).fails(-32002, "has finished")
	next, _ = second.stream("SubscribeToTask", task)
	next().fails(-32004, "has finished")
}

func TestOnlyACancelStopsATask(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	c := f.replica(gateway.Config{})
	next, leave := c.stream("SendStreamingMessage", message("relay", ""))
	task := named(next())
	next().has(newState, `"TASK_STATE_WORKING"`)
	leave()
	next, _ = c.stream("SubscribeToTask", task)
	next().has(state, `"TASK_STATE_WORKING"`)
	f.steps <- "still"
	next().has(newText, `"still"`)
	for range 2 {
		c.call("CancelTask", task).has("result.status.state", `"TASK_STATE_CANCELED"`)
	}
	check.Receive(t, f.cancelled)
	next().has(newState, `"TASK_STATE_CANCELED"`)
}

func TestANewAttemptVoidsAStream(t *testing.T) {
	t.Parallel()
	// The call can go back to the worker that is closing, and then waits for two leases.
	f := &fixture{Mesh: meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second}), t: t, steps: make(chan string, 2), cancelled: make(chan none, 2)}
	relay := mesh.Func("relay", f.relay, mesh.Idempotent())
	lost := f.AddWorker(worker.Config{}, relay)
	c := f.replica(gateway.Config{})
	next, _ := c.stream("SendStreamingMessage", message("", ""))
	task := named(next())
	next()
	f.steps <- "void"
	next().has(newText, `"void"`)
	f.AddWorker(worker.Config{}, relay)
	check.OK(t, lost.Close())
	next().fails(-32000, "attempt 2 has begun")

	next, _ = c.stream("SubscribeToTask", task)
	next().has(state, `"TASK_STATE_WORKING"`, "result.task.artifacts", "")
	f.steps <- "anew"
	next().has(newText, `"anew"`, "result.artifactUpdate.append", "")
}

func TestGatheredArtifactsAreBoundedAndStreamsAreNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	c := f.replica(gateway.Config{MaxResult: 1000})
	c.send("tick", `{"data":{"count":100,"every":"0s"}}`).fails(-32000, "limit of 1000 bytes")

	task := c.start("relay", "")
	for _, letter := range []string{"a", "b"} {
		f.steps <- strings.Repeat(letter, 600)
	}
	check.Eventually(t, "the task passes the limit", func() bool { return c.call("GetTask", task).Get("error").Exists() })
	next, _ := c.stream("SubscribeToTask", task)
	next().has(firstParts+".#", "1")
	next().has(newText, `"`+strings.Repeat("b", 600)+`"`, "result.artifactUpdate.append", "true")
}

func TestListTasks(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	var ids []string
	for i := range 3 {
		ids = append(ids, c.send("upper", fmt.Sprintf(`{"text":"t%d"}`, i), `"contextId":"talk"`).Get("result.task.id").Raw)
	}
	failed := c.send("report", "").Get("result.task.id").Raw

	page := c.call("ListTasks", `{"contextId":"talk","pageSize":2}`).has("result.tasks.#.id", "["+ids[2]+","+ids[1]+"]", "result.totalSize", "3", "result.tasks.0.artifacts", "")
	c.call("ListTasks", `{"contextId":"talk","includeArtifacts":true,"pageToken":`+page.Get("result.nextPageToken").Raw+`}`).
		has("result.tasks.#.artifacts.0.parts.0.text", `["T0"]`, "result.nextPageToken", `""`)
	c.call("ListTasks", `{"status":"TASK_STATE_FAILED"}`).has("result.tasks.#.id", "["+failed+"]")
	c.call("ListTasks", `{"contextId":`+failed+`}`).has("result.tasks.#.id", "["+failed+"]")
	c.call("ListTasks", `{"statusTimestampAfter":"`+time.Now().Add(time.Hour).Format(time.RFC3339)+`"}`).has("result.totalSize", "0")
	c.at("/agents/clerk").call("ListTasks", `{}`).has("result.totalSize", "0")
	c.call("ListTasks", `{"pageSize":101}`).fails(-32602, "1 to 100")
	c.call("ListTasks", `{"pageToken":"x"}`).fails(-32602, "pageToken")
	c.call("ListTasks", `{"status":"FAILED"}`).fails(-32602, `"FAILED"`)
	c.call("ListTasks", `{"status":null}`).has("result.totalSize", "4")
	for status, want := range map[string]string{"": "4", "TASK_STATE_UNSPECIFIED": "4", "TASK_STATE_FAILED": "1", "failed": ""} {
		listed, code := c.do(http.MethodGet, "/a2a/tasks?status="+status, "")
		listed.has("totalSize", want)
		check.Equal(t, code == http.StatusBadRequest, want == "")
	}
}
