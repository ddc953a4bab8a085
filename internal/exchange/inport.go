package exchange

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// briskRead is the time within which a reader must take a quarter of its window,
// for a wider one to be of any use.
const briskRead = 100 * time.Millisecond

var (
	errCutValue = errors.New("a value stops before its last piece")
	errBadValue = errors.New("a value is malformed or over its limit")
	errNoCredit = errors.New("a port is far past its credit")
	errEnded    = errors.New("a port goes on after its end, or ends in no known way")

	// overrun is more than an honest sender can make a port hold: the window, a
	// value begun on its last byte, and what a finished handler had buffered.
	overrun = queue.Amount{Bytes: 2*limit.WindowBytes + 3*limit.Value, Chunks: 128 * limit.BufferChunks}
)

var epoch = time.Now()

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
	// account is nil until the port holds enough to be counted, and spared says that
	// it never is.
	account *account
	spared  bool
	// paidAt is when credit last went back.
	paidAt time.Duration
	// watching says that the queue wakes the port as it is read.
	watching, ended bool
}

func (p *inPort) init(s *Session, number int, q *queue.Queue) {
	*p = inPort{session: s, number: number, queue: q, window: queue.Buffer, mediaType: q.Port().Type}
}

func (p *inPort) release() {
	p.pieces = nil
	if p.account != nil {
		p.session.budget().close(p.account)
	}
	if p.watching {
		p.queue.Feed(nil, queue.Amount{})
	}
}

func (p *inPort) data(f *wire.Frame) error {
	if p.evicted() {
		return nil // its writer gets no more credit, and the call is ending
	}
	p.size += len(f.Data)
	p.count(f.More)
	switch {
	case p.size > p.session.mux.MaxValue:
		return fmt.Errorf("a value of port %q is over the limit of %d bytes", p.queue.Port().Name, p.session.mux.MaxValue)
	case len(p.pieces) > limit.Value/1024:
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
	if p.session.delivered != nil {
		p.session.delivered.add(p.number, value) // before a reader can change it
	}
	p.push(value)
	return nil
}

// count tells the budget of the value that is arriving.
func (p *inPort) count(partial bool) {
	if p.account == nil && !p.spared && p.unpaid.Bytes+p.size >= minWindow {
		p.account = p.session.budget().open(p)
	}
	if p.account != nil && partial {
		p.account.partial.Store(int64(p.size))
	} else if p.account != nil && p.pieces != nil {
		p.account.partial.Store(0)
	}
}

// eviction returns the error with which the budget has failed the port, or nil.
func (p *inPort) eviction() *mesh.Error {
	if p.account == nil {
		return nil
	}
	return p.account.eviction.Load()
}

func (p *inPort) evicted() bool { return p.eviction() != nil }

func (p *inPort) push(value queue.Segment) {
	unary := p.queue.Port().Unary
	if !p.watching && !unary {
		p.watching = true
		p.queue.Feed(p, p.mark())
	}
	err := p.queue.Deliver(value, p.session.mux.Wakeups)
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
	case p.evicted():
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

// Poll returns credit for what has been read. The window doubles while it holds
// back a writer whose reader keeps up, as far as the budget allows.
func (p *inPort) Poll() {
	if p.session.closed {
		return
	}
	if err := p.eviction(); err != nil {
		p.pieces = nil
		p.session.evicted(err)
		return
	}
	if p.ended {
		return
	}
	freed, held := p.queue.Freed(p.mark())
	now := time.Since(epoch)
	// Over a distance, a value that fills the window comes only once in a round trip.
	holdsBack := freed.Reaches(p.window) || now-p.paidAt < briskRead
	change := p.resize(p.paidAt != 0 && holdsBack && !held.Reaches(p.mark()), freed)
	p.paidAt = now
	p.pay(freed, change)
}

// resize changes the window, and returns by how much. A window narrows by
// keeping back credit, so by no more than was freed.
func (p *inPort) resize(wanted bool, freed queue.Amount) (change queue.Amount) {
	if p.account == nil && (!wanted || p.spared) {
		return change
	}
	if p.account == nil {
		p.account = p.session.budget().open(p)
	}
	change.Bytes = max(p.session.budget().resize(p.window.Bytes, wanted), -freed.Bytes)
	bytes := p.window.Bytes + change.Bytes
	// The count of values keeps in step with a wide window, and is never narrowed
	// below the first.
	chunks := max(bytes/(limit.BufferBytes/limit.BufferChunks), limit.BufferChunks)
	change.Chunks = max(chunks-p.window.Chunks, -freed.Chunks)
	p.window = p.window.Plus(change)
	p.account.grown.Store(int64(max(bytes-limit.BufferBytes, 0)))
	return change
}

func (p *inPort) pay(freed, change queue.Amount) {
	p.unpaid = p.unpaid.Minus(freed)
	p.session.mux.Send(&wire.Frame{Kind: wire.Credit, Ref: p.session.ref, Port: p.number, Credit: freed.Plus(change)})
}
