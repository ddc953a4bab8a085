package value

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"
)

// Lookup returns a record's field or a list's item, or nil.
func Lookup(container, key Value) Value {
	switch container := container.(type) {
	case *Record:
		if name, ok := key.(string); ok {
			return container.Get(name)
		}
	case *List:
		size := int64(len(container.Items))
		if at, ok := key.(int64); ok && at >= -size && at < size {
			return container.Items[(at+size)%size]
		}
	}
	return nil
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func numeric(v Value) bool { return is[int64](v) || is[float64](v) || is[bool](v) }

func temporal(v Value) bool { return is[time.Duration](v) || is[time.Time](v) }

// Equal is deep, and ignores the order of keys.
func Equal(a, b Value) bool {
	if numeric(a) && numeric(b) {
		return Compare(a, b) == 0
	}
	switch a := a.(type) {
	case *List:
		b, ok := b.(*List)
		return ok && slices.EqualFunc(a.Items, b.Items, Equal)
	case *Record:
		b, ok := b.(*Record)
		return ok && a.Len() == b.Len() && !slices.ContainsFunc(a.keys, func(key string) bool {
			return !b.Has(key) || !Equal(a.Get(key), b.Get(key))
		})
	case *Chunk:
		b, ok := b.(*Chunk)
		return ok && a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	case time.Time:
		b, ok := b.(time.Time)
		return ok && a.Equal(b)
	}
	return a == b
}

// Compare orders two values of any kinds.
func Compare(a, b Value) int {
	switch {
	case is[time.Time](a) && is[time.Time](b):
		return Time(a).Compare(Time(b))
	case numeric(a) || numeric(b) || temporal(a) && temporal(b):
		a, b = Number(a), Number(b)
		if is[int64](a) && is[int64](b) {
			return cmp.Compare(a.(int64), b.(int64))
		}
		return cmp.Compare(Float(a), Float(b))
	}
	return strings.Compare(Text(a), Text(b))
}

// Contains is "x in container".
func Contains(container, x Value) bool {
	switch c := container.(type) {
	case *List:
		return slices.ContainsFunc(c.Items, func(item Value) bool { return Equal(item, x) })
	case *Record:
		return c.Has(Text(x))
	case string, Bytes:
		return strings.Contains(Text(c), Text(x))
	}
	return false
}

// Add is "a + b".
func Add(a, b Value) (Value, error) {
	switch {
	case is[time.Time](a) && is[time.Time](b):
		return nil, Invalidf("two times cannot be added; add a duration to a time")
	case is[time.Time](a):
		return Time(a).Add(Duration(b)), nil
	case is[time.Time](b):
		return Time(b).Add(Duration(a)), nil
	case temporal(a) || temporal(b):
		return addDurations(Duration(a), Duration(b)), nil
	}
	a, b = Number(a), Number(b)
	if is[int64](a) && is[int64](b) {
		return a.(int64) + b.(int64), nil
	}
	return Float(a) + Float(b), nil
}

// Subtract is "a - b".
func Subtract(a, b Value) (Value, error) {
	switch {
	case is[time.Time](a) && is[time.Time](b):
		return max(Time(a).Sub(Time(b)), -Forever), nil
	case is[time.Time](b):
		return nil, Invalidf("a time cannot be subtracted from %s", Kind(a))
	case temporal(a) || temporal(b):
		return Add(a, -Duration(b))
	}
	a, b = Number(a), Number(b)
	if is[int64](a) && is[int64](b) {
		return a.(int64) - b.(int64), nil
	}
	return Float(a) - Float(b), nil
}

// Slice returns the code points, bytes or items of v in a half-open range.
// Bounds are clamped, and negative ones count from the end.
func Slice(v Value, from, to int64) Value {
	size := int64(Len(v))
	clamp := func(at int64) int {
		if at < 0 {
			at += size
		}
		return int(min(max(at, 0), size))
	}
	start := clamp(from)
	end := max(start, clamp(to))
	// The parts are copied, so that a small one does not keep the whole alive.
	switch v := v.(type) {
	case string:
		v = v[runeOffset(v, start):]
		return strings.Clone(v[:runeOffset(v, end-start)])
	case Bytes:
		return Bytes(strings.Clone(string(v[start:end])))
	case *List:
		return NewList(slices.Clone(v.Items[start:end])...)
	}
	return v
}

func runeOffset(text string, count int) int {
	for offset := range text {
		count--
		if count < 0 {
			return offset
		}
	}
	return len(text)
}
