package a2aapi_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestTheGoSDKResubscribesToALargeTask(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads 50 MB of JSON")
	}
	t.Parallel()
	f, ctx := newFixture(t), check.Context(t)
	url := f.replica(gateway.Config{}).url + "/a2a"
	// JSON writes each < as six bytes, so these are over what the client reads as one event.
	const words = 8
	word := strings.Repeat("<", 256<<10)
	for _, binding := range []a2a.TransportProtocol{a2a.TransportProtocolJSONRPC, a2a.TransportProtocolHTTPJSON} {
		sdk, err := a2aclient.NewFromEndpoints(ctx, []*a2a.AgentInterface{a2a.NewAgentInterface(url, binding)})
		check.OK(t, err)
		for range words {
			f.steps <- word
		}
		request := &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser)}
		request.Message.Metadata = map[string]any{"skill": "relay"}
		var id a2a.TaskID
		sent := 0
		for event, err := range sdk.SendStreamingMessage(ctx, request) {
			check.OK(t, err)
			if id, sent = event.TaskInfo().TaskID, sent+wordsIn(event); sent == words {
				break
			}
		}

		var last a2a.Event
		resent := 0
		for event, err := range sdk.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: id}) {
			if check.OK(t, err); last == nil {
				f.steps <- ""
			}
			last, resent = event, resent+wordsIn(event)
		}
		check.Equal(t, resent, words)
		check.Equal(t, last.(*a2a.TaskStatusUpdateEvent).Status.State, a2a.TaskStateCompleted)
	}
}

func wordsIn(event a2a.Event) int {
	switch event := event.(type) {
	case *a2a.Task:
		if len(event.Artifacts) > 0 {
			return len(event.Artifacts[0].Parts)
		}
	case *a2a.TaskArtifactUpdateEvent:
		if event.Artifact.Name == "words" {
			return len(event.Artifact.Parts)
		}
	}
	return 0
}

func TestParamsCanBeLeftOut(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	bare := func(method string) answer {
		a, _ := c.do(http.MethodPost, "/a2a", ` {"jsonrpc":"2.0","id":1,"method":"`+method+`"}`)
		return a
	}
	bare("GetExtendedAgentCard").has("result.name", `"actionmesh"`)
	bare("ListTasks").has("result.tasks", "[]")
	bare("GetTask").fails(-32602, "the id of a task")
}

func TestJSONRPCTakesASlashAtTheEnd(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	a, _ := c.do(http.MethodPost, "/a2a/", envelope("SendMessage", message("upper", `{"text":"a"}`)))
	a.has(firstParts+".0.text", `"A"`)
}

func TestAnErrorInAnHTTPJSONStreamIsANamedEvent(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	response := c.open(http.MethodPost, "/a2a/message:stream", message("relay", ""))
	defer response.Body.Close()
	check.OK(t, c.gateway.Close())
	events, err := io.ReadAll(response.Body)
	check.OK(t, err)
	check.Contains(t, string(events), "\nevent: error\ndata: {\"error\":")
	check.Equal(t, strings.Count(string(events), "event:"), 1)
}
