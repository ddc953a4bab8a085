package door

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Submit stores a as a durable call of the caller, and returns its id. With a
// key, submitting is idempotent. The deadline header of a is that of the stored
// call. If Submit fails, it has ended a.
func (c *Caller) Submit(ctx context.Context, a *mesh.Action, key string) (string, error) {
	return c.SubmitWith(ctx, a, dispatcher.SubmitOptions{Key: key})
}

// SubmitWith is [Caller.Submit] with all options but the owner.
func (c *Caller) SubmitWith(ctx context.Context, a *mesh.Action, opts dispatcher.SubmitOptions) (string, error) {
	deadline, err := takeDeadline(a)
	if err = cmp.Or(c.Vouch(a), err); err != nil {
		a.Cancel()
		return "", err
	}
	c.keepPlain(a)
	opts.Owner, opts.Deadline = c.Owner, cmp.Or(opts.Deadline, deadline)
	id, err := c.core.Dispatcher.Submit(ctx, a, opts)
	return id, ended(ctx, err)
}

// takeDeadline removes the deadline header, which would bound only the storing.
func takeDeadline(a *mesh.Action) (deadline time.Time, err error) {
	if text, ok := a.Header(stdheader.Deadline); ok {
		a.RemoveHeader(stdheader.Deadline)
		if deadline, err = stdheader.ParseDeadline(text); err != nil {
			return deadline, Refuse(mesh.InvalidArgument, "%v", err)
		}
	}
	return deadline, nil
}

// Status returns the state of one of the caller's durable calls. That of another
// caller is NOT_FOUND, just as an unknown one is.
func (c *Caller) Status(ctx context.Context, id string) (dispatcher.Status, error) {
	status, err := c.core.Dispatcher.Status(ctx, id)
	if mesh.CodeOf(err) == mesh.NotFound || err == nil && !c.owns(status) {
		return dispatcher.Status{}, mesh.Errorf(mesh.NotFound, "there is no durable call %.140q; it may have expired", id)
	}
	return status, ended(ctx, err)
}

// owns also needs the right to the action, which a narrower credential of the
// same subject may lack.
func (c *Caller) owns(status dispatcher.Status) bool {
	if slices.Contains(c.Identity.Calls, status.ID) {
		return c.Current() == nil
	}
	return status.Owner == c.Owner && c.AllowsName(status.Action) == nil
}

// Cancel cancels one of the caller's durable calls, and returns its final status.
func (c *Caller) Cancel(ctx context.Context, id string) (dispatcher.Status, error) {
	if status, err := c.Status(ctx, id); err != nil {
		return status, err
	}
	return c.core.Dispatcher.Cancel(ctx, id)
}

// Signal answers a wait of one of the caller's durable calls.
func (c *Caller) Signal(ctx context.Context, id, name string, value json.RawMessage) error {
	if _, err := c.Status(ctx, id); err != nil {
		return err
	}
	return ended(ctx, c.core.Dispatcher.Signal(ctx, id, name, value))
}

// Steps returns those of one of the caller's durable calls.
func (c *Caller) Steps(ctx context.Context, id string) ([]dispatcher.Step, error) {
	if _, err := c.Status(ctx, id); err != nil {
		return nil, err
	}
	steps, err := c.core.Dispatcher.Steps(ctx, id)
	return steps, ended(ctx, err)
}

// List returns the caller's durable calls that filter selects, whatever its Owner.
func (c *Caller) List(ctx context.Context, filter dispatcher.ListFilter) ([]dispatcher.Status, error) {
	filter.Owner = c.Owner
	if len(c.Identity.Calls) == 0 { // else it may have a right to a call and none to its action
		ctx = job.WithVisible(ctx, func(action string) bool { return c.AllowsName(action) == nil })
	}
	statuses, err := c.core.Dispatcher.List(ctx, filter)
	return slices.DeleteFunc(statuses, func(status dispatcher.Status) bool { return !c.owns(status) }), err
}

// Follow gives sink the events after from of one of the caller's durable calls.
// It returns nil only if the call succeeded and none of the outputs that sink saw
// was aborted. finished tells the call's own failure from a failure to read it.
//
// In place of a rewind, sink gets the call again from its beginning, as a new attempt.
func (c *Caller) Follow(ctx context.Context, id string, from dispatcher.Cursor, sink Sink) (finished bool, err error) {
	for err = errRewound; err == errRewound; from = (dispatcher.Cursor{}) {
		finished, err = c.Relay(ctx, id, from, func(event dispatcher.Event) error {
			if event.Kind == dispatcher.EventRewind {
				return errRewound
			}
			return sink(event)
		})
	}
	return finished, err
}

var errRewound = errors.New("the call has been rewound")

// Relay is [Caller.Follow] for a sink that passes rewinds on to its client.
func (c *Caller) Relay(ctx context.Context, id string, from dispatcher.Cursor, sink Sink) (finished bool, _ error) {
	if finished, err := c.read(ctx, id, c.core.Dispatcher.Attach(ctx, id, from), sink); finished || err != nil {
		return finished, err
	}
	return false, mesh.Errorf(mesh.Internal, "the log of call %s ended with no status", id)
}

// History is [Caller.Follow] for the events so far. For a call that has not
// finished, it returns false and nil.
func (c *Caller) History(ctx context.Context, id string, sink Sink) (finished bool, _ error) {
	return c.read(ctx, id, c.core.Dispatcher.History(ctx, id, dispatcher.Cursor{}), sink)
}

// Late returns the late input of one of the caller's durable calls, or nil if it
// has none or has finished.
func (c *Caller) Late(ctx context.Context, id string) (*job.Late, error) {
	if _, err := c.Status(ctx, id); err != nil {
		return nil, err
	}
	return connection.Jobs(c.core.Conn).Late(ctx, id)
}

func (c *Caller) read(ctx context.Context, id string, events iter.Seq2[dispatcher.Event, error], sink Sink) (finished bool, _ error) {
	if _, err := c.Status(ctx, id); err != nil {
		return false, err
	}
	var aborted error
	for event, err := range events {
		if event.Kind == dispatcher.EventFinish {
			return true, cmp.Or(err, aborted)
		}
		aborted = cmp.Or(aborted, event.Err)
		if event.Kind == dispatcher.EventAttempt {
			aborted = nil
		}
		if err == nil {
			err = sink(event)
		}
		if err != nil {
			return false, ended(ctx, err)
		}
	}
	return false, nil
}

// A CallStatus is the state of a call as every door shows it.
type CallStatus = stepjson.Status[Problem]

// CallStatusOf describes a call.
func CallStatusOf(s dispatcher.Status) CallStatus { return stepjson.StatusOf(s, ProblemOrNil(s.Err)) }

// BeginsWait reports whether event is the beginning of a wait for a signal.
func BeginsWait(event dispatcher.Event) bool {
	return event.Kind == dispatcher.EventStep && event.Step.Kind == dispatcher.StepWait && event.Step.Ended.IsZero()
}
