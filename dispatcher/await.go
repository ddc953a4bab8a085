package dispatcher

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/queue"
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
	ports := backstage.Ports(a)
	for event, err := range s.Attach(ctx, s.id, Cursor{}) {
		if event.Schema != nil && event.Schema.Name != a.Name() {
			return mesh.Errorf(mesh.FailedPrecondition, "call %s is of the action %q, not %q", s.id, event.Schema.Name, a.Name())
		}
		if err == nil {
			err = deliver(ctx, a, ports, &event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkOutputs keeps an output that the worker lacks from passing for an empty one.
func checkOutputs(ports *queue.Ports, served *mesh.Schema) error {
	_, outputs := ports.InUse(nil, nil)
	for _, name := range queue.Names(nil, outputs) {
		if served != nil && !slices.ContainsFunc(served.Outputs, func(port mesh.Port) bool { return port.Name == name }) {
			return mesh.Errorf(mesh.FailedPrecondition, "the worker that took the call has no output %q; submit it with a writer for that port", name)
		}
	}
	return nil
}

func errVoided(event *Event) error {
	return mesh.Errorf(mesh.Aborted, "the worker was lost or the call has failed, and attempt %d has begun; drop the output so far, and attach again", event.Attempt)
}

func deliver(ctx context.Context, a *mesh.Action, ports *queue.Ports, event *Event) error {
	at := slices.IndexFunc(ports.Outputs, func(port *queue.Queue) bool { return port.Port().Name == event.Port })
	switch {
	case event.Kind == EventAttempt:
		a.Accept()
		if slices.ContainsFunc(ports.Outputs, func(port *queue.Queue) bool { return !port.Unwrite() }) {
			return errVoided(event)
		}
		return checkOutputs(ports, event.Schema)
	case event.Kind == EventRewind:
		return errVoided(event)
	case event.Kind == EventLog && ports.Log != nil:
		chunk := event.Chunk
		ports.Log.Add(queue.Segment{Type: chunk.Type, Data: chunk.Data, Meta: &queue.Meta{Time: chunk.Time, Attributes: chunk.Attributes}})
	case at < 0:
	case event.Kind == EventValue:
		return (*mesh.Node)(ports.Outputs[at]).Put(ctx, event.Chunk)
	case event.Kind == EventEnd:
		ports.Outputs[at].Finish(event.end, event.Err)
	}
	return nil
}
