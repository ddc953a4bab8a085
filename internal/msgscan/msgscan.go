// Package msgscan measures MessagePack before it is decoded. The decoder that
// we use trusts declared lengths and recurses without a bound, so nothing from
// the network reaches it unchecked.
package msgscan

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/actionmesh/actionmesh/internal/limit"
)

var (
	errShort = errors.New("MessagePack value is cut short")
	errDeep  = fmt.Errorf("MessagePack value is nested deeper than %d", limit.Depth)
	errCode  = errors.New("invalid MessagePack code")
)

// Size returns the length of the first value in data. It allocates nothing.
func Size(data []byte) (int, error) { return skip(data, 0, 1, 0) }

// skip returns the end of count values.
func skip(data []byte, at int, count int64, depth int) (_ int, err error) {
	for ; count > 0; count-- {
		if at >= len(data) {
			return 0, errShort
		}
		form := forms[data[at]]
		at++
		if form == (layout{}) {
			continue
		} else if form.invalid {
			return 0, errCode
		} else if int(form.width) > len(data)-at {
			return 0, errShort
		}
		size, values := form.extent(data[at : at+int(form.width)])
		at += int(form.width)
		if size+values > int64(len(data)-at) {
			return 0, errShort
		}
		at += int(size)
		if values == 0 {
			continue
		} else if depth >= limit.Depth {
			return 0, errDeep
		} else if at, err = skip(data, at, values, depth+1); err != nil {
			return 0, err
		}
	}
	return at, nil
}

// A layout is what [describe] says of a code.
type layout struct {
	width, body, values uint8
	invalid             bool
}

var forms = func() (table [256]layout) {
	for code := range table {
		width, body, values, err := describe(byte(code))
		table[code] = layout{uint8(width), uint8(body), uint8(values), err != nil}
	}
	return table
}()

// extent returns the bytes and the values that follow a code and its length field.
func (l layout) extent(length []byte) (size, values int64) {
	declared := int64(0)
	for _, b := range length {
		declared = declared<<8 | int64(b)
	}
	if l.width > 0 && l.values > 0 {
		return 0, int64(l.values) * declared
	}
	return int64(l.body) + declared, int64(l.values)
}

// describe says of a code the width of its length field, the fixed bytes that
// follow it, and the values that follow (for each unit of length, if it has one).
func describe(code byte) (width, body, values int, err error) {
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.False, code == msgpcode.True:
		return 0, 0, 0, nil
	case msgpcode.IsFixedString(code):
		return 0, int(code & msgpcode.FixedStrMask), 0, nil
	case msgpcode.IsFixedArray(code):
		return 0, 0, int(code & msgpcode.FixedArrayMask), nil
	case msgpcode.IsFixedMap(code):
		return 0, 0, 2 * int(code&msgpcode.FixedMapMask), nil
	case code >= msgpcode.Bin8 && code <= msgpcode.Bin32:
		return 1 << (code - msgpcode.Bin8), 0, 0, nil
	case code >= msgpcode.Str8 && code <= msgpcode.Str32:
		return 1 << (code - msgpcode.Str8), 0, 0, nil
	case code >= msgpcode.Ext8 && code <= msgpcode.Ext32:
		return 1 << (code - msgpcode.Ext8), 1, 0, nil
	case code >= msgpcode.FixExt1 && code <= msgpcode.FixExt16:
		return 0, 1 + 1<<(code-msgpcode.FixExt1), 0, nil
	case code == msgpcode.Float, code == msgpcode.Double:
		return 0, 4 << (code - msgpcode.Float), 0, nil
	case code >= msgpcode.Uint8 && code <= msgpcode.Int64:
		return 0, 1 << ((code - msgpcode.Uint8) % 4), 0, nil
	case code == msgpcode.Array16, code == msgpcode.Array32:
		return 2 << (code - msgpcode.Array16), 0, 1, nil
	case code == msgpcode.Map16, code == msgpcode.Map32:
		return 2 << (code - msgpcode.Map16), 0, 2, nil
	}
	return 0, 0, 0, errCode
}
