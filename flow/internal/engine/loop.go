package engine

import (
	"context"
	"io"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

func (f *frame) loop(ctx context.Context, op *plan.Loop) error {
	switch {
	case op.Source == nil:
		return f.repeat(ctx, op)
	case op.Parallel > 1:
		return f.forInParallel(ctx, op)
	}
	index := int64(-1)
	return f.open(ctx, op.Source).Drain(ctx, func(v value.Value) error {
		index++
		_, err := f.pass(ctx, op, index, v)
		return err
	})
}

func (f *frame) repeat(ctx context.Context, op *plan.Loop) (err error) {
	carried := op.First
	for index := int64(0); err == nil && index != int64(op.Max); index++ {
		carried, err = f.pass(ctx, op, index, carried)
	}
	if err == io.EOF {
		return nil
	}
	return err
}

func (f *frame) forInParallel(ctx context.Context, op *plan.Loop) error {
	var (
		all    fate
		passes sync.WaitGroup
		count  int64
	)
	all.begin(ctx)
	slots := make(chan struct{}, op.Parallel)
	all.fail(f.open(all.ctx, op.Source).Drain(all.ctx, func(v value.Value) error {
		select {
		case slots <- struct{}{}:
		case <-all.ctx.Done():
			return all.ctx.Err()
		}
		index := count
		count++
		passes.Go(func() {
			_, err := f.pass(all.ctx, op, index, v)
			all.fail(err)
			<-slots
		})
		return nil
	}))
	passes.Wait()
	return all.conclude()
}

// pass runs the body once with v. It returns what is carried to the next pass,
// and io.EOF if the loop's condition ends it.
func (f *frame) pass(ctx context.Context, op *plan.Loop, index int64, v value.Value) (carried value.Value, err error) {
	stopped := false
	err = f.nested(ctx, op.Body, func(pass *frame) {
		pass.give(op.Index, index)
		pass.fail(pass.giveItem(op.Names, v))
		pass.runSteps()
		if pass.ctx.Err() == nil {
			var failure error
			carried, stopped, failure = pass.turn(op, v)
			pass.fail(failure)
		}
	})
	if err == nil && stopped {
		err = io.EOF
	}
	return carried, err
}

// giveItem binds one name to v, or several to its items.
func (f *frame) giveItem(names []*plan.Channel, v value.Value) (err error) {
	if len(names) == 1 {
		f.give(names[0], v)
		return nil
	}
	v, err = value.Decode(v)
	for position, name := range names {
		f.give(name, value.Lookup(v, int64(position)))
	}
	return err
}

// turn settles, after a pass, what is carried and whether the loop ends.
func (f *frame) turn(op *plan.Loop, carried value.Value) (_ value.Value, stop bool, err error) {
	if op.Carry != nil {
		carried, err = f.channel(op.Carry.Channel).take(f.ctx, op.Carry)
	}
	if op.Stop == nil || err != nil {
		return carried, false, err
	}
	condition, err := f.eval(f.ctx, op.Stop, plan.Env{})
	return carried, value.Truth(condition) == op.StopOn, err
}
