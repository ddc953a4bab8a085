// Package meshtest gives a test a real mesh: an embedded nats-server with
// JetStream, a worker, the discovery service and a dispatcher.
//
//	m := meshtest.New(t, Greet.Bind(greet))
//	out, err := Greet.Invoke(t.Context(), m, in)
//
// Each mesh has a broker of its own on loopback, so tests can run in parallel,
// and everything stops when the test ends.
package meshtest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// patience bounds each step of setting up.
const patience = 30 * time.Second

// A Config sets up a [Mesh].
type Config struct {
	// Lease is [transport.Config.Lease] for every peer. A short one, such as a
	// second, makes a killed worker known sooner.
	Lease time.Duration
	// MaxPayload is the broker's limit on one message, 1 MiB by default.
	MaxPayload int
	// Topology is one broker by default. Any other has a second site, [Mesh.Remote].
	Topology Topology
	// LinkDelay is the time that data takes between the sites, each way.
	LinkDelay time.Duration
}

// A Mesh is the [mesh.Executor] that calls its workers. It is safe for
// concurrent use. Methods that start something fail the test if they cannot.
type Mesh struct {
	t          testing.TB
	config     transport.Config
	remote     *Mesh
	links      []*proxy.Proxy
	broker     *broker.Broker
	conn       *transport.Conn
	dispatcher *dispatcher.Dispatcher
	discovery  *discovery.Service

	mu      sync.Mutex
	workers []*Worker
}

// New starts a mesh with one worker, which serves bindings.
func New(t testing.TB, bindings ...mesh.Binding) *Mesh {
	t.Helper()
	m := Start(t, Config{})
	m.AddWorker(worker.Config{}, bindings...)
	return m
}

// Start starts a mesh with no worker.
func Start(t testing.TB, cfg Config) *Mesh {
	t.Helper()
	m := &Mesh{t: t, config: transport.Config{Lease: cfg.Lease}}
	if cfg.Topology == OneBroker {
		m.startBroker(cfg, func(*server.Options) {})
	} else {
		m.startSites(cfg)
		m.remote.startClients()
	}
	m.startClients()
	return m
}

func (m *Mesh) startBroker(cfg Config, edit func(*server.Options)) {
	m.t.Helper()
	b, err := broker.Start(broker.Config{Listen: "127.0.0.1:0", Edit: func(opts *server.Options) {
		opts.MaxPayload = int32(cfg.MaxPayload)
		edit(opts)
	}})
	m.must("start a broker", err)
	m.broker = b
	m.t.Cleanup(b.Close)
}

func (m *Mesh) startClients() {
	m.t.Helper()
	var err error
	m.conn = m.Connect()
	m.dispatcher, err = dispatcher.New(m.conn, dispatcher.Config{})
	m.must("start the dispatcher", err)
	m.discovery, err = discovery.Start(context.Background(), m.conn)
	m.must("start discovery", err)
	m.t.Cleanup(func() { _ = m.discovery.Close() })
	_, err = m.discovery.Catalog(context.Background())
	m.must("start discovery", err)
}

func (m *Mesh) must(what string, err error) {
	if m.t.Helper(); err != nil {
		m.t.Fatalf("meshtest: %s: %v", what, err)
	}
}

// URL returns the address of the broker, for other processes.
func (m *Mesh) URL() string { return m.broker.ClientURL() }

// Transport returns the settings with which a peer joins at [Mesh.URL].
func (m *Mesh) Transport() transport.Config { return m.config }

// Connect returns a new peer of the mesh, which closes with the test.
func (m *Mesh) Connect() *transport.Conn {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := transport.Connect(ctx, m.URL(), m.config)
	m.must("connect", err)
	m.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Dispatcher returns the dispatcher behind [Mesh.Execute].
func (m *Mesh) Dispatcher() *dispatcher.Dispatcher { return m.dispatcher }

// Discovery returns the mesh's discovery service.
func (m *Mesh) Discovery() *discovery.Service { return m.discovery }

// Execute implements [mesh.Executor].
func (m *Mesh) Execute(ctx context.Context, a *mesh.Action) error {
	return m.dispatcher.Execute(ctx, a)
}

// Schema implements [mesh.Executor].
func (m *Mesh) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	return m.dispatcher.Schema(ctx, name)
}

// Workers returns the workers in the order in which they were added, stopped
// ones too.
func (m *Mesh) Workers() []*Worker {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.workers)
}
