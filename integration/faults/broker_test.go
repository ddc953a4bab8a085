//go:build unix

package faults

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

func newPeerCanCall(t *testing.T, url string) {
	t.Helper()
	out, err := samples.Upper.Invoke(check.Context(t), caller(t, url, transport.Config{}), samples.UpperIn{Text: "new"})
	check.OK(t, err)
	check.Equal(t, out.Result, "NEW")
}

func TestAStreamOutlivesARestartOfTheOnlyBroker(t *testing.T) {
	t.Parallel()
	for _, onDisk := range []bool{false, true} {
		t.Run(fmt.Sprint("on disk ", onDisk), func(t *testing.T) {
			t.Parallel()
			c, cfg := process.StartCluster(t, 1, ""), transport.Config{FileStorage: onDisk}
			serve(t, c.URL(), cfg, samples.Bindings()...)
			stream := converse(t, caller(t, c.URL(), cfg))
			for range 2 {
				c.Restart(0)
				stream.goesOn()
			}
			newPeerCanCall(t, c.URL())
			stream.endsExactly()
		})
	}
}

func TestAStreamOutlivesTheLossOfOneNodeOfThree(t *testing.T) {
	if t.Parallel(); testing.Short() {
		t.Skip("it waits for elections")
	}
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := process.StartCluster(t, 3, "")
			connect(t, c.URL(), transport.Config{})
			leader := c.Leader("am_port_east")
			// The node that is lost leads the stream, and has the worker.
			other := c.Addrs[(leader+1)%3]
			serve(t, c.Addrs[leader]+","+other, transport.Config{Options: []nats.Option{nats.DontRandomize()}}, samples.Bindings()...)
			stream := converse(t, caller(t, other, transport.Config{}))
			c.Nodes[leader].Signal(signal)
			stream.goesOn()
			newPeerCanCall(t, other)
			c.Nodes[leader].Signal(syscall.SIGCONT)
			stream.endsExactly()
		})
	}
}

func TestAStreamOutlivesDroppedConnections(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{})
	toWorker, toCaller := proxyTo(t, m.URL()), proxyTo(t, m.URL())
	serve(t, toWorker.Addr(), transport.Config{}, samples.Bindings()...)
	stream := converse(t, caller(t, toCaller.Addr(), transport.Config{}))
	for range 3 {
		toWorker.Drop()
		stream.goesOn()
		toCaller.Drop()
		stream.goesOn()
	}
	stream.endsExactly()
}

func TestAWorkerThatIsSlowToReconnectIsNotReportedMissing(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	toWorker, pause := proxyTo(t, c.URL()), mesh.Define[none, none]("pause")
	serve(t, toWorker.Addr(), transport.Config{}, samples.Bindings()...)
	serve(t, c.URL(), transport.Config{}, pause.Bind(func(context.Context, none) (none, error) {
		time.Sleep(1500 * time.Millisecond) // far longer than it takes to report a missing worker
		return none{}, nil
	}))
	d := caller(t, c.URL(), transport.Config{})
	toWorker.Cut()
	c.Restart(0)
	call := samples.Upper.Start(ctx, d, samples.UpperIn{Text: "a"})
	_, err := pause.Invoke(ctx, d, none{})
	check.OK(t, err)
	toWorker.Mend()
	_, err = call.Wait(ctx)
	check.OK(t, err)
}

func TestCallsFailWhenTheBrokerStaysAway(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	serve(t, c.URL(), short, samples.Bindings()...)
	d := caller(t, c.URL(), short)
	stream := converse(t, d)
	c.Nodes[0].Kill()
	_, err := samples.Sleep.Invoke(ctx, d, samples.SleepIn{Duration: "0s"})
	check.Refused(t, err, mesh.Unavailable, "the connection to the broker is down")
	_, err = stream.call.Wait(ctx)
	check.Fails(t, err, mesh.Unavailable, "lost its connection to the broker")
	c.Restart(0)
	converse(t, d).endsExactly()
}
