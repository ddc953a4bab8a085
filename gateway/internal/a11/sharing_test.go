package a11_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestCallsTakeTheirCallersShare(t *testing.T) {
	t.Parallel()
	url, _ := serve(t, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ada", Key: "ada-key", MaxOpen: 2}}})
	c := dial(t, url, "X-Api-Key", "ada-key")
	c.begin(action("a", "__ping")) // it waits for its input
	check.Fails(t, c.run(action("b", "__ping")), mesh.ResourceExhausted, "max_open")
}

func TestTheInputOfAllConnectionsSharesTheMemory(t *testing.T) {
	t.Parallel()
	url, _ := serve(t, gateway.Config{MemoryBytes: 3 << 20, IdleTimeout: time.Second}, append(samples.Bindings(), newHolder().binding())...)
	first := dial(t, url)
	first.begin(action("a", "hold")) // so that it is not idle
	first.send(piece("later#data", 0, mesh.TypeBytes, make([]byte, 1<<20)))
	check.OK(t, first.run(action("b", "upper"), only("b#text", mesh.TypeText, "x")))

	second := dial(t, url)
	check.OK(t, second.run(action("a", "upper"), only("a#text", mesh.TypeText, "small")))
	second.begin(action("b", "hold"))
	go first.socket.Read(first.ctx) //nolint:errcheck // it answers pings
	go flood(second, "later#data", 1)
	check.Fails(t, second.ended(), mesh.ResourceExhausted, "memory for requests and results is in use")
}

func TestAValueTakesTheRoomOfAClientThatStalls(t *testing.T) {
	t.Parallel()
	const size = 12 << 20 // more than the sockets take
	url, _ := serve(t, gateway.Config{MemoryBytes: 6 * size}, mesh.Func("large", func(context.Context, none) (string, error) {
		return strings.Repeat("a", size), nil
	}))
	stalled := dial(t, url)
	stalled.begin(action("a", "large"))
	stalled.until(stalled.packets.Pending)
	c := dial(t, url)
	check.OK(t, c.run(action("a", "large")))
	check.Equal(t, len(c.node("a#output").values[0].Data), size)
	var err error
	for err == nil {
		_, _, err = stalled.socket.Read(stalled.ctx)
	}
	check.OK(t, stalled.ctx.Err())
}
