package worker

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// Inspect implements peer.Machine.
func (m *machine) Inspect(now time.Duration, view *wire.Inspection) {
	for t := range m.tasks {
		if t.run == nil || naming.Reserved(t.class.Action) {
			continue
		}
		view.Add(wire.CallView{
			ID: t.call.ID, Action: t.class.Action, Peer: m.id, Serving: true, Durable: t.class.Kind == sched.Durable,
			Waited: t.waited.Microseconds(), Ran: (now - t.began).Microseconds(),
		}, t.call.Ancestors, t.ports.Inputs, t.ports.Outputs)
	}
}

// load counts the running live calls of each action. Call it under the peer's lock.
func (w *Worker) load() map[string]int {
	load := map[string]int{}
	for t := range w.tasks {
		action := t.class.Action
		if t.class.Kind == sched.Live && (load[action] > 0 || len(load) < wire.AnnouncedActions) {
			load[action]++
		}
	}
	return load
}

// count notes a finished call for the next announcements. Call it under the peer's lock.
func (w *Worker) count(action string, took time.Duration, err error) {
	tally, known := w.tally[action]
	if !known && (len(w.tally) >= wire.AnnouncedActions || naming.Reserved(action)) {
		return
	}
	tally.Calls++
	tally.Micros += took.Microseconds()
	if err != nil {
		tally.Errors++
	}
	if w.tally == nil {
		w.tally = map[string]wire.Tally{}
	}
	w.tally[action] = tally
}
