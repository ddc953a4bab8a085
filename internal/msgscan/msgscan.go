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
	// ErrShort says that a value declares more than the data holds.
	ErrShort = errors.New("MessagePack value is cut short")
	errDeep  = fmt.Errorf("MessagePack value is nested deeper than %d", limit.Depth)
	errCode  = errors.New("invalid MessagePack code")
)

// Size returns the length of the first value in data. It allocates nothing.
func Size(data []byte) (int, error) { return skip(data, 0, 0) }

func skip(data []byte, at, depth int) (int, error) {
	if at >= len(data) {
		return 0, ErrShort
	}
	width, body, values, err := layout(data[at])
	if err != nil {
		return 0, err
	}
	if at++; width > len(data)-at {
		return 0, ErrShort
	}
	declared := int64(0)
	for _, b := range data[at : at+width] {
		declared = declared<<8 | int64(b)
	}
	at += width
	size, count := int64(body), int64(values)
	switch {
	case width > 0 && values > 0:
		count *= declared
	case width > 0:
		size += declared
	}
	if size+count > int64(len(data)-at) {
		return 0, ErrShort
	}
	at += int(size)
	if count > 0 && depth >= limit.Depth {
		return 0, errDeep
	}
	for ; count > 0 && err == nil; count-- {
		at, err = skip(data, at, depth+1)
	}
	return at, err
}

// layout describes a code: the width of its length field, the fixed bytes that
// follow it, and the values that follow (for each unit of length, if it has one).
func layout(code byte) (width, body, values int, err error) {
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
