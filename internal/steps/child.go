package steps

import (
	"context"
	"crypto/rand"

	"github.com/actionmesh/actionmesh/mesh"
)

// Child is the executor of a nested call that is the step of its name. In a durable
// call, the nested one is durable too.
type Child string

// Execute implements mesh.Executor.
func (name Child) Execute(ctx context.Context, a *mesh.Action) error {
	o, err := begin(ctx, KindCall, string(name))
	if err != nil {
		return err
	}
	defer o.leave()
	switch {
	case o.action == nil:
		return mesh.Errorf(mesh.FailedPrecondition, "the step %q calls %q, which needs the context of a handler", o.Name, a.Name())
	case o.book == nil:
		return o.action.Executor().Execute(ctx, a)
	case o.Finished:
		// A child is stored for as long as its parent, so its results need no copy.
		return o.book.store.ReadChild(ctx, o.Child, a)
	}
	if err := o.awaitChild(ctx, a); err != nil {
		return err
	}
	_, err = o.finish(ctx, nil, o.book.store.ReadChild(ctx, o.Child, a))
	return err
}

// Schema implements mesh.Executor.
func (Child) Schema(ctx context.Context, action string) (*mesh.Schema, error) {
	parent := mesh.FromContext(ctx)
	if parent == nil {
		return nil, mesh.Errorf(mesh.FailedPrecondition, "a step needs the context of a handler")
	}
	return parent.Executor().Schema(ctx, action)
}

// A ChildState is where a child stands.
type ChildState int

const (
	ChildAbsent ChildState = iota
	ChildUnfinished
	ChildSucceeded
	ChildFailed
)

// awaitChild submits the child unless an earlier run has, and waits for its end.
func (o *op) awaitChild(ctx context.Context, a *mesh.Action) (err error) {
	store, state := o.book.store, ChildAbsent
	if o.stored {
		if state, err = store.ChildState(ctx, o.Child); err != nil {
			return err
		}
	}
	if !o.stored || state == ChildFailed && o.Retried < o.book.retried {
		// The id is stored first, so that no child is made twice or forgotten.
		o.Child, state = rand.Text(), ChildAbsent
		if err := o.open(); err != nil {
			return err
		}
	}
	if state == ChildAbsent {
		if err := store.SubmitChild(ctx, o.Child, a); err != nil {
			return err
		}
	}
	return o.await(ctx, func() (bool, error) {
		state, err := store.ChildState(ctx, o.Child)
		return state != ChildUnfinished, err
	})
}
