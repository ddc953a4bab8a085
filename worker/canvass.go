package worker

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// canvassTime is how long other workers get to say that they can serve a call.
const canvassTime = time.Second

// A canvass is a want for no calls, which each worker that fits answers with Busy.
type canvass struct{ found job.Signal }

// Answered implements peer.Asker.
func (c *canvass) Answered(_ time.Duration, _ *peer.Remote, f *wire.Frame) bool {
	if f.Kind == wire.Busy {
		c.found.Wake()
	}
	return false
}

// NoResponders implements peer.Asker.
func (*canvass) NoResponders(time.Duration, int64) {}

// anotherFits reports whether some worker, however busy, has the ports in shape.
func (w *Worker) anotherFits(ctx context.Context, action string, shape []byte) bool {
	p, c := w.peer, &canvass{job.NewSignal()}
	p.Lock()
	want := wire.Frame{Kind: wire.Want, Ref: p.NewRef(c), Shape: shape}
	p.Unlock()
	defer func() {
		p.Lock()
		defer p.Unlock()
		p.Forget(want.Ref)
	}()
	const tries = 4
	for range tries {
		p.Lock()
		p.Broadcast(p.Namespace.Want(action), &want, false)
		p.Unlock()
		select {
		case <-c.found:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(canvassTime / tries):
		}
	}
	return false
}
