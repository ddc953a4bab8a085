//go:build unix

package faults

import (
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/transport"
)

func TestAStreamOutlivesALameDuck(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	c := process.StartCluster(t, 3, `lame_duck_grace_period: "100ms"`)
	connect(t, c.URL(), transport.Config{})
	leader := c.Leader("am_port_east")
	// The node that leaves leads the stream, and has both peers.
	other := c.Addrs[(leader+1)%3]
	urls, cfg := c.Addrs[leader]+","+other, transport.Config{Options: []nats.Option{nats.DontRandomize()}}
	serve(t, urls, cfg, samples.Bindings()...)
	stream := converse(t, caller(t, urls, cfg))
	c.Nodes[leader].Signal(syscall.SIGUSR2)
	check.Equal(t, c.Nodes[leader].Exit(), 0)
	stream.goesOn()
	newPeerCanCall(t, other)
	stream.endsExactly()
}
