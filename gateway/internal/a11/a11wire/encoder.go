package a11wire

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// An encoder writes the fields of one record to memory, which cannot fail.
type encoder struct{ values *msgpack.Encoder }

func write(fields func(encoder)) []byte {
	var record bytes.Buffer
	values := msgpack.GetEncoder()
	defer msgpack.PutEncoder(values)
	values.Reset(&record)
	fields(encoder{values})
	return record.Bytes()
}

func (e encoder) null()               { _ = e.values.EncodeNil() }
func (e encoder) boolean(value bool)  { _ = e.values.EncodeBool(value) }
func (e encoder) integer(value int64) { _ = e.values.EncodeInt(value) }
func (e encoder) arrayLen(count int)  { _ = e.values.EncodeArrayLen(count) }
func (e encoder) text(value string)   { _ = e.values.EncodeString(strings.ToValidUTF8(value, "\uFFFD")) }

func (e encoder) bytes(value []byte) {
	_ = e.values.EncodeBytesLen(len(value)) // never nil, even if value is
	_, _ = e.values.Writer().Write(value)
}

// pairs writes a map in the order of its keys.
func (e encoder) pairs(pairs map[string]string, value func(string)) {
	_ = e.values.EncodeMapLen(len(pairs))
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		e.text(name)
		value(pairs[name])
	}
}

func (e encoder) byteMap(pairs map[string]string) {
	e.pairs(pairs, func(value string) { e.bytes([]byte(value)) })
}

func writeList[T any](e encoder, list []T, fields func(*T, encoder)) {
	e.arrayLen(len(list))
	for i := range list {
		e.bytes(write(func(e encoder) { fields(&list[i], e) }))
	}
}
