package callback

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/mesh"
)

// schemaPatience is how long a caller has to say whether it serves an action.
const schemaPatience = 5 * time.Second

// An Executor runs actions on the caller of a handler.
type Executor struct {
	link[pending]
	// life ends when no more replies can come.
	life   context.Context
	lastID atomic.Int64
}

type pending struct {
	ctx    context.Context
	action *mesh.Action
	// status gets the first status that comes.
	status chan error
}

// NewExecutor returns the executor of a, which has the ports [Requests] and [Replies]. It
// works until ctx ends.
func NewExecutor(ctx context.Context, a *mesh.Action) *Executor {
	life, end := context.WithCancel(ctx)
	e := &Executor{link: link[pending]{out: a.Output(Requests), calls: map[int]*pending{}}, life: life}
	go func() {
		defer end()
		_ = receive(life, a.Input(Replies), e.take) // whatever ends the replies, the open calls fail
	}()
	return e
}

func (e *Executor) take(f frame) {
	switch call := e.find(f.Call); {
	case call == nil:
	case f.Port != "":
		f.deliver(call.ctx, call.action.Schema().Outputs, call.action.Output)
	default:
		e.remove(f.Call)
		call.status <- f.err()
	}
}

// Execute implements [mesh.Executor].
func (e *Executor) Execute(ctx context.Context, a *mesh.Action) error {
	var feeders sync.WaitGroup
	defer feeders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	id, call := int(e.lastID.Add(1)), &pending{ctx: ctx, action: a, status: make(chan error, 1)}
	e.add(id, call)
	defer e.remove(id)
	// The inherited headers hold the token and whatever else a gateway has added for the
	// workers, which the caller is not to learn.
	headers := a.Headers()
	maps.DeleteFunc(headers, func(name, _ string) bool { return strings.HasPrefix(name, "x-a11-") && name != stdheader.Deadline })
	if err := e.send(ctx, frame{Call: id, Start: &mesh.Description{Schema: a.Schema()}, Headers: headers}); err != nil {
		return err
	}
	a.Accept()
	for _, port := range a.Schema().Inputs {
		feeders.Go(func() { e.sendPort(ctx, id, a.Input(port.Name)) })
	}
	select {
	case status := <-call.status:
		return status
	case <-e.life.Done():
		return mesh.Errorf(mesh.Unavailable, "the caller has stopped serving %q", a.Name())
	case <-ctx.Done():
		_ = e.send(e.life, frame{Call: id}) // it fails only if the caller has gone
		return context.Cause(ctx)
	}
}

// Schema implements [mesh.Executor]. A caller that does not answer serves nothing.
func (e *Executor) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, schemaPatience)
	defer cancel()
	found, err := mesh.GetSchema.Invoke(ctx, e, mesh.SchemaRequest{Action: name})
	if err == nil && found.Document != nil {
		for _, action := range found.Document.Actions {
			if action.Schema.Name == name && action.Runnable {
				return action.Schema, nil
			}
		}
	}
	return nil, mesh.Errorf(mesh.NotFound, "the caller does not serve %.140q", name)
}
