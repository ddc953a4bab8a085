package exchange

import (
	"fmt"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// An Owner is one side of a call. Its methods run under the carrier's lock.
type Owner interface {
	// Handle takes a Started, Cancel, Leave or Finish frame. now means nothing for a Cancel.
	Handle(now time.Duration, f *wire.Frame)
	// Ended says that the session has closed itself: with nil after it sent its
	// Finish frame, and otherwise because its carrier was lost.
	Ended(now time.Duration, err error)
}

// A Session carries the ports of one attempt at a call.
type Session struct {
	mux     *Mux
	carrier Carrier // the mux's, for queues, which wake ports without the lock
	ref     int64   // positive on the caller's side, and negated on the handler's
	owner   Owner
	closed  bool

	in  []inPort
	out []outPort
	log *queue.Log // takes the other side's log records

	// unsent counts the ports that have yet to end. Finish waits for them.
	unsent    int
	finishing bool
	outcome   wire.Outcome
	status    wire.Status
	// eviction is why the budget has failed a port, and with it the call.
	eviction error
	// delivered, if not nil, gets each value that arrives.
	delivered *Delivered
}

// Open returns a session whose frames carry ref, which must not be in use. It
// writes what arrives to ports, and log records to log unless that is nil.
func (m *Mux) Open(ref int64, owner Owner, ports []*queue.Queue, log *queue.Log) *Session {
	s := &Session{mux: m, carrier: m.carrier, ref: ref, owner: owner, log: log, in: make([]inPort, len(ports))}
	for i, q := range ports {
		s.in[i].init(s, i, q)
	}
	m.sessions[ref] = s
	return s
}

func (s *Session) budget() *Budget { return s.mux.budget }

// SpareUnary keeps the unary ports out of the budget. A worker's slots bound its
// unary inputs, and their handlers need them whole.
func (s *Session) SpareUnary() {
	for i := range s.in {
		s.in[i].spared = s.in[i].queue.Port().Unary
	}
}

// Keep adds each value that arrives from now on to delivered.
func (s *Session) Keep(delivered *Delivered) { s.delivered = delivered }

// Evicted reports whether the budget has failed a port, which has then dropped values.
func (s *Session) Evicted() bool {
	return s.eviction != nil || slices.ContainsFunc(s.in, func(p inPort) bool { return p.evicted() })
}

// evicted ends the call of a port that the budget has failed, on both sides.
func (s *Session) evicted(err error) {
	if s.eviction != nil {
		return
	}
	s.eviction = err
	if s.ref > 0 {
		s.Cancel(err)
	} else {
		s.owner.Handle(0, &wire.Frame{Kind: wire.Cancel, Status: StatusOf(err)})
	}
}

// Transmit starts to send ports, less those that are nil, and log unless that
// is nil. Call it once.
func (s *Session) Transmit(ports []*queue.Queue, log *queue.Log) {
	count := len(ports)
	if log != nil {
		count++
	}
	s.out = make([]outPort, 0, count)
	for i, q := range ports {
		if q != nil {
			s.out = append(s.out, outPort{session: s, number: i, queue: q, credit: queue.Buffer})
		}
	}
	if log != nil {
		s.out = append(s.out, outPort{session: s, number: wire.LogPort, queue: &log.Queue})
	}
	s.unsent = len(s.out)
	s.pollOutputs()
}

func (s *Session) pollOutputs() {
	for i := range s.out {
		s.out[i].Poll()
	}
}

// Cancel tells the handler's side that the caller has given up.
func (s *Session) Cancel(cause error) {
	s.mux.Send(&wire.Frame{Kind: wire.Cancel, Ref: s.ref, Status: StatusOf(cause)})
}

// Leave asks the caller's side to move the call.
func (s *Session) Leave() {
	if !s.closed {
		s.mux.Send(&wire.Frame{Kind: wire.Leave, Ref: s.ref})
	}
}

// Finish sends what the ports still hold, whatever their credit, then the
// Finish frame, and closes the session. Writes must have been stopped.
func (s *Session) Finish(now time.Duration, outcome wire.Outcome, status wire.Status) {
	if s.closed || s.finishing {
		return
	}
	s.finishing = true
	s.outcome, s.status = outcome, status
	if s.eviction != nil {
		s.status = StatusOf(s.eviction)
	}
	if s.unsent == 0 {
		s.mux.Send(s.finishFrame())
		s.finished(now)
		return
	}
	s.pollOutputs()
	s.carrier.Schedule(true)
}

// Cut ends the session at once, for a call that goes on elsewhere. Nothing more that the
// handler writes reaches the caller.
func (s *Session) Cut(now time.Duration, status wire.Status) {
	if !s.closed && !s.finishing {
		s.outcome, s.status = wire.Interrupted, status
		s.mux.Send(s.finishFrame())
		s.finished(now)
	}
}

func (s *Session) finishFrame() *wire.Frame {
	return &wire.Frame{Kind: wire.Finish, Ref: s.ref, Outcome: s.outcome, Status: s.status}
}

// portEnded is called once the last frame of a port is in b.
func (s *Session) portEnded(now time.Duration, b *Batch) {
	s.unsent--
	if s.unsent == 0 && s.finishing {
		b.add(s.finishFrame())
		s.finished(now)
	}
}

func (s *Session) finished(now time.Duration) {
	s.Close()
	s.owner.Ended(now, nil)
}

// Close drops the session without a word to the other side. Its ports stay as
// they are.
func (s *Session) Close() {
	if s.closed {
		return
	}
	s.closed = true
	delete(s.mux.sessions, s.ref)
	for i := range s.in {
		s.in[i].release()
	}
}

// ReceiveInline takes the Data and End frames that rode with a call, and
// reports whether they ended every port.
func (s *Session) ReceiveInline(frames []byte) (complete bool, err error) {
	var f wire.Frame
	for len(frames) > 0 {
		if frames, err = f.Read(frames); err != nil {
			return false, err
		}
		if err := s.receivePort(&f); err != nil {
			return false, err
		}
	}
	for i := range s.in {
		if !s.in[i].ended {
			return false, nil
		}
	}
	return true, nil
}

func (s *Session) receive(now time.Duration, f *wire.Frame) error {
	switch f.Kind { // others are skipped
	case wire.Data, wire.End:
		return s.receivePort(f)
	case wire.Credit:
		for i := range s.out {
			if port := &s.out[i]; port.number == f.Port {
				port.credit = port.credit.Plus(f.Credit)
				port.Poll()
			}
		}
	case wire.Finish:
		for i := range s.in {
			if err := s.in[i].eviction(); err != nil {
				f.Outcome, f.Status = wire.Ended, StatusOf(err)
			} else if s.in[i].pieces != nil && f.Outcome != wire.Interrupted {
				return errCutValue
			}
		}
		s.owner.Handle(now, f)
	case wire.Started, wire.Cancel, wire.Leave:
		s.owner.Handle(now, f)
	}
	return nil
}

func (s *Session) receivePort(f *wire.Frame) error {
	switch {
	case f.Port == wire.LogPort:
		return s.receiveLog(f)
	case f.Port < 0 || f.Port >= len(s.in):
		return fmt.Errorf("the call has no port %d", f.Port)
	case f.Kind == wire.Data:
		return s.in[f.Port].data(f)
	case f.Kind == wire.End:
		return s.in[f.Port].end(f)
	}
	return nil
}

// receiveLog takes a record. Records are never cut into pieces.
func (s *Session) receiveLog(f *wire.Frame) error {
	record, err := SegmentOf(f, string(f.Type))
	if err == nil && s.log != nil && f.Kind == wire.Data {
		s.log.Add(record)
	}
	return err
}
