package worker

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	add := func(a *mesh.Action, call wire.CallView) {
		if hidden := backstage.CallOf(a); !naming.Reserved(a.Name()) {
			call.ID, call.Action, call.Peer, call.Serving = a.ID(), a.Name(), m.id, true
			view.Add(call, hidden.Ancestors, hidden.Inputs, hidden.Outputs)
		}
	}
	for r := range m.runs {
		add(r.action, wire.CallView{Ran: (now - r.began).Microseconds()})
	}
	for d := range m.durables {
		if d.action != nil {
			add(d.action, wire.CallView{Durable: true, Waited: d.waited.Microseconds(), Ran: (now - d.began).Microseconds()})
		}
	}
}

// count notes a finished call for the next announcements. Hold the peer's lock.
func (w *Worker) count(action string, took time.Duration, err error) {
	tally, known := w.tally[action]
	if !known && (len(w.tally) >= wire.AnnouncedActions || naming.Reserved(action)) {
		return
	}
	if tally.Calls, tally.Micros = tally.Calls+1, tally.Micros+took.Microseconds(); err != nil {
		tally.Errors++
	}
	if w.tally == nil {
		w.tally = map[string]wire.Tally{}
	}
	w.tally[action] = tally
}
