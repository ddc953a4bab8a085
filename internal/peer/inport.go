package peer

import (
	"bytes"
	"errors"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

var (
	errCutValue = errors.New("a value stops before its last piece")
	errBadValue = errors.New("a value is malformed or over its limit")
	errNoCredit = errors.New("a port is far past its credit")
	errEnded    = errors.New("a port goes on after its end, or ends in no known way")

	// overrun is more than an honest sender can make a port hold: the window, a
	// value begun on its last byte, and what a finished handler had buffered.
	overrun = queue.Amount{Bytes: 2*limit.WindowBytes + 3*limit.Value, Chunks: 128 * limit.BufferChunks}
)

// An inPort fills one queue from a link, and returns credit as that is read.
type inPort struct {
	session *Session
	number  int
	queue   *queue.Queue
	window  queue.Amount
	// unpaid has arrived, and no credit has gone back for it.
	unpaid    queue.Amount
	mediaType string // of the last value

	pieces     [][]byte
	size       int
	fed, ended bool
}

func (p *inPort) init(s *Session, number int, q *queue.Queue) {
	*p = inPort{session: s, number: number, queue: q, window: queue.Buffer, mediaType: q.Port().Type}
}

func (p *inPort) release() {
	if p.pieces = nil; p.fed {
		p.queue.Feed(nil, queue.Amount{})
	}
}

func (p *inPort) data(f *wire.Frame) error {
	if p.size += len(f.Data); p.size > limit.Value || len(p.pieces) > limit.Value/1024 {
		return errBadValue
	}
	if p.ended {
		return errEnded
	}
	if f.More {
		p.pieces = append(p.pieces, f.Data)
		return nil
	}
	if p.pieces != nil {
		f.Data = bytes.Join(append(p.pieces, f.Data), nil)
	}
	if p.pieces, p.size = nil, 0; p.mediaType != string(f.Type) {
		p.mediaType = string(f.Type)
	}
	value, err := SegmentOf(f, p.mediaType)
	if err != nil {
		return err
	}
	if p.unpaid = p.unpaid.Plus(value.Cost()); p.unpaid.Reaches(overrun) {
		return errNoCredit
	}
	p.push(value)
	return nil
}

func (p *inPort) push(value queue.Segment) {
	if !p.fed && !p.queue.Port().Unary {
		p.fed = true
		p.queue.Feed(p, p.mark())
	}
	err := p.queue.Push(value)
	if errors.Is(err, queue.ErrUnary) {
		p.queue.Fail(mesh.Errorf(mesh.FailedPrecondition, "port %q: %w", p.queue.Port().Name, err))
	}
	// Nobody will read a refused value, and its writer must not wait for that.
	if err != nil || p.queue.Port().Unary && p.unpaid.Reaches(p.window) {
		p.pay(p.unpaid, queue.Amount{})
	}
}

// SegmentOf is the inverse of DataFrame.
func SegmentOf(f *wire.Frame, mediaType string) (queue.Segment, error) {
	s := queue.Segment{Type: mediaType, Data: f.Data, Packed: f.Packed}
	if f.Time != 0 || f.Attributes != nil {
		if s.Meta = (&queue.Meta{Attributes: f.Attributes}); f.Time != 0 {
			s.Meta.Time = time.Unix(0, f.Time)
		}
	}
	if len(mediaType) > limit.MediaType || !s.WellFormed() {
		return s, errBadValue
	}
	return s, nil
}

func (p *inPort) end(f *wire.Frame) error {
	switch {
	case p.pieces != nil:
		return errCutValue
	case p.ended || f.End == queue.Open || f.End > queue.Aborted:
		return errEnded
	case f.End == queue.Aborted:
		p.queue.Finish(f.End, failure(f.Status))
	default:
		p.queue.Finish(f.End, nil)
	}
	p.ended = true
	return nil
}

func (p *inPort) mark() queue.Amount { return p.window.Times(1, 4) }

// Wake implements queue.Waker.
func (p *inPort) Wake() { p.session.remote.peer.pump.notice(p, true) }

// attend returns credit for what has been read. The window doubles while the
// reader keeps up.
func (p *inPort) attend() {
	if p.session.closed || p.ended {
		return
	}
	freed, held := p.queue.Freed(p.mark())
	var growth queue.Amount
	if p.window.Bytes < limit.WindowBytes && !held.Reaches(p.mark()) {
		growth, p.window = p.window, p.window.Times(2, 1)
	}
	p.pay(freed, growth)
}

func (p *inPort) pay(freed, growth queue.Amount) {
	p.unpaid = p.unpaid.Minus(freed)
	p.session.remote.Send(&wire.Frame{Kind: wire.Credit, Ref: p.session.ref, Port: p.number, Credit: freed.Plus(growth)})
}
