package steps

import (
	"context"
	"encoding/json"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// Sleep returns once duration has passed since the named step first began.
func Sleep(ctx context.Context, name string, duration time.Duration) error {
	o, err := begin(ctx, KindSleep, name)
	if err != nil {
		return err
	}
	defer o.leave()
	if o.Finished {
		return nil
	}
	if !o.stored {
		o.Until = millisecondsAfter(duration)
		if err := o.open(); err != nil {
			return err
		}
	}
	if err := o.await(ctx, func() (bool, error) { return o.due(), nil }); err != nil {
		return err
	}
	_, err = o.finish(ctx, nil, nil)
	return err
}

// millisecondsAfter rounds up, so that nothing ends early.
func millisecondsAfter(duration time.Duration) int64 {
	return time.Now().Add(max(duration, 0)).UnixMilli() + 1
}

func (o *op) due() bool { return o.Until != 0 && time.Now().UnixMilli() >= o.Until }

// A Question is what a wait tells whoever may answer it. Any field may be zero.
type Question struct {
	Prompt  string
	Schema  json.RawMessage
	Timeout time.Duration
}

// Wait returns the value of the signal that has the step's name.
func Wait(ctx context.Context, name string, q Question) (json.RawMessage, error) {
	o, err := begin(ctx, KindWait, name)
	if err != nil {
		return nil, err
	}
	defer o.leave()
	if o.Finished {
		return o.Result, o.Err()
	}
	if !o.stored {
		if err := o.ask(q); err != nil {
			return nil, err
		}
	}
	var value json.RawMessage
	err = o.await(ctx, func() (over bool, err error) {
		due := o.due()
		value, err = o.book.store.TakeSignal(ctx, o.Step, due)
		return value != nil || due, err
	})
	if err != nil {
		return nil, err
	}
	if value == nil {
		err = mesh.Errorf(mesh.DeadlineExceeded, "the signal %q did not come before its timeout", name)
	}
	return o.finish(ctx, value, err)
}

func (o *op) ask(q Question) error {
	if o.book == nil {
		return mesh.Errorf(mesh.FailedPrecondition, "the step %q waits for a signal, which only a durable call can get; submit the call", o.Name)
	}
	if len(q.Prompt)+len(q.Schema) > limit.Signal || q.Timeout < 0 {
		return mesh.Errorf(mesh.InvalidArgument, "the wait %q needs a prompt and a schema of at most %d bytes together, and a timeout that is not negative", o.Name, limit.Signal)
	}
	if _, err := backstage.SignalCheck(o.action.Name(), o.Name, q.Schema); err != nil {
		return err
	}
	o.Prompt, o.Schema = q.Prompt, q.Schema
	if q.Timeout > 0 {
		o.Until = millisecondsAfter(q.Timeout)
	}
	return o.open()
}

// open stores that the step has begun.
func (o *op) open() error {
	if o.book == nil {
		return nil
	}
	return o.book.save(o.Step)
}

// await returns once ready has said so. It asks again at the step's Until, and whenever
// the book is poked. In between, the call may be suspended.
func (o *op) await(ctx context.Context, ready func() (bool, error)) error {
	for {
		var poked <-chan struct{}
		if o.book != nil {
			poked = o.book.nextPoke()
		}
		if over, err := ready(); over || err != nil {
			return err
		}
		if err := o.idle(ctx, poked); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return backstage.ContextError(ctx)
		}
	}
}

func (o *op) idle(ctx context.Context, poked <-chan struct{}) (err error) {
	if o.book != nil {
		o.book.idle(o)
		defer func() { err = o.book.resume(o) }()
	}
	var due <-chan time.Time
	if o.Until != 0 {
		due = time.After(time.Until(time.UnixMilli(o.Until)))
	}
	select {
	case <-poked:
	case <-due:
	case <-ctx.Done():
	}
	return nil
}
