package wire

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"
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
	// Writing: all that is written. Reading: what is not yet read.
	data    []byte
	reading bool
	err     error
	// Reading: the fields left. Writing: the fields so far.
	count int
	// Writing: where the array begins, and its extent up to the last field
	// that is not zero.
	start, keepBytes, keepCount int
}

// writer begins a record at the end of data.
func writer(data []byte) coder {
	return coder{data: append(data, msgpcode.FixedArrayLow), start: len(data), keepBytes: len(data) + 1}
}

func (c *coder) wrote(data []byte, zero bool) {
	c.data = data
	c.count++
	if !zero {
		c.keepCount, c.keepBytes = c.count, len(data)
	}
}

// written completes the record, whose length is known only now.
func (c *coder) written() []byte {
	data := c.data[:c.keepBytes]
	if c.keepCount <= int(msgpcode.FixedArrayMask) {
		data[c.start] |= byte(c.keepCount)
		return data
	}
	// The one byte that was left for the length counts only to 15.
	data[c.start] = msgpcode.Array16
	return slices.Insert(data, c.start+1, byte(c.keepCount>>8), byte(c.keepCount))
}

// reader begins the record at the start of data.
func reader(data []byte) coder {
	count, data, err := msgp.ReadArrayHeaderBytes(data)
	return coder{data: data, reading: true, err: err, count: int(count)}
}

// next reports whether there is a field to read. It takes one that is nil, which stands for zero.
func (c *coder) next() bool {
	if c.count <= 0 || c.err != nil {
		return false
	}
	c.count--
	return !c.skipNil()
}

func (c *coder) skipNil() bool {
	isNil := msgp.IsNil(c.data)
	if isNil {
		c.data = c.data[1:]
	}
	return isNil
}

// finish skips the fields that were not read, and returns what follows the record.
func (c *coder) finish() (rest []byte, err error) {
	for ; c.count > 0 && c.err == nil; c.count-- {
		var size int
		size, c.err = msgscan.Size(c.data)
		c.data = c.data[size:]
	}
	return c.data, c.err
}

func integer[T ~int | ~int64 | ~uint8](c *coder, field *T) {
	switch {
	case !c.reading && *field >= 0:
		c.wrote(msgp.AppendUint64(c.data, uint64(*field)), *field == 0)
	case !c.reading:
		c.wrote(msgp.AppendInt64(c.data, int64(*field)), false)
	case c.next():
		var value int64
		value, c.data, c.err = msgp.ReadInt64Bytes(c.data)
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
		c.wrote(msgp.AppendBool(c.data, *field), !*field)
	} else if c.next() {
		*field, c.data, c.err = msgp.ReadBoolBytes(c.data)
	}
}

// bytes is a str if asText is set, and otherwise a bin. Readers take either.
func (c *coder) bytes(field *[]byte, asText bool) {
	switch {
	case !c.reading && asText:
		c.wrote(msgp.AppendStringFromBytes(c.data, *field), len(*field) == 0)
	case !c.reading:
		c.wrote(appendBin(c.data, *field), len(*field) == 0)
	case c.next():
		*field = c.view()
	}
}

// appendBin does not double the memory of a large record, as msgp.AppendBytes would.
func appendBin[T string | []byte](data []byte, value T) []byte {
	return append(msgp.AppendBytesHeader(data, uint32(len(value))), value...)
}

// view reads a str or a bin without copying it.
func (c *coder) view() (value []byte) {
	switch {
	case c.err != nil || c.skipNil():
	case len(c.data) > 0 && msgpcode.IsBin(c.data[0]):
		value, c.data, c.err = msgp.ReadBytesZC(c.data)
	default:
		value, c.data, c.err = msgp.ReadStringZC(c.data)
	}
	if len(value) == 0 {
		return nil
	}
	return slices.Clip(value)
}

func (c *coder) text(field *string) {
	if !c.reading {
		c.wrote(msgp.AppendString(c.data, *field), *field == "")
	} else if c.next() {
		*field = string(c.view())
	}
}

func (c *coder) names(field *[]string) {
	if !c.reading {
		data := msgp.AppendArrayHeader(c.data, uint32(len(*field)))
		for _, name := range *field {
			data = msgp.AppendString(data, name)
		}
		c.wrote(data, len(*field) == 0)
	} else if c.next() {
		var count uint32
		count, c.data, c.err = msgp.ReadArrayHeaderBytes(c.data)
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
	if !c.reading {
		c.wrote(appendPairs(c.data, *field, asText), len(*field) == 0)
	} else if c.next() {
		*field = c.readPairs()
	}
}

func appendPairs(data []byte, pairs map[string]string, asText bool) []byte {
	data = msgp.AppendMapHeader(data, uint32(len(pairs)))
	if len(pairs) == 0 {
		return data
	}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		data = msgp.AppendString(data, key)
		if asText {
			data = msgp.AppendString(data, pairs[key])
		} else {
			data = appendBin(data, pairs[key])
		}
	}
	return data
}

func (c *coder) readPairs() map[string]string {
	var count uint32
	count, c.data, c.err = msgp.ReadMapHeaderBytes(c.data)
	if count > limit.Pairs+pairsSlack {
		c.err = errOversize
	}
	if count == 0 || c.err != nil {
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
