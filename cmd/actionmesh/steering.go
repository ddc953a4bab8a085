package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/remember"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// steeringFlags say where and when a call should run.
type steeringFlags steer.Options

func (f *steeringFlags) declare(flags *pflag.FlagSet) {
	flags.IntVar(&f.Priority, "priority", 0, "the call's `PRIORITY`, from 1, which goes first, to 5; by default 3")
	flags.StringVar(&f.Tenant, "tenant", "", "the `KEY` of whom the call is for; tenants share the workers fairly")
	flags.IntVar(&f.Weight, "weight", 0, "the `WEIGHT` of the tenant, by default 1")
	flags.StringVar(&f.Affinity, "affinity", "", "prefer the worker that calls with this `KEY` go to")
	flags.StringVar(&f.Version, "action-version", "", "use only workers with this `VERSION` of the action")
}

func (f *steeringFlags) options() ([]mesh.CallOption, error) {
	if err := steer.Options(*f).Check(); err != nil {
		return nil, usageError{err}
	}
	return []mesh.CallOption{
		mesh.WithPriority(f.Priority), mesh.WithTenant(f.Tenant), mesh.WithWeight(f.Weight), mesh.WithAffinity(f.Affinity), mesh.PinVersion(f.Version),
	}, nil
}

func (a *app) routeCommand() *cobra.Command {
	var remove, asJSON bool
	command := &cobra.Command{
		Use: "route [NAME [VERSION=WEIGHT]...]", Short: "Split the calls of an action between its versions, or show the routes",
		Example: "  actionmesh route chat v1=90 v2=10\n  actionmesh route chat --clear",
		RunE: func(command *cobra.Command, args []string) error {
			weights, err := parseWeights(args[min(len(args), 1):])
			if err != nil {
				return err
			}
			if remove && len(args) != 1 {
				return usagef("--clear takes the name of an action, and no weights")
			}
			ctx := command.Context()
			return a.withMesh(ctx, clientFlags{}, func(n *node) error {
				if remove || len(weights) > 0 {
					if err := n.dispatcher.SetRoute(ctx, args[0], weights); err != nil {
						return err
					}
				}
				return n.printRoutes(ctx, args[:min(len(args), 1)], asJSON)
			})
		},
	}
	command.Flags().BoolVar(&remove, "clear", false, "remove the action's route")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func parseWeights(args []string) (map[string]int, error) {
	weights := map[string]int{}
	for _, arg := range args {
		at := strings.LastIndexByte(arg, '=')
		weight, err := strconv.Atoi(strings.TrimSuffix(arg[at+1:], "%"))
		if at < 1 || err != nil {
			return nil, usagef("%q is not VERSION=WEIGHT, such as v2=10", arg)
		}
		if _, twice := weights[arg[:at]]; twice {
			return nil, usagef("the version %q is given twice", arg[:at])
		}
		weights[arg[:at]] = weight
	}
	return weights, nil
}

// printRoutes shows the routes of the named actions, or of all, with the workers that
// can follow them. A version that has none is likely to be a mistake.
func (n *node) printRoutes(ctx context.Context, names []string, asJSON bool) error {
	routes, err := n.dispatcher.Routes(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(routes, func(action string, _ map[string]int) bool { return len(names) > 0 && action != names[0] })
	if asJSON {
		return n.printJSON(routes)
	}
	if len(routes) == 0 {
		fmt.Fprintln(n.Err, "no route: calls go to any version")
		return nil
	}
	catalog, err := discovery.Get(ctx, n.conn)
	if err != nil {
		return err
	}
	var rows [][]any
	for _, action := range slices.Sorted(maps.Keys(routes)) {
		total := 0
		for _, weight := range routes[action] {
			total += weight
		}
		for _, version := range slices.Sorted(maps.Keys(routes[action])) {
			share := fmt.Sprintf("%.3g%%", 100*float64(routes[action][version])/float64(total))
			rows = append(rows, []any{action, version, share, workersOf(catalog, action, version)})
		}
	}
	return n.printTable("ACTION\tVERSION\tSHARE\tWORKERS", rows)
}

// workersOf counts the workers of a version that calls can be routed to.
func workersOf(catalog *discovery.Catalog, name, version string) (count int) {
	at := slices.IndexFunc(catalog.Actions, func(action discovery.Action) bool { return action.Schema.Name == name })
	for _, w := range catalog.Workers {
		if at < 0 || !w.Steers || !slices.Contains(w.Actions, name) {
			continue
		}
		schema := catalog.Actions[at].Schema
		for _, variant := range catalog.Actions[at].Variants {
			if slices.Contains(variant.Workers, w.ID) {
				schema = variant.Schema
			}
		}
		if schema.Version == version {
			count++
		}
	}
	return count
}

func (a *app) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "forget NAME", Short: "Have gateways forget an action that has no workers any more",
		Args: cobra.MatchAll(needsName("an action"), cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return n.forget(command.Context(), args[0]) })
		},
	}
}

func (n *node) forget(ctx context.Context, action string) error {
	if _, err := n.dispatcher.Schema(ctx, action); err == nil {
		return mesh.Errorf(mesh.FailedPrecondition, "the action %q still has a worker, so gateways would remember it again", action)
	} else if mesh.CodeOf(err) != mesh.NotFound {
		return err
	}
	store := remember.Open(connection.Bus(n.conn))
	remembered, err := store.Changes(ctx)
	if err != nil {
		return err
	}
	if remembered[action] == nil {
		return mesh.Errorf(mesh.NotFound, "no action %q is remembered", action)
	}
	return store.Forget(ctx, action)
}

// queuesAhead returns the calls that a waiting one is behind, or shares slots with.
func (n *node) queuesAhead(ctx context.Context, action string, priority int) []discovery.Queue {
	queues, err := discovery.Queues(ctx, n.conn)
	if err != nil {
		fmt.Fprintln(n.Err, "note: the queues are not all known:", printable(err.Error()))
	}
	return slices.DeleteFunc(queues, func(q discovery.Queue) bool { return q.Action != action || q.Priority > priority })
}

func (a *app) printQueues(queues []discovery.Queue) error {
	var rows [][]any
	for _, q := range queues {
		kind := "live"
		if q.Durable {
			kind = "durable"
		}
		rows = append(rows, []any{q.Waiting, kind, q.Priority, q.Tenant, q.Version})
	}
	return a.printTable("WAITING AHEAD OR BESIDE\tKIND\tPRIORITY\tTENANT\tVERSION", rows)
}
