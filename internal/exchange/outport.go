package exchange

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// frameRoom is more than a Data frame adds to a value with no attributes.
const frameRoom = 512

// An outPort sends one queue as frames.
type outPort struct {
	session *Session
	number  int
	queue   *queue.Queue
	// credit may go below zero: a value can begin while there is any.
	credit queue.Amount

	// While holding is set, head has been taken from the queue, and sent of its
	// bytes have left.
	head    queue.Segment
	holding bool
	sent    int
	// How the queue has ended, once nothing is left in it.
	end queue.End
	err error

	// listed says that it waits for a turn in its mux, begun that its first value has
	// left, and done that its last frame has.
	listed, begun, done bool
}

// Wake implements queue.Waker. A unary value waits a moment, because its end
// and the call's status are likely to follow.
func (o *outPort) Wake() { o.session.carrier.Wake(o, !o.queue.Port().Unary) }

// Poll gives the port a turn if it has something that it may send.
func (o *outPort) Poll() {
	if o.listed || !o.ready() {
		return
	}
	o.listed = true
	if m := o.session.mux; len(o.head.Data) > queue.RunBytes {
		m.backlog = append(m.backlog, o)
	} else {
		m.fresh = append(m.fresh, o)
	}
	isInput := o.session.ref > 0 // its handler is waiting for it
	o.session.carrier.Schedule(isInput || !o.queue.Port().Unary)
}

// ready reports whether the port has a frame to send. If it has none, it will
// be polled when that changes.
func (o *outPort) ready() bool {
	if o.done || o.session.closed {
		return false
	}
	if !o.holding && o.end == queue.Open {
		o.head, o.holding, o.end, o.err = o.queue.Take(o)
	}
	if !o.holding {
		return o.end != queue.Open || o.session.finishing
	}
	hasCredit := o.credit.Bytes > 0 && o.credit.Chunks > 0
	return hasCredit || o.sent > 0 || o.session.finishing || o.number == wire.LogPort
}

// fits reports whether the port's next frame should go in b. A value that fits
// a batch is never cut, which spares its reader a copy.
func (o *outPort) fits(b *Batch) bool {
	need := len(o.head.Data) - o.sent + frameRoom
	return b.size() == 0 || need <= b.room() || need > b.capacity() && b.room() > b.capacity()/4
}

// emit adds frames to b, up to about quantum bytes, and reports whether the
// port has more that it may send.
func (o *outPort) emit(now time.Duration, b *Batch, quantum int) (more bool) {
	for stop := b.size() + quantum; o.ready(); {
		switch {
		case !o.holding:
			o.emitEnd(now, b)
		case !o.fits(b) || b.size()+min(len(o.head.Data), b.capacity()/4) > stop:
			return true
		default:
			o.emitData(b)
		}
	}
	o.listed = false
	return false
}

func (o *outPort) emitEnd(now time.Duration, b *Batch) {
	o.done = true
	// A port that is still open ends with the call's Finish frame.
	if o.end != queue.Open && o.number != wire.LogPort {
		b.add(&wire.Frame{Kind: wire.End, Ref: o.session.ref, Port: o.number, End: o.end, Status: StatusOf(o.err)})
	}
	o.session.portEnded(now, b)
}

func (o *outPort) emitData(b *Batch) {
	if o.sent == 0 {
		o.credit = o.credit.Minus(o.head.Cost())
	}
	b.Streams = b.Streams || o.begun || o.head.Packed > 1
	f := DataFrame(o.number, o.head)
	f.Ref = o.session.ref
	f.Data = f.Data[o.sent:]
	if room := b.room() - frameRoom; len(f.Data) > room && f.Packed == 0 && o.number != wire.LogPort {
		// Only the last piece carries the time and the attributes.
		f.Data, f.More, f.Time, f.Attributes = f.Data[:room], true, 0, nil
		o.sent += room
	} else {
		o.head, o.holding, o.sent = queue.Segment{}, false, 0
		o.begun = true
	}
	b.add(&f)
}
