package dispatcher

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/claim"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A call is the caller's side of one action on the mesh. It waits in a lane or
// has a session with a worker. Its methods run under the peer's lock.
type call struct {
	d      *Dispatcher
	action *mesh.Action
	hidden *backstage.Call
	route  route

	shape           []byte
	inputs, outputs []*queue.Queue
	// inline holds the inputs that ride with the call, and streamed the others
	// at their positions.
	inline   []byte
	streamed []*queue.Queue
	headers  map[string]string
	deadline time.Time
	// By the peer's clock: when the call was made, and first had a worker.
	began, boundAt time.Duration

	ticket  claim.Ticket[*call]
	lane    *lane
	session *peer.Session
	// attempts counts the workers that may have started the call.
	attempts int
	// running says that the worker has confirmed the attempt, and movable that
	// both sides call the action idempotent.
	running, movable bool
	// cancelled is why the caller gave up, and lost why the last attempt ended.
	cancelled, lost error

	finished bool
	err      error
	done     chan struct{}

	inputRoom, outputRoom [2]*queue.Queue
	shapeRoom             [64]byte
}

func (c *call) particulars() wire.Call {
	call := wire.Call{ID: c.action.ID(), Attempt: c.attempts + 1, Headers: c.headers, Inputs: c.inline}
	if !c.deadline.IsZero() {
		call.Timeout = max(time.Until(c.deadline), time.Microsecond)
	}
	if log := c.hidden.Log; log != nil {
		call.Log, call.LogLevel = true, int(log.Level)
	}
	return call
}

func (c *call) join(now time.Duration) {
	c.lane = c.d.laneOf(c)
	c.d.waiting++
	c.lane.line.Add(now, &c.ticket)
}

// leave takes the call out of its lane and its session.
func (c *call) leave() {
	if c.lane != nil {
		c.lane.line.Remove(&c.ticket)
		c.lane = nil
		c.d.waiting--
	}
	if c.session != nil {
		c.session.Close()
		c.session, c.running = nil, false
		delete(c.d.bound, c)
	}
}

// bind commits the call to one worker.
func (c *call) bind(now time.Duration, to *peer.Remote, ref int64, idempotent bool) {
	c.leave()
	if c.attempts++; c.attempts == 1 {
		c.boundAt = now
	}
	c.movable, c.hidden.Once = idempotent && c.action.Schema().Idempotent, c.hidden.Once || !idempotent
	c.session = to.Open(ref, c, c.outputs, c.hidden.Log)
	c.d.bound[c] = struct{}{}
	if c.cancelled != nil {
		c.tellCancel(c.cancelled)
	}
}

// started lets the inputs flow. Until now none was read, so the call could
// still go to another worker.
func (c *call) started() {
	if !c.running {
		c.running = true
		c.action.Accept()
		if c.streamed != nil {
			c.session.Transmit(c.streamed, nil)
		}
	}
}

// Handle implements peer.Owner.
func (c *call) Handle(now time.Duration, f *wire.Frame) {
	switch {
	case f.Kind == wire.Started:
		c.started()
	case f.Kind != wire.Finish:
	case f.Outcome == wire.Requeue && !c.running:
		if c.attempts--; c.cancelled != nil {
			c.refuse(c.cancelled)
		} else {
			c.leave()
			c.join(now)
		}
	case f.Outcome != wire.Ended:
		c.Ended(now, mesh.Errorf(mesh.Unavailable, "%s", f.Status.Message))
	case c.cancelled != nil:
		c.finish(c.cancelled)
	default:
		f.Status.NotStarted = f.Status.NotStarted && c.attempts == 1 && !c.ticket.Doubt
		c.finish(peer.ErrorOf(f.Status))
	}
}

// Ended implements peer.Owner: the worker is lost.
func (c *call) Ended(now time.Duration, err error) {
	c.leave()
	switch {
	case c.cancelled != nil:
		c.finish(c.cancelled)
	case c.movable && c.route.peer == "" && mesh.CodeOf(err) == mesh.Unavailable && c.attempts < limit.Attempts && c.hidden.Restart():
		c.lost = err
		c.join(now)
	default:
		c.finish(unstarted(err, false))
	}
}

// cancel is for a caller whose context has ended.
func (c *call) cancel(cause error) {
	if c.finished {
		return
	}
	if c.cancelled = cause; c.session != nil {
		c.tellCancel(cause)
		return
	}
	if mesh.CodeOf(cause) == mesh.DeadlineExceeded {
		c.cancelled = c.waitedInVain(cause)
	}
	if !c.lane.line.Recall(&c.ticket) {
		c.refuse(c.cancelled)
	}
}

// waitedInVain says what a call was waiting for at its deadline.
func (c *call) waitedInVain(cause error) error {
	status := mesh.ErrorOf(cause)
	switch name := c.action.Name(); {
	case !c.d.peer.Connected():
		status.Message += ": the connection to the broker is down"
	case c.lane.line.Served(&c.ticket):
		status.Message += `: all workers of "` + name + `" were busy`
	default:
		status.Message += `: no worker of "` + name + `" took the call`
	}
	return status
}

func (c *call) tellCancel(cause error) {
	c.session.Remote().Send(&wire.Frame{Kind: wire.Cancel, Ref: c.session.Ref(), Status: peer.StatusOf(cause)})
}

// abandon ends a cancelled call whose worker has not answered.
func (c *call) abandon() {
	if c.lane != nil {
		c.leave()
		c.refuse(c.cancelled)
	} else {
		c.finish(c.cancelled)
	}
}

// refuse ends a call that has no worker.
func (c *call) refuse(err error) { c.finish(unstarted(err, c.attempts == 0 && !c.ticket.Doubt)) }

func (c *call) finish(err error) {
	if !c.finished {
		c.leave()
		c.finished, c.err = true, err
		close(c.done)
	}
}
