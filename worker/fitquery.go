package worker

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// fitQueryTime is how long other workers get to say that they can serve a call.
const fitQueryTime = time.Second

// A question is a want that no call stands behind. It waits for one kind of answer.
type question struct {
	awaited  wire.Kind
	answered wait.Signal
}

// Answered implements peer.Asker. A claim is released at once.
func (q *question) Answered(_ time.Duration, _ *peer.Remote, f *wire.Frame) bool {
	if f.Kind == q.awaited {
		q.answered.Wake()
	}
	return false
}

// NoResponders implements peer.Asker.
func (*question) NoResponders(time.Duration, int64) {}

// ask publishes want until it gets the awaited answer, and reports whether that came before ctx ended.
func (w *Worker) ask(ctx context.Context, action string, want wire.Frame, awaited wire.Kind) bool {
	q := &question{awaited, wait.NewSignal()}
	want.Kind = wire.Want
	w.peer.Do(func(time.Duration) { want.Ref = w.peer.NewRef(q) })
	defer w.peer.Do(func(time.Duration) { w.peer.Forget(want.Ref) })
	for {
		w.peer.Do(func(time.Duration) { w.peer.Broadcast(w.bus.Namespace.Want(action), &want, false) })
		select {
		case <-q.answered:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(fitQueryTime / 4): // a want may be lost
		}
	}
}

// anotherFits reports whether some worker, however busy, has the ports in shape. Each
// that has answers a want for no calls with Busy.
func (w *Worker) anotherFits(ctx context.Context, action string, shape []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, fitQueryTime)
	defer cancel()
	return w.ask(ctx, action, wire.Frame{Shape: shape}, wire.Busy)
}

// awaitRoom reports whether another worker has had a slot for a call of shape before ctx ended.
func (w *Worker) awaitRoom(ctx context.Context, action string, shape []byte, share steer.Share) bool {
	want := wire.Frame{Shape: shape, Waiting: 1, Age: sched.HeadStart, Steering: wire.Steering{Share: share, Routed: true}}
	return w.ask(ctx, action, want, wire.Claim)
}
