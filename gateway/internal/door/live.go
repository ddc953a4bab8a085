package door

import (
	"cmp"
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Sink takes the events of a call, live or durable, one at a time. It gets no
// EventFinish: the status is returned instead. Its error ends the reading.
type Sink func(dispatcher.Event) error

// Start starts a as a live call of the caller, which ctx owns. The door reads
// its ports. If Start fails, it has cancelled a.
func (c *Caller) Start(ctx context.Context, a *mesh.Action) error {
	if err := c.Vouch(a); err != nil {
		a.Cancel()
		return err
	}
	release := c.core.Hold()
	a.OnDone(func(error) { release() })
	return a.Call(ctx, c.core.Dispatcher)
}

// Run starts a as [Caller.Start] does, and gives sink the values and ends of its
// outputs and the records of its log. A slow sink slows the handler, and one that
// fails cancels it. Run returns nil only if sink has had every output whole.
func (c *Caller) Run(ctx context.Context, a *mesh.Action, sink Sink) error {
	r := &relay{action: a, sink: sink}
	log := a.Logs()
	if err := c.Start(ctx, a); err != nil {
		return err
	}
	// The ports end with the call, so they need no context of their own.
	reading := context.WithoutCancel(ctx)
	var readers sync.WaitGroup
	for _, port := range a.Schema().Outputs {
		readers.Go(func() { r.output(reading, port.Name) })
	}
	r.values(reading, dispatcher.Event{Kind: dispatcher.EventLog}, log) //nolint:errcheck // a log never fails
	readers.Wait()
	return ended(ctx, cmp.Or(r.refusal, a.Wait(reading), r.aborted))
}

// ended returns err or, for work that the gateway's closing cancelled, that cause.
func ended(ctx context.Context, err error) error {
	if mesh.CodeOf(err) == mesh.Canceled && context.Cause(ctx) == errClosed {
		return errClosed
	}
	return err
}

// A relay merges the ports of a live call.
type relay struct {
	action *mesh.Action
	sink   Sink

	mu sync.Mutex
	// refusal is the sink's error, and aborted that of the first output to fail.
	refusal, aborted error
}

func (r *relay) output(ctx context.Context, name string) {
	err := r.values(ctx, dispatcher.Event{Kind: dispatcher.EventValue, Port: name}, r.action.Output(name))
	r.deliver(dispatcher.Event{Kind: dispatcher.EventEnd, Port: name, Err: err})
}

func (r *relay) values(ctx context.Context, event dispatcher.Event, node *mesh.Node) (err error) {
	for event.Chunk, err = range node.All(ctx) {
		if err != nil {
			return err
		}
		r.deliver(event)
	}
	return nil
}

func (r *relay) deliver(event dispatcher.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.aborted = cmp.Or(r.aborted, event.Err); r.refusal != nil {
		return
	}
	event.Attempt, event.Schema = 1, r.action.Schema()
	if r.refusal = r.sink(event); r.refusal != nil {
		r.action.Cancel()
	}
}
