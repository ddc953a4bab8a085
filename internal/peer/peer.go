// Package peer carries live calls over NATS. A peer is one endpoint of the mesh:
// its mailbox, and its links to other peers.
//
// One mutex guards all protocol state, that of workers and dispatchers too. They
// run under it in the peer's callbacks, and in [Peer.Do]. Neither user code nor
// the network is ever called under it. Two goroutines carry calls: the loop
// receives and ticks, and the pump sends.
package peer

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/direct"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// inboundBuffer is how many core messages wait for the loop. More are lost,
// which the protocol repairs.
const inboundBuffer = 16384

// A Machine is a worker or a dispatcher. Its methods run under the peer's lock.
type Machine interface {
	Tick(now time.Duration)
	// Reconnected says that the peer's connection has come back.
	Reconnected(now time.Duration)
	// Denied says that the broker refuses publishes on subject.
	Denied(subject string, err error)
	// Closed says that the peer is closing, which waits until the machine detaches.
	Closed(now time.Duration, err error)
	// Inspect adds its calls to view, and cancels the one that view says.
	Inspect(now time.Duration, view *wire.Inspection)
}

// A Peer is safe for concurrent use. Methods that say "under the lock", and all
// those of a Remote, may be called only from a callback or from [Peer.Do].
type Peer struct {
	bus     *bus.Conn
	budget  *exchange.Budget
	history *history.Recorder
	// ownsConn closes the NATS connection with the peer.
	ownsConn bool

	// instance tells this run from others that have the same id.
	instance           int64
	idBytes, homeBytes []byte
	// inbox begins the reply subjects on which the broker answers publishes.
	inbox, inspectSubject string
	inbound               chan *nats.Msg
	subscriptions         []*nats.Subscription
	mailbox               *mailbox
	pump                  pump
	stop                  chan struct{}
	routines              sync.WaitGroup
	attached              sync.WaitGroup // counts machines
	closing               sync.Once
	hurried               atomic.Bool
	lag                   lagMeter

	mu         sync.Mutex
	clock      clock
	maxPayload int
	windows    windows
	solo       solo
	// listener is nil unless the peer takes direct links. localAddress is its end of the connection to the broker.
	listener     *direct.Listener
	localAddress string
	closed       error
	deaf         error
	settledAt    time.Duration
	machines     map[Machine]struct{}
	remotes      map[int64]*Remote // by instance
	// firstEpoch is that of a new link: above that of any forgotten one.
	firstEpoch int64

	lastRef    int64
	askers     map[int64]Asker // by ref
	lastServer int64
	servers    map[int64]Server // by number
	routes     map[*nats.Subscription]Server

	// wakeups has the readers of what has arrived under this hold of the lock.
	wakeups queue.Wakeups
	// Reused by each receive.
	header wire.Header
	frame  wire.Frame
}

// Open makes a peer on conn, with its mailbox. ctx bounds only that. If ownsConn
// is set, closing the peer closes the connection.
func Open(ctx context.Context, conn *bus.Conn, ownsConn bool) (*Peer, error) {
	nc := conn.NATS
	p := &Peer{
		bus: conn, budget: exchange.NewBudget(int(conn.MemoryBytes)), ownsConn: ownsConn, history: history.NewRecorder(history.Open(conn)),
		instance: rand.Int64N(1<<53) + 1, idBytes: []byte(conn.ID), homeBytes: []byte(conn.Home),
		inbox: nc.NewInbox() + ".", inspectSubject: conn.Namespace.Inspect(),
		inbound: make(chan *nats.Msg, inboundBuffer), stop: make(chan struct{}),
		clock:      clock{start: time.Now(), maxStep: conn.Lease / 10, maxPause: 2 * conn.Lease},
		maxPayload: int(nc.MaxPayload()), firstEpoch: 1,
		windows:  windows{streamBytes: cmp.Or(conn.StreamBytes, limit.StreamBytes)},
		machines: map[Machine]struct{}{}, remotes: map[int64]*Remote{}, askers: map[int64]Asker{},
		servers: map[int64]Server{}, routes: map[*nats.Subscription]Server{},
	}
	p.pump.init()
	p.mailbox = newMailbox(conn)
	p.watchDenials()
	statuses := nc.StatusChanged(nats.CONNECTED, nats.RECONNECTING, nats.CLOSED)
	p.routines.Go(func() { p.loop(statuses) })
	p.routines.Go(p.runPump)
	p.routines.Go(func() { p.lag.run(conn.Lease/40, p.stop) })
	if ownsConn {
		p.routines.Go(p.watchBroker)
	}
	if err := p.listen(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Peer) listen(ctx context.Context) error {
	if err := p.listenDirectly(); err != nil {
		return err
	}
	for _, subject := range []string{p.bus.Namespace.Peer(p.bus.ID, "*"), p.inbox + "*"} {
		sub, err := p.bus.NATS.ChanSubscribe(subject, p.inbound)
		if err != nil {
			return mesh.Errorf(mesh.Unavailable, "subscribe to %s: %w", subject, err)
		}
		p.subscriptions = append(p.subscriptions, sub)
	}
	if err := p.bus.Confirm(ctx, p.subscriptions...); err != nil {
		return err
	}
	// A peer that may not be inspected works all the same.
	if sub, err := p.bus.NATS.ChanSubscribe(p.inspectSubject, p.inbound); err == nil {
		p.subscriptions = append(p.subscriptions, sub)
	}
	if err := p.mailbox.open(ctx); err != nil {
		return err
	}
	return p.bus.Confirm(ctx) // the mailbox has subscriptions of its own
}

// Budget returns what bounds the unread values of the peer's calls.
func (p *Peer) Budget() *exchange.Budget { return p.budget }

// History returns what records the ends of the peer's calls. It closes with the peer.
func (p *Peer) History() *history.Recorder { return p.history }

// Do runs step under the peer's lock, with the time of the peer's clock. step
// must not block, nor call Do.
func (p *Peer) Do(step func(now time.Duration)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step(p.clock.now())
	p.wakeups.Release()
}

// Attach has the peer drive m, unless it is closed. Call it under the lock.
func (p *Peer) Attach(m Machine) error {
	if p.closed != nil {
		return p.closed
	}
	p.machines[m] = struct{}{}
	p.attached.Add(1)
	return nil
}

// Detach undoes Attach. Call it once, under the lock.
func (p *Peer) Detach(m Machine) {
	delete(p.machines, m)
	p.attached.Done()
}

// SettledAt is when other peers have had time to follow the last reconnect. Until
// then their silence means nothing. Call it under the lock.
func (p *Peer) SettledAt() time.Duration { return p.settledAt }

// Connected reports whether the broker is in reach. Call it under the lock.
func (p *Peer) Connected() bool { return !p.clock.paused && p.closed == nil }

// Clock returns the time of the peer's clock, and whether the silence of another
// peer counts against it just now.
func (p *Peer) Clock() (now time.Duration, settled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now = p.clock.now()
	return now, p.Connected() && now >= p.settledAt
}

// Err returns why the peer cannot take part in calls just now, or nil.
func (p *Peer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed != nil:
		return p.closed
	case p.clock.paused:
		return mesh.Errorf(mesh.Unavailable, "the connection to the broker is down")
	}
	return cmp.Or(p.deaf, p.mailbox.err())
}

// Done returns a channel that is closed when the peer has stopped.
func (p *Peer) Done() <-chan struct{} { return p.stop }
