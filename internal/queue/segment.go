package queue

import (
	"encoding/binary"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// packLimit is the largest value that shares a segment with others.
	packLimit = 4 << 10
	// RunBytes is the largest packed segment.
	RunBytes = 32 << 10
	// packHeader is the longest header of a packed value.
	packHeader = 3
)

// Meta is the optional part of a value. It is never changed once queued.
type Meta struct {
	Time       time.Time
	Attributes map[string]string
}

// Size is the length of the attribute names and values.
func (m *Meta) Size() int {
	if m == nil {
		return 0
	}
	return PairsSize(m.Attributes)
}

// PairsSize adds up the lengths of the keys and values of pairs.
func PairsSize(pairs map[string]string) int {
	size := 0
	for key, value := range pairs {
		size += len(key) + len(value)
	}
	return size
}

// A Segment is one value or a run of small values of the same media type.
// Runs have their wire form, MessagePack bins one after another, so a link
// moves them without looking at each value.
type Segment struct {
	Type string
	Meta *Meta
	Data []byte
	// Packed is the number of values in a run, and 0 for a lone value.
	Packed int
}

// An Amount is what values cost in a buffer or a credit window.
type Amount struct{ Bytes, Chunks int }

// Plus returns the sum of a and b.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Bytes + b.Bytes, a.Chunks + b.Chunks} }

// Minus returns a less b.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Bytes - b.Bytes, a.Chunks - b.Chunks} }

// Times returns a multiplied by num/den.
func (a Amount) Times(num, den int) Amount { return Amount{a.Bytes * num / den, a.Chunks * num / den} }

// Reaches reports whether a is at least b in either measure.
func (a Amount) Reaches(b Amount) bool { return a.Bytes >= b.Bytes || a.Chunks >= b.Chunks }

// Cost is what s takes of a window.
func (s *Segment) Cost() Amount {
	return Amount{len(s.Data) + s.Meta.Size(), max(s.Packed, 1)}
}

// WellFormed reports whether a run holds exactly the values that it declares.
// Segments from the network must pass it before they are pushed.
func (s *Segment) WellFormed() bool {
	if s.Packed == 0 {
		return true
	}
	data, count := s.Data, 0
	for ; len(data) > 0; count++ {
		start, end := unpack(data)
		if start == 0 || end > len(data) {
			return false
		}
		data = data[end:]
	}
	return count == s.Packed && s.Meta == nil
}

// Values calls yield with each value of s as a segment of its own.
func (s Segment) Values(yield func(Segment) bool) {
	if s.Packed == 0 {
		yield(s)
		return
	}
	for data := s.Data; len(data) > 0; {
		start, end := unpack(data)
		if !yield(Segment{Type: s.Type, Data: data[start:end:end]}) {
			return
		}
		data = data[end:]
	}
}

// Drop returns a run without its first values. It must have more than that.
func (s Segment) Drop(values int) Segment {
	for range values {
		_, end := unpack(s.Data)
		s.Data, s.Packed = s.Data[end:], s.Packed-1
	}
	return s
}

func pack(run, value []byte) []byte {
	if len(value) < 256 {
		run = append(run, msgpcode.Bin8, byte(len(value)))
	} else {
		run = binary.BigEndian.AppendUint16(append(run, msgpcode.Bin16), uint16(len(value)))
	}
	return append(run, value...)
}

// unpack finds the first value of a run. start is 0 if there is none.
func unpack(run []byte) (start, end int) {
	switch {
	case len(run) >= 2 && run[0] == msgpcode.Bin8:
		return 2, 2 + int(run[1])
	case len(run) >= 3 && run[0] == msgpcode.Bin16:
		return 3, 3 + int(binary.BigEndian.Uint16(run[1:]))
	}
	return 0, 0
}
