package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// unfitDeliveries is how many workers, over at least a lease, get the chance to
// have a durable call's ports before all are asked whether any has.
const unfitDeliveries = 8

// A durableCall is a task for one ticket of a durable call. It has a goroutine of
// its own, since the store is reached over the network.
type durableCall struct {
	task
	ticket  jetstream.Msg
	queue   job.Queue // that the ticket came from
	renewal time.Duration
	// settled says that other workers have had time to follow the last reconnect.
	settled bool
	stored  *job.Call

	// These are written under the peer's lock, and no longer once finished is closed.
	stopCause      error // why the handler was first told to stop
	wasInterrupted bool  // that was because the worker is closing
	status         error
	finished       chan struct{}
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

func (d *durableCall) interrupt(cause error) {
	if d.stop(cause) {
		d.wasInterrupted = true
	}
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

// process does what the call needs, and then settles the ticket.
func (d *durableCall) process() {
	defer d.w.peer.Do(d.delivered)
	// Storing outlasts the handler, and a closing worker by a moment.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go d.renew(ctx, cancel)
	delay, err := d.advance(ctx)
	cancel()
	// The log is the truth, and whoever gets the ticket next reads it. So any of
	// these may be lost, or come from a worker that has been replaced.
	switch {
	case d.needsNoWorker(err):
		_ = d.ticket.Ack()
	case err == nil || err == job.ErrReplaced:
		_ = d.ticket.NakWithDelay(delay)
	default:
		slog.Warn("actionmesh: a durable call goes back to its queue", "call_id", job.IDOf(d.ticket), "error", err)
		_ = d.ticket.NakWithDelay(d.renewal)
	}
}

// needsNoWorker reports whether the call has finished, has another ticket, or can never be loaded.
func (d *durableCall) needsNoWorker(err error) bool {
	if d.stored != nil {
		return d.stored.State.Final() || d.strayed()
	}
	code := mesh.CodeOf(err)
	return code == mesh.NotFound || code == mesh.DataLoss || code == mesh.InvalidArgument
}

// strayed reports whether the ticket is a second one, which a reader of an older
// release has put in the action's plain queue.
func (d *durableCall) strayed() bool {
	return d.queue != d.stored.Queue() && d.queue.Name() == d.stored.Action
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
	c, err := d.w.jobs.Load(ctx, job.IDOf(d.ticket))
	if err != nil {
		return 0, err
	}
	d.stored = c
	if d.strayed() {
		return 0, nil
	}
	if c.State == job.Running {
		if !d.settled || c.Alive(ctx) {
			return d.renewal, nil
		}
		backoff := min(d.w.bus.Lease/10<<min(c.Attempt-1, 6), time.Minute)
		return backoff, c.Lose(ctx)
	}
	if expired, err := c.Expire(ctx); expired || c.State.Final() {
		return 0, err
	}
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
		return d.passOn(ctx, request, err)
	}
	if delay, elsewhere := d.belongsElsewhere(ctx, request, schema.Version); elsewhere {
		return delay, nil
	}
	return 0, d.attempt(ctx, request, endpoint, schema)
}

// passOn leaves a call whose ports this worker lacks to another, or refuses it
// with cause if no worker has them.
func (d *durableCall) passOn(ctx context.Context, request *job.Request, cause error) (delay time.Duration, _ error) {
	meta, _ := d.ticket.Metadata() // the broker writes it
	if meta.NumDelivered < unfitDeliveries || time.Since(meta.Timestamp) < d.w.bus.Lease {
		return retryDelay, nil
	}
	if d.w.anotherFits(ctx, d.stored.Action, request.Shape()) {
		return fitQueryTime, nil
	}
	return 0, d.stored.Refuse(ctx, cause)
}
