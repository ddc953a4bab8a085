package discovery

import (
	"context"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/telemetry"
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

// Demand returns the demand for each action that has a worker, a queue or a
// waiting call, sorted by name. It is also the metric actionmesh.demand. It fails
// with UNAVAILABLE if any queue cannot be read.
func (s *Service) Demand(ctx context.Context) ([]Demand, error) {
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	counts, _, err := s.meter.Read(ctx)
	if err != nil {
		return nil, err
	}
	running := map[string]int{}
	for _, action := range catalog.Actions {
		name := action.Schema.Name
		running[name] = action.Running
		if _, counted := counts[name]; !counted {
			counts[name] = demand.Counts{}
		}
	}
	var all []Demand
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		c := counts[name]
		all = append(all, Demand{name, c.LiveWaiting, running[name], c.DurableWaiting, c.DurableRunning})
	}
	return all, nil
}

// actionsKept is how many actions still read 0 once their workers and calls are gone.
const actionsKept = 4096

// observe gives no figure, and not a zero, when it cannot read the queues.
func (s *Service) observe(ctx context.Context, observe telemetry.DemandObserver) error {
	all, err := s.Demand(ctx)
	if err != nil {
		return err
	}
	byAction := map[string]Demand{}
	for _, action := range s.seen.Keys() {
		byAction[action] = Demand{}
	}
	for _, d := range all {
		byAction[d.Action] = d
		s.seen.Add(d.Action, struct{}{})
	}
	for action, d := range byAction {
		observe(action, "live", d.LiveWaiting, d.LiveRunning)
		observe(action, "durable", d.DurableWaiting, d.DurableRunning)
	}
	return nil
}
