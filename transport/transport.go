// Package transport connects a process to the mesh. A [Conn] is one peer: it
// has one JetStream mailbox, and any number of workers and dispatchers share it.
package transport

import (
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Config sets up a [Conn]. The zero Config suits a lone broker or a cluster.
type Config struct {
	// Namespace is the first token of every subject, "am" by default. Meshes
	// with different namespaces can share a broker.
	Namespace string
	// ID names the peer, and must be unique among those that run. It is random
	// by default.
	ID string
	// Home names the cluster or JetStream domain that keeps the peer's mailbox.
	// By default it is the broker's domain or cluster name, or "local".
	Home string
	// Domain is the JetStream domain to use, if not the broker's own.
	Domain string
	// Lease is how long another peer may be silent before the calls shared with
	// it fail. It is 10 s by default.
	Lease time.Duration

	// MemoryBytes bounds the values that have arrived and are not yet read, 256 MiB
	// by default. Writers are slowed as it fills. Past it, the calls whose readers
	// have stopped fail with RESOURCE_EXHAUSTED, those that hold the most first.
	MemoryBytes int64

	// FileStorage, Replicas and StreamBytes apply if this peer is the one that
	// creates its home's stream. By default that is in memory, has three
	// replicas in a cluster, and holds up to 512 MiB in transit.
	FileStorage bool
	Replicas    int
	StreamBytes int64

	// JobDomain is the JetStream domain that stores durable calls, if not that of
	// the mailbox. All peers of a mesh must come to the same one.
	JobDomain string
	// Retention and JobBytes apply if this peer is the first to submit a durable
	// call. By default what is stored is kept for 24 h, in whatever room the
	// broker has on disk.
	Retention time.Duration
	JobBytes  int64

	// Direct, if not empty, is a HOST:PORT at which the peer also listens. A peer whose link
	// to this one carries much then dials it, and sends its values past the broker, with TLS.
	// An empty host is loopback, and the port 0 any that is free.
	Direct string

	// DisableHistory keeps the peer from storing how its calls end, and from reading that.
	// Failures are still logged.
	DisableHistory bool

	// Options are given to [nats.Connect] after the mesh's own: credentials,
	// TLS and the like. [New] ignores them.
	Options []nats.Option
}

// A Conn is a peer of the mesh. It is safe for concurrent use.
type Conn struct {
	bus  *bus.Conn
	peer *peer.Peer
	jobs *job.Store
}

// Connect joins the mesh at the NATS servers in urls, which are separated by
// commas. It creates the home's stream on first use. ctx bounds only the
// connecting; afterwards the Conn reconnects for as long as it takes.
func Connect(ctx context.Context, urls string, cfg Config) (*Conn, error) {
	if urls == "" {
		urls = nats.DefaultURL
	}
	nc, err := nats.Connect(urls, append(options(ctx), cfg.Options...)...)
	switch {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked):
		return nil, mesh.Errorf(mesh.Unauthenticated, "the broker at %s refuses these credentials: %w", redacted(urls), err)
	case err != nil:
		if malformed, ok := errors.AsType[*url.Error](err); ok && strings.Contains(urls, "@") { // the cause would quote the password
			return nil, mesh.Errorf(mesh.InvalidArgument, "%s is not the URL of a broker, or its credentials are not percent-encoded", redacted(urls))
		} else if ok {
			return nil, mesh.Errorf(mesh.InvalidArgument, "%s is not the URL of a broker: %w", redacted(urls), malformed.Err)
		}
		return nil, mesh.Errorf(mesh.Unavailable,
			"cannot reach a broker at %s (%w); check the address, or start one with `actionmesh dev`", redacted(urls), err)
	}
	conn, err := open(ctx, nc, cfg, true)
	if err != nil {
		nc.Close()
	}
	return conn, err
}

// options keep a peer connected for as long as it takes.
func options(ctx context.Context) []nats.Option {
	timeout := nats.DefaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(min(timeout, time.Until(deadline)), 500*time.Millisecond)
	}
	return []nats.Option{
		nats.Name("actionmesh"), nats.Timeout(timeout),
		nats.MaxReconnects(-1), nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectBufSize(-1),
		nats.FlusherTimeout(3 * time.Second), nats.ReconnectOnFlusherError(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("actionmesh: the broker connection reports an error", "error", err)
		}),
	}
}

// redacted drops the user names, passwords and tokens from urls.
func redacted(urls string) string {
	list := strings.Split(urls, ",")
	for i, address := range list {
		list[i] = address[strings.LastIndexByte(address, '@')+1:]
	}
	return strings.Join(list, ",")
}

// New joins the mesh on a connection that the program already has, and leaves
// it open when the Conn closes. For a peer to outlive a frozen server, nc needs
// pings every second or two and unlimited reconnects.
func New(ctx context.Context, nc *nats.Conn, cfg Config) (*Conn, error) {
	if nc == nil || !nc.IsConnected() {
		return nil, mesh.Errorf(mesh.Unavailable, "the NATS connection is not connected")
	}
	return open(ctx, nc, cfg, false)
}

func open(ctx context.Context, nc *nats.Conn, cfg Config, owned bool) (*Conn, error) {
	b, err := bus.New(ctx, nc, bus.Config{
		Namespace: wire.Namespace(cfg.Namespace), ID: cfg.ID, Home: cfg.Home, Domain: cfg.Domain, Lease: cfg.Lease,
		FileStorage: cfg.FileStorage, Replicas: cfg.Replicas, StreamBytes: cfg.StreamBytes,
		JobDomain: cfg.JobDomain, JobBytes: cfg.JobBytes, Retention: cfg.Retention, MemoryBytes: cfg.MemoryBytes, DisableHistory: cfg.DisableHistory, Direct: cfg.Direct,
	})
	if err != nil {
		return nil, err
	}
	p, err := peer.Open(ctx, b, owned)
	if err != nil {
		return nil, err
	}
	return &Conn{bus: b, peer: p, jobs: job.Open(b, p, p.History())}, nil
}

// ID returns the peer's id.
func (c *Conn) ID() string { return c.bus.ID }

// Home returns the name of the peer's home.
func (c *Conn) Home() string { return c.bus.Home }

// Err returns why the peer cannot take part in calls just now, or nil if it can.
func (c *Conn) Err() error { return c.peer.Err() }

// Done returns a channel that is closed once the Conn has closed, also if its
// NATS connection was closed under it.
func (c *Conn) Done() <-chan struct{} { return c.peer.Done() }

// Close closes the Conn's workers and dispatchers, fails their calls on both
// sides and removes the mailbox. To let calls finish, drain workers first. The
// error is always nil.
func (c *Conn) Close() error {
	c.peer.Close()
	return nil
}
