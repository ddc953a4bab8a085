// Package exchange turns the ports of calls into frames, and frames back into
// ports, with credit so that a slow reader slows its writer. It runs over any
// carrier that delivers frames in order and once, and has no goroutines.
//
// The carrier's lock guards a [Mux] and its sessions. Only the queues are touched
// from elsewhere, and they reach the exchange through [Carrier.Wake].
package exchange

import (
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/msgscan"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// A Carrier moves the frames of one Mux to the other side. Work that is not
// urgent may wait a moment, so that more can share its batch.
type Carrier interface {
	// Wake asks for port.Poll to be called under the lock. It is called without the
	// lock and with a queue's, so it must neither block nor call the exchange.
	Wake(port Poller, urgent bool)
	// Schedule asks for [Mux.Fill] to be called. It is called under the lock.
	Schedule(urgent bool)
}

// A Poller is a port whose queue has changed.
type Poller interface{ Poll() }

// A Mux holds the sessions that share one carrier, and gives their ports turns.
type Mux struct {
	// MaxValue is the largest value that may arrive. Untrusted says that the other
	// side may begin values that it never completes. Set them before the first Open.
	MaxValue  int
	Untrusted bool
	// Wakeups, if set, gets the readers of the values that arrive. The carrier releases them.
	Wakeups *queue.Wakeups

	carrier  Carrier
	budget   *Budget
	sessions map[int64]*Session // by the ref that this side sends
	// control holds encoded frames, which go before any port's.
	control []byte
	// finishQueued says that control holds a Finish frame.
	finishQueued bool
	// A port that was idle goes before those with a backlog, so that a token need
	// not wait for bulk data.
	fresh, backlog []*outPort
}

// NewMux returns a mux with no sessions.
func NewMux(carrier Carrier, budget *Budget) *Mux {
	return &Mux{MaxValue: limit.Value, carrier: carrier, budget: budget, sessions: map[int64]*Session{}}
}

// Sessions returns how many sessions are open.
func (m *Mux) Sessions() int { return len(m.sessions) }

// Has reports whether a session is open whose frames carry ref.
func (m *Mux) Has(ref int64) bool { return m.sessions[ref] != nil }

// Pending reports whether small frames wait to be sent, and whether bulk does.
func (m *Mux) Pending() (small, bulk bool) {
	return len(m.control)+len(m.fresh) > 0, len(m.backlog) > 0
}

// Queued returns the bytes of the frames that Send has queued.
func (m *Mux) Queued() int { return len(m.control) }

// FinishQueued reports whether a call has ended whose Finish frame is in no batch yet.
func (m *Mux) FinishQueued() bool { return m.finishQueued }

// Send sends a frame, ahead of the ports' data.
func (m *Mux) Send(f *wire.Frame) { m.send(f, true) }

// SendSoon is Send for a frame that can wait a moment for company.
func (m *Mux) SendSoon(f *wire.Frame) { m.send(f, false) }

func (m *Mux) send(f *wire.Frame, urgent bool) {
	m.control = f.Append(m.control)
	m.finishQueued = m.finishQueued || f.Kind == wire.Finish
	m.carrier.Schedule(urgent)
}

// Receive passes a frame to its session, and reports whether there is one. After
// an error the carrier must be given up, since skipping a frame could make a cut
// stream look complete.
func (m *Mux) Receive(now time.Duration, f *wire.Frame) (known bool, _ error) {
	s := m.sessions[-f.Ref]
	if s == nil {
		return false, nil
	}
	return true, s.receive(now, f)
}

// Reset drops what waits to be sent, and ends every session with err.
func (m *Mux) Reset(now time.Duration, err error) {
	lost := m.sessions
	m.sessions = map[int64]*Session{}
	m.control, m.finishQueued = nil, false
	m.fresh, m.backlog = nil, nil
	for _, s := range lost {
		s.Close()
		s.owner.Ended(now, err)
	}
}

// A Batch is frames that leave together.
type Batch struct {
	// Buffer has the frames appended to it.
	Buffer []byte
	// Limit is the length that Buffer should not pass. Only a frame that cannot be
	// cut takes it further.
	Limit int
	// Streams says that it has values that follow the first of their port, and Finishes
	// that it has a Finish frame.
	Streams, Finishes bool

	start int // where the frames begin in Buffer
}

func (b *Batch) size() int     { return len(b.Buffer) - b.start }
func (b *Batch) room() int     { return b.Limit - len(b.Buffer) }
func (b *Batch) capacity() int { return b.Limit - b.start }

func (b *Batch) add(f *wire.Frame) {
	b.Buffer = f.Append(b.Buffer)
	b.Finishes = b.Finishes || f.Kind == wire.Finish
}

// Fill adds what waits to b, until that is full. Ports with a backlog get a turn
// only if bulk is set.
func (m *Mux) Fill(now time.Duration, b *Batch, bulk bool) {
	b.start = len(b.Buffer)
	size := WholeFrames(m.control, b.room())
	b.Buffer = append(b.Buffer, m.control[:size]...)
	m.control = slices.Delete(m.control, 0, size)
	if len(m.control) > 0 {
		return
	}
	b.Finishes, m.finishQueued = m.finishQueued, false
	if cap(m.control) > b.Limit {
		m.control = nil // a burst must not hold its memory for good
	}
	m.takeTurns(now, b, &m.fresh, queue.RunBytes)
	if bulk {
		m.takeTurns(now, b, &m.backlog, b.capacity())
	}
}

// takeTurns lets each port of a list add up to quantum bytes, until b is full. A
// port that has more goes to the end of the backlog.
func (m *Mux) takeTurns(now time.Duration, b *Batch, list *[]*outPort, quantum int) {
	served := 0
	for waiting := len(*list); served < waiting && (*list)[served].fits(b); served++ {
		port := (*list)[served]
		if port.emit(now, b, quantum) {
			m.backlog = append(m.backlog, port)
		}
	}
	*list = slices.Delete(*list, 0, served)
}

// WholeFrames returns the length of the first frames that fit in room bytes, or
// of the very first if that does not. The frames must be well formed.
func WholeFrames(frames []byte, room int) (length int) {
	if len(frames) <= room {
		return len(frames)
	}
	for {
		size, _ := msgscan.Size(frames[length:])
		if length > 0 && length+size > room || size == 0 {
			return length
		}
		length += size
	}
}
