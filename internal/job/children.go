package job

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

// ChildState returns where the child with the id stands.
func (c *Call) ChildState(ctx context.Context, id string) (steps.ChildState, error) {
	child, err := c.store.load(ctx, id)
	switch {
	case err != nil:
		return steps.ChildUnfinished, err
	case child.State == "":
		return steps.ChildAbsent, nil
	case child.State == Waiting && child.Attempt == 0 && c.Attempt > 1:
		// An earlier attempt may have ended between storing the child and queueing it.
		return steps.ChildUnfinished, child.Arrange(ctx)
	case !child.State.Final():
		return steps.ChildUnfinished, nil
	case child.State == Succeeded:
		return steps.ChildSucceeded, nil
	}
	return steps.ChildFailed, nil
}

// children returns the ids of the calls that c has made as steps: all, or those that it
// has not seen end.
func (c *Call) children(ctx context.Context, onlyOpen bool) (ids []string, _ error) {
	if !c.Children {
		return nil, nil
	}
	past, err := c.Past(ctx)
	if err != nil {
		return nil, err
	}
	open := map[string]bool{}
	for _, step := range past.Steps {
		if step.Child != "" {
			open[step.Child] = !step.Finished
		}
	}
	for id, isOpen := range open {
		if isOpen || !onlyOpen {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (c *Call) cancelChildren(ctx context.Context) error {
	ids, err := c.children(ctx, true)
	if err != nil {
		return ignoreLoss(err)
	}
	return each(ctx, ids, func(ctx context.Context, id string) error {
		if _, err := c.store.Cancel(ctx, id); mesh.CodeOf(err) != mesh.NotFound {
			return err
		}
		return nil
	})
}

func (c *Call) wakeParent(ctx context.Context) error {
	if c.Parent == "" {
		return nil
	}
	return c.store.wake(ctx, c.Parent)
}

// Orphaned reports whether the call is a child that was stored just as its parent ended.
func (c *Call) Orphaned(ctx context.Context) (bool, error) {
	if c.Parent == "" {
		return false, nil
	}
	parent, err := c.store.load(ctx, c.Parent)
	return err == nil && (parent.State == "" || parent.State.Final()), err
}
