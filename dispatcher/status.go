package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
)

// A State is where a durable call stands.
type State string

// The states of a durable call. Each is its name in lower case, and all but the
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

// A Status describes a durable call.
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
}

func statusOf(c *job.Call, err error) (Status, error) {
	if err != nil {
		return Status{}, err
	}
	return Status{
		ID: c.ID, Action: c.Action, Owner: c.Owner, Group: c.Group, State: State(c.State), Attempt: c.Attempt, Worker: c.Worker,
		Submitted: time.UnixMilli(c.Submitted), Updated: c.Updated, Err: c.Err(),
		Priority: c.Steering().Level(), Tenant: c.Tenant, Version: c.Version,
	}, nil
}

// Status returns the state of a durable call. An unknown or expired id is NOT_FOUND.
func (d *Dispatcher) Status(ctx context.Context, id string) (Status, error) {
	return statusOf(d.jobs.Status(ctx, id))
}

// Cancel cancels a durable call, and returns its final status: [Cancelled],
// unless it had finished first.
func (d *Dispatcher) Cancel(ctx context.Context, id string) (Status, error) {
	return statusOf(d.jobs.Cancel(ctx, id))
}

// A ListFilter selects durable calls. A field that is empty selects all.
type ListFilter struct {
	State         State
	Action, Owner string
	// Limit is the most calls to return, 100 by default.
	Limit int
}

// List returns durable calls, the one that changed last first. Its cost grows
// with the number of stored calls.
func (d *Dispatcher) List(ctx context.Context, filter ListFilter) ([]Status, error) {
	if state := filter.State; filter.Limit < 0 || !slices.Contains([]State{"", Waiting, Running, Succeeded, Failed, Cancelled, Exhausted}, state) {
		return nil, mesh.Errorf(mesh.InvalidArgument,
			"the limit cannot be negative, and the state, %.40q, must be waiting, running, succeeded, failed, cancelled or exhausted", state)
	}
	calls, err := d.jobs.List(ctx, cmp.Or(filter.Limit, 100), func(c *job.Summary) bool {
		return cmp.Or(filter.State, State(c.State)) == State(c.State) && cmp.Or(filter.Action, c.Action) == c.Action && cmp.Or(filter.Owner, c.Owner) == c.Owner
	})
	statuses := make([]Status, len(calls))
	for i, c := range calls {
		statuses[i], _ = statusOf(c, nil)
	}
	return statuses, err
}
