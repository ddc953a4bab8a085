package dispatcher

import (
	"cmp"
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
)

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
