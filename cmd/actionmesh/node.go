package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// connectInterval is the pause between a server's attempts to reach its first broker.
const connectInterval = 500 * time.Millisecond

// A node is the parts of a mesh that one command runs. They close in reverse.
type node struct {
	*app
	broker     *broker.Broker
	conn       *transport.Conn
	dispatcher *dispatcher.Dispatcher
	worker     *worker.Worker
	gateway    *gateway.Gateway
	metrics    *prometheus.Registry

	// started says that gateway and checks are complete, and may be read by requests.
	started        atomic.Bool
	gatewayAddress net.Addr
	checks         []func(context.Context) error // of readiness
	closers        []func()
	// closeHTTP runs before the closers, so that no request meets a closed part.
	closeHTTP func()
}

// withNode runs use on a new node, with telemetry, and closes the node.
func (a *app) withNode(ctx context.Context, withMetrics bool, use func(*node) error) error {
	n := &node{app: a}
	defer func() {
		if n.closeHTTP != nil {
			n.closeHTTP()
		}
		for _, closer := range slices.Backward(n.closers) {
			closer()
		}
	}()
	if err := n.startTelemetry(ctx, withMetrics); err != nil {
		return err
	}
	return use(n)
}

func (n *node) onClose(closer func()) { n.closers = append(n.closers, closer) }

func (n *node) startBroker(cfg broker.Config) (err error) {
	cfg.Log = n.log
	if n.broker, err = broker.Start(cfg); err == nil {
		n.onClose(n.broker.Close)
		n.paceMemory()
	}
	return err
}

// connect joins the mesh, at the node's own broker if it has one.
func (n *node) connect(ctx context.Context) (err error) {
	n.paceMemory()
	var options []nats.Option
	if n.broker != nil {
		n.connection.server, options = nats.DefaultURL, []nats.Option{n.broker.InProcess()}
	}
	if n.conn, err = n.connection.connect(ctx, options...); err != nil {
		return err
	}
	n.onClose(func() { _ = n.conn.Close() })
	n.dispatcher, err = dispatcher.New(n.conn, dispatcher.Config{})
	return err
}

// awaitBroker connects once a broker answers. If a signal comes first, it returns
// false and no error.
func (n *node) awaitBroker(ctx context.Context) (connected bool, _ error) {
	for attempt := 0; ; attempt++ {
		err := n.connect(ctx)
		switch {
		case ctx.Err() != nil:
			return false, nil //nolint:nilerr // a signal is no failure
		case err == nil || !mayPass(err):
			return err == nil, err
		case attempt == 0:
			n.log.Warn("waiting for a broker", "error", err)
		}
		if !wait.Sleep(ctx, connectInterval) {
			return false, nil
		}
	}
}

func (n *node) startDiscovery(ctx context.Context) error {
	service, err := discovery.Start(ctx, n.conn)
	if err != nil {
		return err
	}
	n.checks = append(n.checks, service.Ready)
	n.onClose(func() { _ = service.Close() })
	return nil
}

// startAll runs a whole mesh in this process.
func (n *node) startAll(ctx context.Context, cfg broker.Config, flags workerFlags) error {
	if err := n.startBroker(cfg); err != nil {
		return err
	}
	if err := n.connect(ctx); err != nil {
		return err
	}
	if err := n.startWorker(ctx, flags); err != nil {
		return err
	}
	return n.startDiscovery(ctx)
}

// withMesh runs use on a node that is connected to the mesh that flags name.
func (a *app) withMesh(ctx context.Context, flags clientFlags, use func(*node) error) error {
	if !flags.embedded && len(flags.worker.tools.dirs) > 0 {
		return usagef("--tools needs --embedded; on a shared mesh, give it to the workers")
	}
	return a.withNode(ctx, false, func(n *node) (err error) {
		if flags.embedded {
			a.connection = connectionFlags{config: transport.Config{Lease: a.connection.config.Lease, DisableHistory: true}}
			err = n.startAll(ctx, broker.Config{}, flags.worker)
		} else {
			err = n.connect(ctx)
		}
		if err != nil {
			return err
		}
		return use(n)
	})
}

// serve says that the node is up, waits for a signal, and drains its gateway and worker.
func (n *node) serve(ctx context.Context, drain time.Duration, format string, args ...any) error {
	n.started.Store(true)
	fmt.Fprintf(n.Out, format+"\n", args...)
	var lost <-chan struct{}
	if n.conn != nil {
		lost = n.conn.Done()
	}
	select {
	case <-lost:
		return n.conn.Err()
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
	defer cancel()
	if n.gateway != nil {
		n.log.Info("draining the gateway; a second signal stops at once", "timeout", drain)
		if n.gateway.Drain(ctx) != nil {
			n.log.Warn("requests were still running at the drain deadline, and have failed")
		}
	}
	if n.worker != nil {
		n.log.Info("draining; a second signal stops at once", "worker", n.worker.ID(), "timeout", drain)
		if errors.Is(n.worker.Drain(ctx), context.DeadlineExceeded) {
			n.log.Warn("calls were still running at the drain deadline, and have failed", "worker", n.worker.ID())
		}
	}
	return nil
}
