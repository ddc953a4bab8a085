package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// workerFlags say what a worker serves, and how.
type workerFlags struct {
	samples bool
	// reload follows changes to the files of the tools.
	reload bool
	slots  int
	drain  time.Duration
}

func (f *workerFlags) declare(flags *pflag.FlagSet) {
	flags.IntVar(&f.slots, "slots", limit.Slots, "how many calls run at once")
	flags.DurationVar(&f.drain, "drain-timeout", 25*time.Second, "how long running calls get after SIGTERM")
}

func (f *workerFlags) check() error {
	if f.slots < 1 {
		return usagef("--slots must be at least 1")
	}
	if !f.samples {
		return usagef("the worker has nothing to serve; give it --samples")
	}
	return nil
}

func (n *node) startWorker(ctx context.Context, flags workerFlags) (err error) {
	registry := mesh.NewRegistry()
	if flags.samples {
		if err := registry.Register(samples.Bindings()...); err != nil {
			return err
		}
	}
	if n.worker, err = worker.Start(ctx, n.conn, registry, worker.Config{Slots: flags.slots, Executor: n.dispatcher}); err != nil {
		return err
	}
	n.checks = append(n.checks, n.worker.Ready)
	return nil
}

// clientFlags say which mesh a client command talks to.
type clientFlags struct {
	embedded bool
	worker   workerFlags
}

func (f *clientFlags) declare(flags *pflag.FlagSet) {
	f.worker.samples = true
	flags.BoolVar(&f.embedded, "embedded", false, "use a private, throwaway mesh that serves the samples")
}
