package wire

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/msgscan"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// pairsSlack leaves room for the attributes and headers that the mesh adds.
const pairsSlack = 16

var errOversize = errors.New("a field is out of range or over its limit")

// A coder writes or reads one record: an array whose fields are known by their
// position. A writer leaves out trailing fields that are zero; a reader takes
// missing fields as zero and ignores extra ones, so records can grow.
type coder struct {
	buffer
	encoder *msgpack.Encoder
	decoder *msgpack.Decoder

	reading bool
	err     error
	// Reading: the fields left. Writing: the fields so far.
	count int
	// Writing: where the array begins, and its extent up to the last field
	// that is not zero.
	start, keepBytes, keepCount int
}

var coders = sync.Pool{New: func() any {
	c := new(coder)
	c.encoder, c.decoder = msgpack.NewEncoder(&c.buffer), msgpack.NewDecoder(&c.buffer)
	return c
}}

// writer begins a record. Writing to memory cannot fail.
func writer(data []byte) *coder {
	c := coders.Get().(*coder)
	c.reading = false
	c.start = len(data)
	c.data = append(data, msgpcode.FixedArrayLow)
	c.count, c.keepCount, c.keepBytes = 0, 0, len(c.data)
	return c
}

func (c *coder) wrote(zero bool) {
	c.count++
	if !zero {
		c.keepCount, c.keepBytes = c.count, len(c.data)
	}
}

// written completes the record, whose length is known only now.
func (c *coder) written() []byte {
	data := c.data[:c.keepBytes]
	if c.keepCount <= int(msgpcode.FixedArrayMask) {
		data[c.start] |= byte(c.keepCount)
	} else {
		// The one byte that was left for the length counts only to 15.
		data[c.start] = msgpcode.Array16
		data = slices.Insert(data, c.start+1, byte(c.keepCount>>8), byte(c.keepCount))
	}
	c.data = nil
	coders.Put(c)
	return data
}

func reader(data []byte) (c *coder, rest []byte, err error) {
	size, err := msgscan.Size(data)
	if err != nil {
		return nil, nil, err
	}
	c = coders.Get().(*coder)
	c.data, c.at, c.reading = data[:size], 0, true
	c.count, c.err = c.decoder.DecodeArrayLen()
	return c, data[size:], nil
}

// next reports whether there is a field to read.
func (c *coder) next() bool {
	c.count--
	return c.count >= 0 && c.err == nil
}

func (c *coder) finish() error {
	err := c.err
	c.data, c.err = nil, nil
	coders.Put(c)
	return err
}

func integer[T ~int | ~int64 | ~uint8](c *coder, field *T) {
	switch {
	case !c.reading && *field >= 0 && *field <= T(msgpcode.PosFixedNumHigh): // most are, and such a number is its own code
		c.data = append(c.data, byte(*field))
		c.wrote(*field == 0)
	case !c.reading:
		_ = c.encoder.EncodeInt(int64(*field))
		c.wrote(false)
	case !c.next():
	case c.data[c.at] <= msgpcode.PosFixedNumHigh:
		*field = T(c.data[c.at])
		c.at++
	default:
		var value int64
		value, c.err = c.decoder.DecodeInt64()
		*field = T(value)
		if int64(*field) != value {
			c.err = errOversize
		}
	}
}

// duration is in microseconds.
func (c *coder) duration(field *time.Duration) {
	micros := field.Microseconds()
	integer(c, &micros)
	if c.reading {
		*field = time.Duration(min(max(micros, 0), 1<<52)) * time.Microsecond
	}
}

func (c *coder) boolean(field *bool) {
	if !c.reading {
		_ = c.encoder.EncodeBool(*field)
		c.wrote(!*field)
	} else if c.next() {
		*field, c.err = c.decoder.DecodeBool()
	}
}

// bytes is a str if asText is set, and otherwise a bin. Readers take either.
func (c *coder) bytes(field *[]byte, asText bool) {
	switch {
	case c.reading:
		if c.next() {
			*field = c.view()
		}
		return
	case asText:
		_ = c.encoder.EncodeString(unsafe.String(unsafe.SliceData(*field), len(*field))) // it only copies the text
	default:
		c.bin(*field)
	}
	c.wrote(len(*field) == 0)
}

func (c *coder) bin(data []byte) {
	_ = c.encoder.EncodeBytesLen(len(data))
	c.data = append(c.data, data...)
}

// view reads a str or a bin without copying it. msgscan has checked its length.
func (c *coder) view() []byte {
	size, err := c.decoder.DecodeBytesLen()
	if err != nil {
		c.err = err
	}
	if c.err != nil || size <= 0 {
		return nil
	}
	c.at += size
	return c.data[c.at-size : c.at : c.at]
}

func (c *coder) text(field *string) {
	if !c.reading {
		_ = c.encoder.EncodeString(*field)
		c.wrote(*field == "")
	} else if c.next() {
		*field = string(c.view())
	}
}

func (c *coder) names(field *[]string) {
	if !c.reading {
		_ = c.encoder.EncodeArrayLen(len(*field))
		for _, name := range *field {
			_ = c.encoder.EncodeString(name)
		}
		c.wrote(len(*field) == 0)
	} else if c.next() {
		var count int
		count, c.err = c.decoder.DecodeArrayLen()
		if count > limit.Ports+1 { // a pin is one more
			c.err = errOversize
		}
		for ; count > 0 && c.err == nil; count-- {
			*field = append(*field, string(c.view()))
		}
	}
}

// pairs is a map with str keys, and str values if asText is set or else bins.
func (c *coder) pairs(field *map[string]string, asText bool) {
	if c.reading {
		if c.next() {
			*field = c.readPairs()
		}
		return
	}
	_ = c.encoder.EncodeMapLen(len(*field))
	if len(*field) > 0 {
		for _, key := range slices.Sorted(maps.Keys(*field)) {
			_ = c.encoder.EncodeString(key)
			if asText {
				_ = c.encoder.EncodeString((*field)[key])
			} else {
				c.bin([]byte((*field)[key]))
			}
		}
	}
	c.wrote(len(*field) == 0)
}

func (c *coder) readPairs() map[string]string {
	var count int
	count, c.err = c.decoder.DecodeMapLen()
	if count > limit.Pairs+pairsSlack {
		c.err = errOversize
	}
	if count <= 0 || c.err != nil {
		return nil
	}
	pairs := make(map[string]string, count)
	for ; count > 0 && c.err == nil; count-- {
		key := c.view()
		pairs[string(key)] = string(c.view())
	}
	if queue.PairsSize(pairs) > 2*limit.Headers {
		c.err = errOversize
	}
	return pairs
}

// A buffer lets the library append to, and read from, a slice that we can see.
type buffer struct {
	data []byte
	at   int
}

func (b *buffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *buffer) WriteByte(c byte) error {
	b.data = append(b.data, c)
	return nil
}

func (b *buffer) Read(p []byte) (int, error) {
	n := copy(p, b.data[b.at:])
	b.at += n
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

func (b *buffer) ReadByte() (byte, error) {
	if b.at >= len(b.data) {
		return 0, io.EOF
	}
	b.at++
	return b.data[b.at-1], nil
}

func (b *buffer) UnreadByte() error {
	b.at--
	return nil
}
