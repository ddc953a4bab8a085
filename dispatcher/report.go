package dispatcher

import (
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
	for _, g := range d.groups {
		action := g.route.action
		if waiting, _ := g.waitlist.Backlog(now); waiting > 0 && action != "" && !naming.Reserved(action) &&
			(demand.Waiting[action] > 0 || len(demand.Waiting) < wire.AnnouncedActions) {
			demand.Waiting[action] += waiting
		}
	}
	if len(demand.Waiting) > 0 || d.reported {
		d.peer.Publish(d.bus.Namespace.Demand(), demand.Encode())
		d.reported, d.reportAt = len(demand.Waiting) > 0, now+wire.DemandInterval
	}
}

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	add := func(c *call, waitedUntil time.Duration) {
		if name := c.action.Name(); !naming.Reserved(name) {
			view.Add(wire.CallView{
				ID: c.action.ID(), Action: name, Peer: m.bus.ID, Waited: (waitedUntil - c.began).Microseconds(), Ran: (now - waitedUntil).Microseconds(),
			}, backstage.Ancestors(c.action), nil, nil)
		}
	}
	for _, g := range m.groups {
		for waiter := range g.waitlist.Waiting() {
			add(waiter.Call, now)
		}
	}
	for c := range m.bound {
		add(c, c.boundAt)
	}
}
