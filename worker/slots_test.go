package worker_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func TestAnActionAtItsCapLeavesTheOtherSlotsFree(t *testing.T) {
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	heavy, entered, release := mesh.Define[struct{}, int64]("heavy"), make(chan struct{}, 32), make(chan struct{})
	var running atomic.Int64
	m.AddWorker(worker.Config{Slots: 3}, serveWho,
		heavy.Bind(func(context.Context, struct{}) (int64, error) {
			defer running.Add(-1)
			together := running.Add(1)
			entered <- struct{}{}
			<-release
			return together, nil
		}, mesh.WithSlots(1)),
		mesh.Func("parent", func(ctx context.Context, _ struct{}) (int64, error) { return heavy.Invoke(ctx, nil, struct{}{}) }))

	calls := []*mesh.Pending[int64]{mesh.Define[struct{}, int64]("parent").Start(ctx, m, struct{}{})}
	for range 10 {
		calls = append(calls, heavy.Start(ctx, m, struct{}{}))
	}
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), heavy, struct{}{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	calls = append(calls, heavy.Start(ctx, m.Dispatcher().Stored(id), struct{}{}))
	check.Receive(t, entered)
	_, err = who.Invoke(ctx, m, struct{}{})
	check.OK(t, err)

	close(release)
	for _, call := range calls {
		together, err := call.Wait(ctx)
		check.OK(t, err)
		check.Equal(t, together, 1)
	}
}

func TestACappedActionCanCallItself(t *testing.T) {
	countdown := mesh.Define[int, int]("countdown")
	m := meshtest.New(t, countdown.Bind(func(ctx context.Context, n int) (int, error) {
		if n == 0 {
			return 0, nil
		}
		depth, err := countdown.Invoke(ctx, nil, n-1)
		return depth + 1, err
	}, mesh.WithSlots(1)))
	depth, err := countdown.Invoke(check.Context(t), m, 5)
	check.OK(t, err)
	check.Equal(t, depth, 5)
}
