package job

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

// A slot holds the signal of one name for one call. Signals are not in the log, where a
// write would shut out the call's worker.
type slot struct {
	// Value is nil while the slot is free.
	Value json.RawMessage `json:"value,omitempty"`
	// Closed is the timeout of a wait that has ended with no signal.
	Closed int64 `json:"closed,omitempty"`

	journal writer
}

func (c *Call) signal(ctx context.Context, name string) (*slot, error) {
	// The time tells the call from an expired one that had its key.
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.Submitted, name))
	s := &slot{journal: c.store.writer(c.store.inputOf(c.ID, fmt.Sprintf("signal-%x", sum[:12])), Position{})}
	s.journal.of = c.ID
	last, err := c.store.get(ctx, getRequest{Last: s.journal.subject})
	if err != nil {
		return s, ignoreAbsent(err)
	}
	s.journal.at = last.next()
	if err := json.Unmarshal(last.body, s); err != nil {
		return nil, mesh.Errorf(mesh.DataLoss, "the signal %q of call %s is malformed: %w", name, c.ID, err)
	}
	return s, nil
}

// set fails with ErrReplaced if the slot has changed since it was read.
func (s *slot) set(ctx context.Context, need need, to slot) error {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // which could take the value past one record
	if err := encoder.Encode(to); err != nil {
		return err
	}
	return s.journal.write(ctx, need, body.Bytes(), Summary{}, Summary{})
}

func (c *Call) readAsking(ctx context.Context) error {
	if c.Waits == (Position{}) {
		return nil
	}
	n, err := c.noteAt(ctx, c.Waits)
	if err != nil {
		return ignoreLoss(err)
	}
	for _, wait := range n.Waits {
		slot, err := c.signal(ctx, wait.Name)
		if err != nil {
			return err
		}
		c.answered = c.answered || slot.Value != nil
		if slot.Value == nil && (wait.Until == 0 || slot.Closed != wait.Until) {
			c.Asking = append(c.Asking, wait)
		}
	}
	return nil
}

// Signal stores a value for the call's wait of that name, which may have yet to begin.
// The same signal can be sent again.
func (s *Store) Signal(ctx context.Context, id, name string, value json.RawMessage) error {
	if name == "" || len(name) > limit.Name || len(value) > limit.Signal {
		return mesh.Errorf(mesh.InvalidArgument, "a signal needs a name of 1 to %d bytes, and a value of at most %d", limit.Name, limit.Signal)
	}
	for {
		c, err := s.Status(ctx, id)
		if err == nil {
			err = c.storeSignal(ctx, name, value)
		}
		if err == nil {
			return s.wake(ctx, id)
		} else if err != ErrReplaced {
			return err
		}
	}
}

func (c *Call) storeSignal(ctx context.Context, name string, value json.RawMessage) error {
	held, err := c.signal(ctx, name)
	at := slices.IndexFunc(c.Asking, func(wait steps.Step) bool { return wait.Name == name })
	switch {
	case err != nil:
		return err
	case held.Value != nil && bytes.Equal(canonicalJSON(held.Value), canonicalJSON(value)):
		return nil
	case held.Value != nil:
		return mesh.Errorf(mesh.AlreadyExists, "call %s has already had the signal %q, with another value", c.ID, name)
	case held.Closed != 0 && (at < 0 || c.Asking[at].Until == held.Closed):
		return mesh.Errorf(mesh.FailedPrecondition, "call %s no longer waits for the signal %q: its timeout has passed", c.ID, name)
	case c.State.Final():
		return mesh.Errorf(mesh.FailedPrecondition, "call %s has ended as %s, and takes no signal", c.ID, c.State)
	case c.Attempt > 0 && !c.Steps:
		return mesh.Errorf(mesh.FailedPrecondition, "the action %q has no steps, so call %s takes no signal", c.Action, c.ID)
	case at < 0: // nothing bounds these, so they may not take the room of other calls
		return held.set(ctx, forNewCall, slot{Value: value})
	}
	if err := c.checkSignal(c.Asking[at], value); err != nil {
		return err
	}
	c.store.guard(ctx, c.ID)
	return held.set(ctx, forWork, slot{Value: value})
}

func (c *Call) checkSignal(wait steps.Step, value json.RawMessage) error {
	check, err := backstage.SignalCheck(c.Action, wait.Name, wait.Schema)
	if check == nil {
		return err
	}
	return check(mesh.TypeJSON, value)
}

// TakeSignal is that of a steps.Store. A signal that came early and does not fit the wait
// is dropped, so that another can be sent, and dropped is told why.
func (c *Call) TakeSignal(ctx context.Context, wait steps.Step, last bool, dropped func(error)) (json.RawMessage, error) {
	for {
		held, err := c.signal(ctx, wait.Name)
		switch {
		case err != nil:
			return nil, err
		case held.Value != nil:
			misfit := c.checkSignal(wait, held.Value)
			if misfit == nil {
				return held.Value, nil
			}
			dropped(misfit)
			err = held.set(ctx, forWork, slot{})
		case last && held.Closed != wait.Until:
			err = held.set(ctx, forWork, slot{Closed: wait.Until})
		default:
			return nil, nil
		}
		if err != nil && err != ErrReplaced {
			return nil, err
		}
	}
}
