package jsontype

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/internal/jsonscan"
)

// A Flat is a struct of only booleans, strings and numbers, as tokens and small requests are.
// It is written and read in one loop, in exactly the form that encoding/json gives it, and
// its value can stay on the stack.
type Flat []flatMember

type flatMember struct {
	// key is the quoted name and its colon.
	key   []byte
	field int
	kind  reflect.Kind
	// optional says that a zero is left out.
	optional bool
}

// FlatOf returns nil for any other type.
func FlatOf(t reflect.Type) Flat {
	if t.Kind() != reflect.Struct {
		return nil
	}
	return planOf(t).flat
}

func compileFlat(t reflect.Type) (members Flat) {
	if t.Kind() != reflect.Struct || hasJSONMethods(t) {
		return nil
	}
	for _, m := range membersOf(t) {
		_, options, _ := strings.Cut(m.Tag.Get("json"), ",")
		if len(m.Index) > 1 || !isScalar(m.Type) || hasJSONMethods(m.Type) || options != "" && options != "omitempty" {
			return nil
		}
		name, _ := json.Marshal(m.name) // a string can be written
		members = append(members, flatMember{append(name, ':'), m.Index[0], m.Type.Kind(), m.optional})
	}
	return members
}

// Marshal is json.Marshal, and is faster for a flat struct or a pointer to one.
func Marshal(value any) ([]byte, error) {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct {
		if members := FlatOf(v.Type()); members != nil {
			var room [256]byte
			text, err := members.Append(room[:0], v)
			return bytes.Clone(text), err
		}
	}
	return json.Marshal(value)
}

// Append appends v to text.
func (members Flat) Append(text []byte, v reflect.Value) (_ []byte, err error) {
	text = append(text, '{')
	start := len(text)
	for i := range members {
		m, field := &members[i], v.Field(members[i].field)
		if m.optional && field.IsZero() {
			continue
		}
		if len(text) > start {
			text = append(text, ',')
		}
		if text, err = m.encode(append(text, m.key...), field); err != nil {
			return nil, err
		}
	}
	return append(text, '}'), nil
}

func (m *flatMember) encode(text []byte, v reflect.Value) ([]byte, error) {
	switch {
	case m.kind == reflect.String && needsNoEscape(v.String()):
		return append(append(append(text, '"'), v.String()...), '"'), nil
	case m.kind == reflect.Bool:
		return strconv.AppendBool(text, v.Bool()), nil
	case v.CanInt():
		return strconv.AppendInt(text, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(text, v.Uint(), 10), nil
	case m.kind == reflect.String:
		return appendByLibrary(text, v.String())
	case m.kind == reflect.Float32:
		return appendByLibrary(text, float32(v.Float()))
	}
	return appendByLibrary(text, v.Float())
}

func appendByLibrary[T string | float32 | float64](text []byte, value T) ([]byte, error) {
	written, err := json.Marshal(value)
	return append(text, written...), err
}

var unescaped = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = !strings.ContainsRune(`"\<>&`, c)
	}
	return table
}()

func needsNoEscape(text string) bool {
	for i := range len(text) {
		if !unescaped[text[i]] {
			return false
		}
	}
	return true
}

// Decode reports whether data has that form. If not, it may have set some fields as [Unmarshal] will.
func (members Flat) Decode(data []byte, v reflect.Value) bool {
	s, separator := jsonscan.Scanner{Data: data}, byte('{')
	for i := range members {
		m, rest := &members[i], data[s.At:]
		if len(rest) == 0 || rest[0] != separator || !bytes.HasPrefix(rest[1:], m.key) {
			continue
		}
		s.At += 1 + len(m.key)
		separator = ','
		if !m.decode(&s, v.Field(m.field)) {
			return false
		}
	}
	return s.At > 0 && string(data[s.At:]) == "}"
}

func (m *flatMember) decode(s *jsonscan.Scanner, v reflect.Value) bool {
	switch {
	case m.kind == reflect.String:
		return scanString(s, v)
	case m.kind == reflect.Bool:
		return scanBool(s, v)
	case v.CanFloat():
		return scanFloat(s, v)
	}
	n, ok := s.Number()
	value, isShort := n.Int()
	if !ok || !isShort || !v.CanInt() || v.OverflowInt(value) {
		return false
	}
	v.SetInt(value)
	return true
}
