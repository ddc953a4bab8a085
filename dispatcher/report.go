package dispatcher

import (
	"cmp"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// reportDemand tells discovery how many calls wait, for as long as any do.
func (d *Dispatcher) reportDemand(now time.Duration) {
	if now < d.reportAt || d.waiting == 0 && !d.reported {
		return
	}
	demand := wire.Demand{Source: d.name, Waiting: map[string]int{}}
	queues := map[wire.Queue]int{}
	for g := range (*machine)(d).groups {
		action, waiting := g.target.action, g.waiting(now)
		if waiting == 0 || action == "" || naming.Reserved(action) || demand.Waiting[action] == 0 && len(demand.Waiting) >= wire.AnnouncedActions {
			continue
		}
		demand.Waiting[action] += waiting
		queue := wire.Queue{Action: action, Priority: g.share().Level(), Tenant: g.tenant, Version: g.version}
		if g.shared {
			queue.Tenant = wire.OtherTenants
		}
		queues[queue] += waiting
	}
	demand.Queues = longest(queues)
	if len(demand.Waiting) > 0 || d.reported {
		d.peer.Publish(d.bus.Namespace.Demand(), demand.Encode())
		d.reported, d.reportAt = len(demand.Waiting) > 0, now+wire.DemandInterval
	}
}

// longest returns the queues that a report has room for.
func longest(counts map[wire.Queue]int) (queues []wire.Queue) {
	for queue, waiting := range counts {
		queue.Waiting = waiting
		queues = append(queues, queue)
	}
	slices.SortFunc(queues, func(a, b wire.Queue) int { return cmp.Compare(b.Waiting, a.Waiting) })
	return queues[:min(len(queues), wire.ReportedQueues)]
}

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	add := func(c *call, waitedUntil time.Duration) {
		if name := c.action.Name(); !naming.Reserved(name) {
			view.Add(wire.CallView{
				ID: c.action.ID(), Action: name, Peer: m.bus.ID, Waited: (waitedUntil - c.began).Microseconds(), Ran: (now - waitedUntil).Microseconds(),
				Priority: c.steering.Priority, Tenant: c.steering.Tenant, Version: c.version,
			}, backstage.Ancestors(c.action), nil, nil)
		}
	}
	for g := range m.groups {
		for waiter := range g.waitlist.Waiting() {
			add(waiter.Call, now)
		}
	}
	for c := range m.bound {
		add(c, c.boundAt)
	}
}
