package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Version is the protocol version. A message with another is dropped.
const Version = 1

// Revision is that of this program. Peers of revision 0 know nothing of steering or resuming.
const Revision = 1

// BodyOffset is where a message's body begins.
const BodyOffset = 7

// HeaderRoom is more than a message ever adds to its body.
const HeaderRoom = 512

// A Header is all of a message but its body, which is frames one after another.
type Header struct {
	// From is the sender's peer id, and Instance its random number for this run.
	From     []byte
	Instance int64
	// To is the instance that the message is for, or 0 for any.
	To         int64
	Home       []byte
	MaxPayload int
	Epoch      int64
	// Seq numbers the batches of a link from 1, and is 0 over core NATS. Ack is
	// the last of the other side's batches that has been received in order.
	Seq, Ack int64
	// More says that the body goes on in the next batch.
	More bool
	// Window is how many bytes the sender of this header lets the other side have
	// in flight to it, or 0 if it sets no bound.
	Window int
	// Lag is how long the sender's goroutines wait for a processor, if that is long.
	Lag time.Duration
	// Revision counts the additions to this version that the sender knows.
	Revision int
}

func (h *Header) fields(c *coder) {
	c.bytes(&h.From, true)
	integer(c, &h.Instance)
	integer(c, &h.To)
	c.bytes(&h.Home, true)
	integer(c, &h.MaxPayload)
	integer(c, &h.Epoch)
	integer(c, &h.Seq)
	integer(c, &h.Ack)
	c.boolean(&h.More)
	integer(c, &h.Window)
	c.duration(&h.Lag)
	integer(c, &h.Revision)
}

// Begin starts a message in data's memory. Append frames, then [Header.Seal].
func Begin(data []byte) []byte {
	return append(data[:0], msgpcode.FixedArrayLow|3, Version, msgpcode.Bin32, 0, 0, 0, 0)
}

// Seal completes a message. The header comes last, so the body is never moved.
func (h *Header) Seal(message []byte) []byte {
	binary.BigEndian.PutUint32(message[BodyOffset-4:], uint32(len(message)-BodyOffset))
	c := writer(message)
	h.fields(&c)
	return c.written()
}

// Read replaces h with the header of message, and returns the body.
func (h *Header) Read(message []byte) (body []byte, err error) {
	*h = Header{}
	c := reader(message)
	var version int
	integer(&c, &version)
	if c.err == nil && version != Version {
		c.err = fmt.Errorf("protocol version %d is not %d", version, Version)
	}
	c.bytes(&body, false)
	if c.next() {
		inner := reader(c.data)
		h.fields(&inner)
		c.data, c.err = inner.finish()
	}
	_, err = c.finish()
	if err == nil && (h.Instance <= 0 || h.Epoch <= 0 || h.Epoch >= 1<<62 || h.Seq < 0) {
		err = errors.New("the header's instance, epoch or number is out of range")
	}
	return body, err
}
