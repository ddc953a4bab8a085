package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/mesh"
)

// unfitDeliveries is how many workers, over at least a lease, get the chance to
// have a durable call's ports before all are asked whether any has.
const unfitDeliveries = 8

// A durable is the worker's side of one delivery of a durable call's ticket.
type durable struct {
	w       *Worker
	ticket  jetstream.Msg
	renewal time.Duration
	// calm says that other workers have had time to follow the last reconnect.
	calm bool

	// handling is the context of the handler, which stop ends.
	handling context.Context
	stop     context.CancelCauseFunc
	call     *job.Call
	grown    job.Signal // given when the call's late input has a new value

	// Under the peer's lock: the action, once it runs, and since when.
	action        *mesh.Action
	began, waited time.Duration
}

// interrupted is the cause with which a closing worker stops a handler.
type interrupted struct{ error }

func (i interrupted) Unwrap() error { return i.error }

func (d *durable) run() {
	defer d.stop(nil)
	// Storing outlasts the handler, and a closing worker by a moment.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go d.renew(ctx, cancel)
	delay, err := d.attend(ctx)
	cancel()
	// The log is the truth, and whoever gets the ticket next reads it. So any of
	// these may be lost, or come from a worker that has been replaced.
	switch code := mesh.CodeOf(err); {
	case d.call == nil && (code == mesh.NotFound || code == mesh.DataLoss || code == mesh.InvalidArgument), d.call != nil && d.call.State.Final():
		_ = d.ticket.Ack()
	case err == nil || err == job.ErrReplaced:
		_ = d.ticket.NakWithDelay(delay)
	default:
		slog.Warn("actionmesh: a durable call goes back to its queue", "call_id", job.IDOf(d.ticket), "error", err)
		_ = d.ticket.NakWithDelay(d.renewal)
	}
}

// renew keeps the ticket from going to another worker.
func (d *durable) renew(ctx context.Context, giveUp func()) {
	for ticker := time.Tick(d.renewal); ; {
		select {
		case <-ticker:
			_ = d.ticket.InProgress() // the next one repairs a loss
		case <-d.w.quit:
			peer.Pause(ctx, limit.Grace+time.Second)
			giveUp()
			return
		case <-ctx.Done():
			return
		}
	}
}

// attend does what the call's log asks for. If the call is unfinished after
// that, its ticket comes back after delay.
func (d *durable) attend(ctx context.Context) (delay time.Duration, err error) {
	if d.call, err = d.w.jobs.Load(ctx, job.IDOf(d.ticket)); err != nil {
		d.call = nil
		return 0, err
	}
	c, lease := d.call, d.w.peer.Lease
	if c.State == job.Running {
		if !d.calm || c.Alive(ctx) {
			return d.renewal, nil
		}
		return min(lease/10<<min(c.Attempt-1, 6), time.Minute), c.Lose(ctx)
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
	schema, err := d.w.registry.Schema(ctx, c.Action)
	if err == nil {
		err = d.w.catalog.Accepts(c.Action, request.Inputs, request.Outputs)
	}
	if err == nil {
		return 0, d.attempt(ctx, request, schema)
	}
	if meta, _ := d.ticket.Metadata(); mesh.CodeOf(err) == mesh.NotFound || meta.NumDelivered < unfitDeliveries || time.Since(meta.Timestamp) < lease {
		return retryDelay, nil
	}
	if d.w.anotherFits(ctx, c.Action, request.Shape()) {
		return canvassTime, nil
	}
	return 0, c.Refuse(ctx, err)
}
