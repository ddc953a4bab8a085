package a11wire

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/msgscan"
)

// A decoder reads the fields of one record. After its first error, it returns
// zero values.
type decoder struct {
	data   []byte
	rest   bytes.Reader
	values *msgpack.Decoder
	err    error
}

// read runs fields on a record, which it must use up.
func read(data []byte, what string, fields func(*decoder)) error {
	d := &decoder{data: data, values: msgpack.GetDecoder()}
	defer msgpack.PutDecoder(d.values)
	d.rest.Reset(data)
	d.values.Reset(&d.rest)
	fields(d)
	if d.rest.Len() > 0 {
		d.failf("%d bytes follow its last field", d.rest.Len())
	}
	if d.err != nil {
		return fmt.Errorf("%s: %w", what, d.err)
	}
	return nil
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) failf(format string, args ...any) { d.fail(fmt.Errorf(format, args...)) }

func (d *decoder) unread() []byte { return d.data[len(d.data)-d.rest.Len():] }

// next reports whether the next value is whole, and has a code that is accepted.
func (d *decoder) next(kind string, accepts func(code byte) bool) bool {
	if d.err != nil {
		return false
	}
	if _, err := msgscan.Size(d.unread()); err != nil {
		d.failf("want %s: %w", kind, err)
	} else if code := d.unread()[0]; !accepts(code) {
		d.failf("want %s, not the code %#02x", kind, code)
	}
	return d.err == nil
}

// null reads a nil, if one is next.
func (d *decoder) null() bool {
	if d.err != nil || d.rest.Len() == 0 || d.unread()[0] != msgpcode.Nil {
		return false
	}
	d.fail(d.values.DecodeNil())
	return true
}

// field returns the next value, as decode reads it.
func field[T any](d *decoder, kind string, accepts func(byte) bool, decode func() (T, error)) (value T) {
	if d.next(kind, accepts) {
		var err error
		value, err = decode()
		d.fail(err)
	}
	return value
}

func isBool(code byte) bool { return code == msgpcode.True || code == msgpcode.False }

func isInteger(code byte) bool {
	return msgpcode.IsFixedNum(code) || code >= msgpcode.Uint8 && code <= msgpcode.Int64
}

func isArray(code byte) bool {
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}

func isMap(code byte) bool {
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

func (d *decoder) boolean() bool { return field(d, "a boolean", isBool, d.values.DecodeBool) }

func (d *decoder) signed() int64 { return field(d, "an integer", isInteger, d.values.DecodeInt64) }

// integer reads a number from 0 to most.
func (d *decoder) integer(most int64) int64 {
	value := d.signed()
	if value < 0 || value > most {
		d.failf("%d is not within 0 to %d", value, most)
		return 0
	}
	return value
}

func (d *decoder) text() string {
	text := field(d, "a string", msgpcode.IsString, d.values.DecodeString)
	if !utf8.ValidString(text) {
		d.fail(errors.New("a string is not UTF-8"))
	}
	return text
}

func (d *decoder) name() string {
	name := d.text()
	if !ValidName(name) {
		d.failf("%.60q is not a name", name)
	}
	return name
}

// bytes returns a part of the record's data, or nil for an empty one.
func (d *decoder) bytes() []byte {
	size := field(d, "a byte string", msgpcode.IsBin, d.values.DecodeBytesLen)
	if size == 0 {
		return nil
	}
	unread := d.unread()
	d.rest.Reset(unread[size:])
	return unread[:size:size]
}

func (d *decoder) record(what string, fields func(*decoder)) {
	if data := d.bytes(); d.err == nil {
		d.fail(read(data, what, fields))
	}
}

func (d *decoder) bounded(count, most int, what string) int {
	if count > most {
		d.failf("%d %ss are over the limit of %d", count, what, most)
		return 0
	}
	return count
}

func (d *decoder) arrayLen(what string, most int) int {
	return d.bounded(field(d, "an array", isArray, d.values.DecodeArrayLen), most, what)
}

func (d *decoder) mapLen() int {
	return d.bounded(field(d, "a map", isMap, d.values.DecodeMapLen), limit.Pairs, "pair")
}

func (d *decoder) byteMap(lowerCase bool) (pairs map[string]string) {
	for range d.mapLen() {
		name, value := d.name(), d.bytes()
		if lowerCase {
			name = strings.ToLower(name)
		}
		if pairs == nil {
			pairs = map[string]string{}
		}
		pairs[name] = string(value)
	}
	return pairs
}

func readList[T any](d *decoder, what string, most int, fields func(*T, *decoder)) (list []T) {
	for count := d.arrayLen(what, most); count > 0 && d.err == nil; count-- {
		var item T
		d.record(what, func(d *decoder) { fields(&item, d) })
		list = append(list, item)
	}
	return list
}
