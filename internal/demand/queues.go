package demand

import (
	"cmp"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// named is how many queues of one action have their tenant and version named. The
// rest are added up by priority, which bounds the labels of a metric.
const named = 8

// A Queue is discovery.Queue, which documents it.
type Queue struct {
	Action          string
	Durable         bool
	Priority        int
	Tenant, Version string
	Waiting         int
}

// A tally counts calls by their queue, whose own count is 0.
type tally map[Queue]int

func (t tally) addReport(r report) {
	rest := maps.Clone(r.waiting)
	for _, q := range r.queues {
		if rest[q.Action] >= q.Waiting && q.Waiting > 0 {
			t[Queue{q.Action, false, steer.Share{Priority: q.Priority}.Level(), q.Tenant, q.Version, 0}] += q.Waiting
			rest[q.Action] -= q.Waiting
		}
	}
	// A report names only its longest queues, and that of an older release none.
	for action, waiting := range rest {
		other := Queue{Action: action, Priority: steer.Default}
		if len(r.queues) > 0 {
			other.Tenant = wire.OtherTenants
		}
		t[other] += waiting
	}
}

// list returns the queues that have calls: by action, and then in the order of service.
func (t tally) list() (queues []Queue) {
	for q, waiting := range t {
		if waiting > 0 {
			q.Waiting = waiting
			queues = append(queues, q)
		}
	}
	slices.SortFunc(queues, func(a, b Queue) int {
		return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Waiting, a.Waiting),
			cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Version, b.Version))
	})
	return queues
}

func (t tally) bounded() []Queue {
	longest := t.list()
	slices.SortStableFunc(longest, func(a, b Queue) int { return cmp.Compare(b.Waiting, a.Waiting) })
	kept, shown := tally{}, map[string]int{}
	for _, q := range longest {
		waiting := q.Waiting
		q.Waiting = 0
		shown[q.Action]++
		if shown[q.Action] > named {
			q.Tenant, q.Version = wire.OtherTenants, ""
		}
		kept[q] += waiting
	}
	return kept.list()
}
