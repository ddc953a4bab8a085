package dispatcher

import (
	"context"

	"github.com/actionmesh/actionmesh/mesh"
)

// Await reads a durable call to its end, and returns what [mesh.Contract.Invoke]
// would. Of in, only the writers are used. See [Dispatcher.Stored].
func Await[In, Out any](ctx context.Context, d *Dispatcher, contract mesh.Contract[In, Out], id string, in In, opts ...mesh.CallOption) (Out, error) {
	return contract.Invoke(ctx, d.Stored(id), in, opts...)
}

// Stored returns an executor that answers an action from the durable call with
// id, from the zero [Cursor], and ignores the action's inputs. If another attempt
// voids output that a reader has had, the action fails with
// ABORTED: read the call again. Cancelling the action does not cancel the call.
//
// The outputs share one log, so all of them must be read or discarded.
func (d *Dispatcher) Stored(id string) mesh.Executor { return &stored{d, id} }

type stored struct {
	*Dispatcher
	id string
}

func (s *stored) Execute(ctx context.Context, a *mesh.Action) error {
	return s.jobs.Answer(ctx, s.id, a)
}
