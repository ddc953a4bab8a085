// Package a11wire reads and writes the A11 protocol: its records, and the packets
// that carry them over a WebSocket.
//
// A record is its fields in MessagePack, one after another. A record within
// another is encoded first, and embedded as a byte string.
package a11wire

import (
	"errors"
	"math"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
)

const (
	version = 1
	// maxRecords bounds the fragments, and the actions, of one message.
	maxRecords = 1 << 16

	chunkCost, attributeCost = 128, 48
)

// A Message is what one side sends at a time. One with no fragment and no action
// is its sender's last.
type Message struct {
	Fragments []Fragment
	Actions   []Action
	Headers   map[string]string
}

// An Action begins a call.
type Action struct {
	ID, Name        string
	Inputs, Outputs []Port
	Headers         map[string]string
}

// A Port maps a port of an action to the node that carries it.
type Port struct{ Name, Node string }

// A Fragment is one step of a node.
type Fragment struct {
	Node  string
	Chunk Chunk
	// Indirect fragments point to another node, and have no chunk. They are only read.
	Indirect bool
	// Seq counts from 0. If nil, it is the next free number.
	Seq *uint32
	// Continued is false for the final fragment.
	Continued bool
}

// A Chunk is data, or a reference to data that is kept elsewhere.
type Chunk struct {
	Type       string
	Time       time.Time
	Attributes map[string]string
	Ref        string
	Data       []byte
}

// Size is at least what c takes in a message, and about what it takes in memory.
func (c *Chunk) Size() int {
	size := chunkCost + len(c.Type) + len(c.Ref) + len(c.Data)
	for name, value := range c.Attributes {
		size += attributeCost + len(name) + len(value)
	}
	return size
}

// Terminal reports whether m ends its sender's side of the connection.
func (m *Message) Terminal() bool { return len(m.Fragments)+len(m.Actions) == 0 }

// Decode reads a message. The data of its chunks lies in data.
func Decode(data []byte) (*Message, error) {
	m := new(Message)
	return m, read(data, "message", func(d *decoder) {
		if got := d.integer(math.MaxInt64); got != version {
			d.failf("the version is %d, not %d", got, version)
		}
		m.Fragments = readList(d, "fragment", maxRecords, (*Fragment).read)
		m.Actions = readList(d, "action", maxRecords, (*Action).read)
		m.Headers = d.byteMap(true)
	})
}

// Encode returns the message in its shortest form.
func (m *Message) Encode() []byte {
	return write(func(e encoder) {
		e.integer(version)
		writeList(e, m.Fragments, (*Fragment).write)
		writeList(e, m.Actions, (*Action).write)
		e.byteMap(m.Headers)
	})
}

func (a *Action) read(d *decoder) {
	a.ID, a.Name = d.name(), d.name()
	a.Inputs = readList(d, "input", limit.Ports, (*Port).read)
	a.Outputs = readList(d, "output", limit.Ports, (*Port).read)
	a.Headers = d.byteMap(true)
}

func (a *Action) write(e encoder) {
	e.text(a.ID)
	e.text(a.Name)
	writeList(e, a.Inputs, (*Port).write)
	writeList(e, a.Outputs, (*Port).write)
	e.byteMap(a.Headers)
}

func (p *Port) read(d *decoder) { p.Name, p.Node = d.name(), d.name() }

func (p *Port) write(e encoder) {
	e.text(p.Name)
	e.text(p.Node)
}

func (f *Fragment) read(d *decoder) {
	f.Node = d.name()
	f.Indirect = d.integer(1) == 1
	if f.Indirect {
		d.bytes()
	} else {
		d.record("chunk", f.Chunk.read)
	}
	if !d.null() {
		f.Seq = new(uint32(d.integer(math.MaxUint32)))
	}
	f.Continued = d.boolean()
}

func (f *Fragment) write(e encoder) {
	e.text(f.Node)
	e.integer(0)
	e.bytes(write(f.Chunk.write))
	if f.Seq == nil {
		e.null()
	} else {
		e.integer(int64(*f.Seq))
	}
	e.boolean(f.Continued)
}

func (c *Chunk) read(d *decoder) {
	if !d.null() {
		d.record("metadata", c.readMetadata)
	}
	c.Ref, c.Data = d.text(), d.bytes()
	if c.Ref != "" && len(c.Data) > 0 {
		d.fail(errors.New("it has both a reference and data"))
	}
}

func (c *Chunk) readMetadata(d *decoder) {
	c.Type = d.text()
	if !d.null() {
		c.Time = time.UnixMicro(d.signed())
	}
	c.Attributes = d.byteMap(false)
}

func (c *Chunk) write(e encoder) {
	e.bytes(write(c.writeMetadata))
	e.text(c.Ref)
	e.bytes(c.Data)
}

func (c *Chunk) writeMetadata(e encoder) {
	e.text(c.Type)
	if c.Time.IsZero() {
		e.null()
	} else {
		e.integer(c.Time.UnixMicro())
	}
	e.byteMap(c.Attributes)
}
