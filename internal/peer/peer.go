// Package peer is one endpoint of the mesh: its mailbox, its links to other
// peers and the calls that run on them.
//
// One mutex guards all protocol state, that of workers and dispatchers too.
// Neither user code nor the network is ever called under it. Three goroutines
// do the work: the loop receives core messages and ticks, the mailbox receives
// batches, and the pump sends.
package peer

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// inboundBuffer is how many core messages wait for the loop. More are lost,
// which the protocol repairs.
const inboundBuffer = 16384

// Of returns the peer behind a *transport.Conn.
var Of func(conn any) *Peer

// A Machine is a worker or a dispatcher. Its methods run under the peer's lock.
type Machine interface {
	Tick(now time.Duration)
	// Reconnected says that the peer's connection has come back.
	Reconnected(now time.Duration)
	// Denied says that the broker refuses publishes on subject.
	Denied(subject string, err error)
	// Closed says that the peer is closing.
	Closed(now time.Duration, err error)
	// Inspect adds its calls to view.
	Inspect(now time.Duration, view *wire.Inspection)
}

// A Peer is safe for concurrent use. Methods that take the time, and those of
// a Remote and a Session, are for callers that hold its lock.
type Peer struct {
	Config
	NATS *nats.Conn
	// Farewells counts the machines that have yet to finish closing. Add to it
	// under the lock, after Attach.
	Farewells sync.WaitGroup

	instance           int64
	idBytes, homeBytes []byte
	// inbox begins the reply subjects on which the broker answers publishes.
	inbox, inspect string
	tick           time.Duration
	inbound        chan *nats.Msg
	own            []*nats.Subscription
	mailbox        *mailbox
	pump           pump
	stop           chan struct{}
	routines       sync.WaitGroup
	closing        sync.Once

	mu         sync.Mutex
	clock      clock
	maxPayload int
	closed     error
	calmAt     time.Duration
	machines   map[Machine]struct{}
	remotes    map[int64]*Remote // by instance
	// floor is the first epoch of a new link: above that of any forgotten one.
	floor int64

	refs     int64
	askers   map[int64]Asker
	numbered int64
	servers  map[int64]Server
	routes   map[*nats.Subscription]Server

	// Reused by each receive.
	header wire.Header
	frame  wire.Frame
}

// Open makes a peer on nc, with its mailbox. ctx bounds only that.
func Open(ctx context.Context, nc *nats.Conn, cfg Config) (*Peer, error) {
	if err := cfg.complete(nc); err != nil {
		return nil, err
	}
	p := &Peer{
		Config: cfg, NATS: nc, instance: rand.Int64N(1<<53) + 1, inbox: nc.NewInbox() + ".", inspect: cfg.Namespace.Inspect(),
		tick: min(cfg.Lease/40, 50*time.Millisecond), inbound: make(chan *nats.Msg, inboundBuffer), stop: make(chan struct{}),
		maxPayload: int(nc.MaxPayload()), floor: 1, idBytes: []byte(cfg.ID), homeBytes: []byte(cfg.Home),
		machines: map[Machine]struct{}{}, remotes: map[int64]*Remote{}, askers: map[int64]Asker{},
		servers: map[int64]Server{}, routes: map[*nats.Subscription]Server{},
	}
	p.clock = clock{start: time.Now(), maxStep: cfg.Lease / 10, maxPause: 2 * cfg.Lease}
	p.pump.init()
	p.mailbox = newMailbox(p)
	p.watchDenials()
	statuses := nc.StatusChanged(nats.CONNECTED, nats.RECONNECTING, nats.CLOSED)
	p.routines.Go(func() { p.loop(statuses) })
	p.routines.Go(p.runPump)
	if err := p.listen(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Peer) listen(ctx context.Context) error {
	for _, subject := range []string{p.Namespace.Peer(p.ID, "*"), p.inbox + "*"} {
		sub, err := p.NATS.ChanSubscribe(subject, p.inbound)
		if err != nil {
			return mesh.Errorf(mesh.Unavailable, "subscribe to %s: %w", subject, err)
		}
		p.own = append(p.own, sub)
	}
	if err := p.Confirm(ctx, p.own...); err != nil {
		return err
	}
	// A peer that may not be inspected works all the same.
	if sub, err := p.NATS.ChanSubscribe(p.Namespace.Inspect(), p.inbound); err == nil {
		p.own = append(p.own, sub)
	}
	return p.mailbox.open(ctx)
}

// Lock takes the peer's lock and returns the time.
func (p *Peer) Lock() time.Duration {
	p.mu.Lock()
	return p.clock.now()
}

// Unlock releases the peer's lock.
func (p *Peer) Unlock() { p.mu.Unlock() }

// Attach has the peer drive m, unless it is closed. Hold the lock.
func (p *Peer) Attach(m Machine) error {
	if p.closed == nil {
		p.machines[m] = struct{}{}
	}
	return p.closed
}

// Detach undoes Attach. Hold the lock.
func (p *Peer) Detach(m Machine) { delete(p.machines, m) }

// CalmAt is when other peers have had time to follow the last reconnect. Hold
// the lock.
func (p *Peer) CalmAt() time.Duration { return p.calmAt }

// Connected reports whether the broker is in reach. Hold the lock.
func (p *Peer) Connected() bool { return !p.clock.paused && p.closed == nil }

// Err returns why the peer cannot take part in calls just now, or nil.
func (p *Peer) Err() error {
	p.Lock()
	defer p.Unlock()
	switch {
	case p.closed != nil:
		return p.closed
	case p.clock.paused:
		return mesh.Errorf(mesh.Unavailable, "the connection to the broker is down")
	}
	return p.mailbox.err()
}

// Done returns a channel that is closed when the peer has stopped.
func (p *Peer) Done() <-chan struct{} { return p.stop }
