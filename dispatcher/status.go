package dispatcher

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
)

// A State is where a call stands.
type State string

// The states of a call. Each is its name in lower case, and all but the
// first two are final.
const (
	Waiting   = State(job.Waiting)
	Running   = State(job.Running)
	Succeeded = State(job.Succeeded)
	Failed    = State(job.Failed)
	Cancelled = State(job.Cancelled)
	// Exhausted calls lost a worker in each of their attempts.
	Exhausted = State(job.Exhausted)
)

// Final reports whether a call in this state has finished.
func (s State) Final() bool { return job.State(s).Final() }

// A Status describes a call.
type Status struct {
	ID, Action, Owner, Group string
	State                    State
	// Attempt counts from 1, and is 0 until a worker, Worker, has taken the call.
	Attempt            int
	Worker             string
	Submitted, Updated time.Time
	// Err is the result of a call that has ended in an error.
	Err error
	// Priority, Tenant and Version are as the call's options gave them.
	Priority        int
	Tenant, Version string
	// Place is set only by [Dispatcher.List], for [ListFilter.After].
	Place string

	// Parent is the call of which this one is a step, or "".
	Parent string
	// Dormant says that a waiting call waits for a time, a signal or a child, and not for
	// a worker. Until is that time, or zero.
	Dormant bool
	Until   time.Time
	// Retried counts the retries that the call has had. Setback is why the last attempt of
	// a waiting call has ended.
	Retried int
	Setback error

	// Live says that the call is not durable. Only such a call has Caller, the id of the
	// calling peer, and once it has finished, TraceID. Submitted is then when it was made.
	Live            bool
	Caller, TraceID string
	// Waited is the time before a worker took a live call, and Ran the time since.
	Waited, Ran time.Duration

	// waits is a pointer, so that statuses can be compared.
	waits *[]Step
}

// Waits returns the steps that wait for a signal.
func (s Status) Waits() []Step {
	if s.waits == nil {
		return nil
	}
	return *s.waits
}

func statusOf(c *job.Call, err error) (Status, error) {
	if err != nil {
		return Status{}, err
	}
	var waits *[]Step
	if len(c.Asking) > 0 {
		waits = new(stepsOf(c.Asking))
	}
	return Status{
		ID: c.ID, Action: c.Action, Owner: c.Owner, Group: c.Group, State: State(c.State), Attempt: c.Attempt, Worker: c.Worker,
		Submitted: time.UnixMilli(c.Submitted), Updated: c.Updated, Err: c.Err(),
		Priority: c.Steering().Level(), Tenant: c.Tenant, Version: c.Version,
		Parent: c.Parent, Dormant: c.Dormant(), Until: timeOf(c.Wake), waits: waits, Retried: c.Retried, Setback: c.Setback(),
	}, nil
}

// Status returns the state of a durable call. An unknown or expired id is NOT_FOUND.
func (d *Dispatcher) Status(ctx context.Context, id string) (Status, error) {
	return statusOf(d.jobs.Status(ctx, id))
}

// Find is [Dispatcher.Status] for any call. For one that is not durable it asks every peer,
// which takes half a second, and looks in the history of the calls that have finished.
func (d *Dispatcher) Find(ctx context.Context, id string) (Status, error) {
	status, err := d.Status(ctx, id)
	if mesh.CodeOf(err) != mesh.NotFound {
		return status, err
	}
	return d.findLive(ctx, id)
}

// Cancel cancels a durable or live call with its children, and returns its final status:
// [Cancelled], unless it had finished first.
func (d *Dispatcher) Cancel(ctx context.Context, id string) (Status, error) {
	status, err := statusOf(d.jobs.Cancel(ctx, id))
	if mesh.CodeOf(err) != mesh.NotFound {
		return status, err
	}
	return d.cancelLive(ctx, id)
}
