package meshtest

import (
	"errors"
	"net/netip"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// A Topology is how the brokers of a [Mesh] are joined.
type Topology int

const (
	// OneBroker has no second site.
	OneBroker Topology = iota
	// SuperCluster is the clusters "east" and "west", joined by gateways. Each
	// has one server, and they take some seconds to elect a leader.
	SuperCluster
	// Leaf is a hub in the JetStream domain "hub", which stores the durable calls,
	// and a leaf in the domain "edge".
	Leaf
	// LeafWithoutJetStream is that hub, and a leaf whose peers keep their
	// mailboxes on it.
	LeafWithoutJetStream
)

// Remote returns the mesh as seen from its other site: the west or the leaf. It
// has a broker, a dispatcher, a discovery replica and workers of its own. It is
// nil for [OneBroker].
func (m *Mesh) Remote() *Mesh { return m.remote }

// CutLink drops the connections between the sites, until [Mesh.MendLink].
func (m *Mesh) CutLink() {
	for _, link := range m.links {
		link.Cut()
	}
}

// MendLink lets the sites connect again, which takes up to about a second.
func (m *Mesh) MendLink() {
	for _, link := range m.links {
		link.Mend()
	}
}

func (m *Mesh) startSites(cfg Config) {
	m.t.Helper()
	far := &Mesh{t: m.t, config: m.config, remote: m}
	m.remote = far
	switch cfg.Topology {
	case SuperCluster:
		m.startSuperCluster(cfg)
	case Leaf, LeafWithoutJetStream:
		m.startHubAndLeaf(cfg)
	default:
		m.must("start the sites", errors.New("the topology is unknown"))
	}
	far.links = m.links
}

// link returns a free address, and that of a proxy which leads to it.
func (m *Mesh) link(cfg Config) (host string, port int, through *url.URL) {
	m.t.Helper()
	address := netip.MustParseAddrPort(proxy.FreeAddress())
	link, err := proxy.Start(address.String(), cfg.LinkDelay)
	m.must("start a link", err)
	m.t.Cleanup(link.Close)
	m.links = append(m.links, link)
	return address.Addr().String(), int(address.Port()), &url.URL{Scheme: "nats", Host: link.Addr()}
}

func (m *Mesh) startHubAndLeaf(cfg Config) {
	m.t.Helper()
	host, port, through := m.link(cfg)
	m.startBroker(cfg, func(opts *server.Options) {
		opts.JetStreamDomain, opts.LeafNode = "hub", server.LeafNodeOpts{Host: host, Port: port, NoAdvertise: true, AuthTimeout: patience.Seconds()}
	})
	m.remote.startBroker(cfg, func(opts *server.Options) {
		opts.LeafNode = server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{through}, FirstInfoTimeout: patience}}, ReconnectInterval: 100 * time.Millisecond}
		if opts.JetStream = cfg.Topology == Leaf; opts.JetStream {
			opts.JetStreamDomain = "edge"
		}
	})
	if m.remote.config.JobDomain = "hub"; cfg.Topology == LeafWithoutJetStream {
		m.remote.config.Domain = "hub"
	}
	m.await("the leaf connects", func() bool {
		return m.remote.broker.NumLeafNodes() > 0 && m.remote.broker.GlobalAccount().SubscriptionInterest("$JS.hub.API.INFO")
	})
}

func (m *Mesh) startSuperCluster(cfg Config) {
	m.t.Helper()
	sites, names := []*Mesh{m, m.remote}, []string{"east", "west"}
	var gateways [2]server.GatewayOpts
	var remotes []*server.RemoteGatewayOpts
	for i, name := range names {
		host, port, through := m.link(cfg)
		gateways[i] = server.GatewayOpts{Name: name, Host: host, Port: port, Advertise: through.Host}
		remotes = append(remotes, &server.RemoteGatewayOpts{Name: name, URLs: []*url.URL{through}})
	}
	for i, site := range sites {
		site.config.Replicas = 1
		site.startBroker(cfg, func(opts *server.Options) {
			// JetStream wants a route, and one to itself will do.
			route := netip.MustParseAddrPort(proxy.FreeAddress())
			opts.ServerName, opts.Routes = names[i], server.RoutesFromStr("nats://"+route.String())
			opts.Cluster = server.ClusterOpts{Name: names[i], Host: route.Addr().String(), Port: int(route.Port())}
			opts.Gateway, opts.Gateway.Gateways = gateways[i], remotes[1-i:2-i]
		})
	}
	m.await("the clusters elect a leader", func() bool {
		return len(m.broker.JetStreamClusterPeers())+len(m.remote.broker.JetStreamClusterPeers()) == 2
	})
}

// await polls a state of the brokers, which give no signal.
func (m *Mesh) await(what string, condition func() bool) {
	m.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			m.must("wait until "+what, errors.New("it has not happened"))
		}
	}
}
