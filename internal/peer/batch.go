package peer

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/internal/msgscan"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
)

const (
	// batchBytes holds two values of 256 KiB with their frames.
	batchBytes = 516 << 10
	// A batch of up to expressBytes with no streamed value first tries core NATS,
	// which saves a third of a small call's time. If it is lost there, it is
	// resent through the mailbox like any other.
	expressBytes = 48 << 10
	// payloadRoom is left below the broker's limit, for headers that it adds.
	payloadRoom = 4 << 10

	// A link carries minFlight unacknowledged bytes, or more over a distance:
	// enough for flightRate bytes a second. Small frames may pass that by
	// flightReserve, so that bulk never shuts them out.
	minFlight, maxFlight = 2 << 20, 8 << 20
	flightRate           = 256 << 20
	flightReserve        = 1 << 20
)

// outgoing is what waits to be sent to a remote.
type outgoing struct {
	core    []byte // frames for core NATS
	ackDue  bool
	control []byte // frames of the link that go before any port's
	// Ports take turns. One that was idle goes before those with a backlog.
	fresh, backlog []*outPort

	listed bool // in the pump's list
	// urgent frames leave as soon as the link is idle, and others after a moment.
	// The link is not idle while it is clocked: a batch awaits the stream's answer.
	urgent, clocked bool

	// The shortest time in which a batch was acknowledged, and the batch that
	// is being timed.
	roundTrip, timedAt time.Duration
	timed              int64
}

// Tell sends a frame over core NATS. It may be lost.
func (r *Remote) Tell(f *wire.Frame) {
	r.core = f.Append(r.core)
	r.acknowledge()
}

func (r *Remote) acknowledge() {
	r.ackDue = true
	r.list()
	r.peer.pump.signal()
}

// Send sends a frame on the link, ahead of the ports' data.
func (r *Remote) Send(f *wire.Frame) {
	r.control = f.Append(r.control)
	r.schedule(true)
}

// SendSoon is Send for a frame that can wait a moment for company.
func (r *Remote) SendSoon(f *wire.Frame) {
	r.control = f.Append(r.control)
	r.schedule(false)
}

func (r *Remote) schedule(urgent bool) {
	r.urgent = r.urgent || urgent
	if r.list(); r.due() {
		r.peer.pump.signal()
	} else {
		r.peer.pump.signalSoon()
	}
}

func (r *Remote) due() bool { return r.urgent && !r.clocked || len(r.backlog) > 0 }

func (r *Remote) list() {
	if !r.listed {
		r.listed = true
		r.peer.pump.remotes = append(r.peer.pump.remotes, r)
	}
}

func (r *Remote) pending() bool { return len(r.control)+len(r.fresh)+len(r.backlog) > 0 }

// acknowledged is for a link that has room again.
func (r *Remote) acknowledged(now time.Duration) {
	if r.timed != 0 && r.link.Acked() >= r.timed {
		if took := now - r.timedAt; r.roundTrip == 0 || took < r.roundTrip {
			r.roundTrip = took
		}
		r.timed = 0
	}
	if r.pending() {
		r.schedule(r.urgent)
	}
}

// room reports whether the link can take small frames, and bulk.
func (r *Remote) room() (small, bulk bool) {
	flight := min(max(int(min(r.roundTrip, time.Second).Seconds()*flightRate), minFlight), maxFlight)
	bytes, batches := r.link.InFlight()
	return batches < link.MaxUnacked && bytes < flight+flightReserve, batches < link.MaxUnacked && bytes < flight
}

// flush moves what is due to the pump's outbox. overdue says that frames have
// waited long enough for company.
func (r *Remote) flush(now time.Duration, overdue bool) {
	if small, bulk := r.room(); small && r.pending() && (overdue || r.due()) {
		r.urgent = false
		r.sendBatch(now, bulk)
	}
	r.flushCore()
	// A link with no room is scheduled again by an acknowledgement.
	if small, bulk := r.room(); bulk && r.pending() || small && len(r.control)+len(r.fresh) > 0 {
		r.schedule(r.urgent)
	}
}

func (r *Remote) flushCore() {
	for frames := r.core; len(frames) > 0 || r.ackDue; {
		size := wholeFrames(frames, r.bodyLimit())
		message := append(wire.Begin(make([]byte, 0, size+wire.HeaderRoom/4)), frames[:size]...)
		r.peer.pump.post(r.peerSubject, "", r.seal(message, 0, false))
		frames = frames[size:]
	}
	r.core = r.core[:0]
}

func (r *Remote) bodyLimit() int {
	return min(min(r.maxPayload, r.peer.maxPayload)-payloadRoom-wire.HeaderRoom, batchBytes)
}

// wholeFrames returns the length of the first frames that fit in room bytes, or
// of the very first if that does not.
func wholeFrames(frames []byte, room int) (length int) {
	if len(frames) <= room {
		return len(frames)
	}
	for {
		size, _ := msgscan.Size(frames[length:]) // they are our own
		if length > 0 && length+size > room || size == 0 {
			return length
		}
		length += size
	}
}

// A batch is a message that is being filled.
type batch struct {
	message []byte
	limit   int // of the body
	// streams says that it has values of a streaming port.
	streams bool
}

func (b *batch) size() int { return len(b.message) - wire.BodyOffset }
func (b *batch) room() int { return b.limit - b.size() }

func (b *batch) add(f *wire.Frame) { b.message = f.Append(b.message) }

func (r *Remote) sendBatch(now time.Duration, bulk bool) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	b := &batch{message: wire.Begin(buffer[:]), limit: r.bodyLimit()}
	size := wholeFrames(r.control, b.limit)
	b.message = append(b.message, r.control[:size]...)
	if r.control = slices.Delete(r.control, 0, size); len(r.control) == 0 {
		if cap(r.control) > batchBytes {
			r.control = nil
		}
		r.takeTurns(now, b, &r.fresh, queue.RunBytes)
		if bulk {
			r.takeTurns(now, b, &r.backlog, b.limit)
		}
	}
	r.urgent = r.urgent || b.room() < b.limit/2 && r.pending()
	if b.size() > bufferBytes/3 && b.room() >= 0 && cap(b.message) == bufferBytes {
		r.post(now, b.message, false, false)
		return
	}
	express := !b.streams && b.size() <= expressBytes
	for body := b.message[wire.BodyOffset:]; len(body) > 0; {
		part := body[:min(len(body), b.limit)]
		body = body[len(part):]
		r.post(now, append(wire.Begin(make([]byte, 0, len(part)+wire.HeaderRoom/4)), part...), len(body) > 0, express)
	}
	buffers.Put(buffer)
}

// takeTurns lets each port of a list add up to quantum bytes, until b is full.
func (r *Remote) takeTurns(now time.Duration, b *batch, list *[]*outPort, quantum int) {
	served := 0
	for waiting := len(*list); served < waiting && (*list)[served].fits(b); served++ {
		port := (*list)[served]
		if port.emit(now, b, quantum) {
			r.backlog = append(r.backlog, port)
		}
	}
	*list = slices.Delete(*list, 0, served)
}

func (r *Remote) post(now time.Duration, message []byte, more, express bool) {
	seq := r.link.Numbered() + 1
	message = r.seal(message, seq, more)
	r.link.Send(now, message)
	if r.timed == 0 {
		r.timed, r.timedAt = seq, now
	}
	telemetry.Metrics().LinkBytes("sent", len(message))
	if express {
		r.peer.pump.post(r.peerSubject, "", message)
	} else {
		r.clocked = true
		r.peer.pump.post(r.portSubject, r.reply, message)
	}
}

func (r *Remote) seal(message []byte, seq int64, more bool) []byte {
	h := r.peer.newHeader()
	h.To, h.Epoch, h.Seq, h.Ack, h.More = r.instance, r.link.Epoch(), seq, r.link.Ack(), more
	r.ackDue = false
	return h.Seal(message)
}

func (r *Remote) resend(batches []link.Batch) {
	for _, b := range batches {
		// The original may be acknowledged and reused before the pump gets to it.
		r.peer.pump.post(r.portSubject, r.reply, bytes.Clone(b.Message))
		r.peer.pump.signal()
	}
}

const bufferBytes = batchBytes + 4<<10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// recycle takes back the memory of an acknowledged batch.
func recycle(message []byte) {
	if cap(message) == bufferBytes {
		buffers.Put((*[bufferBytes]byte)(message[:bufferBytes]))
	}
}
