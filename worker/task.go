package worker

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

// yieldTime is how long a call on a borrowed slot waits on a port before its
// siblings get a turn. One of them may be at the other end of that port.
const yieldTime = 100 * time.Millisecond

// A delivery takes a task's results to where they are read: to the caller of a
// live call, or to the log of a durable one. Its methods run under the peer's lock.
type delivery interface {
	// finish takes the call's status. The delivery then calls [task.delivered].
	finish(now time.Duration, status error)
	// leave says that the worker is draining, so that a resumable call should move.
	leave()
	// interrupt stops the handler because the worker is closing.
	interrupt(now time.Duration, cause error)
}

// A task is one call on a worker, live or durable, for as long as it has a permit.
// But for execute, Park, MoveIfUnhealthy and Finished, its methods run under the peer's lock.
type task struct {
	w        *Worker
	delivery delivery
	action   string
	kind     sched.Kind
	permit   *sched.Permit

	// These are set by prepare. A durable task may end without getting that far.
	call  run.Invocation
	run   *run.Run
	ports queue.Ports
	began time.Duration
	// waited is how long a durable call was in its queue.
	waited time.Duration
	// book is nil unless the call is durable and has steps.
	book *steps.Book
	// readPast, for a call that has moved, gives the outputs what their reader has had.
	readPast func(context.Context) error

	// The task is over when its handler is no longer running and its delivery is done.
	running, isDelivered bool
	// stillRunning is closed when a handler that was abandoned returns.
	stillRunning <-chan struct{}

	// moved counts the values that had passed its ports at movedAt.
	moved   int64
	movedAt time.Duration
}

// admit makes t a task of w, on permit.
func (w *Worker) admit(now time.Duration, t *task, d delivery, r sched.Request, id string, permit *sched.Permit) {
	t.w, t.delivery, t.permit = w, d, permit
	t.action, t.kind = r.Action, r.Kind
	w.tasks[t] = struct{}{}
	w.slots.Run(now, permit, id)
}

// prepare builds the handler's side of the call, so that its ports can be filled.
func (t *task) prepare(now time.Duration, endpoint run.Endpoint, call run.Invocation) {
	t.call, t.began = call, now
	t.run, t.ports = endpoint.NewRun(t.w.base, call, t)
}

// start runs the handler.
func (t *task) start() {
	t.running = true
	t.w.pool.run(t)
}

func (t *task) execute() {
	if t.readPast != nil {
		if err := t.readPast(t.run.Context()); err != nil {
			t.run.Stop(mesh.Errorf(mesh.DataLoss, "the values that the call has delivered cannot be read: %v", err))
		}
	}
	t.run.Execute(telemetry.Extract(t.run.Context(), t.call.Headers))
}

// Finished implements run.Owner. It is the end of every call on a worker.
func (t *task) Finished(status error, stillRunning <-chan struct{}) {
	if log := t.ports.Log; log != nil {
		log.ReportDropped()
		log.Queue.Stop(context.Canceled) // its writers ignore the error
	}
	t.w.peer.Do(func(now time.Duration) {
		if context.Cause(t.run.Context()) != steps.ErrSuspended {
			t.w.count(t.action, now-t.began, status)
			if status != nil {
				t.w.suspected.Wake()
			}
		}
		t.stillRunning = stillRunning
		t.delivery.finish(now, status)
		t.running = false
		t.endIfOver(now)
	})
}

// Park implements run.Parker. Inputs wait with their call, so there is a bound.
func (t *task) Park(wholeAction bool) (resume func()) {
	w, size := t.w, 0
	for _, input := range t.ports.Inputs {
		if state := input.State(); state.End == queue.Open && input.Port().Unary {
			size += limit.BufferBytes // a guess, for a value that is still on its way
		} else {
			size += state.Held.Bytes
		}
	}
	var parked bool
	w.peer.Do(func(now time.Duration) {
		parked = w.parked < limit.Parked && w.parkedBytes+size <= limit.ParkedBytes && t.running && w.slots.Park(now, t.permit, wholeAction)
		if parked {
			w.parked++
			w.parkedBytes += size
		}
	})
	if !parked {
		return func() {}
	}
	return func() {
		w.peer.Do(func(now time.Duration) {
			w.parked--
			w.parkedBytes -= size
			w.slots.Unpark(now, t.permit)
		})
	}
}

// delivered says that the task's delivery has done all that it will.
func (t *task) delivered(now time.Duration) {
	t.isDelivered = true
	t.endIfOver(now)
}

func (t *task) endIfOver(now time.Duration) {
	if t.running || !t.isDelivered {
		return
	}
	w := t.w
	delete(w.tasks, t)
	if t.stillRunning == nil {
		w.slots.Free(now, t.permit)
	} else {
		// A handler that ignores its context keeps its slot, because it still uses
		// the machine.
		go func() {
			<-t.stillRunning
			w.peer.Do(func(now time.Duration) { w.slots.Free(now, t.permit) })
		}()
	}
	w.checkIdle()
}

// yieldIfStuck returns a borrowed slot whose call only waits. It runs at each tick.
func (t *task) yieldIfStuck(now time.Duration) {
	if !t.permit.Borrowed() {
		return
	}
	var moved int64
	var waits bool
	for _, input := range t.ports.Inputs {
		values, _, _, starved, _ := input.Activity()
		moved += values
		waits = waits || starved
	}
	for _, output := range t.ports.Outputs {
		values, _, _, _, full := output.Activity()
		moved += values
		waits = waits || full
	}
	if !waits || moved != t.moved || t.movedAt == 0 {
		t.moved, t.movedAt = moved, now
	} else if now-t.movedAt >= yieldTime {
		t.w.slots.Yield(now, t.permit)
	}
}
