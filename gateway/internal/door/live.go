package door

import (
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/invoke"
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
	r := &relay{schema: a.Schema(), sink: sink}
	log := a.Logs()
	if err := c.Start(ctx, a); err != nil {
		return err
	}
	return ended(ctx, invoke.Read(a, invoke.Sink{Value: r.value, End: r.end, Log: log, Record: r.record}))
}

// ended returns err or, for work that the gateway's closing cancelled, that cause.
func ended(ctx context.Context, err error) error {
	if mesh.CodeOf(err) == mesh.Canceled && context.Cause(ctx) == errClosed {
		return errClosed
	}
	return err
}

// A relay merges the ports of a live call into one series of events.
type relay struct {
	schema *mesh.Schema
	sink   Sink

	mu sync.Mutex
	// refusal is the sink's error, after which it gets no event of any port.
	refusal error
}

func (r *relay) value(output string, chunk mesh.Chunk) error {
	return r.deliver(dispatcher.Event{Kind: dispatcher.EventValue, Port: output, Chunk: chunk})
}

func (r *relay) end(output string, err error) error {
	return r.deliver(dispatcher.Event{Kind: dispatcher.EventEnd, Port: output, Err: err})
}

func (r *relay) record(chunk mesh.Chunk) error {
	return r.deliver(dispatcher.Event{Kind: dispatcher.EventLog, Chunk: chunk})
}

func (r *relay) deliver(event dispatcher.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusal == nil {
		event.Attempt, event.Schema = 1, r.schema
		r.refusal = r.sink(event)
	}
	return r.refusal
}
