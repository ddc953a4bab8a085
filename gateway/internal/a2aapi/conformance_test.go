package a2aapi_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// These are the behaviours that A2A's compatibility kit asks for, beyond those of the other tests.

func TestAHandlerCanWriteItsOwnPartsAndMessages(t *testing.T) {
	t.Parallel()
	type request struct {
		ID      string                  `header:"x-a2a-message-id"`
		Port    string                  `json:"port"`
		File    mesh.Writer[mesh.Chunk] `json:"file"`
		Message mesh.Writer[mesh.Chunk] `json:"message"`
	}
	c := newFixture(t, mesh.Func("link", func(ctx context.Context, in request) (none, error) {
		out := map[string]mesh.Writer[mesh.Chunk]{"file": in.File, "message": in.Message}[in.Port]
		part := `{"url":"https://example.com/` + in.ID + `","filename":"a.txt"}`
		return none{}, out.Put(ctx, mesh.Chunk{Type: "application/vnd.actionmesh.a2a-part+json", Data: []byte(part)})
	})).replica(gateway.Config{})

	c.send("link", `{"text":"file"}`).has(firstParts+".0.url", `"https://example.com/m"`, firstParts+".0.filename", `"a.txt"`)
	c.send("link", `{"text":"message"}`).has("result.task", "", "result.message.role", `"ROLE_AGENT"`, "result.message.parts.0.filename", `"a.txt"`)
}

func TestEveryReaderOfATaskGetsTheSameMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	failed := f.replica(gateway.Config{}).send("report", "")
	f.replica(gateway.Config{}).call("GetTask", named(failed)).has("result.status.message", failed.Get("result.task.status.message").Raw)
}

func TestRefusalsArePlainErrors(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{}).with("Accept", "text/event-stream")
	finished := c.send("upper", `{"text":"a"}`)
	c.call("SubscribeToTask", named(finished)).fails(-32004, "has finished")
	_, status := c.do(http.MethodPost, "/a2a/tasks/"+finished.Get("result.task.id").Str+":subscribe", "")
	check.Equal(t, status, http.StatusBadRequest)
	refusal, _ := c.with("Content-Type", "text/xml").do(http.MethodPost, "/a2a", "<call/>")
	refusal.fails(-32005, "text/xml")
}

func TestACardThatStandsIsNotSentAgain(t *testing.T) {
	t.Parallel()
	c := newFixture(t).replica(gateway.Config{})
	first := c.open(http.MethodGet, "/.well-known/agent-card.json", "")
	check.OK(t, first.Body.Close())
	_, status := c.with("If-None-Match", first.Header.Get("ETag")).card()
	check.Equal(t, status, http.StatusNotModified)
}
