package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A liveCall is a task whose ports are exchanged with its caller. Its methods run
// under the peer's lock.
type liveCall struct {
	task
	session *exchange.Session
	// interrupted is why the worker, and not the caller, stopped the handler.
	interrupted error
	// movable says that it is resumable, and that its caller knows what that is.
	movable bool
	// caller is the calling peer, and version that of the action.
	caller, version string
	// cancelled is the status of a call that somebody besides its caller has cancelled.
	cancelled error

	inputRoom, outputRoom [2]*queue.Queue
}

// startLive runs the call in an Offer or a Start frame on permit.
func (w *Worker) startLive(now time.Duration, from *peer.Remote, f *wire.Frame, fit *fit, permit *sched.Permit) {
	caller := from.Mux
	if caller.Has(-f.Ref) {
		w.slots.Free(now, permit) // a repeat
		return
	}
	c := &liveCall{movable: fit.resumable && from.Revision() > 0, caller: from.ID(), version: fit.version}
	w.admit(now, &c.task, c, fit.request, f.Call.ID, permit)
	call := invocationOf(f)
	call.Moved = fit.moved
	c.prepare(now, fit.endpoint, call)
	inputs := pick(c.inputRoom[:0], c.ports.Inputs, fit.inputs, func(q *queue.Queue) { q.Finish(queue.Closed, nil) })
	outputs := pick(c.outputRoom[:0], c.ports.Outputs, fit.outputs, (*queue.Queue).Discard)
	if fit.moved {
		delivered := exchange.NewDeliveredInput()
		inputs = append(inputs, delivered)
		c.readPast = func(ctx context.Context) error { return exchange.ReadDelivered(ctx, delivered, outputs) }
	}
	c.session = caller.Open(-f.Ref, c, inputs, nil)
	c.session.SpareUnary()

	complete, err := c.session.ReceiveInline(f.Call.Inputs)
	if err == nil {
		err = naming.Check("call id", f.Call.ID)
	}
	// A caller with inputs to stream waits for this frame. For others it can
	// wait for the result, and save a message.
	if started := (wire.Frame{Kind: wire.Started, Ref: -f.Ref, Resumable: c.movable, Name: fit.version}); complete {
		caller.SendSoon(&started)
	} else {
		caller.Send(&started)
	}
	if err != nil {
		c.run.Discard()
		c.finish(now, &mesh.Error{Code: mesh.InvalidArgument, Message: "the call is malformed: " + err.Error(), NotStarted: true})
		return
	}
	c.session.Transmit(outputs, c.ports.Log)
	c.start()
	if w.draining {
		c.leave()
	}
}

func invocationOf(f *wire.Frame) run.Invocation {
	call := run.Invocation{ID: f.Call.ID, Attempt: f.Call.Attempt, Ancestors: f.Ancestors, Headers: f.Call.Headers, Share: f.Steering.Share}
	if f.Call.Log {
		call.Log = queue.NewLog(slog.Level(f.Call.LogLevel))
	}
	if f.Call.Timeout > 0 {
		call.Deadline = time.Now().Add(f.Call.Timeout)
	}
	return call
}

// pick appends to picked the ports at the given positions, and passes the
// others to unused.
func pick(picked, ports []*queue.Queue, positions []int, unused func(*queue.Queue)) []*queue.Queue {
	picked = slices.Grow(picked, len(positions))
	for _, at := range positions {
		picked = append(picked, ports[at])
	}
	for i := 0; len(positions) < len(ports) && i < len(ports); i++ {
		if !slices.Contains(positions, i) {
			unused(ports[i])
		}
	}
	return picked
}

func (c *liveCall) finish(now time.Duration, status error) {
	status = cmp.Or(c.cancelled, status)
	if c.interrupted == nil && history.IsFailure(mesh.CodeOf(status)) {
		c.recordFailure(now, status)
	}
	if c.interrupted != nil && status != nil {
		c.session.Finish(now, wire.Interrupted, exchange.StatusOf(c.interrupted))
	} else {
		c.session.Finish(now, wire.Ended, exchange.StatusOf(status))
	}
}

// recordFailure is for the case that the caller does not: it may be dead, or of an older release.
func (c *liveCall) recordFailure(now time.Duration, status error) {
	record := history.Record{
		ID: c.call.ID, Action: c.action, Trace: telemetry.TraceID(c.call.Headers), Caller: c.caller, Tenant: c.call.Share.Tenant,
		Priority: c.call.Share.Priority, Worker: c.w.id, Version: c.version, Attempts: c.call.Attempt, Ran: now - c.began, ByWorker: true,
	}
	if above := c.call.Ancestors; len(above) > 0 {
		record.Parent = above[len(above)-1]
	}
	c.w.peer.History().Add(context.Background(), &record, status)
}

// cancel is for a call whose caller may not hear that it has been cancelled.
func (c *liveCall) cancel() {
	c.cancelled = inspect.ErrCancelled
	c.run.Stop(c.cancelled)
}

func (c *liveCall) leave() {
	if c.movable {
		c.session.Leave()
	}
}

func (c *liveCall) interrupt(now time.Duration, cause error) {
	c.interrupted = cause
	if c.movable {
		// What a handler makes of being stopped must not become part of the answer.
		c.session.Cut(now, exchange.StatusOf(cause))
	}
	c.run.Stop(cause)
}

// Handle implements exchange.Owner.
func (c *liveCall) Handle(_ time.Duration, f *wire.Frame) {
	if f.Kind != wire.Cancel {
		return
	}
	cause := exchange.ErrorOf(f.Status)
	if cause == nil {
		cause = context.Canceled
	}
	c.run.Stop(cause)
}

// Ended implements exchange.Owner.
func (c *liveCall) Ended(now time.Duration, err error) {
	if err != nil {
		c.run.Stop(err)
	}
	c.delivered(now)
}
