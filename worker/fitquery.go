package worker

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// fitQueryTime is how long other workers get to say that they can serve a call.
const fitQueryTime = time.Second

// A fitQuery is a want for no calls, which each worker that fits answers with Busy.
type fitQuery struct{ found wait.Signal }

// Answered implements peer.Asker.
func (q *fitQuery) Answered(_ time.Duration, _ *peer.Remote, f *wire.Frame) bool {
	if f.Kind == wire.Busy {
		q.found.Wake()
	}
	return false
}

// NoResponders implements peer.Asker.
func (*fitQuery) NoResponders(time.Duration, int64) {}

// anotherFits reports whether some worker, however busy, has the ports in shape.
func (w *Worker) anotherFits(ctx context.Context, action string, shape []byte) bool {
	query := &fitQuery{wait.NewSignal()}
	want := wire.Frame{Kind: wire.Want, Shape: shape}
	w.peer.Do(func(time.Duration) { want.Ref = w.peer.NewRef(query) })
	defer w.peer.Do(func(time.Duration) { w.peer.Forget(want.Ref) })
	const tries = 4 // a want may be lost
	for range tries {
		w.peer.Do(func(time.Duration) { w.peer.Broadcast(w.bus.Namespace.Want(action), &want, false) })
		select {
		case <-query.found:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(fitQueryTime / tries):
		}
	}
	return false
}
