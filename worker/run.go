package worker

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/claim"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// deadlineSkew is how much later than its caller's a handler's deadline may
// come, and still be left to end the handler by itself.
const deadlineSkew = 100 * time.Millisecond

var (
	errOver   = mesh.Errorf(mesh.FailedPrecondition, "the call has finished")
	errGoexit = mesh.Errorf(mesh.Internal, "the handler ended its goroutine without returning")
)

// A run is the worker's side of one call. But for execute, its methods run
// under the peer's lock.
type run struct {
	w       *Worker
	action  *mesh.Action
	hidden  *backstage.Call
	session *peer.Session
	seat    *claim.Seat
	began   time.Duration

	ctx      context.Context
	cancel   context.CancelCauseFunc
	deadline time.Time
	// grace ends the call of a handler that goes on after it was told to stop.
	grace *time.Timer
	// interrupted is why the worker, and not the caller, stopped the handler.
	interrupted error
	// The seat is free once the handler has returned and the session has ended.
	stopping, returned, ended bool

	// moved counts the values that had passed its ports at movedAt.
	moved   int64
	movedAt time.Duration

	inputRoom, outputRoom [2]*queue.Queue
}

// start runs the call in an Offer or a Start frame on seat.
func (w *Worker) start(now time.Duration, caller *peer.Remote, f *wire.Frame, fit *fit, seat *claim.Seat) {
	a := backstage.NewAction(fit.schema, f.Call.ID, w.config.Executor).(*mesh.Action)
	r := &run{w: w, action: a, hidden: backstage.CallOf(a), seat: seat, began: now}
	call := r.hidden
	call.Ancestors, call.Headers, call.Inline = f.Ancestors, f.Call.Headers, func() { r.cancel(nil) }
	if f.Call.Log {
		call.Log = backstage.NewLog(slog.Level(f.Call.LogLevel))
	}
	inputs := pick(r.inputRoom[:0], call.Inputs, fit.inputs, func(q *queue.Queue) { q.Finish(queue.Closed, nil) })
	outputs := pick(r.outputRoom[:0], call.Outputs, fit.outputs, (*queue.Queue).Discard)
	if r.session = caller.Open(-f.Ref, r, inputs, nil); r.session == nil {
		w.slots.Free(now, seat) // a repeat
		return
	}
	w.runs[r] = struct{}{}
	w.slots.Run(seat, f.Call.ID)

	complete, err := r.session.ReceiveInline(f.Call.Inputs)
	if err == nil {
		err = naming.Check("call id", f.Call.ID)
	}
	// A caller with inputs to stream waits for this frame. For others it can
	// wait for the result, and save a message.
	if started := (wire.Frame{Kind: wire.Started, Ref: -f.Ref}); complete {
		caller.SendSoon(&started)
	} else {
		caller.Send(&started)
	}
	if err != nil {
		r.returned = true
		r.finish(now, &mesh.Error{Code: mesh.InvalidArgument, Message: "the call is malformed: " + err.Error(), NotStarted: true})
		return
	}
	r.session.Transmit(outputs, call.Log)

	if r.ctx, r.cancel = context.WithCancelCause(w.base); f.Call.Timeout > 0 {
		r.deadline = time.Now().Add(f.Call.Timeout)
	}
	if timeout := fit.schema.Timeout; timeout > 0 {
		r.abandonAfter(timeout+limit.Grace, mesh.Errorf(mesh.DeadlineExceeded, "action %q ran past its timeout of %v", a.Name(), timeout))
	}
	w.crew.run(r)
}

// pick appends to picked the ports at the given positions, and passes the
// others to unused.
func pick(picked, ports []*queue.Queue, positions []int, unused func(*queue.Queue)) []*queue.Queue {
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

func (r *run) execute() {
	ctx := r.ctx
	defer r.cancel(nil)
	if !r.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.deadline)
		defer cancel()
	}
	err := errGoexit
	defer func() {
		endPorts(r.hidden, err)
		now := r.w.peer.Lock()
		defer r.w.peer.Unlock()
		r.returned = true
		r.w.count(r.action.Name(), now-r.began, err)
		r.finish(now, err)
	}()
	err = r.w.registry.Execute(telemetry.Extract(ctx, r.hidden.Headers), r.action)
}

// endPorts shuts out whatever goroutines the handler has left behind.
func endPorts(call *backstage.Call, err error) {
	if err == nil {
		err = errOver
	}
	for _, input := range call.Inputs {
		input.Finish(queue.Aborted, err)
	}
	for _, output := range call.Outputs {
		output.Stop(err)
	}
	if log := call.Log; log != nil {
		log.ReportDropped()
		log.Queue.Stop(err)
	}
}

func (r *run) finish(now time.Duration, err error) {
	if r.grace != nil {
		r.grace.Stop()
	}
	outcome := wire.Ended
	if r.interrupted != nil && err != nil {
		outcome, err = wire.Interrupted, r.interrupted
	}
	r.session.Finish(now, outcome, peer.StatusOf(err))
	r.settle(now)
}

// settle lets go of what the run no longer needs. A handler that ignores its
// context keeps its seat, because it still uses the machine.
func (r *run) settle(now time.Duration) {
	if !r.ended {
		return
	}
	if r.returned || r.grace == nil {
		delete(r.w.runs, r)
	}
	if r.returned && r.seat != nil {
		r.w.slots.Free(now, r.seat)
		r.seat = nil
	}
	r.w.checkIdle()
}

// Handle implements peer.Owner.
func (r *run) Handle(_ time.Duration, f *wire.Frame) {
	if f.Kind != wire.Cancel {
		return
	}
	cause := peer.ErrorOf(f.Status)
	if cause == nil {
		cause = context.Canceled
	}
	// Left to its own deadline, the handler sees the right kind of error.
	r.stop(cause, mesh.CodeOf(cause) != mesh.DeadlineExceeded || r.deadline.IsZero() || time.Until(r.deadline) > deadlineSkew)
}

// Ended implements peer.Owner.
func (r *run) Ended(now time.Duration, err error) {
	if r.ended = true; err != nil {
		r.stop(err, true)
	}
	r.settle(now)
}

func (r *run) interrupt(cause error) {
	r.interrupted = cause
	r.stop(cause, true)
}

// stop begins the handler's grace period.
func (r *run) stop(cause error, cancel bool) {
	if r.returned || r.stopping {
		return
	}
	if r.stopping = true; cancel {
		r.cancel(cause)
	}
	r.abandonAfter(limit.Grace, cause)
}

func (r *run) abandonAfter(wait time.Duration, cause error) {
	if r.grace != nil {
		r.grace.Stop()
	}
	r.grace = time.AfterFunc(wait, func() {
		now := r.w.peer.Lock()
		defer r.w.peer.Unlock()
		if !r.returned {
			r.stopping, r.grace = true, nil
			endPorts(r.hidden, cause)
			r.finish(now, cause)
		}
	})
}
