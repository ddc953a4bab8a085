package a2aapi_test

import (
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/moving"
)

func TestAMoveIsInvisible(t *testing.T) {
	t.Parallel()
	c := (&fixture{Mesh: moving.Mesh(t), t: t}).replica(gateway.Config{})
	next, _ := c.stream("SendStreamingMessage", message("spell", `{"text":"a b c"}`))
	var words string
	var last answer
	for event := next(); event.Exists(); event = next() {
		if last = event; event.Get("result.artifactUpdate.artifact.name").Str == "words" {
			check.Equal(t, event.Get("result.artifactUpdate.append").Bool(), words != "")
			words += event.Get(newText).Str
		}
	}
	check.Equal(t, words, "abc")
	last.has(newState, `"TASK_STATE_COMPLETED"`)
}
