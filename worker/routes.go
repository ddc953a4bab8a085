package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/route"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// routesPatience is how long a starting worker waits for the routes. Without them,
// a new version would take calls that its route keeps from it.
const routesPatience = time.Second

// hasVersions reports whether a route could concern the worker.
func (w *Worker) hasVersions() bool {
	return slices.ContainsFunc(w.registry.Names(), func(name string) bool {
		schema, err := w.registry.Schema(context.Background(), name)
		return err == nil && schema.Version != ""
	})
}

func (w *Worker) readRoutesAtStart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, routesPatience)
	defer cancel()
	if w.readRoutes(ctx) != nil {
		w.routesChanged.Wake()
	}
}

func (w *Worker) readRoutes(ctx context.Context) error {
	if !w.hasVersions() {
		return nil
	}
	table, err := route.Open(w.bus).Read(ctx)
	if err == nil {
		w.peer.Do(func(time.Duration) { w.routes = table })
	}
	return err
}

// followRoutes reads the routes when they are said to have changed, and once a lease
// in case that was not heard.
func (w *Worker) followRoutes(ctx context.Context) {
	ticker := time.NewTicker(w.bus.Lease)
	defer ticker.Stop()
	for poll := ticker.C; wait.Sleep(ctx, announceGap); {
		select {
		case <-poll:
		case <-w.routesChanged:
		case <-backstage.Changed(w.registry):
		case <-ctx.Done():
			return
		}
		poll = ticker.C
		if err := w.readRoutes(ctx); mesh.CodeOf(err) == mesh.PermissionDenied {
			slog.Warn("actionmesh: the worker follows no routes", "worker", w.id, "error", err)
			poll = nil
		}
	}
}

// mustBeRouted reports whether the caller of an offer or a want has to be told of the
// action's route, in place of being served. An older caller would not understand.
func (w *Worker) mustBeRouted(from *peer.Remote, f *wire.Frame, fit *fit) bool {
	return w.routes.Routes[fit.request.Action] != nil && !f.Steering.Routed && !fit.pinned && from.Revision() > 0
}

// present answers a roll call, or a call that must be routed.
func (w *Worker) present(to *peer.Remote, ref int64, fit *fit) {
	action := fit.request.Action
	slots := min(cmp.Or(fit.request.Cap, w.config.Slots), w.config.Slots)
	presence := wire.Presence{
		Version: fit.version, Leaving: w.draining || w.unhealthy != nil, Revision: w.routes.Revision,
	}
	if mean := w.meanTimes[action]; mean > 0 {
		presence.Turn = max(mean/time.Duration(slots), time.Microsecond)
	}
	if weights := w.routes.Routes[action]; weights != nil {
		presence.Route, _ = json.Marshal(weights) // it was read from JSON
	}
	to.Tell(&wire.Frame{Kind: wire.Present, Ref: -ref, Worker: w.number, Presence: &presence})
}
