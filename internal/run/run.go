// Package run supervises the handler of one call, whether that is local, live or
// durable. It owns the handler's context, its grace period, and the one moment at
// which the call ends.
//
// Go cannot stop a goroutine. So a handler that goes on for the grace period
// after its context has ended is abandoned: its ports are taken from it, and the
// call ends without it.
package run

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
)

// deadlineSkew is how much later than its caller's a handler's deadline may
// come, and still be left to end the handler by itself.
const deadlineSkew = 100 * time.Millisecond

// A Handler is the serving side of one call. Package mesh implements it.
type Handler interface {
	// Handle runs the interceptors and the user's function.
	Handle(ctx context.Context)
	// Status returns the result of Handle or, before that has one, the error of
	// its ended context.
	Status() error
	// EndPorts fails whatever still reads or writes on the handler's side.
	EndPorts(status error)
}

// An Owner takes the end of a call.
type Owner interface {
	// Finished is called once, with no lock held. If the handler was abandoned,
	// stillRunning is closed when it returns. Otherwise it is nil.
	Finished(status error, stillRunning <-chan struct{})
}

// A Parker is an owner whose calls hold a slot.
type Parker interface {
	// Park gives the slot up while the call only waits for other calls of its worker,
	// until resume is called. wholeAction says that any further call of its action
	// would wait too, and so should stay with its caller.
	Park(wholeAction bool) (resume func())
}

// A Mover is an owner whose calls can go to another worker.
type Mover interface {
	// MoveIfUnhealthy is for a handler that has lost what it depends on, and is about to
	// return cause. If the worker's health check fails now, the call ends as if the worker
	// had closed, so that an idempotent or resumable one goes on elsewhere.
	MoveIfUnhealthy(ctx context.Context, cause error)
}

// An Endpoint is a registered action, as a worker sees it.
type Endpoint interface {
	// Accepts reports why it cannot serve a call that uses the named ports.
	Accepts(inputs, outputs []string) error
	// Slots returns the most slots of a worker that its calls may take, or 0 for all.
	Slots() int
	// NewRun returns a run that has not begun, and the ports that its caller can
	// use, in the order of the published schema. It runs no code of the user's.
	NewRun(ctx context.Context, call Invocation, owner Owner) (*Run, queue.Ports)
}

// An Invocation is what a worker knows of a call, apart from its ports.
type Invocation struct {
	ID      string
	Attempt int // from 1
	// Moved says that it is resumable, and carries on from another worker.
	Moved bool
	// Ancestors are the ids of the calls above it, the root first.
	Ancestors []string
	Headers   map[string]string
	Log       *queue.Log // nil if the caller does not want the log
	Deadline  time.Time  // zero for none
	Share     steer.Share
}

// A Config sets up a Run.
type Config struct {
	Handler Handler
	// Owner is nil for a run that is used through [Run.Wait].
	Owner Owner
	// Deadline ends the context with DeadlineCause, unless it is zero.
	Deadline      time.Time
	DeadlineCause error
}

// A Run is one execution of a handler. Call Init first, and then one of Execute,
// Wait and Discard. Stop may be called at any time.
type Run struct {
	handler  Handler
	owner    Owner
	deadline time.Time
	ctx      context.Context
	cancel   context.CancelCauseFunc
	release  context.CancelFunc // of the deadline's timer, or nil
	// interruptible says that something besides the handler can end ctx.
	interruptible bool
	// local runs share their ports with a caller, who may try again on them.
	local bool

	mu                 sync.Mutex
	grace              *time.Timer
	stopping, finished bool
	stillRunning       chan struct{} // made when the handler is abandoned
}

// Init prepares r, and returns the handler's context and its cancel function.
// It is not a constructor, so that a run can share its handler's allocation.
func (r *Run) Init(parent context.Context, cfg Config) (context.Context, context.CancelCauseFunc) {
	r.handler, r.owner, r.deadline = cfg.Handler, cfg.Owner, cfg.Deadline
	r.interruptible = parent.Done() != nil || !cfg.Deadline.IsZero()
	r.ctx, r.cancel = context.WithCancelCause(parent)
	if !cfg.Deadline.IsZero() {
		r.ctx, r.release = context.WithDeadlineCause(r.ctx, cfg.Deadline, cfg.DeadlineCause)
	}
	return r.ctx, r.cancel
}

// Context returns the handler's context, which ends at the latest with the call.
func (r *Run) Context() context.Context { return r.ctx }

// Execute runs the handler on this goroutine. ctx must derive from [Run.Context].
func (r *Run) Execute(ctx context.Context) {
	if !r.deadline.IsZero() {
		r.mu.Lock()
		if !r.stopping {
			r.abandonAfter(time.Until(r.deadline) + limit.Grace)
		}
		r.mu.Unlock()
	}
	defer r.returned() // also if the handler ends its goroutine
	r.handler.Handle(ctx)
}

// Wait runs a local call and returns its status. Unless the handler is abandoned,
// it leaves open ports open.
func (r *Run) Wait() error {
	// With nothing to wait for but the handler, a second goroutine is a waste.
	if !r.interruptible {
		r.handler.Handle(r.ctx)
		return r.handler.Status()
	}
	result := make(resultOwner, 1)
	r.owner = result
	r.local = true
	go r.Execute(r.ctx)
	select {
	case status := <-result:
		return status
	case <-r.ctx.Done():
		r.Stop(nil)
		return <-result
	}
}

type resultOwner chan error

func (o resultOwner) Finished(status error, _ <-chan struct{}) { o <- status }

// Stop ends the handler's context with cause, and begins the grace period.
func (r *Run) Stop(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping || r.finished {
		return
	}
	r.stopping = true
	// Left to its own deadline, the handler sees the right kind of error.
	deadlineIsNear := !r.deadline.IsZero() && time.Until(r.deadline) <= deadlineSkew
	if !deadlineIsNear || !errors.Is(cause, context.DeadlineExceeded) {
		r.cancel(cause)
	}
	wait := limit.Grace
	if !r.deadline.IsZero() {
		wait += min(time.Until(r.deadline), 0) // the grace began at the deadline
	}
	r.abandonAfter(wait)
}

// Discard ends a run that will never be executed. Its owner hears nothing.
func (r *Run) Discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
	r.releaseContext()
}

func (r *Run) releaseContext() {
	r.cancel(nil)
	if r.release != nil {
		r.release()
	}
}

// abandonAfter sets the end of the grace period. Hold mu.
func (r *Run) abandonAfter(wait time.Duration) {
	if r.grace == nil {
		r.grace = time.AfterFunc(wait, r.abandon)
	} else {
		r.grace.Reset(wait)
	}
}

func (r *Run) abandon() {
	r.mu.Lock()
	if r.finished {
		r.mu.Unlock()
		return
	}
	r.finished = true
	r.stillRunning = make(chan struct{})
	r.mu.Unlock()
	<-r.ctx.Done() // in a starved process, the deadline's timer may run after this one
	r.finish(r.stillRunning)
}

func (r *Run) returned() {
	r.mu.Lock()
	abandoned := r.finished
	r.finished = true
	if r.grace != nil {
		r.grace.Stop()
	}
	r.mu.Unlock()
	if abandoned {
		close(r.stillRunning)
	} else {
		r.finish(nil)
	}
}

// finish is the end of the call. Exactly one of abandon and returned gets here.
func (r *Run) finish(stillRunning <-chan struct{}) {
	status := r.handler.Status()
	r.releaseContext()
	if !r.local || stillRunning != nil {
		r.handler.EndPorts(status)
	}
	r.owner.Finished(status, stillRunning)
}
