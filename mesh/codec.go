package mesh

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/jsontype"
	"github.com/actionmesh/actionmesh/internal/msgscan"
)

// A Codec turns Go values into the bytes of one media type, and back.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, target any) error
}

var codecs sync.Map // by media type

// RegisterCodec makes codec serve ports whose mime tag is mediaType. Callers
// and workers must both register it. JSON and MessagePack are built in.
func RegisterCodec(mediaType string, codec Codec) { codecs.Store(baseType(mediaType), codec) }

// codecFor returns nil for a media type whose bytes have no known structure.
func codecFor(mediaType string) Codec {
	switch mediaType {
	case TypeJSON:
		return jsonCodec{}
	case TypeText, TypeBytes:
		return nil
	}
	base := baseType(mediaType)
	if codec, ok := codecs.Load(base); ok {
		return codec.(Codec)
	}
	switch {
	case base == TypeJSON, strings.HasSuffix(base, "+json"):
		return jsonCodec{}
	case base == TypeMsgpack, base == "application/msgpack", base == "application/vnd.msgpack":
		return msgpackCodec{}
	}
	return nil
}

func baseType(mediaType string) string {
	base, _, _ := strings.Cut(mediaType, ";")
	return strings.ToLower(strings.TrimSpace(base))
}

type jsonCodec struct{}

func (jsonCodec) Marshal(value any) ([]byte, error) { return jsontype.Marshal(value) }

func (jsonCodec) Unmarshal(data []byte, target any) error {
	return jsontype.Unmarshal(data, reflect.ValueOf(target).Elem())
}

// msgpackCodec names fields by their json tags, as the JSON Schema does.
type msgpackCodec struct{}

func (msgpackCodec) Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&out)
	encoder.SetCustomStructTag("json")
	encoder.UseCompactInts(true)
	err := encoder.Encode(value)
	return out.Bytes(), err
}

func (msgpackCodec) Unmarshal(data []byte, target any) (err error) {
	size, err := msgscan.Size(data)
	if err != nil {
		return err
	}
	if size != len(data) {
		return errors.New("bytes follow the MessagePack value")
	}
	defer func() { // the decoder panics on an array or a map as a map key
		if value := recover(); value != nil {
			err = fmt.Errorf("invalid MessagePack: %v", value)
		}
	}()
	decoder := msgpack.NewDecoder(bytes.NewReader(data))
	decoder.SetCustomStructTag("json")
	if err = decoder.Decode(target); err != nil && decodeAsJSON(data, target) {
		return nil
	}
	return err
}

// decodeAsJSON is for MessagePack that was made of JSON, where an integer may be written as 2.0.
func decodeAsJSON(data []byte, target any) bool {
	var value any
	if msgpack.Unmarshal(data, &value) != nil {
		return false
	}
	text, err := json.Marshal(value)
	return err == nil && jsonCodec{}.Unmarshal(text, target) == nil
}

// Encode returns value as a chunk. With an empty mediaType, strings become
// text, byte slices bytes, and all else JSON.
func Encode(mediaType string, value any) (Chunk, error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() {
		v = reflect.ValueOf(&value).Elem()
	}
	form := formOf(v.Type())
	if mediaType == "" {
		mediaType = form.mediaType()
	}
	chunk, err := form.encode(mediaType, v)
	if err != nil {
		return Chunk{}, errorf(InvalidArgument, "%w", err)
	}
	return chunk, nil
}

// Decode stores the chunk's value in target, a pointer, by the chunk's own
// media type. A byte slice gets the data as it is.
func (c Chunk) Decode(target any) error {
	v := reflect.ValueOf(target)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return errorf(InvalidArgument, "cannot decode into %T: it is not a pointer to a value", target)
	}
	if err := formOf(v.Type().Elem()).decode(c, v.Elem()); err != nil {
		return errorf(InvalidArgument, "%w", err)
	}
	return nil
}

// A form is how a Go type maps to a chunk.
type form uint8

const (
	formCoded form = iota
	formText
	formBytes
	formChunk
)

// forms spares each value of a stream the look at its type's methods.
var forms sync.Map // by reflect.Type

func formOf(t reflect.Type) form {
	if t.Kind() == reflect.Struct && t != reflect.TypeFor[Chunk]() {
		return formCoded
	}
	known, ok := forms.Load(t)
	if !ok {
		known, _ = forms.LoadOrStore(t, deriveForm(t))
	}
	return known.(form)
}

func deriveForm(t reflect.Type) form {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == reflect.TypeFor[Chunk]():
		return formChunk
	case t.Kind() == reflect.String && !marshalsItself(t):
		return formText
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !marshalsItself(t):
		return formBytes
	}
	return formCoded
}

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func (f form) mediaType() string {
	return [...]string{formCoded: TypeJSON, formText: TypeText, formBytes: TypeBytes, formChunk: TypeAny}[f]
}

// encode returns a chunk that shares memory with v in the forms bytes and chunk.
func (f form) encode(mediaType string, v reflect.Value) (Chunk, error) {
	for f != formCoded && v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return Chunk{}, fmt.Errorf("cannot encode a nil %s", v.Type())
		}
		v = v.Elem()
	}
	switch f {
	case formChunk:
		return v.Interface().(Chunk), nil
	case formBytes:
		return Chunk{Type: mediaType, Data: v.Bytes()}, nil
	}
	codec := codecFor(mediaType)
	switch {
	case codec == nil && f == formText:
		return Chunk{Type: mediaType, Data: []byte(v.String())}, nil
	case codec == nil:
		return Chunk{}, fmt.Errorf("no codec encodes %s as %q; see RegisterCodec", v.Type(), mediaType)
	case mediaType == TypeJSON && v.Type().PkgPath() == "" && (v.CanInt() || v.Kind() == reflect.Bool):
		return Chunk{Type: mediaType, Data: appendScalar(make([]byte, 0, 8), v)}, nil
	case v.CanAddr() && v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface:
		v = v.Addr() // finds methods with pointer receivers
	}
	data, err := codec.Marshal(v.Interface())
	return Chunk{Type: mediaType, Data: data}, err
}

func appendScalar(text []byte, v reflect.Value) []byte {
	if v.CanInt() {
		return strconv.AppendInt(text, v.Int(), 10)
	}
	return strconv.AppendBool(text, v.Bool())
}

// decode stores chunk in v, which must be addressable.
func (f form) decode(chunk Chunk, v reflect.Value) error {
	codec := codecFor(chunk.Type)
	if f == formCoded || f == formText && codec != nil {
		return decodeCoded(codec, chunk, v)
	}
	for v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch f {
	case formChunk:
		v.Set(reflect.ValueOf(chunk))
	case formBytes:
		v.SetBytes(nonNil(chunk.Data))
	default:
		return decodeText(chunk.Data, v)
	}
	return nil
}

// decodeText lets a string type that decodes itself do so, as it would from JSON.
func decodeText(text []byte, v reflect.Value) error {
	if v.Type() != reflect.TypeFor[string]() {
		switch target := v.Addr().Interface().(type) {
		case json.Unmarshaler:
			quoted, _ := json.Marshal(string(text)) // a string can be written
			return target.UnmarshalJSON(quoted)
		case encoding.TextUnmarshaler:
			return target.UnmarshalText(text)
		}
	}
	v.SetString(string(text))
	return nil
}

func decodeCoded(codec Codec, chunk Chunk, v reflect.Value) error {
	if codec == (jsonCodec{}) {
		return jsontype.Unmarshal(chunk.Data, v)
	}
	if codec != nil {
		if v.Kind() == reflect.Pointer && codec != (msgpackCodec{}) {
			v.Set(reflect.New(v.Type().Elem())) // as protocol buffers expect
			return codec.Unmarshal(chunk.Data, v.Interface())
		}
		return codec.Unmarshal(chunk.Data, v.Addr().Interface())
	}
	if v.Kind() != reflect.Interface || v.NumMethod() > 0 {
		return fmt.Errorf("cannot read %q as %s", chunk.Type, v.Type())
	}
	if strings.HasPrefix(chunk.Type, "text/") {
		v.Set(reflect.ValueOf(string(chunk.Data)))
	} else {
		v.Set(reflect.ValueOf(nonNil(chunk.Data)))
	}
	return nil
}

func nonNil(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}
