//go:build unix

package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/transport"
)

const releasedGateway = "released gateway"

// A world is brokers, a proxy before each, and the peers of a mesh. With a network, each broker
// and Go worker has a host of its own, and those workers connect directly.
type world struct {
	conn              *transport.Conn
	faultsWhileDirect int
	t                 *testing.T
	network           *process.Network
	brokerHosts       []process.Host
	cluster           *process.Cluster
	js                jetstream.JetStream
	proxies           []*proxy.Proxy
	url               string
	journal           string
	dispatcher        *dispatcher.Dispatcher
	log               faultLog

	// The first Go worker is never killed, so that a leak in it would add up.
	goWorkers, sdkWorkers, releasedWorkers, gateways []*member
}

// A member is a worker or a gateway, which is one process after another.
type member struct {
	name    string
	command func() *process.Process
	host    process.Host
	address string // of a gateway
	// id is the peer's, for a Go worker.
	id atomic.Pointer[string]
	*process.Process
}

// start tries again if the process ends first, which it may while the brokers are away.
func (m *member) start(t *testing.T) *member {
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		p := m.command().On(m.host)
		p.Env = append(p.Env, "ACTIONMESH_LEASE="+lease.String(), "ACTIONMESH_LOG_LEVEL=error")
		m.Process = p.Begin()
		if id, ok := p.Prints(`(\S*) ?is ready|gateway is at`); ok {
			m.id.Store(&id)
			return m
		}
		check.True(t, time.Since(began) < time.Minute, "the %s does not start: %s%s", m.name, p.Out, p.Err)
	}
}

func newWorld(t *testing.T, network *process.Network) *world {
	w := &world{t: t, network: network, journal: filepath.Join(t.TempDir(), "journal")}
	check.OK(t, os.WriteFile(w.journal, nil, 0o600))
	w.startBrokers()
	conn, err := transport.Connect(t.Context(), w.url, transport.Config{Lease: *lease, Retention: *retention})
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	w.conn = conn
	w.dispatcher, err = dispatcher.New(conn, dispatcher.Config{})
	check.OK(t, err)
	url := w.url
	if network != nil {
		url = w.cluster.URL()
	}
	// Two of the three take direct links. In a namespace of its own, that is on its one interface.
	listening := "127.0.0.1:0"
	if network != nil {
		listening = "0.0.0.0:0"
	}
	for n, address := range []string{listening, listening, ""} {
		m := &member{name: fmt.Sprint("Go worker ", n), host: w.newHost(), command: func() *process.Process {
			return process.Other(t, os.Args[0], "-role", "worker", "-lease", lease.String(), "-direct", address, url, w.journal)
		}}
		w.goWorkers = append(w.goWorkers, m.start(t))
	}
	if !*goOnly {
		w.addOtherPeers()
	}
	return w
}

func (w *world) newHost() process.Host {
	if w.network == nil {
		return process.Host{}
	}
	return w.network.AddHost()
}

func (w *world) startBrokers() {
	for range *brokers {
		w.brokerHosts = append(w.brokerHosts, w.newHost())
	}
	w.cluster = process.StartClusterOn(w.t, w.brokerHosts, "")
	w.js = w.cluster.JetStream()
	var urls []string
	for _, address := range w.cluster.Addrs {
		p, err := proxy.Start(address, 0)
		check.OK(w.t, err)
		w.t.Cleanup(p.Close)
		w.proxies, urls = append(w.proxies, p), append(urls, p.Addr())
	}
	w.url = strings.Join(urls, ",")
}

// has runs need as a subtest, which skips aloud or fails if a program is missing.
func (w *world) has(name string, need func(testing.TB) string) (found bool) {
	w.t.Run(name, func(t *testing.T) { found = need(t) != "" })
	return found
}

func (w *world) addOtherPeers() {
	t := w.t
	testdata := filepath.Join(check.Root(), "integration", "chaos", "testdata")
	start := func(name string, command func() *process.Process) *member {
		return (&member{name: name, command: command}).start(t)
	}
	w.gateways = append(w.gateways, w.startGateway("gateway", process.Binary(t)))
	if w.has("python", func(t testing.TB) string { return process.SDKPython(t) }) {
		w.sdkWorkers = append(w.sdkWorkers, start("Python worker", func() *process.Process {
			return process.Python(t, nil, filepath.Join(testdata, "worker.py"), "nats://"+w.url, w.journal)
		}))
	}
	if w.has("typescript", process.TypeScript) {
		script, err := os.ReadFile(filepath.Join(testdata, "worker.mjs"))
		check.OK(t, err)
		gateway := w.startGateway("TypeScript worker's gateway", process.Binary(t))
		w.sdkWorkers = append(w.sdkWorkers, start("TypeScript worker", func() *process.Process {
			return process.Node(t, "--input-type=module", "--eval", string(script), "http://"+gateway.address, w.journal)
		}))
	}
	if w.has("released", process.Released) {
		program := process.Build(t, process.ReleasedSource(t), filepath.Join(testdata, "released", "main.go"))
		w.releasedWorkers = append(w.releasedWorkers, start("released worker", func() *process.Process {
			return process.Other(t, program, w.url, w.journal, lease.String())
		}))
		w.gateways = append(w.gateways, w.startGateway(releasedGateway, process.Released(t)))
	}
}

func (w *world) startGateway(name, binary string) *member {
	m := &member{name: name, address: proxy.FreeAddress()}
	m.command = func() *process.Process {
		return process.Other(w.t, binary, "gateway", "-s", w.url, "--http", m.address, "--drain-timeout", "100ms")
	}
	return m.start(w.t)
}
