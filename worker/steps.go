package worker

import (
	"context"
	"encoding/json"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

// Book implements steps.Keeper.
func (t *task) Book() *steps.Book { return t.book }

// A stepStore is a durable call as its steps use it, on the handler's goroutines.
type stepStore struct {
	*recorder
	// parent is a copy of the call that the recorder does not change.
	parent job.Call
}

func (s *stepStore) request(suspend bool) error {
	done := make(chan error, 1)
	select {
	case s.saves <- save{suspend, done}:
		return <-done
	case <-s.over:
		<-s.run.Context().Done()
		return backstage.ContextError(s.run.Context())
	}
}

func (s *stepStore) Checkpoint() error { return s.request(false) }

func (s *stepStore) Suspend() { _ = s.request(true) } // either way, the handler is stopped

func (s *stepStore) CaughtUp() {
	for _, port := range s.outputs {
		port.Repeats.Store(min(port.Repeats.Load(), port.State().Written))
	}
}

func (s *stepStore) AwaitRepeats(patience time.Duration) bool {
	select {
	case <-s.repeated:
	case <-s.run.Context().Done():
	case <-time.After(patience):
		return false
	}
	return true
}

// interruptOn stops the attempt if the store has failed, so that the call goes on
// elsewhere, and the handler does not take that error for its step's own.
func (s *stepStore) interruptOn(ctx context.Context, err error) error {
	if mesh.CodeOf(err) == mesh.Unavailable && ctx.Err() == nil {
		s.w.peer.Do(func(now time.Duration) { s.interrupt(now, err) })
	}
	return err
}

func (s *stepStore) TakeSignal(ctx context.Context, wait steps.Step, last bool) (json.RawMessage, error) {
	value, err := s.parent.TakeSignal(ctx, wait, last, func(misfit error) {
		mesh.Logger(ctx).Warn("a signal that came before its wait was dropped; send another", "error", misfit)
	})
	return value, s.interruptOn(ctx, err)
}

func (s *stepStore) SubmitChild(ctx context.Context, id string, a *mesh.Action) error {
	child := job.SubmissionOf(ctx, a)
	child.ID, child.Parent, child.Owner, child.Group = id, s.parent.ID, s.parent.Owner, s.parent.Group
	child.Deadline = s.call.Deadline
	_, err := s.w.jobs.Submit(ctx, child)
	return s.interruptOn(ctx, err)
}

func (s *stepStore) ChildState(ctx context.Context, id string) (steps.ChildState, error) {
	state, err := s.parent.ChildState(ctx, id)
	return state, s.interruptOn(ctx, err)
}

func (s *stepStore) ReadChild(ctx context.Context, id string, a *mesh.Action) error {
	err := s.w.jobs.Answer(ctx, id, a)
	if mesh.CodeOf(err) == mesh.Unavailable {
		if state, _ := s.ChildState(ctx, id); state != steps.ChildFailed { // so the error is the store's
			return s.interruptOn(ctx, err)
		}
	}
	return err
}
