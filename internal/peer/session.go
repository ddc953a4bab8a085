package peer

import (
	"fmt"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// An Owner is one side of a call. Its methods run under the peer's lock.
type Owner interface {
	// Handle takes a Started, Cancel or Finish frame.
	Handle(now time.Duration, f *wire.Frame)
	// Ended says that the session has closed itself: with nil after it sent its
	// Finish frame, and otherwise because its link was lost.
	Ended(now time.Duration, err error)
}

// A Session carries the ports of one attempt at a call over a link.
type Session struct {
	remote *Remote
	ref    int64
	owner  Owner
	closed bool

	in  []inPort
	out []outPort
	log *backstage.Log // takes the other side's log records

	// unsent counts the ports that have yet to end. Finish waits for them.
	unsent    int
	finishing bool
	outcome   wire.Outcome
	status    wire.Status
}

// Open returns a session whose frames carry ref, or nil if there is one. It
// writes what arrives to ports, and log records to log unless that is nil.
func (r *Remote) Open(ref int64, owner Owner, ports []*queue.Queue, log *backstage.Log) *Session {
	if r.sessions[ref] != nil {
		return nil
	}
	s := &Session{remote: r, ref: ref, owner: owner, log: log, in: make([]inPort, len(ports))}
	for i, q := range ports {
		s.in[i].init(s, i, q)
	}
	r.sessions[ref] = s
	return s
}

// Remote returns the other side.
func (s *Session) Remote() *Remote { return s.remote }

// Ref returns the ref in the frames that this side sends.
func (s *Session) Ref() int64 { return s.ref }

// Transmit starts to send ports, less those that are nil, and log unless that
// is nil. Call it once.
func (s *Session) Transmit(ports []*queue.Queue, log *backstage.Log) {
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
	for i := range s.out {
		s.out[i].attend()
	}
}

// Finish sends what the ports still hold, whatever their credit, then the
// Finish frame, and closes the session. Writes must have been stopped.
func (s *Session) Finish(now time.Duration, outcome wire.Outcome, status wire.Status) {
	if s.closed || s.finishing {
		return
	}
	s.finishing, s.outcome, s.status = true, outcome, status
	if s.unsent == 0 {
		s.remote.Send(s.finishFrame())
		s.finished(now)
		return
	}
	for i := range s.out {
		s.out[i].attend()
	}
	s.remote.schedule(true)
}

func (s *Session) finishFrame() *wire.Frame {
	return &wire.Frame{Kind: wire.Finish, Ref: s.ref, Outcome: s.outcome, Status: s.status}
}

// portEnded is called once the last frame of a port is in b.
func (s *Session) portEnded(now time.Duration, b *batch) {
	if s.unsent--; s.unsent == 0 && s.finishing {
		b.add(s.finishFrame())
		s.finished(now)
	}
}

func (s *Session) finished(now time.Duration) {
	s.remote.finishedAt = s.remote.link.Numbered() + 1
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
	delete(s.remote.sessions, s.ref)
	for i := range s.in {
		s.in[i].release()
	}
}

// ReceiveInline takes the Data and End frames that rode with a call, and
// reports whether they ended every port.
func (s *Session) ReceiveInline(frames []byte) (complete bool, err error) {
	var f wire.Frame
	for len(frames) > 0 && err == nil {
		if frames, err = f.Read(frames); err == nil {
			err = s.receivePort(&f)
		}
	}
	for i := range s.in {
		if !s.in[i].ended {
			return false, err
		}
	}
	return true, err
}

func (s *Session) receive(now time.Duration, f *wire.Frame) error {
	switch f.Kind { // others are skipped
	case wire.Data, wire.End:
		return s.receivePort(f)
	case wire.Credit:
		for i := range s.out {
			if port := &s.out[i]; port.number == f.Port {
				port.credit = port.credit.Plus(f.Credit)
				port.attend()
			}
		}
	case wire.Finish:
		for i := range s.in {
			if s.in[i].pieces != nil {
				return errCutValue
			}
		}
		s.owner.Handle(now, f)
	case wire.Started, wire.Cancel:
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
