package discovery

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

const (
	// A new aggregator surveys at every tick, because the first messages to
	// another cluster can be lost, and trusts what it has after settleTime. If
	// that is nothing though a worker listens, it goes on until silenceTime.
	tick, settleTime, silenceTime = 100 * time.Millisecond, 300 * time.Millisecond, 3 * time.Second
	// A document gets fetchTime to arrive. Once there is another to show, it
	// holds up readers for no more than fetchPatience.
	fetchTime, fetchPatience = 20 * time.Second, time.Second

	documentsKept  = 1024
	departuresKept = 32
	maxWorkers     = 1 << 16
)

// listRaw is [mesh.ListActions] with the bytes that the fingerprint covers.
var listRaw = mesh.Define[mesh.ListRequest, struct {
	Document json.RawMessage `json:"actions"`
}](mesh.ListActions.Name(), mesh.Idempotent())

// An aggregator turns announcements into snapshots.
type aggregator struct {
	bus        *bus.Conn
	closed     <-chan struct{} // with the connection
	dispatcher *dispatcher.Dispatcher
	ctx        context.Context
	cancel     context.CancelFunc
	subs       []*nats.Subscription
	routines   sync.WaitGroup

	mu         sync.Mutex
	members    map[string]*member
	documents  *lru.Cache[string, *mesh.Document] // by fingerprint
	fetching   map[string]time.Time               // since when, by fingerprint
	departures []Departure
	settled    bool
	changed    chan struct{}
	built      *Catalog // nil after a change
}

// A member is a worker that has announced itself.
type member struct {
	// state has the fingerprint of document, which is nil until one is fetched.
	state     workerState
	document  *mesh.Document
	announced string
	expires   time.Time
	// reconnects is how often the aggregator had reconnected when it last heard the worker.
	reconnects uint64
}

func newAggregator(ctx context.Context, conn *transport.Conn) (*aggregator, error) {
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return nil, err
	}
	g := &aggregator{
		bus: connection.Bus(conn), closed: conn.Done(), dispatcher: d, members: map[string]*member{}, fetching: map[string]time.Time{}, changed: make(chan struct{}),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.documents, _ = lru.New[string, *mesh.Document](documentsKept) // fails only for a size under 1
	inbox := g.bus.NATS.NewInbox()
	err = g.subscribe(g.bus.Namespace.Announce(), g.announced)
	if err = cmp.Or(err, g.subscribe(inbox, func(*nats.Msg) { g.settle() })); err == nil {
		err = g.bus.Confirm(ctx, g.subs...)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	g.routines.Go(func() { g.run(inbox) })
	return g, nil
}

func (g *aggregator) subscribe(subject string, handle nats.MsgHandler) error {
	sub, err := g.bus.NATS.Subscribe(subject, handle)
	if err != nil {
		return mesh.Errorf(mesh.Unavailable, "subscribe to %s: %w", subject, err)
	}
	g.subs = append(g.subs, sub)
	return nil
}

// run surveys and expires. The only answer on inbox is the broker's word that
// there is no worker to wait for.
func (g *aggregator) run(inbox string) {
	defer g.cancel()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks := time.Duration(0); ; ticks++ {
		if g.surveying(ticks * tick) {
			_ = g.bus.NATS.PublishRequest(g.bus.Namespace.Survey(), inbox, nil) // workers also announce unasked
		} else {
			g.settle()
		}
		select {
		case now := <-ticker.C:
			g.expire(now)
		case <-g.ctx.Done():
			return
		case <-g.closed:
			return
		}
	}
}

func (g *aggregator) surveying(elapsed time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return elapsed < settleTime || elapsed < silenceTime && !g.settled && len(g.members) == 0
}

func (g *aggregator) close() {
	g.mu.Lock()
	g.cancel() // under the lock, so that no fetch begins after the wait below
	g.mu.Unlock()
	for _, sub := range g.subs {
		_ = sub.Unsubscribe() // fails only on a closed connection
	}
	_ = g.dispatcher.Close()
	g.routines.Wait()
}

func (g *aggregator) notify() {
	close(g.changed)
	g.changed, g.built = make(chan struct{}), nil
}

func (g *aggregator) settle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.settled {
		g.settled = true
		g.notify()
	}
}

func (g *aggregator) expire(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, m := range g.members {
		if !now.After(m.expires) {
			continue
		}
		// Silence says nothing of a worker if the aggregator has been cut off itself.
		if g.bus.NATS.IsConnected() && g.bus.NATS.Stats().Reconnects == m.reconnects {
			g.noteDeparture(m, true)
		}
		delete(g.members, id)
		g.notify()
	}
}

func (g *aggregator) noteDeparture(m *member, lost bool) {
	if m.document == nil {
		return
	}
	departure := Departure{ID: m.state.ID, Home: m.state.Home, Time: time.Now(), Lost: lost}
	for _, action := range m.document.Actions {
		if action.Runnable {
			departure.Actions = append(departure.Actions, action.Schema.Name)
		}
	}
	g.departures = slices.Insert(g.departures[:min(len(g.departures), departuresKept-1)], 0, departure)
}

func (g *aggregator) announced(msg *nats.Msg) {
	var a wire.Announcement
	if a.Read(msg.Data) != nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.members[a.Worker]
	switch {
	case a.Gone && m != nil:
		g.noteDeparture(m, false)
		delete(g.members, a.Worker)
		g.notify()
		return
	case a.Gone, g.ctx.Err() != nil, m == nil && len(g.members) >= maxWorkers:
		return
	case m == nil:
		m = new(member)
		g.members[a.Worker] = m
		g.departures = slices.DeleteFunc(g.departures, func(d Departure) bool { return d.ID == a.Worker })
	}
	before := m.state
	m.state = workerState{a.Worker, a.Home, before.Fingerprint, a.Slots, a.Running, a.Load, a.Draining, a.Finished, a.Lease().Seconds() / wire.AnnouncementsPerLease, a.Unhealthy, a.Revision > 0, a.JobHome}
	m.reconnects = g.bus.NATS.Stats().Reconnects
	m.announced, m.expires = a.Fingerprint, time.Now().Add(a.Lease())
	if began, fetching := g.fetching[m.announced]; !g.resolve(m) && (!fetching || time.Since(began) > fetchPatience) {
		g.fetch(a.Worker, a.Fingerprint)
	}
	if m.document != nil && !reflect.DeepEqual(before, m.state) {
		g.notify()
	}
}

// resolve gives m the document that it has announced, if that is known.
func (g *aggregator) resolve(m *member) bool {
	if m.document != nil && m.state.Fingerprint == m.announced {
		return true
	}
	document, known := g.documents.Get(m.announced)
	if known {
		m.document, m.state.Fingerprint = document, m.announced
	}
	return known
}

// fetch asks a worker for its document. After a failure, the next announcement
// with the fingerprint tries again.
func (g *aggregator) fetch(worker, fingerprint string) {
	g.fetching[fingerprint] = time.Now()
	g.routines.Go(func() {
		ctx, cancel := context.WithTimeout(g.ctx, fetchTime)
		defer cancel()
		document := new(mesh.Document)
		answer, err := listRaw.Invoke(ctx, g.dispatcher.Worker(worker), mesh.ListRequest{Filter: mesh.Filter{AllPorts: true}})
		if err == nil {
			err = json.Unmarshal(answer.Document, document)
		}
		if err == nil {
			g.documents.Add(wire.Fingerprint(answer.Document), document)
		} else {
			slog.Debug("actionmesh: discovery cannot read a worker's schemas", "worker", worker, "error", err)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.fetching, fingerprint)
		for _, m := range g.members {
			g.resolve(m)
		}
		g.notify()
	})
}

// complete waits until the survey is over and the documents have arrived, and
// returns with the lock held unless it fails.
func (g *aggregator) complete(ctx context.Context) error {
	patience := time.NewTimer(fetchPatience)
	defer patience.Stop()
	for patient := true; ; {
		switch {
		case ctx.Err() != nil:
			return backstage.ContextError(ctx)
		case g.ctx.Err() != nil:
			return mesh.Errorf(mesh.Unavailable, "discovery has stopped, or its connection has closed")
		}
		g.mu.Lock()
		if g.settled && (len(g.fetching) == 0 || !patient && g.documents.Len() > 0) {
			return nil
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-patience.C:
			patient = false
		case <-ctx.Done():
		case <-g.ctx.Done():
		}
	}
}

func (g *aggregator) snapshot() *snapshot {
	s := &snapshot{Workers: []workerState{}, Documents: map[string]*mesh.Document{}, Departures: slices.Clone(g.departures)}
	for _, m := range g.members {
		if m.document != nil {
			s.Workers, s.Documents[m.state.Fingerprint] = append(s.Workers, m.state), m.document
		}
	}
	slices.SortFunc(s.Workers, func(a, b workerState) int { return cmp.Compare(a.ID, b.ID) })
	return s
}

// catalog returns the catalogue, and a channel that the next change closes.
func (g *aggregator) catalog(ctx context.Context) (*Catalog, <-chan struct{}, error) {
	if err := g.complete(ctx); err != nil {
		return nil, nil, err
	}
	defer g.mu.Unlock()
	if g.built == nil {
		g.built = g.snapshot().catalog()
	}
	return g.built, g.changed, nil
}

func (g *aggregator) watch(ctx context.Context, yield func(*Catalog, error) bool) {
	for {
		catalog, changed, err := g.catalog(ctx)
		if !yield(catalog, err) || err != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-g.ctx.Done():
		}
	}
}
