package dispatcher

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/route"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// SetRoute splits the calls of an action that have no [mesh.PinVersion] between its
// versions, by weight, for all callers of the mesh. It is stored, and takes effect
// within two seconds. Calls with one affinity key stay with one version. The share
// of a version that has no worker goes to the others. Empty weights remove the route.
func (d *Dispatcher) SetRoute(ctx context.Context, action string, weights map[string]int) error {
	err := naming.Check("action name", action)
	if len(weights) == 0 {
		weights = nil
	} else if err == nil {
		err = steer.Route(weights).Check()
	}
	if err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	return route.Open(d.bus).Set(ctx, action, weights)
}

// Routes returns the weights of the versions of each action that has a route.
func (d *Dispatcher) Routes(ctx context.Context) (map[string]map[string]int, error) {
	table, err := route.Open(d.bus).Read(ctx)
	routes := make(map[string]map[string]int, len(table.Routes))
	for action, weights := range table.Routes {
		routes[action] = weights
	}
	return routes, err
}
