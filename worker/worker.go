// Package worker serves a registry's actions on the mesh. Any number of workers
// may serve an action; each call goes to one that has a free slot.
package worker

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/roster"
	"github.com/actionmesh/actionmesh/internal/route"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// A Config sets up a [Worker].
type Config struct {
	// Slots is how many calls run at once, 256 by default. Others wait at their
	// callers, for this worker or any other.
	Slots int
	// ReservedSlots is how many of those only calls of priority 1 may take, so that
	// they need not wait for a long call to end.
	ReservedSlots int
	// Executor is where a handler's nested calls go when the worker's own
	// registry lacks them; usually a dispatcher on the same connection.
	Executor mesh.Executor
	// Health, if set, checks what the handlers depend on, as a provider.Set's does.
	// While it fails, the worker takes no calls and says why. It runs ten times a
	// lease, after a call has failed, and for each [Worker.Ready].
	Health func(context.Context) error
	// LiveOnly leaves durable calls to other workers.
	LiveOnly bool
}

// A Worker claims and runs calls. It is safe for concurrent use.
type Worker struct {
	bus      *bus.Conn
	peer     *peer.Peer
	registry *mesh.Registry
	service  bool // it is the discovery service's, which is not announced
	config   Config
	base     context.Context // of every handler
	number   int64
	id       string

	presence presence
	pool     goroutinePool

	jobs          *job.Store
	queuesChanged wait.Signal
	quarantine    quarantine
	// suspected has Health run early.
	suspected wait.Signal
	health    healthChecks
	// routesChanged has the routes read early.
	routesChanged wait.Signal
	// taking lasts for as long as the worker takes durable calls.
	taking     context.Context
	stopTaking context.CancelFunc
	// pulled is closed once it has no request for one left.
	pulled chan struct{}
	// quit is closed to stop the worker, and stopped once it has.
	quit, stopped chan struct{}

	// Under the peer's lock.
	slots   *sched.Slots[wantKey]
	fits    fits
	routes  route.Table
	rosters *roster.Set
	// meanTimes holds a moving average of how long the calls of each action run.
	meanTimes map[string]time.Duration
	// parked and parkedBytes count the calls that have given up their slot, and their inputs.
	parked, parkedBytes int
	tasks               map[*task]struct{}
	// The calls that have finished since the last periodic announcement, and
	// between that and the one before.
	tally, finished  map[string]wire.Tally
	draining, closed bool
	// While it takes no calls, callers get unhealthy, and announcements have reason.
	unhealthy error
	reason    string
	// idle is closed when a draining worker has nothing left to do.
	idle     chan struct{}
	idleOnce sync.Once
}

// Start serves registry on conn, and follows the registry's changes. When it
// returns, calls can reach the worker. ctx bounds only the start, and handlers
// see its values, but for its span and baggage. The worker closes with conn.
func Start(ctx context.Context, conn *transport.Conn, registry *mesh.Registry, cfg Config) (*Worker, error) {
	if conn == nil || registry == nil || cfg.Slots < 0 {
		return nil, mesh.Errorf(mesh.InvalidArgument, "a worker needs a connection, a registry, and slots that are not negative")
	}
	cfg.Slots = cmp.Or(cfg.Slots, limit.Slots)
	if cfg.ReservedSlots < 0 || cfg.ReservedSlots >= cfg.Slots {
		return nil, mesh.Errorf(mesh.InvalidArgument, "a worker of %d slots can reserve 0 to %d, not %d", cfg.Slots, cfg.Slots-1, cfg.ReservedSlots)
	}
	w := &Worker{
		bus: connection.Bus(conn), peer: connection.Peer(conn), jobs: connection.Jobs(conn),
		registry: registry, service: backstage.IsService(registry), config: cfg,
		queuesChanged: wait.NewSignal(), suspected: wait.NewSignal(), routesChanged: wait.NewSignal(),
		tasks: map[*task]struct{}{}, meanTimes: map[string]time.Duration{},
		quit: make(chan struct{}), stopped: make(chan struct{}), idle: make(chan struct{}), pulled: make(chan struct{}),
	}
	w.slots = sched.NewSlots(cfg.Slots, cfg.ReservedSlots, w.claim)
	w.rosters = roster.NewSet(w.peer, w.bus.Namespace)
	w.quarantine.began = map[*durableCall]time.Time{}
	w.presence.init(w)
	var err error
	w.peer.Do(func(time.Duration) { err = w.attach(ctx) })
	if err != nil {
		return nil, err
	}
	_ = w.checkHealth(ctx) // an unhealthy worker starts, and waits to recover
	w.readRoutesAtStart(ctx)
	err = w.presence.open(ctx)
	go w.serve()
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// attach gives the worker its place on the peer. Call it under the peer's lock.
func (w *Worker) attach(ctx context.Context) error {
	if err := w.peer.Attach((*machine)(w)); err != nil {
		return err
	}
	w.taking, w.stopTaking = context.WithCancel(context.Background())
	w.number = w.peer.AddServer((*machine)(w))
	w.id = wire.WorkerID(w.bus.ID, w.number)
	w.base = context.WithValue(telemetry.Detach(context.WithoutCancel(ctx)), idKey{}, w.id)
	return nil
}

func (w *Worker) detach(time.Duration) {
	w.rosters.Close()
	w.peer.RemoveServer(w.number)
	w.peer.Detach((*machine)(w))
}

// serve keeps the worker present on the mesh until it quits.
func (w *Worker) serve() {
	defer close(w.stopped)
	defer w.peer.Do(w.detach)
	if !w.service {
		defer telemetry.ObserveSlots(w.id, w.slotsInUse)()
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	if !w.service && !w.config.LiveOnly {
		helpers.Go(func() { w.takeDurable(w.taking) })
		helpers.Go(w.beat)
	}
	helpers.Go(func() { w.followRoutes(w.taking) })
	if w.config.Health != nil {
		go w.watchHealth(w.taking) // a check that hangs must not hold up Close
	}
	w.presence.keep(w.quit)

	// Interrupted handlers get their grace, and their callers the last frames.
	ctx, cancel := context.WithTimeout(context.Background(), limit.Grace+2*time.Second)
	defer cancel()
	w.awaitIdle(ctx)
	w.peer.Flush(ctx)
}

func (w *Worker) slotsInUse() (used, free int) {
	w.peer.Do(func(time.Duration) { used = w.slots.Used() })
	return used, w.config.Slots - used
}

// ID returns the worker's id: that of its connection, with ".2" and so on for
// further workers on the same one.
func (w *Worker) ID() string { return w.id }

type idKey struct{}

// ID returns the id of the worker that runs the handler that was given ctx, or
// "" in a local run.
func ID(ctx context.Context) string {
	id, _ := ctx.Value(idKey{}).(string)
	return id
}

// Ready returns nil if the worker is connected, is not draining and its
// [Config.Health] passes, and otherwise why not.
func (w *Worker) Ready(ctx context.Context) error {
	var draining bool
	w.peer.Do(func(time.Duration) { draining = w.draining })
	if draining {
		return mesh.Errorf(mesh.Unavailable, "worker %s is shutting down", w.id)
	}
	if err := w.peer.Err(); err != nil {
		return err
	}
	return w.checkHealth(ctx)
}

// Drain takes no more calls, waits for those that run, and closes the worker. Resumable
// ones move as soon as another worker has a slot.
// If ctx ends first, they fail with an UNAVAILABLE that says so, idempotent ones
// move to another worker where they can, and Drain returns ctx's error.
func (w *Worker) Drain(ctx context.Context) error {
	w.peer.Do(func(time.Duration) { w.drain() })
	w.presence.asked.Wake()
	var err error
	if !w.awaitIdle(ctx) {
		err = backstage.ContextError(ctx)
	}
	w.close(mesh.Errorf(mesh.Unavailable, "worker %s is shutting down, and the call was still running at its drain deadline", w.id))
	return err
}

// Close stops the worker now. Its calls fail as they do at a drain's deadline.
// The connection stays open. The error is always nil.
func (w *Worker) Close() error {
	w.close(mesh.Errorf(mesh.Unavailable, "worker %s was closed while the call was running", w.id))
	return nil
}

func (w *Worker) close(cause error) {
	w.peer.Do(func(now time.Duration) { (*machine)(w).Closed(now, cause) })
	<-w.stopped
}

func (w *Worker) drain() {
	if !w.draining && !w.closed {
		for t := range w.tasks {
			t.delivery.leave()
		}
	}
	w.draining = true
	w.stopTaking()
	w.slots.Drain()
	w.checkIdle()
}

// checkIdle waits for claims too: their callers are about to start them.
func (w *Worker) checkIdle() {
	if w.draining && len(w.tasks) == 0 && (w.closed || w.slots.Held() == 0) {
		w.idleOnce.Do(func() { close(w.idle) })
	}
}

func (w *Worker) awaitIdle(ctx context.Context) bool {
	select {
	case <-w.idle:
	case <-ctx.Done():
	}
	select {
	case <-w.idle:
		return true
	default:
		return false
	}
}

// machine is a Worker as its peer drives it.
type machine Worker

func (m *machine) Tick(now time.Duration) {
	(*Worker)(m).applyHealth(now)
	m.rosters.Tick(now)
	m.pool.tick(now)
	m.slots.Tick(now)
	if m.slots.Wanted() {
		for t := range m.tasks {
			t.yieldIfStuck(now)
		}
	}
	(*Worker)(m).checkIdle()
}

func (m *machine) Reconnected(time.Duration) {
	m.presence.asked.Wake()
	m.queuesChanged.Wake()
	m.routesChanged.Wake()
}

func (m *machine) Denied(string, error) {}

func (m *machine) Closed(now time.Duration, cause error) {
	if m.closed {
		return
	}
	m.closed = true
	for t := range m.tasks {
		t.delivery.interrupt(now, cause)
	}
	(*Worker)(m).drain()
	m.pool.close()
	close(m.quit)
}
