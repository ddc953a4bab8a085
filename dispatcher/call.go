package dispatcher

import (
	"cmp"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A call is the caller's side of one action on the mesh. It waits in a group or
// has a session with a worker, or both while it moves. Its methods run under the peer's lock.
type call struct {
	d      *Dispatcher
	action *mesh.Action
	ports  *queue.Ports
	target target
	// name is the action under which the call is listed and recorded.
	name string

	shape           []byte
	inputs, outputs []*queue.Queue
	// inline holds the inputs that ride with the call, and streamed the others
	// at their positions.
	inline   []byte
	streamed []*queue.Queue
	headers  map[string]string
	deadline time.Time
	steering steer.Options
	// waitsForWorker keeps it waiting while nobody serves its action.
	waitsForWorker bool
	// spillAt is when it stops waiting for its affinity key's worker, and spilled that it has.
	spillAt time.Duration
	spilled bool
	// version is that of its worker's action or, before that is known, the one that it was last steered to.
	version string
	// By the peer's clock: when the call was made, and first had a worker.
	began, boundAt time.Duration

	waiter  sched.Waiter[*call]
	group   *group
	session *exchange.Session
	remote  *peer.Remote // of the session
	// pool is nil until the call has been sent a Start, to the worker with that number.
	pool   *pool
	worker int64
	// attempts counts the workers that may have started the call.
	attempts int
	// running says that the worker has confirmed the attempt, and movable that
	// both sides call the action idempotent.
	running, movable bool
	// travels is nil until the call is known to be resumable, or has to move.
	travels *travels
	// cancelled is why the caller gave up, and lost why the last attempt ended.
	cancelled, lost error

	finished bool
	err      error
	done     chan struct{}

	inputRoom, outputRoom [2]*queue.Queue
	shapeRoom             [64]byte
}

func (c *call) invocation() wire.Invocation {
	call := wire.Invocation{ID: c.action.ID(), Attempt: c.attempts + 1, Headers: c.headers, Inputs: c.inline}
	if !c.deadline.IsZero() {
		call.Timeout = max(time.Until(c.deadline), time.Microsecond)
	}
	if log := c.ports.Log; log != nil {
		call.Log, call.LogLevel = true, int(log.Level)
	}
	return call
}

// begin sends the call looking for a worker.
func (c *call) begin(now time.Duration) {
	c.began = now
	switch d := c.d; {
	case d.closed != nil:
		c.refuse(d.closed)
	case d.waiting >= d.config.MaxWaiting && !c.hasRoomOfItsOwn(now):
		c.refuse(mesh.Errorf(mesh.ResourceExhausted, "%d calls are waiting for a worker, which is this dispatcher's limit", d.waiting))
	default:
		c.join(now)
	}
}

// hasRoomOfItsOwn lets a few calls of each tenant and priority pass the dispatcher's
// limit, so that the one who has filled it does not shut out the others.
func (c *call) hasRoomOfItsOwn(now time.Duration) bool {
	most := c.d.config.MaxWaiting
	if c.steering.Share == (steer.Share{}) || c.d.waiting >= 2*most {
		return false
	}
	g := c.d.poolOf(c).groupOf(now, c)
	if g.shared {
		return g.turns.tenants[c.steering.Tenant].calls < most/limit.Tenants
	}
	return g.waiting(now) < most/limit.Tenants
}

func (c *call) join(now time.Duration) {
	c.group = c.d.poolOf(c).groupOf(now, c)
	c.version = c.group.version
	c.d.waiting++
	c.group.add(now, c)
}

// leftGroup notes that the call is no longer in its group's waitlist.
func (c *call) leftGroup() {
	if c.group.shared {
		c.group.turns.leave(c.steering.Tenant)
	}
	c.group = nil
	c.d.waiting--
}

func (c *call) closeSession() {
	if c.session != nil {
		c.session.Close()
		c.session, c.running = nil, false
		delete(c.d.bound, c)
	}
}

// bind commits a call that has left its waitlist to one worker.
func (c *call) bind(now time.Duration, to *peer.Remote, ref int64, idempotent, resumable bool) {
	if c.group.shared {
		c.group.turns.now = max(c.group.turns.now, c.waiter.Rank)
	}
	c.leftGroup()
	c.attempts++
	if c.attempts == 1 {
		c.boundAt = now
	}
	c.movable = idempotent && c.action.Schema().Idempotent
	if !idempotent {
		backstage.MarkNotIdempotent(c.action)
	}
	if resumable && c.target.peer == "" {
		c.keepDelivered()
	}
	c.session, c.remote = to.Mux.Open(ref, c, c.receivers(), c.ports.Log), to
	if c.resumable() {
		c.session.Keep(c.travels.delivered)
	}
	c.d.bound[c] = struct{}{}
	if c.cancelled != nil {
		c.session.Cancel(c.cancelled)
	}
}

// started lets the inputs flow. Until now none was read, so the call could
// still go to another worker.
func (c *call) started(version string) {
	if !c.running {
		c.version = cmp.Or(version, c.version)
		c.running = true
		c.action.Accept()
		if inputs := c.inputsToSend(); inputs != nil {
			c.session.Transmit(inputs, nil)
		}
		c.noteArrival()
	}
}

// Handle implements exchange.Owner.
func (c *call) Handle(now time.Duration, f *wire.Frame) {
	switch {
	case f.Kind == wire.Started:
		c.started(f.Name)
	case f.Kind == wire.Leave:
		c.seek(now, drained)
	case f.Kind != wire.Finish:
	case f.Outcome == wire.Requeue && !c.running:
		c.requeue(now)
	case f.Outcome != wire.Ended:
		c.lose(now, drained, mesh.Errorf(mesh.Unavailable, "%s", f.Status.Message))
	case c.cancelled != nil:
		c.finish(c.cancelled)
	default:
		c.vacate(now)
		f.Status.NotStarted = f.Status.NotStarted && c.attempts == 1 && !c.waiter.MayHaveStarted
		c.finish(exchange.ErrorOf(f.Status))
	}
}

// vacate offers the slot of a call that has ended to the next. A released worker would let
// that one jump its queue, and a resumable one must know what it is before it starts.
func (c *call) vacate(now time.Duration) {
	if c.pool != nil && c.remote.Revision() > 0 && !c.resumable() {
		c.pool.vacancies.add(vacancy{c.remote, c.worker, now})
	}
}

// requeue is for a call that its worker has handed back without starting it.
func (c *call) requeue(now time.Duration) {
	c.stopSeeking()
	c.closeSession()
	c.attempts--
	if c.pool != nil {
		c.pool.vacancies.noteFullWorker(now)
	}
	if c.cancelled != nil {
		c.refuse(c.cancelled)
	} else {
		c.join(now)
	}
}

// Ended implements exchange.Owner: the link to the worker has ended.
func (c *call) Ended(now time.Duration, err error) {
	if c.remote.Vanished(now) {
		c.lose(now, lost, err)
	} else {
		c.lose(now, cutOff, err)
	}
}

// cancel is for a caller whose context has ended.
func (c *call) cancel(cause error) {
	if c.finished || c.cancelled != nil {
		return
	}
	c.cancelled = cause
	if c.session != nil {
		c.stopSeeking()
		c.session.Cancel(cause)
		return
	}
	if mesh.CodeOf(cause) == mesh.DeadlineExceeded {
		c.cancelled = c.waitedInVain(cause)
	}
	if pending := c.group.waitlist.Cancel(&c.waiter); !pending {
		c.leftGroup()
		c.refuse(c.cancelled)
	}
}

// waitedInVain says what a call was waiting for at its deadline.
func (c *call) waitedInVain(cause error) error {
	status := mesh.ErrorOf(cause)
	switch name := c.action.Name(); {
	case !c.d.peer.Connected():
		status.Message += ": the connection to the broker is down"
	case c.group.waitlist.Served(&c.waiter) || c.group.prefersWorker():
		status.Message += `: all workers of "` + name + `" were busy`
	default:
		status.Message += `: no worker of "` + name + `" took the call`
	}
	return status
}

// abandon ends a cancelled call whose worker has not answered.
func (c *call) abandon() {
	if c.group != nil {
		c.group.waitlist.Remove(&c.waiter)
		c.leftGroup()
		c.refuse(c.cancelled)
	} else {
		c.finish(c.cancelled)
	}
}

// refuse ends a call that has no worker, and is in no waitlist.
func (c *call) refuse(err error) {
	c.finish(unstarted(err, c.attempts == 0 && !c.waiter.MayHaveStarted))
}

func (c *call) finish(err error) {
	if !c.finished {
		c.stopSeeking()
		c.closeSession()
		if c.resumable() {
			c.travels.delivered.Release()
		}
		c.finished, c.err = true, err
		close(c.done)
	}
}
