package dispatcher

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// reportDemand tells discovery how many calls wait, for as long as any do.
func (d *Dispatcher) reportDemand(now time.Duration) {
	if now < d.reportAt || d.waiting == 0 && !d.reported {
		return
	}
	demand := wire.Demand{Source: d.name, Waiting: map[string]int{}}
	for _, l := range d.lanes {
		action := l.route.action
		if waiting, _ := l.line.Backlog(now); waiting > 0 && action != "" && !naming.Reserved(action) &&
			(demand.Waiting[action] > 0 || len(demand.Waiting) < wire.AnnouncedActions) {
			demand.Waiting[action] += waiting
		}
	}
	if len(demand.Waiting) > 0 || d.reported {
		d.peer.Publish(d.peer.Namespace.Demand(), demand.Encode())
		d.reported, d.reportAt = len(demand.Waiting) > 0, now+wire.DemandInterval
	}
}

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	add := func(c *call, waitedUntil time.Duration) {
		if name := c.action.Name(); !naming.Reserved(name) {
			view.Add(wire.CallView{
				ID: c.action.ID(), Action: name, Peer: m.peer.ID, Waited: (waitedUntil - c.began).Microseconds(), Ran: (now - waitedUntil).Microseconds(),
			}, c.hidden.Ancestors, nil, nil)
		}
	}
	for _, l := range m.lanes {
		for _, t := range l.line.Waiting() {
			add(t.Call, now)
		}
	}
	for c := range m.bound {
		add(c, c.boundAt)
	}
}
