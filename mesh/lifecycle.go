package mesh

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/queue"
)

var (
	errOver   = &Error{Code: FailedPrecondition, Message: "the call has finished"}
	errGoexit = &Error{Code: Internal, Message: "the handler ended its goroutine without returning"}
)

// Run starts the action on handler, in this process. ctx owns the action:
// when it ends, the action is cancelled. The error is FAILED_PRECONDITION if
// the action was started before; its outcome comes from [Action.Wait].
func (a *Action) Run(ctx context.Context, handler Handler) error {
	home := NewRegistry()
	if parent := a.parent(ctx); parent != nil {
		home = parent.registry
	}
	return a.Call(ctx, &intercepted{home, func(ctx context.Context, a *Action) error {
		if handler == nil {
			return refusef(InvalidArgument, "the handler for %q is nil", a.schema.Name)
		}
		e, err := compile(Bind(a.schema, handler))
		if err != nil {
			return err
		}
		return e.chained(nil).serve(ctx, a, home)
	}})
}

// Call starts the action on ex, as [Action.Run] does on a handler. Inside a
// handler, a nil ex is that action's [Action.Executor].
func (a *Action) Call(ctx context.Context, ex Executor) error {
	ctx, err := a.begin(ctx)
	if err != nil {
		return err
	}
	go func() {
		err := error(errGoexit)
		defer func() {
			a.closePorts(err)
			a.finish(err)
		}()
		err = a.execute(ctx, ex)
	}()
	return nil
}

// begin marks the action as started, and returns the context that it runs in.
func (a *Action) begin(ctx context.Context) (context.Context, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.started {
		if a.ctx == nil && a.err != nil {
			return nil, a.err // cancelled before its start
		}
		return nil, errorf(FailedPrecondition, "call %s of %q was already started; an action runs once", a.id, a.schema.Name)
	}
	a.started = true
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	if a.callbacks != nil {
		for _, callback := range a.callbacks.onCancel {
			a.watchCancel(callback)
		}
	}
	return a.ctx, nil
}

// endPorts shuts out whatever goroutines still use the ports of a call that has
// ended. It leaves the outputs' readers to [Action.closePorts] or, on a worker,
// to the call's last frame, since the caller may yet move the call elsewhere.
func (a *Action) endPorts(status error) {
	refusal := status
	if status == nil {
		refusal = errOver
	}
	for _, input := range a.ports.Inputs {
		input.Stop(refusal)
		input.Finish(queue.Aborted, refusal)
	}
	for _, output := range a.ports.Outputs {
		output.Stop(refusal)
	}
}

// closePorts is the end of a call for its caller: the readers of the outputs that
// are still open get its status.
func (a *Action) closePorts(status error) {
	a.endPorts(status)
	if a.settings.clearInputs {
		for _, input := range a.ports.Inputs {
			input.Clear()
		}
	}
	end := queue.Closed
	if status != nil {
		end = queue.Aborted
	}
	for _, output := range a.ports.Outputs {
		if a.settings.clearOutputs {
			output.Cut(errorf(FailedPrecondition, "port %q was cleared after the run", output.Port().Name))
			output.Clear()
		}
		output.Finish(end, status)
	}
	if log := a.settings.log; log != nil {
		log.ReportDropped()
		log.Queue.Finish(queue.Closed, nil)
	}
}

// finish opens both barriers and runs the done callbacks.
func (a *Action) finish(err error) {
	a.mu.Lock()
	cancelled := a.ctx != nil && a.ctx.Err() != nil
	a.finished, a.err = true, err
	if a.dispatched != nil && !a.accepted {
		close(a.dispatched)
	}
	if a.done != nil {
		close(a.done)
	}
	callbacks := a.callbacks
	a.mu.Unlock()
	if !cancelled {
		callbacks.stopWatching()
	}
	if a.cancel != nil {
		a.cancel(nil)
	}
	callbacks.done(err)
}

// Accept tells the caller that a handler has taken the call, which ends
// [Action.WaitDispatch]. Executors call it.
func (a *Action) Accept() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.accepted && !a.finished {
		a.accepted = true
		if a.dispatched != nil {
			close(a.dispatched)
		}
	}
}

// WaitDispatch waits until a handler has taken the call, and returns nil. If
// the call ends before that, it returns its status. ctx bounds only the wait.
func (a *Action) WaitDispatch(ctx context.Context) error {
	if err := await(ctx, a.barrier(&a.dispatched, &a.accepted)); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.accepted {
		return nil
	}
	return a.err
}

// Wait waits until the action has finished and its ports have ended, and
// returns its status. Outputs can still be read. ctx bounds only the wait.
func (a *Action) Wait(ctx context.Context) error {
	if err := await(ctx, a.Done()); err != nil {
		return err
	}
	return a.err
}

// Done returns a channel that is closed when the action has finished.
func (a *Action) Done() <-chan struct{} { return a.barrier(&a.done, &a.finished) }

func (a *Action) barrier(signal *chan struct{}, passed *bool) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *signal == nil {
		*signal = make(chan struct{})
		if *passed || a.finished {
			close(*signal)
		}
	}
	return *signal
}

// await prefers the signal when both it and ctx are done.
func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
	case <-ctx.Done():
		select {
		case <-signal:
		default:
			return contextError(ctx)
		}
	}
	return nil
}

// Cancel cancels the action and its nested calls. It does not wait: the handler
// has a grace period of half a second in which it can still write.
func (a *Action) Cancel() {
	a.mu.Lock()
	started, cancel := a.started, a.cancel
	a.started = true
	if !started && a.callbacks != nil {
		for _, callback := range a.callbacks.onCancel {
			go guarded("a cancel callback", callback)
		}
	}
	a.mu.Unlock()
	if cancel != nil {
		cancel(nil)
	} else if !started {
		err := refusef(Canceled, "the call was cancelled before it started")
		a.closePorts(err)
		a.finish(err)
	}
}
