package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// inlineBytes bounds the inputs that ride with a call.
	inlineBytes = 32 << 10
	// lastWordTime is how long a cancelled call waits for its worker's last
	// frames: the handler's grace, and the way there and back.
	lastWordTime = limit.Grace + 250*time.Millisecond
)

func (d *Dispatcher) execute(ctx context.Context, a *mesh.Action, to route) error {
	if ctx.Err() != nil {
		return unstarted(backstage.ContextError(ctx), true)
	}
	c := d.prepare(ctx, a, to)
	c.began = d.peer.Lock()
	switch {
	case d.closed != nil:
		c.refuse(d.closed)
	case d.waiting >= d.config.MaxWaiting:
		c.refuse(mesh.Errorf(mesh.ResourceExhausted, "%d calls are waiting for a worker, which is this dispatcher's limit", d.waiting))
	default:
		c.join(c.began)
	}
	d.peer.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		c.giveUp(backstage.ContextError(ctx))
	}
	if c.attempts > 0 {
		telemetry.Metrics().QueueWait(ctx, a.Name(), c.boundAt-c.began)
	}
	// The worker may have finished before it heard that an input had failed.
	for i := 0; c.err == nil && i < len(c.inputs); i++ {
		if err := c.inputs[i].State().Err; err != nil {
			return unstarted(err, false)
		}
	}
	return c.err
}

// prepare does all that needs no lock.
func (d *Dispatcher) prepare(ctx context.Context, a *mesh.Action, to route) *call {
	c := &call{d: d, action: a, hidden: backstage.CallOf(a), route: to, done: make(chan struct{})}
	c.inputs, c.outputs = c.hidden.InUse(c.inputRoom[:0], c.outputRoom[:0])
	var names [8]string
	shape := wire.Shape{Action: a.Name(), Inputs: backstage.Names(names[:0:4], c.inputs), Outputs: backstage.Names(names[4:4], c.outputs)}
	c.shape = shape.Append(c.shapeRoom[:0])
	c.headers = telemetry.Inject(ctx, c.hidden.Headers)
	c.deadline, _ = ctx.Deadline()
	for i, input := range c.inputs {
		var rides bool
		if c.inline, rides = peer.AppendInline(c.inline, i, input, inlineBytes); rides {
			continue
		}
		if c.streamed == nil {
			c.streamed = slices.Repeat([]*queue.Queue{nil}, len(c.inputs))
		}
		if c.streamed[i] = input; a.Schema().Idempotent {
			input.Retain(limit.Replay)
		}
	}
	size := len(c.shape) + len(c.inline) + queue.PairsSize(c.headers) + 8*len(c.headers) + (len(c.hidden.Ancestors)+2)*2*limit.Name
	c.ticket.Call, c.ticket.Patient = c, c.hidden.WaitForWorker || d.config.WaitForWorker
	c.ticket.AtOnce = a.Schema().Idempotent && size <= peer.BroadcastLimit
	return c
}

// giveUp cancels the call, and waits a moment for what the handler still writes.
func (c *call) giveUp(cause error) {
	p := c.d.peer
	p.Lock()
	c.cancel(cause)
	p.Unlock()
	timer := time.NewTimer(lastWordTime)
	defer timer.Stop()
	select {
	case <-c.done:
	case <-timer.C:
		p.Lock()
		c.abandon()
		p.Unlock()
	}
}
