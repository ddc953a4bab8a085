package worker

import (
	"cmp"
	"time"

	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	for t := range m.tasks {
		if t.run == nil || naming.Reserved(t.action) {
			continue
		}
		var caller string
		if live, ok := t.delivery.(*liveCall); ok {
			caller = live.caller
			if view.Cancels(t.call.ID, "") {
				live.cancel()
			}
		}
		view.Add(wire.CallView{
			Other: caller, ID: t.call.ID, Action: t.action, Peer: m.id, Serving: true, Durable: t.kind == sched.Durable,
			Waited: t.waited.Microseconds(), Ran: (now - t.began).Microseconds(),
			Priority: t.call.Share.Priority, Tenant: t.call.Share.Tenant,
		}, t.call.Ancestors, t.ports.Inputs, t.ports.Outputs)
	}
}

// load counts the running live calls of each action. Call it under the peer's lock.
func (w *Worker) load() map[string]int {
	load := map[string]int{}
	for t := range w.tasks {
		action := t.action
		if t.kind == sched.Live && (load[action] > 0 || len(load) < wire.AnnouncedActions) {
			load[action]++
		}
	}
	return load
}

// count notes a finished call for the next announcements. Call it under the peer's lock.
func (w *Worker) count(action string, took time.Duration, err error) {
	mean := cmp.Or(w.meanTimes[action], took)
	w.meanTimes[action] = mean + (took-mean)/8
	tally, known := w.tally[action]
	if !known && (len(w.tally) >= wire.AnnouncedActions || naming.Reserved(action)) {
		return
	}
	tally.Calls++
	tally.Micros += took.Microseconds()
	if history.IsFailure(mesh.CodeOf(err)) {
		tally.Errors++
	}
	if w.tally == nil {
		w.tally = map[string]wire.Tally{}
	}
	w.tally[action] = tally
}
