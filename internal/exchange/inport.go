package exchange

import (
	"bytes"
	"errors"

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

// An inPort fills one queue from frames, and returns credit as that is read.
type inPort struct {
	session *Session
	number  int
	queue   *queue.Queue
	window  queue.Amount
	// unpaid has arrived, and no credit has gone back for it.
	unpaid    queue.Amount
	mediaType string // of the last value

	// pieces are those of a value that has not yet arrived whole, and size their sum.
	pieces [][]byte
	size   int
	// watching says that the queue wakes the port as it is read.
	watching, ended bool
}

func (p *inPort) init(s *Session, number int, q *queue.Queue) {
	*p = inPort{session: s, number: number, queue: q, window: queue.Buffer, mediaType: q.Port().Type}
}

func (p *inPort) release() {
	p.pieces = nil
	if p.watching {
		p.queue.Feed(nil, queue.Amount{})
	}
}

func (p *inPort) data(f *wire.Frame) error {
	p.size += len(f.Data)
	switch {
	case p.size > limit.Value || len(p.pieces) > limit.Value/1024:
		return errBadValue
	case p.ended:
		return errEnded
	case f.More:
		p.pieces = append(p.pieces, f.Data)
		return nil
	case p.pieces != nil:
		f.Data = bytes.Join(append(p.pieces, f.Data), nil)
	}
	p.pieces, p.size = nil, 0
	if p.mediaType != string(f.Type) {
		p.mediaType = string(f.Type)
	}
	value, err := SegmentOf(f, p.mediaType)
	if err != nil {
		return err
	}
	p.unpaid = p.unpaid.Plus(value.Cost())
	if p.unpaid.Reaches(overrun) {
		return errNoCredit
	}
	p.push(value)
	return nil
}

func (p *inPort) push(value queue.Segment) {
	unary := p.queue.Port().Unary
	if !p.watching && !unary {
		p.watching = true
		p.queue.Feed(p, p.mark())
	}
	err := p.queue.Push(value)
	if errors.Is(err, queue.ErrUnary) {
		p.queue.Fail(mesh.Errorf(mesh.FailedPrecondition, "port %q: %w", p.queue.Port().Name, err))
	}
	// Nobody will read a refused value, and its writer must not wait for that.
	if err != nil || unary && p.unpaid.Reaches(p.window) {
		p.pay(p.unpaid, queue.Amount{})
	}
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

// mark is how much must be read before credit is worth a frame.
func (p *inPort) mark() queue.Amount { return p.window.Times(1, 4) }

// Wake implements queue.Waker.
func (p *inPort) Wake() { p.session.carrier.Wake(p, true) }

// Poll returns credit for what has been read. The window doubles while the
// reader keeps up.
func (p *inPort) Poll() {
	if p.session.closed || p.ended {
		return
	}
	freed, held := p.queue.Freed(p.mark())
	var growth queue.Amount
	if p.window.Bytes < limit.WindowBytes && !held.Reaches(p.mark()) {
		growth = p.window
		p.window = p.window.Plus(growth)
	}
	p.pay(freed, growth)
}

func (p *inPort) pay(freed, growth queue.Amount) {
	p.unpaid = p.unpaid.Minus(freed)
	p.session.mux.Send(&wire.Frame{Kind: wire.Credit, Ref: p.session.ref, Port: p.number, Credit: freed.Plus(growth)})
}
