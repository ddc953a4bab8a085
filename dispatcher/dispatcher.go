// Package dispatcher is the calling side of the mesh. A [Dispatcher] is the
// [mesh.Executor] that runs actions on whichever worker is free. It also submits
// durable calls, which outlive their caller, and reads them back.
package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/roster"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// A Config sets up a [Dispatcher].
type Config struct {
	// WaitForWorker gives every call [mesh.WaitForWorker].
	WaitForWorker bool
	// MaxWaiting is how many calls may wait for a worker, 65,536 by default.
	// Further ones fail with RESOURCE_EXHAUSTED.
	MaxWaiting int
	// AffinityWait is the longest that a call waits for the worker of its affinity
	// key, 2 s by default. It waits less for a worker whose slots come free quickly.
	AffinityWait time.Duration
}

// A Dispatcher sends calls to workers. It is safe for concurrent use.
type Dispatcher struct {
	bus     *bus.Conn
	peer    *peer.Peer
	config  Config
	jobs    *job.Store
	name    string // tells its demand from that of others
	schemas *lru.Cache[schemaKey, knownSchema]

	// Under the peer's lock.
	closed  error
	pools   map[poolKey]*pool
	rosters *roster.Set
	waiting int
	bound   map[*call]struct{} // the calls that have a worker
	kept    exchange.Allowance
	// reported says that the last report of demand had waiting calls.
	reported bool
	reportAt time.Duration
}

// New returns a dispatcher on conn. It closes with conn.
func New(conn *transport.Conn, cfg Config) (*Dispatcher, error) {
	if conn == nil || cfg.MaxWaiting < 0 || cfg.AffinityWait < 0 {
		return nil, mesh.Errorf(mesh.InvalidArgument, "a dispatcher needs a connection, and settings that are not negative")
	}
	cfg.MaxWaiting = cmp.Or(cfg.MaxWaiting, limit.Waiting)
	cfg.AffinityWait = cmp.Or(cfg.AffinityWait, limit.AffinityWait)
	d := &Dispatcher{
		bus: connection.Bus(conn), peer: connection.Peer(conn), jobs: connection.Jobs(conn), config: cfg,
		pools: map[poolKey]*pool{}, bound: map[*call]struct{}{},
	}
	d.kept.Most = int(cmp.Or(d.bus.MemoryBytes, limit.StreamMemory) / 4)
	d.rosters = roster.NewSet(d.peer, d.bus.Namespace)
	d.schemas, _ = lru.New[schemaKey, knownSchema](schemasKept) // fails only for a size under 1
	var err error
	d.peer.Do(func(time.Duration) {
		d.name = fmt.Sprint(d.bus.ID, "/", d.peer.NewRef(nil))
		err = d.peer.Attach((*machine)(d))
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Execute runs a on a worker. Programs reach it through [mesh.Contract.Invoke]
// or [mesh.Action.Call].
func (d *Dispatcher) Execute(ctx context.Context, a *mesh.Action) error {
	return d.execute(ctx, a, target{action: a.Name()})
}

// Schema asks a worker that serves the action for its schema. It needs no
// discovery service, and remembers an answer for two seconds.
func (d *Dispatcher) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	return d.schema(ctx, target{action: name}, name)
}

// Worker returns an executor that sends calls only to the worker with id, which
// also answers [mesh.ListActions] and [mesh.GetSchema] for itself.
func (d *Dispatcher) Worker(id string) mesh.Executor {
	peerID, number, err := wire.ParseWorkerID(id)
	return &targeted{d, target{peer: peerID, worker: number}, err}
}

// Close fails the dispatcher's calls with UNAVAILABLE and cancels their
// handlers. The connection stays open. The error is always nil.
func (d *Dispatcher) Close() error {
	d.peer.Do(func(now time.Duration) {
		(*machine)(d).Closed(now, mesh.Errorf(mesh.Unavailable, "the dispatcher is closed"))
	})
	return nil
}

// A target says who gets the offers of a call: the workers of an action, or one
// worker.
type target struct {
	action string
	peer   string
	worker int64
}

// targeted is an executor with a fixed target.
type targeted struct {
	d      *Dispatcher
	target target
	err    error
}

func (r *targeted) Execute(ctx context.Context, a *mesh.Action) error {
	if r.err != nil {
		return refusal(mesh.InvalidArgument, "%v", r.err)
	}
	return r.d.execute(ctx, a, r.target)
}

func (r *targeted) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	if r.err != nil {
		return nil, refusal(mesh.InvalidArgument, "%v", r.err)
	}
	return r.d.schema(ctx, r.target, name)
}

// refusal is the error of a call that no worker has started.
func refusal(code mesh.Code, format string, args ...any) error {
	return unstarted(mesh.Errorf(code, format, args...), true)
}

func unstarted(err error, certain bool) error {
	status := mesh.ErrorOf(err)
	status.NotStarted = certain
	return status
}

// machine is a Dispatcher as its peer drives it.
type machine Dispatcher

// groups yields every group.
func (m *machine) groups(yield func(*group) bool) {
	for _, p := range m.pools {
		for _, g := range p.groups {
			if !yield(g) {
				return
			}
		}
	}
}

func (m *machine) Tick(now time.Duration) {
	m.rosters.Tick(now)
	for key, p := range m.pools {
		if inUse := p.tick(now); !inUse {
			delete(m.pools, key)
		}
	}
	(*Dispatcher)(m).reportDemand(now)
}

func (m *machine) Reconnected(now time.Duration) {
	for g := range m.groups {
		g.waitlist.Reconnected(now)
	}
}

func (m *machine) Denied(subject string, err error) {
	for g := range m.groups {
		if subject == g.offerSubject || subject == g.wantSubject {
			g.clear(err)
		}
	}
}

func (m *machine) Closed(_ time.Duration, err error) {
	if m.closed != nil {
		return
	}
	m.closed = err
	m.peer.Detach(m)
	m.rosters.Close()
	for g := range m.groups {
		g.clear(err)
	}
	for c := range m.bound {
		c.session.Cancel(err)
		c.finish(err)
	}
}
