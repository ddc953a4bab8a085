package console

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/waiting"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// queuePatience keeps the overview coming while JetStream does not answer.
const queuePatience = 2 * time.Second

type overview struct {
	// User is empty on a gateway that accepts no credentials.
	User       string            `json:"user"`
	Workers    []workerLoad      `json:"workers"`
	Actions    []actionLoad      `json:"actions"`
	Queues     []discovery.Queue `json:"queues"`
	Departures []departure       `json:"departures"`
	// Edition changes when an action comes, goes or changes.
	Edition string `json:"edition"`
	// Warning says what the figures lack.
	Warning string `json:"warning,omitempty"`
}

type departure struct {
	ID   string    `json:"id"`
	Home string    `json:"home"`
	Time time.Time `json:"time"`
	Lost bool      `json:"lost"`
}

// An edition names the present state of the catalogue.
type edition struct {
	mu       sync.Mutex
	outdated <-chan struct{}
	name     string
}

func (e *edition) of(core *door.Core) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if outdated := core.Changed(); outdated != e.outdated {
		e.outdated, e.name = outdated, rand.Text()
	}
	return e.name
}

type workerLoad struct {
	ID        string `json:"id"`
	Home      string `json:"home"`
	Slots     int    `json:"slots"`
	Running   int    `json:"running"`
	Draining  bool   `json:"draining"`
	Unhealthy string `json:"unhealthy,omitempty"`
	LiveOnly  bool   `json:"live_only,omitempty"`
}

type actionLoad struct {
	Name    string `json:"name"`
	Workers int    `json:"workers"`
	Running int    `json:"running,omitempty"`
	Waiting int    `json:"waiting,omitempty"`
	// Unserved says why its durable calls wait, if no worker would ever take them.
	Unserved string `json:"unserved,omitempty"`
	// Conflicts has the workers of each schema, if they disagree.
	Conflicts   [][]string `json:"conflicts,omitempty"`
	Differences []string   `json:"differences,omitempty"`
}

// reachBroker fails while the gateway is cut off, when silence would pass for an empty mesh.
func (c console) reachBroker() error {
	if nc := connection.Bus(c.core.Conn).NATS; !nc.IsConnected() || nc.FlushTimeout(queuePatience) != nil {
		return mesh.Errorf(mesh.Unavailable, "The gateway does not reach the broker.")
	}
	return c.core.Conn.Err()
}

func (c console) overview(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	if err := c.reachBroker(); err != nil {
		return err
	}
	catalog, err := caller.Catalog(r.Context())
	if err != nil {
		return err
	}
	view := overview{User: caller.Identity.Subject, Workers: []workerLoad{}, Actions: []actionLoad{}, Departures: []departure{}, Edition: c.edition.of(c.core)}
	for _, worker := range catalog.Workers {
		view.Workers = append(view.Workers, workerLoad{worker.ID, worker.Home, worker.Slots, worker.Running, worker.Draining, worker.Unhealthy, worker.JobHome == ""})
	}
	for _, gone := range catalog.Departures {
		view.Departures = append(view.Departures, departure{gone.ID, gone.Home, gone.Time, gone.Lost})
	}
	ctx, cancel := context.WithTimeout(r.Context(), queuePatience)
	defer cancel()
	unserved, queues, err := c.meter.Read(ctx)
	view.Queues = visibleQueues(caller, queues)
	if err != nil {
		view.Warning = "Durable calls are not counted: " + mesh.ErrorOf(err).Message
	}
	for _, action := range catalog.Actions {
		counts := unserved[action.Schema.Name]
		delete(unserved, action.Schema.Name)
		load := actionLoad{
			Name: action.Schema.Name, Workers: action.Workers, Running: action.Running + counts.DurableRunning, Waiting: counts.LiveWaiting + counts.DurableWaiting,
			Differences: action.Differences,
		}
		if counts.DurableWaiting > 0 {
			load.Unserved = waiting.Unserved(catalog, waiting.Call{Action: load.Name, JobHome: connection.Bus(c.core.Conn).JobHome})
		}
		for _, variant := range action.Conflicts {
			load.Conflicts = append(load.Conflicts, variant.Workers)
		}
		view.Actions = append(view.Actions, load)
	}
	for _, name := range slices.Sorted(maps.Keys(unserved)) {
		if calls := unserved[name].LiveWaiting + unserved[name].DurableWaiting; calls > 0 && sees(caller)(name) {
			view.Actions = append(view.Actions, actionLoad{Name: name, Waiting: calls})
		}
	}
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}

// visibleQueues names other tenants only to an operator.
func visibleQueues(caller *door.Caller, queues []demand.Queue) []discovery.Queue {
	visible := []discovery.Queue{}
	for _, q := range queues {
		if !caller.IsOperator() && q.Tenant != "" && q.Tenant != caller.Tenant() {
			q.Tenant = wire.OtherTenants
		}
		if sees(caller)(q.Action) {
			visible = append(visible, discovery.Queue(q))
		}
	}
	return visible
}

// sees returns a test of whether the caller may call an action, which may have no worker.
func sees(caller *door.Caller) func(action string) bool {
	return func(action string) bool { return caller.AllowsName(action) == nil }
}
