package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// workerFlags say what a worker serves, and how.
type workerFlags struct {
	samples bool
	tools   toolFlags
	trust   trustFlags
	// sentFlows serves the actions that run flows which callers send.
	sentFlows bool
	liveOnly  bool
	// reload follows changes to the files of the tools.
	reload          bool
	slots, reserved int
	drain           time.Duration
}

func (f *workerFlags) declare(flags *pflag.FlagSet) {
	flags.IntVar(&f.slots, "slots", limit.Slots, "how many calls run at once")
	flags.IntVar(&f.reserved, "reserved-slots", 0, "how many of those only calls of priority 1 may take")
	flags.DurationVar(&f.drain, "drain-timeout", 25*time.Second, "how long running calls get after SIGTERM")
	flags.BoolVar(&f.sentFlows, "flow-actions", false, "serve flow_actions, flow_check and flow_run, which take flows as text")
	flags.BoolVar(&f.liveOnly, "live-only", false, "leave durable calls to other workers")
	f.tools.declare(flags)
	f.trust.declare(flags)
}

func (f *workerFlags) check() error {
	if f.slots < 1 {
		return usagef("--slots must be at least 1")
	}
	if f.reserved < 0 || f.reserved >= f.slots {
		return usagef("--reserved-slots must be from 0 to one less than --slots")
	}
	dirs, err := f.tools.folders()
	if err == nil && len(dirs) == 0 && !f.samples && !f.sentFlows {
		return usagef("the worker has nothing to serve; give it --tools DIR or --samples")
	}
	return err
}

func (n *node) startWorker(ctx context.Context, flags workerFlags) error {
	var bindings []mesh.Binding
	if flags.samples {
		bindings = samples.Bindings()
	}
	if flags.sentFlows {
		bindings = append(bindings, flow.MetaActions(flow.MetaConfig{Mesh: n.dispatcher, Allow: allowedByToken, CallBack: true})...)
	}
	registry := mesh.NewRegistry(bindings...)
	verifier, err := flags.trust.verifier()
	if err != nil {
		return err
	} else if verifier != nil {
		registry.Use(verifier.Intercept)
	}
	set, err := n.serveTools(ctx, registry, flags)
	if err != nil {
		return err
	}
	config := worker.Config{Slots: flags.slots, ReservedSlots: flags.reserved, Executor: n.dispatcher, Health: set.Health, LiveOnly: flags.liveOnly}
	if n.worker, err = worker.Start(ctx, n.conn, registry, config); err != nil {
		return err
	}
	n.checks = append(n.checks, n.worker.Ready)
	return nil
}

func allowedByToken(ctx context.Context, action *mesh.Schema) bool {
	if id := auth.FromContext(ctx); id != nil {
		return id.Allows(action) == nil
	}
	return len(action.Scopes) == 0
}

// serveTools adds the tools to registry, where they replace samples of their names.
func (n *node) serveTools(ctx context.Context, registry *mesh.Registry, flags workerFlags) (*tools.Set, error) {
	set, err := n.loadTools(ctx, flags.tools, n.conn)
	if err != nil {
		return nil, err
	}
	n.onClose(func() { _ = set.Close() })
	if err := registry.Replace(set.Bindings()...); err != nil {
		return nil, err
	}
	if flags.reload {
		return set, set.Watch(registry)
	}
	set.Follow(registry)
	return set, nil
}

// clientFlags say which mesh a client command talks to.
type clientFlags struct {
	embedded bool
	worker   workerFlags
}

func (f *clientFlags) declare(flags *pflag.FlagSet) {
	f.worker.samples = true
	flags.BoolVar(&f.embedded, "embedded", false, "use a private, throwaway mesh that serves the samples and --tools")
	f.worker.tools.declare(flags)
}
