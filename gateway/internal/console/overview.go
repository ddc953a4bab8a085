package console

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// queuePatience keeps the overview coming while JetStream does not answer.
const queuePatience = 2 * time.Second

type overview struct {
	// User is empty on a gateway that accepts no credentials.
	User    string            `json:"user"`
	Workers []workerLoad      `json:"workers"`
	Actions []actionLoad      `json:"actions"`
	Queues  []discovery.Queue `json:"queues"`
	// Warning says what the figures lack.
	Warning string `json:"warning,omitempty"`
}

type workerLoad struct {
	ID        string `json:"id"`
	Home      string `json:"home"`
	Slots     int    `json:"slots"`
	Running   int    `json:"running"`
	Draining  bool   `json:"draining"`
	Unhealthy string `json:"unhealthy,omitempty"`
}

type actionLoad struct {
	Name    string  `json:"name"`
	Workers int     `json:"workers"`
	Running int     `json:"running,omitempty"`
	Waiting int     `json:"waiting,omitempty"`
	Rate    float64 `json:"rate,omitempty"`
	Errors  float64 `json:"errors,omitempty"`
	Latency float64 `json:"latency,omitempty"`
	// Conflicts has the workers of each schema, if they disagree.
	Conflicts   [][]string `json:"conflicts,omitempty"`
	Differences []string   `json:"differences,omitempty"`
}

func (c console) overview(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	if err := c.core.Conn.Err(); err != nil {
		return err
	}
	catalog, err := caller.Catalog(r.Context())
	if err != nil {
		return err
	}
	view := overview{User: caller.Identity.Subject, Workers: []workerLoad{}, Actions: []actionLoad{}}
	for _, worker := range catalog.Workers {
		view.Workers = append(view.Workers, workerLoad{worker.ID, worker.Home, worker.Slots, worker.Running, worker.Draining, worker.Unhealthy})
	}
	ctx, cancel := context.WithTimeout(r.Context(), queuePatience)
	defer cancel()
	unserved, queues, err := c.meter.Read(ctx)
	view.Queues = visibleQueues(r.Context(), caller, queues)
	if err != nil {
		view.Warning = "Durable calls are not counted: " + mesh.ErrorOf(err).Message
	}
	for _, action := range catalog.Actions {
		counts := unserved[action.Schema.Name]
		delete(unserved, action.Schema.Name)
		load := actionLoad{
			Name: action.Schema.Name, Workers: action.Workers, Running: action.Running + counts.DurableRunning, Waiting: counts.LiveWaiting + counts.DurableWaiting,
			Rate: action.Rate, Errors: action.ErrorRate, Latency: action.Latency.Seconds(), Differences: action.Differences,
		}
		for _, variant := range action.Conflicts {
			load.Conflicts = append(load.Conflicts, variant.Workers)
		}
		view.Actions = append(view.Actions, load)
	}
	for _, name := range slices.Sorted(maps.Keys(unserved)) {
		if waiting := unserved[name].LiveWaiting + unserved[name].DurableWaiting; waiting > 0 && sees(r.Context(), caller, name) {
			view.Actions = append(view.Actions, actionLoad{Name: name, Waiting: waiting})
		}
	}
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}

// visibleQueues names other tenants only to an operator.
func visibleQueues(ctx context.Context, caller *door.Caller, queues []demand.Queue) []discovery.Queue {
	visible := []discovery.Queue{}
	for _, q := range queues {
		if !caller.IsOperator() && q.Tenant != "" && q.Tenant != caller.Tenant() {
			q.Tenant = wire.OtherTenants
		}
		if sees(ctx, caller, q.Action) {
			visible = append(visible, discovery.Queue(q))
		}
	}
	return visible
}

// sees reports whether the caller may call an action, which may have no worker.
func sees(ctx context.Context, caller *door.Caller, action string) bool {
	if caller.AllowsName(action) != nil {
		return false
	}
	_, err := caller.Lookup(ctx, action)
	return mesh.CodeOf(err) != mesh.PermissionDenied
}
