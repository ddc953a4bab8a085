package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/ledger"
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

func (d *Dispatcher) execute(ctx context.Context, a *mesh.Action, to target) error {
	began, c := time.Now(), d.prepare(ctx, a, to)
	err := c.run(ctx)
	c.record(ctx, time.Since(began), err)
	return err
}

// run returns the call's status once it has finished.
func (c *call) run(ctx context.Context) error {
	if ctx.Err() != nil {
		return unstarted(backstage.ContextError(ctx), true)
	}
	d, a, to := c.d, c.action, c.target
	if to.peer == "" && (c.steering.Affinity != "" || c.steering.Version != "") {
		d.awaitRoster(ctx, c)
	}
	d.peer.Do(c.begin)
	select {
	case <-c.done:
	case <-ctx.Done():
		c.giveUp(backstage.ContextError(ctx))
	}
	if c.attempts > 0 {
		telemetry.Metrics().QueueWait(ctx, a.Name(), c.boundAt-c.began)
	}
	c.traceMoves(ctx)
	// The worker may have finished before it heard that an input had failed.
	for i := 0; c.err == nil && i < len(c.inputs); i++ {
		if err := c.inputs[i].State().Err; err != nil {
			return unstarted(err, false)
		}
	}
	return c.err
}

// awaitRoster waits until the workers that could serve c are known. That takes a
// moment for the first call of its kind, and no time for later ones.
func (d *Dispatcher) awaitRoster(ctx context.Context, c *call) {
	var settled <-chan struct{}
	d.peer.Do(func(now time.Duration) {
		if d.closed == nil {
			settled = d.rosters.Use(now, c.target.action, c.shape).Settled()
		}
	})
	if settled == nil || c.steering.Affinity == "" {
		return
	}
	select {
	case <-settled:
	case <-ctx.Done():
	}
}

// prepare does all that needs no lock.
func (d *Dispatcher) prepare(ctx context.Context, a *mesh.Action, to target) *call {
	c := &call{d: d, action: a, ports: backstage.Ports(a), target: to, done: make(chan struct{})}
	c.inputs, c.outputs = c.ports.InUse(slices.Grow(c.inputRoom[:0], len(c.ports.Inputs)), slices.Grow(c.outputRoom[:0], len(c.ports.Outputs)))
	var names [16]string
	shape := wire.Shape{Action: a.Name(), Inputs: queue.Names(names[:0:8], c.inputs), Outputs: queue.Names(names[8:8], c.outputs)}
	c.shape = shape.Append(c.shapeRoom[:0])
	c.headers = telemetry.Inject(ctx, backstage.Headers(a))
	c.deadline, _ = ctx.Deadline()
	c.inline = slices.Grow(c.inline, exchange.InlineSize(c.inputs, inlineBytes))
	for i, input := range c.inputs {
		var rides bool
		c.inline, rides = exchange.AppendInline(c.inline, i, input, inlineBytes)
		if rides {
			continue
		}
		if c.streamed == nil {
			c.streamed = slices.Repeat([]*queue.Queue{nil}, len(c.inputs))
		}
		c.streamed[i] = input
		if a.Schema().Idempotent {
			input.Retain(limit.Replay)
		}
	}
	size := len(c.shape) + len(c.inline) + queue.PairsSize(c.headers) + 8*len(c.headers) + (len(backstage.Ancestors(c.action))+2)*2*limit.Name
	c.waiter.Call = c
	c.name = a.Name()
	c.steering = backstage.Steering(a)
	size += len(c.steering.Tenant) + len(c.steering.Version)
	c.waitsForWorker = backstage.WaitsForWorker(a) || d.config.WaitForWorker && a.Name() != ledger.PageAction.Name() // lists work without discovery
	c.waiter.Eager = a.Schema().Idempotent && size <= peer.BroadcastLimit
	return c
}

// giveUp cancels the call, and waits a moment for what the handler still writes.
func (c *call) giveUp(cause error) {
	c.d.peer.Do(func(time.Duration) { c.cancel(cause) })
	timer := time.NewTimer(lastWordTime)
	defer timer.Stop()
	select {
	case <-c.done:
	case <-timer.C:
		c.d.peer.Do(func(time.Duration) { c.abandon() })
	}
}
