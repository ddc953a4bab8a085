package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

func (f *frame) perform(state *stepState, step *plan.Step) error {
	ctx := state.ctx
	switch op := step.Op.(type) {
	case *plan.Pipe:
		return f.pipe(ctx, op)
	case *plan.Call:
		return f.call(state, op)
	case *plan.Block:
		return f.nested(ctx, op.Body, (*frame).runSteps)
	case *plan.If:
		return f.branch(ctx, op)
	case *plan.Loop:
		return f.loop(ctx, op)
	case *plan.Wait:
		return f.wait(state, op)
	case *plan.Gather:
		_, err := f.take(ctx, op.Reads)
		return err
	case *plan.Attach:
		return f.attach(ctx, op)
	case *plan.Fail:
		return f.raise(ctx, op)
	case *plan.Cancel:
		f.state(op.Call).cancel()
		return nil
	case *plan.Log:
		message, err := f.eval(ctx, op.Message, plan.Env{})
		if err == nil {
			telemetry.RelayLog(ctx, mesh.Logger(ctx), op.Level, value.Text(message))
		}
		return err
	}
	panic(fmt.Sprintf("no way to perform %T", step.Op))
}

func (f *frame) pipe(ctx context.Context, op *plan.Pipe) error {
	return f.open(ctx, op.Source).Drain(ctx, func(v value.Value) error { return f.writeAll(ctx, op.Targets, v) })
}

func (f *frame) writeAll(ctx context.Context, targets []*plan.Channel, v value.Value) (err error) {
	for i := 0; err == nil && i < len(targets); i++ {
		err = f.channel(targets[i]).write(ctx, v)
	}
	return err
}

func (f *frame) branch(ctx context.Context, op *plan.If) error {
	condition, err := f.eval(ctx, op.Condition, plan.Env{})
	if err != nil {
		return err
	}
	taken, other := op.Then, op.Else
	if !value.Truth(condition) {
		taken, other = other, taken
	}
	f.retire(op.Condition.Reads)
	f.retire(other.Reads)
	if len(taken.Steps) == 0 {
		return nil
	}
	return f.nested(ctx, taken, (*frame).runSteps)
}

// raise is "fail" and "abort".
func (f *frame) raise(ctx context.Context, op *plan.Fail) error {
	operands, err := f.eval(ctx, op.Operands, plan.Env{})
	if err != nil {
		return err
	}
	failure := value.Failure(operands.(*value.List).Items, f.flow.Schema.Name+" failed.")
	if op.Target == nil {
		return failure
	}
	target, err := f.channel(op.Target).destination(ctx)
	if err == nil {
		target.end(failure)
	}
	return err
}

// within runs work with a timeout, if there is one. what says what was late.
func within(ctx context.Context, timeout *time.Duration, what string, work func(context.Context) error) error {
	if timeout == nil {
		return work(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	err := work(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return mesh.Errorf(mesh.DeadlineExceeded, "%s did not end within %s", what, value.Text(*timeout))
	}
	return err
}

func (f *frame) wait(state *stepState, op *plan.Wait) error {
	if len(op.Subjects) == 0 {
		return nil
	}
	var status error
	err := within(state.ctx, op.Timeout, op.Subjects[0].Name, func(ctx context.Context) error {
		subjects := op.Subjects
		if op.Race {
			state.winner = f.race(ctx, subjects)
			subjects = subjects[state.winner:][:1]
		}
		for _, subject := range subjects {
			ended, err := f.await(ctx, subject)
			if err != nil {
				return err
			}
			status = cmp.Or(status, ended)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if status != nil && slices.ContainsFunc(op.Subjects, func(s plan.Subject) bool { return s.Step == nil || !s.Step.Try }) {
		return status
	}
	result := value.Status(status)
	state.outcome = status
	if op.Race {
		result = int64(state.winner)
	}
	return f.writeAll(state.ctx, op.Targets, result)
}

// race returns the position of a subject that has ended, or 0 if ctx ends first.
func (f *frame) race(ctx context.Context, subjects []plan.Subject) int {
	receive := func(done <-chan struct{}) reflect.SelectCase {
		return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(done)}
	}
	var cases []reflect.SelectCase
	for i, subject := range subjects {
		select {
		case <-f.state(subject.Step).done:
			return i
		default:
			cases = append(cases, receive(f.state(subject.Step).done))
		}
	}
	chosen, _, _ := reflect.Select(append(cases, receive(ctx.Done())))
	return chosen % len(subjects)
}
