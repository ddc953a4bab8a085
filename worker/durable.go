package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// unfitDeliveries is how many workers, over at least a lease, get the chance to
// have a durable call's ports before all are asked whether any has.
const unfitDeliveries = 8

// unsubscribeTime is what a pull that has ended gets to tell the broker so.
const unsubscribeTime = 25 * time.Millisecond

// A durableCall is a task for one ticket of a durable call. It has a goroutine of
// its own, since the store is reached over the network.
type durableCall struct {
	task
	ticket job.Ticket
	queue  job.Queue // that the ticket came from
	// The ticket goes to another worker after ackWait with no renewal.
	ackWait, renewal time.Duration
	stored           *job.Call
	// waitsFor are the steps in which this task has suspended the call.
	waitsFor []steps.Step
	// crowded takes the requests of the quarantine, until left is closed.
	crowded chan chan struct{}
	left    chan struct{}

	// cut says that it is resumable, and that the worker has stopped its handler.
	cut atomic.Bool

	// These are written under the peer's lock, and no longer once finished is closed.
	stopCause      error // why the handler was first told to stop
	wasInterrupted bool  // that was because the worker is closing
	status         error
	// resumedShape is, once its handler runs, that of a call which could take a resumable one's place.
	resumedShape []byte
	finished     chan struct{}
}

func newDurableCall(ticket job.Ticket, queue job.Queue, ackWait time.Duration) *durableCall {
	return &durableCall{
		ticket: ticket, queue: queue, ackWait: ackWait, renewal: ackWait / 4,
		crowded: make(chan chan struct{}), left: make(chan struct{}), finished: make(chan struct{}),
	}
}

func (d *durableCall) finish(_ time.Duration, status error) {
	d.status = status
	close(d.finished)
}

func (d *durableCall) hasFinished() bool {
	select {
	case <-d.finished:
		return true
	default:
		return false
	}
}

func (d *durableCall) interrupt(_ time.Duration, cause error) {
	if d.stopCause == nil && d.resumedShape != nil && !d.hasFinished() {
		d.cut.Store(true) // before the handler can make anything of being stopped
	}
	if d.stop(cause) {
		d.wasInterrupted = true
	}
}

// leave gives a resumable call up as soon as another worker has a slot for it.
func (d *durableCall) leave() {
	if d.resumedShape == nil {
		return
	}
	go func() {
		if d.w.awaitRoom(d.run.Context(), d.action, d.resumedShape, d.call.Share) {
			d.w.peer.Do(func(now time.Duration) {
				d.interrupt(now, mesh.Errorf(mesh.Unavailable, "worker %s was drained", d.w.id))
			})
		}
	}()
}

// stop stops the handler, even one that has yet to begin, and reports whether it
// was the first to. Call it under the peer's lock.
func (d *durableCall) stop(cause error) bool {
	if d.stopCause != nil || d.hasFinished() {
		return false
	}
	d.stopCause = cause
	if d.running {
		d.run.Stop(cause)
	}
	return true
}

// stopFromOutside is stop for a goroutine that does not hold the lock.
func (d *durableCall) stopFromOutside(cause error) {
	d.w.peer.Do(func(time.Duration) { d.stop(cause) })
}

// errSilent says that the call is running, and that its worker does not answer.
var errSilent = errors.New("the call's worker is silent")

// process does what the call needs, and then settles the ticket.
func (d *durableCall) process() {
	freeSlot := sync.OnceFunc(func() { d.w.peer.Do(d.delivered) })
	defer freeSlot()
	// Storing outlasts the handler, and a closing worker by a moment.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go d.renew(ctx, cancel)
	delay, err := d.advance(ctx)
	if err == errSilent {
		freeSlot()
		delay, err = d.outwait(d.w.taking)
	}
	spent := d.stored == nil && isGone(err)
	if err == nil && d.isSpent() {
		err = d.handOver(ctx)
		spent = err == nil
	}
	cancel()
	if !spent && d.w.taking.Err() != nil {
		// Else the ticket could go to a pull of this worker that is being given up.
		<-d.w.pulled
		delay = max(delay, unsubscribeTime)
	}
	// The log is the truth, and whoever gets the ticket next reads it. So any of
	// these may be lost, or come from a worker that has been replaced.
	switch {
	case spent:
		_ = d.ticket.Ack()
	case err == nil || err == job.ErrReplaced:
		_ = d.ticket.NakWithDelay(delay)
	default:
		slog.Warn("actionmesh: a durable call goes back to its queue", "call_id", d.ticket.ID, "error", err)
		_ = d.ticket.NakWithDelay(d.renewal)
	}
}

// isGone reports whether err says that a call can never be loaded.
func isGone(err error) bool {
	code := mesh.CodeOf(err)
	return code == mesh.NotFound || code == mesh.DataLoss || code == mesh.InvalidArgument
}

// isSpent reports whether the call has finished, or needs another ticket than this one.
func (d *durableCall) isSpent() bool {
	// A reader of an older release puts any call's ticket in the action's plain queue.
	strayed := d.queue != d.stored.Queue() && (d.queue.Name() == d.stored.Action || d.queue.Extended != d.stored.Extended)
	return d.stored.State.Final() || d.ticket.Turn != d.stored.Turn || strayed
}

// handOver arranges what follows a spent ticket.
func (d *durableCall) handOver(ctx context.Context) error {
	switch {
	case d.waitsFor != nil:
		return d.stored.Rest(ctx, d.waitsFor)
	case d.stored.Suspended:
		// Its worker was lost before it had done so. Only the handler knows what it waits for.
		return d.stored.Enqueue(ctx)
	}
	return d.stored.Arrange(ctx)
}

// outwait keeps the ticket until a silent worker answers or counts as lost.
func (d *durableCall) outwait(ctx context.Context) (delay time.Duration, _ error) {
	c := d.stored
	if c.Absent(ctx) {
		return 0, c.Lose(ctx)
	}
	if !c.ConfirmLoss(ctx, d.ackWait) {
		return d.renewal, nil
	}
	backoff := min(d.w.bus.Lease/10<<min(c.Lost, 6), time.Minute)
	return backoff, c.Lose(ctx)
}

// renew keeps the ticket from going to another worker.
func (d *durableCall) renew(ctx context.Context, giveUp func()) {
	for ticker := time.Tick(d.renewal); ; {
		select {
		case <-ticker:
			_ = d.ticket.InProgress() // the next one repairs a loss
		case <-d.w.quit:
			wait.Sleep(ctx, limit.Grace+time.Second)
			giveUp()
			return
		case <-ctx.Done():
			return
		}
	}
}

// advance does what the call's log asks for. If the call is unfinished after
// that, its ticket comes back after delay.
func (d *durableCall) advance(ctx context.Context) (delay time.Duration, _ error) {
	c, err := d.w.jobs.LoadFor(ctx, d.ticket)
	if err != nil {
		return 0, err
	}
	d.stored = c
	switch {
	case d.isSpent():
		return 0, nil
	case c.State == job.Running && c.Alive(ctx):
		return d.renewal, nil
	case c.State == job.Running:
		return 0, errSilent
	}
	if expired, err := c.Expire(ctx); expired {
		return 0, err
	}
	if c.Dormant() && !c.Suspended { // the clock of whoever queued it is ahead
		return time.Until(time.UnixMilli(c.Wake)), nil
	}
	if orphaned, err := c.Orphaned(ctx); err != nil {
		return 0, err
	} else if orphaned {
		return 0, c.Refuse(ctx, job.ErrCancelled)
	}
	return d.place(ctx)
}

// place runs a waiting call, if this worker is the one to.
func (d *durableCall) place(ctx context.Context) (delay time.Duration, _ error) {
	c := d.stored
	request, err := c.Request(ctx)
	if mesh.CodeOf(err) == mesh.DataLoss {
		return 0, c.Refuse(ctx, err)
	} else if err != nil {
		return 0, err
	}
	endpoint, schema := backstage.Endpoint(d.w.registry, c.Action, d.w.config.Executor)
	if endpoint == nil { // it was unregistered a moment ago
		return retryDelay, nil
	}
	if d.w.checkVersion(schema, request.Version) != nil { // likewise
		return retryDelay, nil
	}
	if err := endpoint.Accepts(request.Inputs, request.Outputs); err != nil {
		return d.passOn(ctx, request.Shape(), err)
	}
	if c.Resumable && !schema.Resumable && !c.Idempotent {
		return d.passOn(ctx, wire.Resumed(request.Shape()), d.w.errNotResumable(c.Action))
	}
	if delay, elsewhere := d.belongsElsewhere(ctx, request, schema.Version); elsewhere {
		return delay, nil
	}
	if schema.Steps && !c.Extended {
		return 0, c.Extend(ctx)
	}
	defer close(d.left)
	defer d.w.quarantine.leave(d)
	company, ok := d.w.quarantine.enter(d.w.taking, d)
	if !ok {
		return retryDelay, nil
	}
	idempotent := schema.Steps || schema.Idempotent && request.Idempotent
	return 0, d.attempt(ctx, request, endpoint, job.Attempt{Worker: d.w.id, Schema: schema, Idempotent: idempotent, Company: company, Ticket: d.ticket.Reply()})
}

// passOn leaves a call whose ports this worker lacks to another, or refuses it
// with cause if no worker has them.
func (d *durableCall) passOn(ctx context.Context, shape []byte, cause error) (delay time.Duration, _ error) {
	meta, _ := d.ticket.Metadata() // the broker writes it
	if meta.NumDelivered < unfitDeliveries || time.Since(meta.Timestamp) < d.w.bus.Lease {
		return retryDelay, nil
	}
	if d.w.anotherFits(ctx, d.stored.Action, shape) {
		return fitQueryTime, nil
	}
	return 0, d.stored.Refuse(ctx, cause)
}
