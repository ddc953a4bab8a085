package peer

import (
	"bytes"
	"strconv"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
)

const (
	// batchBytes holds two values of 256 KiB with their frames.
	batchBytes = 516 << 10
	// A batch of up to expressBytes with only the first values of its ports tries core NATS,
	// which saves a third of the time to a result or a first token. If it is lost there, it is
	// resent through the mailbox like any other.
	expressBytes = 48 << 10
	// payloadRoom is left below the broker's limit, for headers that it adds.
	payloadRoom = 4 << 10

	// A link carries minFlight unacknowledged bytes, or more over a distance:
	// enough for flightRate bytes a second. Small frames may pass that by flightReserve.
	minFlight, maxFlight = 2 << 20, 8 << 20
	flightRate           = 256 << 20
	flightReserve        = 1 << 20
)

// sender is the state of sending to a remote, in one epoch.
type sender struct {
	core   []byte // frames for core NATS
	ackDue bool
	// probing has the broker report if nobody gets the next of them.
	probing bool

	// urgent frames leave as soon as the link is idle, and others after a moment.
	urgent bool
	// storing says that a batch awaits the stream's answer, or is being written to a socket. Frames gather meanwhile,
	// so batches grow with the load, and need no timer.
	storing bool
	// lastFinish is the last batch that holds a Finish frame.
	lastFinish int64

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

// acknowledge has a message sent, with or without frames.
func (r *Remote) acknowledge() {
	r.ackDue = true
	r.list()
	r.peer.pump.wake.Wake()
}

// carrier is a Remote as its mux uses it.
type carrier Remote

func (c *carrier) Wake(port exchange.Poller, urgent bool) { c.peer.pump.notice(port, urgent) }
func (c *carrier) Schedule(urgent bool)                   { (*Remote)(c).schedule(urgent) }

func (r *Remote) schedule(urgent bool) {
	r.urgent = r.urgent || urgent
	r.list()
	if r.due() {
		r.peer.pump.wake.Wake()
	} else {
		r.peer.pump.wakeSoon()
	}
}

// due reports whether a batch should leave without waiting for company.
func (r *Remote) due() bool {
	_, bulk := r.Mux.Pending()
	return bulk || r.urgent && !r.storing
}

// list has the pump look at r in its next round.
func (r *Remote) list() {
	if !r.listed {
		r.listed = true
		r.peer.pump.remotes = append(r.peer.pump.remotes, r)
	}
}

func (r *Remote) pending() bool {
	small, bulk := r.Mux.Pending()
	return small || bulk
}

// acknowledged is for a link that has room again.
func (r *Remote) acknowledged(now time.Duration) {
	if r.timed != 0 && r.link.Acked() >= r.timed {
		if took := now - r.timedAt; r.roundTrip == 0 || took < r.roundTrip {
			r.roundTrip = took
		}
		r.timed = 0
	}
	if r.pending() {
		r.schedule(false)
	}
}

// room reports whether the link can take small frames, and bulk.
func (r *Remote) room() (small, bulk bool) {
	bytes, batches := r.link.InFlight()
	if batches >= link.MaxUnacked {
		return false, false
	}
	flight, reserve := r.flight()
	return bytes < flight+reserve, bytes < flight
}

// flush moves what is due to the pump's outbox. overdue says that frames have
// waited long enough for company.
func (r *Remote) flush(now time.Duration, overdue bool) {
	r.peer.solo.noteSending(now, r)
	if small, bulk := r.room(); small && r.pending() && (overdue || r.due()) {
		r.urgent = false
		r.sendBatch(now, bulk)
	}
	r.flushCore()
	// A link with no room is scheduled again by an acknowledgement.
	smallFits, bulkFits := r.room()
	if small, bulk := r.Mux.Pending(); small && smallFits || bulk && bulkFits {
		r.schedule(false)
	}
}

func (r *Remote) flushCore() {
	if r.ackDue && len(r.core) == 0 && r.heardOn.IsOpen() {
		r.heardOn.Send(r.seal(newMessage(nil), 0, false))
	}
	for frames := r.core; len(frames) > 0 || r.ackDue; {
		size := exchange.WholeFrames(frames, r.bodyLimit())
		var reply string
		if r.probing {
			reply, r.probing = r.peer.inbox+probeReply+strconv.FormatInt(r.instance, 10), false
		}
		r.peer.pump.post(r.peerSubject, reply, r.seal(newMessage(frames[:size]), 0, false))
		frames = frames[size:]
	}
	r.core = r.core[:0]
}

// newMessage returns an unsealed message with a copy of body.
func newMessage(body []byte) []byte {
	return append(wire.Begin(make([]byte, 0, len(body)+wire.HeaderRoom/4)), body...)
}

func (r *Remote) bodyLimit() int {
	flight, _ := r.flight()
	return min(min(r.maxPayload, r.peer.maxPayload)-payloadRoom-wire.HeaderRoom, batchBytes, flight/2)
}

func (r *Remote) sendBatch(now time.Duration, bulk bool) {
	buffer, limit := buffers.Get().(*[bufferBytes]byte), r.bodyLimit()
	b := exchange.Batch{Buffer: wire.Begin(buffer[:]), Limit: wire.BodyOffset + limit}
	r.Mux.Fill(now, &b, bulk)
	body := b.Buffer[wire.BodyOffset:]
	if len(body) > limit/2 && r.pending() {
		r.urgent = true // what did not fit has had its company
	}
	if len(body) > bufferBytes/3 && len(body) <= limit && cap(b.Buffer) == bufferBytes {
		// The link keeps the buffer itself, and recycles it when it is acknowledged.
		r.post(now, b.Buffer, false, false)
	} else {
		r.postCopy(now, body, !b.Streams && len(body) <= expressBytes)
		buffers.Put(buffer)
	}
	if b.Finishes {
		r.lastFinish = r.link.Numbered()
	}
}

// postCopy sends a body in as many messages as the broker's limit requires.
func (r *Remote) postCopy(now time.Duration, body []byte, express bool) {
	for limit := r.bodyLimit(); len(body) > 0; {
		size := min(len(body), limit)
		r.post(now, newMessage(body[:size]), size < len(body), express)
		body = body[size:]
	}
}

func (r *Remote) post(now time.Duration, message []byte, more, express bool) {
	seq, size := r.link.Numbered()+1, len(message)-wire.BodyOffset
	message = r.seal(message, seq, more)
	r.link.Send(now, message)
	if r.timed == 0 {
		r.timed, r.timedAt = seq, now
	}
	if socket := r.socket(); socket != nil {
		telemetry.Metrics().LinkBytes("sent", bySocket, size)
		r.storing = true
		socket.Send(message)
		return
	}
	telemetry.Metrics().LinkBytes("sent", byBroker, size)
	r.noteCarried(now, size)
	if express {
		r.peer.pump.post(r.peerSubject, "", message)
	} else {
		r.storing = true
		r.peer.pump.post(r.portSubject, r.reply, message)
	}
}

// seal adds the header, which acknowledges what has been received.
func (r *Remote) seal(message []byte, seq int64, more bool) []byte {
	h := r.peer.newHeader()
	h.To, h.Epoch, h.Seq, h.More = r.instance, r.link.Epoch(), seq, more
	h.Ack, h.Window = r.link.Ack(), r.peer.window(r)
	r.ackDue = false
	return h.Seal(message)
}

func (r *Remote) resend(batches []link.Batch) {
	for _, b := range batches {
		// The original may be acknowledged and reused before the pump gets to it.
		r.peer.pump.post(r.portSubject, r.reply, bytes.Clone(b.Message))
		r.peer.pump.wake.Wake()
	}
}

const bufferBytes = batchBytes + 4<<10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// recycle takes back the memory of an acknowledged batch.
func (r *Remote) recycle(message []byte) {
	if cap(message) == bufferBytes && !r.dialled.Holds(message) && !r.accepted.Holds(message) {
		buffers.Put((*[bufferBytes]byte)(message[:bufferBytes]))
	}
}
