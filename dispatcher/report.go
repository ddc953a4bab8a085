package dispatcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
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
	for action, waiting := range demand.Waiting {
		if d.reported { // the first report may be of calls that have waited for a moment
			d.peer.History().AddWaiting(action, time.Duration(waiting)*wire.DemandInterval)
		}
	}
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
	for g := range m.groups {
		for waiter := range g.waitlist.Waiting() {
			if c := waiter.Call; c.session == nil {
				c.inspect(view, wire.CallView{Waited: (now - c.began).Microseconds(), Unserved: !g.prefersWorker() && !g.waitlist.Attended(now)})
			}
		}
	}
	for c := range m.bound {
		c.inspect(view, wire.CallView{Waited: (c.boundAt - c.began).Microseconds(), Ran: (now - c.boundAt).Microseconds(), Other: c.remote.ID()})
	}
}

// inspect completes own, which says how the call stands, and adds it to view.
func (c *call) inspect(view *wire.Inspection, own wire.CallView) {
	if naming.Reserved(c.name) {
		return
	}
	own.ID, own.Action, own.Peer, own.Owner = c.action.ID(), c.name, c.d.bus.ID, backstage.Client(c.action)
	own.Priority, own.Tenant, own.Version = c.steering.Priority, c.steering.Tenant, c.version
	view.Add(own, backstage.Ancestors(c.action), nil, nil)
	if view.Cancels(own.ID, own.Owner) && c.cancelled == nil {
		go c.giveUp(inspect.ErrCancelled)
	}
}

// record adds a call that has finished to the history.
func (c *call) record(ctx context.Context, took time.Duration, status error) {
	r := history.Record{
		ID: c.action.ID(), Action: c.name, Caller: c.d.bus.ID, Owner: backstage.Client(c.action), Tenant: c.steering.Tenant,
		Priority: c.steering.Priority, Version: c.version, Attempts: c.attempts, Waited: took,
	}
	if above := backstage.Ancestors(c.action); len(above) > 0 {
		r.Parent = above[len(above)-1]
	}
	if c.attempts > 0 {
		r.Worker, r.Waited = c.remote.ID(), min(c.boundAt-c.began, took)
		r.Ran = took - r.Waited
	}
	if c.travels != nil {
		for _, m := range c.travels.moves {
			r.Moves = append(r.Moves, history.Move{From: m.from, Reason: string(m.reason), After: took - time.Since(m.at)})
		}
	}
	c.d.peer.History().Add(ctx, &r, status)
}
