package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	defaultListed = 100
	// ledgerPatience is how long a list waits for a word from discovery before it does without.
	ledgerPatience = 5 * time.Second
)

// A ListFilter selects durable calls. A field that is empty selects all.
type ListFilter struct {
	State         State
	Action, Owner string
	// Limit is the most calls to return, 100 by default.
	Limit int
	// Parent selects the children of the call with this id.
	Parent string
	// NeedsSignal selects the calls that wait for a signal.
	NeedsSignal bool
	// After selects the calls that a list has after the one with this [Status.Place].
	After string
}

// Next returns the After of the page that follows page, which f has selected. It is
// empty if page is not full, and so the last.
func (f ListFilter) Next(page []Status) string {
	if len(page) == 0 || len(page) < cmp.Or(f.Limit, defaultListed) {
		return ""
	}
	return page[len(page)-1].Place
}

// List returns durable calls, the one that changed last first. With a discovery
// service, its cost does not grow with the number of stored calls. Without one, the
// first list on a connection reads the label of every stored record.
func (d *Dispatcher) List(ctx context.Context, filter ListFilter) ([]Status, error) {
	if state := filter.State; filter.Limit < 0 || !slices.Contains([]State{"", Waiting, Running, Succeeded, Failed, Cancelled, Exhausted}, state) {
		return nil, mesh.Errorf(mesh.InvalidArgument,
			"the limit cannot be negative, and the state, %.40q, must be waiting, running, succeeded, failed, cancelled or exhausted", state)
	}
	before, err := strconv.ParseUint(filter.After, 10, 64)
	if filter.After != "" && (err != nil || before == 0) {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%.40q is not a place that a list of calls has given", filter.After)
	}
	calls, err := d.jobs.List(ctx, ledger.Query{
		Owner: filter.Owner, Parent: filter.Parent, Action: filter.Action, State: string(filter.State), NeedsSignal: filter.NeedsSignal,
		Before: before, Limit: cmp.Or(filter.Limit, defaultListed),
	}, d.ledgerPage)
	statuses := make([]Status, len(calls))
	for i, c := range calls {
		statuses[i], _ = statusOf(c.Call, nil)
		statuses[i].Place = strconv.FormatUint(c.Sequence, 10)
	}
	return statuses, err
}

// ledgerPage asks discovery's ledger or, if that gives no answer, the connection's own.
func (d *Dispatcher) ledgerPage(ctx context.Context, q ledger.Query) ([]uint64, error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, ledgerPatience)
		answer, err := ledger.PageAction.Invoke(attempt, d, ledger.Request{Store: d.jobs.Name(), Query: q})
		cancel()
		if err != nil {
			return d.jobs.Ledger().Page(ctx, q)
		}
		if !answer.Page.Building {
			return answer.Page.Sequences, nil
		}
	}
}
