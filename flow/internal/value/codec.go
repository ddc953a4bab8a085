package value

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// A form is how the values of a media type are written.
type form int

const (
	opaque form = iota
	plain
	asJSON
	packed
)

func formOf(mediaType string) form {
	if mediaType == mesh.TypeJSON {
		return asJSON
	}
	base, _, _ := strings.Cut(mediaType, ";")
	switch base = strings.ToLower(strings.TrimSpace(base)); {
	case base == mesh.TypeJSON, strings.HasSuffix(base, "+json"):
		return asJSON
	case strings.HasPrefix(base, "text/"):
		return plain
	case strings.HasSuffix(base, "msgpack"):
		return packed
	}
	return opaque
}

// MediaType returns the type that v came with, or JSON if it was computed.
func MediaType(v Value) string {
	switch v := undeclared(v).(type) {
	case *Encoded:
		return v.Type
	case *Chunk:
		return v.Type
	}
	return mesh.TypeJSON
}

// Decode opens an [*Encoded] value by its media type, and then reads it as was
// declared. A type of no known structure gives bytes.
func Decode(v Value) (Value, error) {
	if d, ok := v.(*declared); ok {
		v, err := Decode(d.moved)
		if err != nil {
			return nil, err
		}
		return d.read(v)
	}
	chunk, ok := v.(*Encoded)
	if !ok {
		return v, nil
	}
	switch formOf(chunk.Type) {
	case asJSON:
		v, err := ParseJSON(chunk.Data)
		return keepTag(v, chunk.Type), err
	case plain:
		return string(chunk.Data), nil
	case packed:
		var native any
		if err := (mesh.Chunk{Type: mesh.TypeMsgpack, Data: chunk.Data}).Decode(&native); err != nil {
			return nil, err
		}
		return Bounded(fromNative(native))
	}
	return Bytes(chunk.Data), nil
}

// Encode returns v as a chunk for a port of the given media type. What was only
// moved keeps its bytes. A value that the type cannot hold goes as JSON or bytes.
func Encode(v Value, mediaType string) (mesh.Chunk, error) {
	switch v := v.(type) {
	case *declared:
		return Encode(v.moved, mediaType)
	case *Encoded:
		return mesh.Chunk(*v), nil
	case *Chunk:
		return mesh.Chunk(*v), nil
	}
	switch form, open := formOf(mediaType), mediaType == mesh.TypeAny; {
	case form == packed:
		chunk, err := mesh.Encode(mesh.TypeMsgpack, packable{v})
		return mesh.Chunk{Type: mediaType, Data: chunk.Data}, err
	case is[Bytes](v) && (open || form == asJSON):
		return mesh.Chunk{Type: mesh.TypeBytes, Data: []byte(Text(v))}, nil
	case form == asJSON:
		return mesh.Chunk{Type: withTag(mediaType, v), Data: JSON(v)}, nil
	case !is[string](v) && !is[Bytes](v) && !temporal(v):
		return mesh.Chunk{Type: withTag(mesh.TypeJSON, v), Data: JSON(v)}, nil
	case open:
		return mesh.Text(Text(v)), nil
	}
	return mesh.Chunk{Type: mediaType, Data: []byte(Text(v))}, nil
}

// Pack returns v in MessagePack, unless it already is.
func Pack(v Value) (Value, error) {
	if formOf(MediaType(v)) == packed {
		return v, nil
	}
	if chunk, ok := v.(*Chunk); ok {
		v = (*Encoded)(chunk)
	}
	v, err := Decode(v)
	if err != nil {
		return nil, err
	}
	chunk, err := Encode(v, mesh.TypeMsgpack)
	return (*Encoded)(&chunk), err
}

func fromNative(native any) Value {
	switch x := native.(type) {
	case nil, bool, string:
		return x
	case time.Time:
		return x.UTC()
	case []byte:
		return Bytes(x)
	case []any:
		items := make([]Value, len(x))
		for i, item := range x {
			items[i] = fromNative(item)
		}
		return NewList(items...)
	case map[string]any:
		record := new(Record)
		for _, key := range slices.Sorted(maps.Keys(x)) {
			record.Set(key, fromNative(x[key]))
		}
		return record
	}
	switch number := reflect.ValueOf(native); {
	case number.CanInt():
		return number.Int()
	case number.CanUint() && number.Uint() <= math.MaxInt64:
		return int64(number.Uint())
	case number.CanUint():
		return float64(number.Uint())
	case number.CanFloat():
		return number.Float()
	}
	return fmt.Sprint(native)
}

// IsRaw reports whether a media type is text or bytes, with no structure.
func IsRaw(mediaType string) bool {
	return mediaType != mesh.TypeAny && formOf(mediaType) <= plain
}
