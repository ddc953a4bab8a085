//go:build unix

package faults

import (
	"context"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/nats-io/nats.go/jetstream"
)

func TestAStreamThatJetStreamHoldsUpKeepsItsAttempts(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 500 * time.Millisecond})
	js, err := jetstream.New(connection.Bus(m.Connect()).NATS)
	check.OK(t, err)
	stream, err := js.Stream(ctx, "am_port_local")
	check.OK(t, err)
	working := stream.CachedInfo().Config
	deaf := working
	deaf.MaxMsgSize = 4 << 10 // its value does not fit, so each link stalls while both peers live
	say, attempts := mesh.Define[mesh.Writer[[]byte], none]("say", mesh.Resumable()), make(chan int, limit.Moves)
	m.AddWorker(worker.Config{}, say.Bind(func(ctx context.Context, out mesh.Writer[[]byte]) (none, error) {
		attempts <- mesh.FromContext(ctx).Attempt()
		return none{}, out.Put(ctx, make([]byte, 64<<10)) // a small first value would take core NATS
	}))
	_, err = js.UpdateStream(ctx, deaf)
	check.OK(t, err)
	values := 0
	call := say.Start(ctx, m, mesh.Each(func(context.Context, []byte) error {
		values++
		return nil
	}))
	for check.Receive(t, attempts) <= limit.Attempts {
	}
	_, err = js.UpdateStream(ctx, working)
	check.OK(t, err)
	_, err = call.Wait(ctx)
	check.OK(t, err)
	check.Equal(t, values, 1)
}
