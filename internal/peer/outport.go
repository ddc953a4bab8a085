package peer

import (
	"slices"
	"time"
	"unsafe"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// frameRoom is more than a Data frame adds to a value with no attributes.
const frameRoom = 512

// An outPort sends one queue over a link.
type outPort struct {
	session *Session
	number  int
	queue   *queue.Queue
	// credit may go below zero: a value can begin while there is any.
	credit queue.Amount

	// head has been taken from the queue, and sent of its bytes have left.
	head    queue.Segment
	holding bool
	sent    int
	// How the queue has ended, once nothing is left in it.
	end queue.End
	err error

	listed, done bool
}

// Wake implements queue.Waker. A unary value waits a moment, because its end
// and the call's status are likely to follow.
func (o *outPort) Wake() { o.session.remote.peer.pump.notice(o, !o.queue.Port().Unary) }

// attend gives the port a turn if it has something that it may send.
func (o *outPort) attend() {
	if o.listed || !o.ready() {
		return
	}
	r := o.session.remote
	if o.listed = true; len(o.head.Data) > queue.RunBytes {
		r.backlog = append(r.backlog, o)
	} else {
		r.fresh = append(r.fresh, o)
	}
	r.schedule(!o.queue.Port().Unary || o.session.ref > 0)
}

// ready reports whether the port has a frame to send. If it has none, it will
// be attended to when that changes.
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
	return o.credit.Bytes > 0 && o.credit.Chunks > 0 || o.sent > 0 || o.session.finishing || o.number == wire.LogPort
}

// fits reports whether the port's next frame should go in b. A value that fits
// a batch is never cut, which spares its reader a copy.
func (o *outPort) fits(b *batch) bool {
	need := len(o.head.Data) - o.sent + frameRoom
	return b.size() == 0 || need <= b.room() || need > b.limit && b.room() > b.limit/4
}

// emit adds frames to b, up to about quantum bytes, and reports whether the
// port has more that it may send.
func (o *outPort) emit(now time.Duration, b *batch, quantum int) (more bool) {
	for stop := b.size() + quantum; o.ready(); {
		switch {
		case !o.holding:
			// A port that is still open ends with the call's Finish frame.
			if o.done = true; o.end != queue.Open && o.number != wire.LogPort {
				b.add(&wire.Frame{Kind: wire.End, Ref: o.session.ref, Port: o.number, End: o.end, Status: StatusOf(o.err)})
			}
			o.session.portEnded(now, b)
		case !o.fits(b) || b.size()+min(len(o.head.Data), b.limit/4) > stop:
			return true
		default:
			o.emitData(b)
		}
	}
	o.listed = false
	return false
}

func (o *outPort) emitData(b *batch) {
	if o.sent == 0 {
		o.credit = o.credit.Minus(o.head.Cost())
	}
	b.streams = b.streams || !o.queue.Port().Unary
	f := DataFrame(o.number, o.head)
	f.Ref, f.Data = o.session.ref, f.Data[o.sent:]
	if room := b.room() - frameRoom; len(f.Data) > room && f.Packed == 0 && o.number != wire.LogPort {
		f.Data, f.More, f.Time, f.Attributes = f.Data[:room], true, 0, nil
		o.sent += room
	} else {
		o.head, o.holding, o.sent = queue.Segment{}, false, 0
	}
	b.add(&f)
}

// DataFrame returns the frame for s, which shares its memory.
func DataFrame(port int, s queue.Segment) wire.Frame {
	// The frame is only encoded, so it can share the string's memory.
	f := wire.Frame{Kind: wire.Data, Port: port, Type: unsafe.Slice(unsafe.StringData(s.Type), len(s.Type)), Data: s.Data, Packed: s.Packed}
	if s.Meta != nil {
		if f.Attributes = s.Meta.Attributes; !s.Meta.Time.IsZero() {
			f.Time = s.Meta.Time.UnixNano()
		}
	}
	return f
}

// AppendInline appends the frames of a whole port to frames, without reading
// it, if it has ended cleanly and they stay within size bytes.
func AppendInline(frames []byte, port int, q *queue.Queue, size int) (_ []byte, ok bool) {
	state := q.State()
	if state.Read > 0 || state.End != queue.Final && state.End != queue.Closed || state.Held.Bytes > size {
		return frames, false
	}
	before := len(frames)
	frames = slices.Grow(frames, state.Held.Bytes+len(q.Port().Type)+24)
	end, ok := q.Whole(size-before, func(s queue.Segment) {
		f := DataFrame(port, s)
		frames = f.Append(frames)
	})
	last := wire.Frame{Kind: wire.End, Port: port, End: end}
	if frames = last.Append(frames); !ok || end != state.End || len(frames) > size {
		return frames[:before], false
	}
	return frames, true
}
