package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"go.opentelemetry.io/otel/trace"
)

// A reason is why a call leaves its worker.
type reason string

const (
	lost    reason = "lost"
	drained reason = "drained"
	// cutOff is for a worker that lives, so the call cannot be what has killed it.
	cutOff reason = "cut off"
)

// travels is what a call needs to go from worker to worker. An idempotent call begins
// again there, and a resumable one carries on from what its outputs have had.
//
// A call whose worker is draining, or may be gone, *seeks*: it waits for another worker, and
// keeps its own until it has one. So it loses nothing if none comes, or its own comes back.
type travels struct {
	// delivered is nil unless the call is resumable, and resumes says that it has then left
	// its first worker.
	delivered *exchange.Delivered
	resumes   bool
	// losses counts the workers that it has lost or been cut off from. stalls counts those
	// lost since a value last came, which was the valuesAtLoss-th.
	losses, stalls int
	valuesAtLoss   int64

	// seeking is why it seeks, or "".
	seeking reason
	// leaving is the move that has yet to arrive, and moves are those that have.
	leaving *move
	moves   []move
}

type move struct {
	from   string
	reason reason
	at     time.Time
}

// errFixed is the obstacle of a call that has nothing to say about it.
var errFixed = errors.New("the call cannot move")

func (c *call) resumable() bool { return c.travels != nil && c.travels.delivered != nil }

func (c *call) travel() *travels {
	if c.travels == nil {
		c.travels = new(travels)
	}
	return c.travels
}

// keepDelivered is for a call whose worker says that it is resumable. No input has been read.
func (c *call) keepDelivered() {
	if c.resumable() {
		return
	}
	c.travel().delivered = exchange.NewDelivered(len(c.outputs), &c.d.kept)
	for _, input := range c.streamed {
		if input != nil {
			input.Retain(limit.Replay)
		}
	}
}

// receivers returns where a new worker's outputs go. What it writes to one that has
// already ended is dropped.
func (c *call) receivers() []*queue.Queue {
	if c.travels == nil || !c.travels.resumes {
		return c.outputs
	}
	receivers := slices.Clone(c.outputs)
	for i, output := range receivers {
		if output.State().End != queue.Open {
			receivers[i] = new(queue.Queue)
			receivers[i].Init(*output.Port())
			receivers[i].Discard()
		}
	}
	return receivers
}

// inputsToSend returns the inputs that do not ride with the call at their positions, or nil.
func (c *call) inputsToSend() []*queue.Queue {
	if c.travels == nil || !c.travels.resumes {
		return c.streamed
	}
	inputs := make([]*queue.Queue, len(c.inputs), len(c.inputs)+1)
	copy(inputs, c.streamed)
	return append(inputs, c.travels.delivered.Input())
}

// obstacle returns why a call that has a worker cannot leave it, or nil.
func (c *call) obstacle(why reason) error {
	unreplayable := func(input *queue.Queue) bool { return input.State().End == queue.Aborted || !input.CanRewind() }
	if !c.resumable() {
		seen := func(output *queue.Queue) bool { return output.State().Seen }
		if !c.movable || c.target.peer != "" || c.attempts >= limit.Attempts || slices.ContainsFunc(c.outputs, seen) || slices.ContainsFunc(c.inputs, unreplayable) {
			return errFixed
		}
		return nil
	}
	switch t := c.travels; {
	case c.session.Evicted():
		return errFixed
	case t.delivered.Err != nil:
		return t.delivered.Err
	case slices.ContainsFunc(c.inputs, unreplayable):
		return fmt.Errorf("an input has failed, or is over the %d bytes that a caller keeps for that", limit.Replay)
	case why != drained && t.losses+1 >= limit.Moves, why == lost && t.delivered.Values == t.valuesAtLoss && t.stalls+1 >= limit.Attempts:
		return fmt.Errorf("it is out of attempts, having lost %d workers", t.losses+1)
	}
	return nil
}

// seek has a call that can move wait for another worker.
func (c *call) seek(now time.Duration, why reason) {
	if c.group != nil || c.cancelled != nil || c.d.closed != nil || c.obstacle(why) != nil {
		return
	}
	c.travel().seeking = why
	c.rejoin(now)
}

func (c *call) seeking() reason {
	if c.travels == nil {
		return ""
	}
	return c.travels.seeking
}

func (c *call) stopSeeking() {
	if c.seeking() == "" {
		return
	}
	c.travels.seeking = ""
	if c.group != nil {
		c.group.waitlist.Remove(&c.waiter)
		c.leftGroup()
	}
}

// rejoin puts a call that has had a worker at the front of the line for another.
func (c *call) rejoin(now time.Duration) {
	if t := c.travels; c.resumable() && !t.resumes {
		c.shape, t.resumes = wire.Resumed(c.shape), true
	}
	// Its ports are not ready for a worker until that has been chosen.
	c.waiter.Eager = false
	c.waiter.Ahead, c.spilled = true, true
	c.join(now)
}

// switchWorkers is for a seeking call that has left its waitlist for another worker's claim.
// It reports whether the call takes that.
func (c *call) switchWorkers() bool {
	why := c.travels.seeking
	c.travels.seeking = ""
	if c.obstacle(why) != nil { // it has come up since
		c.leftGroup()
		return false
	}
	c.session.Cancel(mesh.Errorf(mesh.Canceled, "the call has moved to another worker"))
	c.lost = mesh.Errorf(mesh.Unavailable, "worker %s was %s", c.remote.ID(), why)
	if !c.leave(why) {
		c.leftGroup()
		c.finish(unstarted(c.lost, false))
		return false
	}
	return true
}

// lose is for a call whose worker is gone, with err.
func (c *call) lose(now time.Duration, why reason, err error) {
	c.stopSeeking()
	obstacle := errFixed
	if mesh.CodeOf(err) == mesh.Unavailable {
		obstacle = c.obstacle(why)
	}
	switch {
	case c.cancelled != nil:
		c.finish(c.cancelled)
	case obstacle != nil && obstacle != errFixed:
		c.finish(mesh.Errorf(mesh.Unavailable, "%s; the call cannot move to another worker, because %v", mesh.ErrorOf(err).Message, obstacle))
	case obstacle != nil || !c.leave(why):
		c.finish(unstarted(err, false))
	default:
		c.lost = err
		c.rejoin(now)
	}
}

// leave ends the session of a call that has no obstacle, and prepares its ports for the next
// one. That fails if a reader has just taken an output of a call that begins again.
func (c *call) leave(why reason) bool {
	t := c.travel()
	t.leaving = &move{from: c.remote.ID(), reason: why}
	c.closeSession()
	if !c.resumable() {
		return c.ports.Restart()
	}
	if why != drained {
		t.losses++
	}
	if why == lost {
		if t.delivered.Values > t.valuesAtLoss {
			t.stalls = -1
		}
		t.stalls, t.valuesAtLoss = t.stalls+1, t.delivered.Values
	}
	for i, output := range c.outputs {
		// A result is the last worker's, unless a reader has it already.
		if !output.Port().Unary {
			continue
		} else if output.Unwrite() {
			t.delivered.Forget(i)
		} else {
			output.Finish(queue.Final, nil)
		}
	}
	return !slices.ContainsFunc(c.inputs, func(input *queue.Queue) bool { return !input.Rewind() })
}

// noteArrival is for a call that a worker has started.
func (c *call) noteArrival() {
	if t := c.travels; t != nil && t.leaving != nil {
		m := *t.leaving
		m.at = time.Now()
		t.moves, t.leaving = append(t.moves, m), nil
		go telemetry.Moved(c.action.Name(), c.action.ID(), m.from, string(m.reason)) // a log handler is the user's code
	}
}

// traceMoves adds those of a finished call to its span.
func (c *call) traceMoves(ctx context.Context) {
	if c.travels == nil {
		return
	}
	for _, m := range c.travels.moves {
		trace.SpanFromContext(ctx).AddEvent("moved", trace.WithTimestamp(m.at),
			trace.WithAttributes(telemetry.WorkerKey.String(m.from), telemetry.ReasonKey.String(string(m.reason))))
	}
}

// Absent implements peer.Watcher.
func (m *machine) Absent(now time.Duration, r *peer.Remote, absent bool) {
	for c := range m.bound {
		switch {
		case c.remote != r:
		case absent:
			c.seek(now, lost)
		case c.seeking() == lost:
			c.stopSeeking()
		}
	}
}
