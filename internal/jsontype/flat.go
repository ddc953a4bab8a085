package jsontype

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/internal/jsonscan"
)

// A flat is a struct of only booleans, strings and numbers, as tokens and small requests are.
// It is written and read in one loop, in exactly the form that encoding/json gives it.
type flat []flatMember

type flatMember struct {
	// key is the quoted name and its colon.
	key   []byte
	field int
	kind  reflect.Kind
	// optional says that a zero is left out.
	optional bool
}

// flatOf returns nil for any other type.
func flatOf(t reflect.Type) (members flat) {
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
		if members := planOf(v.Type()).flat; members != nil {
			return members.encode(v)
		}
	}
	return json.Marshal(value)
}

func (members flat) encode(v reflect.Value) (_ []byte, err error) {
	var room [256]byte
	text := append(room[:0], '{')
	for i := range members {
		m, field := &members[i], v.Field(members[i].field)
		if m.optional && field.IsZero() {
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		if text, err = m.encode(append(text, m.key...), field); err != nil {
			return nil, err
		}
	}
	return slices.Concat(text, []byte("}")), nil
}

func (m *flatMember) encode(text []byte, v reflect.Value) ([]byte, error) {
	switch {
	case m.kind == reflect.String && needsNoEscape(v.String()):
		return append(append(append(text, '"'), v.String()...), '"'), nil
	case m.kind == reflect.Bool:
		return strconv.AppendBool(text, v.Bool()), nil
	case v.CanInt():
		return strconv.AppendInt(text, v.Int(), 10), nil
	}
	value, err := json.Marshal(v.Interface())
	return append(text, value...), err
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

// decode reports whether it could. If not, it may have set some fields as the whole decoder will.
func (members flat) decode(data []byte, v reflect.Value) bool {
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
