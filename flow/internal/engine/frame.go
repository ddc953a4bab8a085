package engine

import (
	"cmp"
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// A fate is shared by work whose first failure cancels the rest.
type fate struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	err    error
}

func (f *fate) begin(ctx context.Context) { f.ctx, f.cancel = context.WithCancel(ctx) }

// fail does nothing for nil. A real error outranks a cancellation.
func (f *fate) fail(err error) {
	if err == nil {
		return
	}
	f.mu.Lock()
	if f.err == nil || mesh.CodeOf(f.err) == mesh.Canceled && mesh.CodeOf(err) != mesh.Canceled {
		f.err = err
	}
	f.mu.Unlock()
	f.cancel()
}

// conclude cancels what is left, and returns the status so far.
func (f *fate) conclude() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.cancel()
	return cmp.Or(f.err, f.ctx.Err())
}

// guard runs work, and makes a panic in it a failure.
func (f *fate) guard(work func()) {
	defer func() {
		if problem := recover(); problem != nil {
			slog.Error("actionmesh: panic", "in", "a flow", "value", problem, "stack", string(debug.Stack()))
			f.fail(mesh.Errorf(mesh.Internal, "a flow panicked: %v", problem))
		}
	}()
	work()
}

// A frame is one run of a body.
type frame struct {
	*invocation
	fate
	body     *plan.Body
	parent   *frame
	channels []*channel
	steps    []stepState
	// pumps fill channels. They do not hold the body open.
	pumps sync.WaitGroup
}

// A stepState may be read once done is closed.
type stepState struct {
	done chan struct{}
	// err is how the step ended, and outcome the status that its name reads as.
	err, outcome error
	winner       int
	// Of a call only, and set from the start.
	ctx    context.Context
	cancel context.CancelFunc
	schema *mesh.Schema
}

// newFrame makes the channels of a body. Free the frame.
func (in *invocation) newFrame(ctx context.Context, parent *frame, body *plan.Body) (_ *frame, err error) {
	f := &frame{invocation: in, body: body, parent: parent, steps: make([]stepState, len(body.Steps))}
	for _, call := range body.Calls {
		if f.steps[call.Step.Index].schema, err = in.run.schemaFor(ctx, call); err != nil {
			return nil, err
		}
	}
	if err := in.run.admit(f.weight()); err != nil {
		return nil, err
	}
	f.begin(ctx)
	for i, step := range body.Steps {
		state := &f.steps[i]
		state.done, state.ctx = make(chan struct{}), f.ctx
		if _, isCall := step.Op.(*plan.Call); isCall {
			state.ctx, state.cancel = context.WithCancel(f.ctx)
		}
	}
	for _, planned := range body.Channels {
		f.channels = append(f.channels, f.newChannel(planned, f.isSingle(planned)))
	}
	for _, c := range f.channels {
		c.begin()
		if c.plan.Lent && c.plan.Kind == plan.Node {
			f.fail(in.run.lend(c))
		}
	}
	return f, nil
}

func (f *frame) weight() int { return 1 + len(f.body.Steps) + len(f.body.Channels) }

func (f *frame) isSingle(planned *plan.Channel) bool {
	switch planned.Kind {
	case plan.Derived:
		return f.givesOne(planned.Source)
	case plan.CallOutput:
		port, _ := planned.Port(f.state(planned.Call.Step).schema)
		return port.Unary
	}
	return planned.Single
}

func (f *frame) of(body *plan.Body) *frame {
	for f.body != body {
		f = f.parent
	}
	return f
}

func (f *frame) channel(planned *plan.Channel) *channel {
	return f.of(planned.Body).channels[planned.Index]
}

func (f *frame) state(step *plan.Step) *stepState { return &f.of(step.Body).steps[step.Index] }

func (f *frame) background(work func()) { f.pumps.Go(func() { f.guard(work) }) }

// give fills a channel that has at most one value.
func (f *frame) give(planned *plan.Channel, values ...value.Value) {
	c := f.channel(planned)
	for _, v := range values {
		f.fail(c.put(f.ctx, v))
	}
	c.end(nil)
}

// retire lets go of what reads were holding, but for those that a later pass
// of a loop repeats, and those of bodies further in, which are gone.
func (f *frame) retire(reads []*plan.Read) {
	for _, read := range reads {
		if owner := read.Channel.Body; owner.Depth <= f.body.Depth && owner.Loops == f.body.Loops {
			f.channel(read.Channel).retire(read)
		}
	}
}

// runSteps returns when every step has ended.
func (f *frame) runSteps() {
	var running sync.WaitGroup
	for i, step := range f.body.Steps {
		work := func() { f.runStep(step) }
		if i == len(f.body.Steps)-1 {
			f.guard(work) // spares a goroutine
		} else {
			running.Go(func() { f.guard(work) })
		}
	}
	running.Wait()
}

// stop ends the pumps, and returns the status of the body.
func (f *frame) stop() error {
	err := f.conclude()
	f.pumps.Wait()
	return err
}

func (f *frame) free() {
	for _, c := range f.channels {
		if c.plan.Lent && c.plan.Kind == plan.Node {
			c.end(context.Canceled) // the run frees it
		} else {
			c.free()
		}
	}
	f.run.dismiss(f.weight())
}

// nested runs a body inside f. around gets its frame, and must run its steps.
func (f *frame) nested(ctx context.Context, body *plan.Body, around func(*frame)) error {
	inner, err := f.newFrame(ctx, f, body)
	if err != nil {
		return err
	}
	defer inner.free()
	inner.guard(func() { around(inner) })
	return inner.stop()
}

// A fatal error fails the body even if its step has "try".
type fatal struct{ error }

func (f *frame) runStep(step *plan.Step) {
	state := &f.steps[step.Index]
	defer close(state.done)
	err := f.awaitAfter(state.ctx, step.After)
	if err == nil {
		err = f.perform(state, step)
	}
	tolerated := step.Try
	if severe, ok := err.(fatal); ok { //nolint:errorlint // it is never wrapped
		err, tolerated = severe.error, false
	}
	state.err, state.outcome = err, cmp.Or(err, state.outcome)
	if !tolerated {
		f.fail(err)
	}
	if call, ok := step.Op.(*plan.Call); ok {
		f.hangUp(call, state)
	}
	f.retire(step.Reads)
	if f.ctx.Err() == nil { // cancelled work must not look complete
		f.leave(step)
	}
}

func (f *frame) awaitAfter(ctx context.Context, subjects []plan.Subject) error {
	for _, subject := range subjects {
		status, err := f.await(ctx, subject)
		if err != nil {
			return err
		} else if status != nil && subject.Channel != nil {
			return fatal{status}
		}
	}
	return ctx.Err()
}

// await waits until subject has ended, and returns how.
func (f *frame) await(ctx context.Context, subject plan.Subject) (status, interrupted error) {
	if subject.Channel == nil {
		state := f.state(subject.Step)
		select {
		case <-state.done:
			return state.err, ctx.Err()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	c := f.channel(subject.Channel)
	if subject.Closes && c.plan.Writers == 0 {
		c.close(ctx)
	}
	target, err := c.destination(ctx)
	if err != nil {
		return nil, err
	}
	if c.attached != nil && subject.Closes && isLentID(c.id) {
		return f.awaitWriters(ctx, c)
	}
	return target.wait(ctx)
}

// awaitWriters stands in for the end of a borrowed node, whose lender may be
// waiting for this flow before it closes it.
func (f *frame) awaitWriters(ctx context.Context, c *channel) (status, interrupted error) {
	for _, step := range c.plan.Body.Steps {
		if slices.Contains(step.Writes, c.plan) {
			if _, err := f.await(ctx, plan.Subject{Step: step}); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}
