// Package value holds the values of Flow, with their conversions, operators
// and encodings.
package value

import (
	"cmp"
	"iter"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Value is nil, bool, int64, float64, string, [Bytes], [*List], [*Record],
// time.Duration, time.Time or [*Chunk]. In a stream it can also be [*Encoded],
// or what [Declare] returns. Values never change.
type Value any

// Bytes is a byte string.
type Bytes string

// A Chunk is a payload with its media type, as to_chunk makes it.
type Chunk mesh.Chunk

// An Encoded value is one that came from a port, and that nothing has looked
// into. [Decode] opens it.
type Encoded mesh.Chunk

// A Reading gives a decoded value the type that a port declares.
type Reading func(Value) (Value, error)

type declared struct {
	moved Value
	read  Reading
}

// Declare returns v such that [Decode] applies read, in place of any earlier
// one. If it is only moved, it stays v.
func Declare(v Value, read Reading) Value { return &declared{undeclared(v), read} }

func undeclared(v Value) Value {
	if d, ok := v.(*declared); ok {
		return d.moved
	}
	return v
}

// slot is the memory that any value takes besides its content.
const slot = 16

// weight is the memory and the nesting of a list or record.
type weight struct{ size, depth int }

func (w *weight) add(v Value) {
	w.size += Size(v)
	w.depth = max(w.depth, depth(v))
}

// A List is a sequence of values.
type List struct {
	Items []Value
	weight
}

// NewList returns a list that owns items.
func NewList(items ...Value) *List {
	list := &List{Items: items}
	for _, item := range items {
		list.add(item)
	}
	return list
}

// A Record maps strings to values, in the order in which they were set.
type Record struct {
	// Tag is the dotted type that the record was made as, if any.
	Tag    string
	keys   []string
	values []Value
	index  map[string]int // only for records too large to search
	weight
}

func (r *Record) find(key string) int {
	if r.index == nil {
		return slices.Index(r.keys, key)
	}
	return r.index[key] - 1
}

// Set is for building a record, before it is shared. It returns r.
func (r *Record) Set(key string, v Value) *Record {
	r.add(v)
	if at := r.find(key); at >= 0 {
		r.size -= Size(r.values[at])
		r.values[at] = v
		return r
	}
	r.size += slot + len(key)
	r.keys, r.values = append(r.keys, key), append(r.values, v)
	if r.index != nil {
		r.index[key] = len(r.keys)
	} else if len(r.keys) > 16 {
		r.index = make(map[string]int)
		for i, key := range r.keys {
			r.index[key] = i + 1
		}
	}
	return r
}

// Merge sets every field of other, if that is a record.
func (r *Record) Merge(other Value) {
	if from, ok := other.(*Record); ok {
		for key, v := range from.All() {
			r.Set(key, v)
		}
	}
}

// Get returns a field, or nil.
func (r *Record) Get(key string) Value {
	if at := r.find(key); at >= 0 {
		return r.values[at]
	}
	return nil
}

func (r *Record) Has(key string) bool { return r.find(key) >= 0 }

func (r *Record) Len() int { return len(r.keys) }

func (r *Record) SortedKeys() []string { return slices.Sorted(slices.Values(r.keys)) }

// All yields the fields in order.
func (r *Record) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i, key := range r.keys {
			if !yield(key, r.values[i]) {
				return
			}
		}
	}
}

// Size estimates the memory of v, counting shared parts each time they appear.
func Size(v Value) int {
	switch v := v.(type) {
	case string:
		return slot + len(v)
	case Bytes:
		return slot + len(v)
	case *List:
		return 3*slot + v.size
	case *Record:
		return 5*slot + v.size
	case *Chunk:
		return 5*slot + len(v.Data)
	case *Encoded:
		return 5*slot + len(v.Data)
	case *declared:
		return 2*slot + Size(v.moved)
	}
	return slot
}

func depth(v Value) int {
	switch v := v.(type) {
	case *List:
		return v.depth + 1
	case *Record:
		return v.depth + 1
	}
	return 0
}

// Bounded returns v, unless it is too large or too deep.
func Bounded(v Value) (Value, error) { return v, cmp.Or(FitsDepth(depth(v)), Fits(Size(v))) }

// FitsDepth refuses lists and records that are nested too deep.
func FitsDepth(depth int) error {
	if depth > limits.Depth {
		return mesh.Errorf(mesh.ResourceExhausted, "a value is nested deeper than the limit of %d", limits.Depth)
	}
	return nil
}

// Fits refuses a value of size bytes, if need be, before it is built.
func Fits(size int) error {
	if size > limits.Value {
		return mesh.Errorf(mesh.ResourceExhausted, "a value is over the limit of %d MiB", limits.Value>>20)
	}
	return nil
}

// FitsItems is [Fits] for a list of count items.
func FitsItems(count int) error { return Fits(count * slot) }

// Invalidf returns an INVALID_ARGUMENT error.
func Invalidf(format string, args ...any) error {
	return mesh.Errorf(mesh.InvalidArgument, format, args...)
}
