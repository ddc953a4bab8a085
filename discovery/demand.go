package discovery

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Demand counts the unfinished calls of one action. It is right with no
// workers too, so a pool can scale on it from zero.
type Demand struct {
	Action string `json:"action"`
	// The live counts are up to two seconds old.
	LiveWaiting    int `json:"live_waiting"`
	LiveRunning    int `json:"live_running"`
	DurableWaiting int `json:"durable_waiting"`
	// DurableRunning includes calls whose worker is lost, until another has them.
	DurableRunning int `json:"durable_running"`
}

// waiters holds what dispatchers last said of their waiting calls.
type waiters struct {
	mu      sync.Mutex
	reports map[string]report // by source
}

type report struct {
	waiting map[string]int
	expires time.Time
}

func (w *waiters) receive(msg *nats.Msg) {
	var demand wire.Demand
	if demand.Read(msg.Data) != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.reports) >= maxWorkers {
		clear(w.reports) // the live ones are back within a second
	}
	if w.reports[demand.Source] = (report{demand.Waiting, time.Now().Add(3 * wire.DemandInterval)}); len(demand.Waiting) == 0 {
		delete(w.reports, demand.Source)
	}
}

func (w *waiters) byAction() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.reports, func(_ string, r report) bool { return time.Now().After(r.expires) })
	total := map[string]int{}
	for _, r := range w.reports {
		for action, calls := range r.waiting {
			total[action] += calls
		}
	}
	return total
}

// Demand returns the demand for each action that has a worker, a queue or a
// waiting call, sorted by name. It is also the metric actionmesh.demand.
func (s *Service) Demand(ctx context.Context) ([]Demand, error) {
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := s.jobs.Queues(ctx)
	if err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "read the queues of durable calls: %w", err)
	}
	byAction := map[string]Demand{}
	for action, calls := range s.waiters.byAction() {
		byAction[action] = Demand{LiveWaiting: calls}
	}
	for _, action := range catalog.Actions {
		name := action.Schema.Name
		byAction[name] = Demand{LiveWaiting: byAction[name].LiveWaiting, LiveRunning: action.Running}
	}
	for _, queue := range queues {
		demand := byAction[queue.Name]
		demand.DurableWaiting, demand.DurableRunning = int(queue.NumPending), queue.NumAckPending
		byAction[queue.Name] = demand
	}
	var all []Demand
	for _, name := range slices.Sorted(maps.Keys(byAction)) {
		demand := byAction[name]
		demand.Action = name
		all = append(all, demand)
	}
	return all, nil
}

// observe gives no figure, and not a zero, when it cannot read the queues.
func (s *Service) observe(ctx context.Context, observe telemetry.DemandObserver) error {
	all, err := s.Demand(ctx)
	for _, d := range all {
		observe(d.Action, "live", d.LiveWaiting, d.LiveRunning)
		observe(d.Action, "durable", d.DurableWaiting, d.DurableRunning)
	}
	return err
}
