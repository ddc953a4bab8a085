package jsontype

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/actionmesh/actionmesh/internal/jsonscan"
)

// Unmarshal is json.Unmarshal into v, which must be addressable. It is faster, and differs
// in two ways. An integer may be written as 2.0 or 1e3, as JSON Schema allows. And in an
// interface, an integer that a float64 would round becomes a json.Number.
func Unmarshal(data []byte, v reflect.Value) error {
	p := planOf(v.Type())
	if p.flat != nil && p.flat.Decode(data, v) {
		return nil
	}
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	d.Scanner, d.err = jsonscan.Scanner{Data: data}, nil
	ok := p.decode(d, v) && d.AtEnd()
	d.Data = nil
	if ok {
		return nil
	} else if d.err != nil {
		return d.err
	}
	return json.Unmarshal(data, v.Addr().Interface())
}

type decoder struct {
	jsonscan.Scanner
	// err is the cause of a failure, where encoding/json might name another.
	err error
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// A plan decodes one type. decode reports whether it could.
type plan struct {
	decode func(d *decoder, v reflect.Value) bool
	// flat is set only for the type of a whole value.
	flat Flat
}

var plans sync.Map // by reflect.Type

func planOf(t reflect.Type) *plan {
	if p, known := plans.Load(t); known {
		return p.(*plan)
	}
	p := compiler{}.plan(t)
	p.flat = compileFlat(t)
	plans.Store(t, p)
	return p
}

// A compiler has the plans that it has begun, since a type may contain itself.
type compiler map[reflect.Type]*plan

func (c compiler) plan(t reflect.Type) *plan {
	if p := c[t]; p != nil {
		return p
	}
	p := new(plan)
	c[t] = p
	if t.Kind() != reflect.Pointer && decodesItself(t) || t == reflect.TypeFor[json.Number]() || t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 {
		p.decode = byLibrary
		return p
	}
	decode, nilable := c.decoderOf(t)
	p.decode = func(d *decoder, v reflect.Value) bool {
		if d.Peek() != 'n' {
			return decode(d, v)
		}
		if nilable {
			v.SetZero()
		}
		return d.Literal("null")
	}
	return p
}

func (c compiler) decoderOf(t reflect.Type) (_ func(*decoder, reflect.Value) bool, nilable bool) {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return scanning(scanBool), false
	case kind == reflect.String:
		return scanning(scanString), false
	case isSigned(t), isUnsigned(t):
		return decodeInteger, false
	case isScalar(t):
		return scanning(scanFloat), false
	case kind == reflect.Interface:
		return decodeInterface, true
	case kind == reflect.Pointer:
		return c.plan(t.Elem()).behindPointer, true
	case kind == reflect.Slice:
		return c.plan(t.Elem()).inSlice, true
	case kind == reflect.Array:
		return c.plan(t.Elem()).inArray, false
	case kind == reflect.Map:
		return c.plan(t.Elem()).inMap, true
	case kind == reflect.Struct:
		return c.structPlan(t).decode, false
	}
	return byLibrary, false
}

func byLibrary(d *decoder, v reflect.Value) bool {
	text, ok := d.Value()
	if !ok || !v.CanInterface() {
		return false
	}
	d.err = json.Unmarshal(text, v.Addr().Interface())
	return d.err == nil
}

func scanning(scan func(*jsonscan.Scanner, reflect.Value) bool) func(*decoder, reflect.Value) bool {
	return func(d *decoder, v reflect.Value) bool { return scan(&d.Scanner, v) }
}

func scanBool(s *jsonscan.Scanner, v reflect.Value) bool {
	isTrue := s.Literal("true")
	ok := isTrue || s.Literal("false")
	if ok {
		v.SetBool(isTrue)
	}
	return ok
}

func valueOf(s jsonscan.String) string {
	if s.Plain {
		return string(s.Inner())
	}
	var value string
	_ = json.Unmarshal(s.Quoted, &value) // its syntax has been checked
	return value
}

func scanString(s *jsonscan.Scanner, v reflect.Value) bool {
	text, ok := s.String()
	if ok {
		v.SetString(valueOf(text))
	}
	return ok
}

func scanFloat(s *jsonscan.Scanner, v reflect.Value) bool {
	n, ok := s.Number()
	value, err := strconv.ParseFloat(string(n.Text), v.Type().Bits())
	if !ok || err != nil {
		return false
	}
	v.SetFloat(value)
	return true
}

func decodeInteger(d *decoder, v reflect.Value) bool {
	n, ok := d.Number()
	if !ok {
		return false
	}
	if value, isShort := n.Int(); isShort && v.CanInt() && !v.OverflowInt(value) {
		v.SetInt(value)
		return true
	}
	digits := n.Text
	if n.Fraction || n.Exponent || string(digits) == "-0" {
		digits = asInteger(digits)
	}
	if v.CanInt() {
		value, err := strconv.ParseInt(string(digits), 10, v.Type().Bits())
		v.SetInt(value)
		ok = err == nil
	} else {
		value, err := strconv.ParseUint(string(digits), 10, v.Type().Bits())
		v.SetUint(value)
		ok = err == nil
	}
	if !ok {
		d.err = &json.UnmarshalTypeError{Value: "number " + string(n.Text), Type: v.Type(), Offset: int64(d.At)}
	}
	return ok
}

// asInteger returns the digits of a number that is exactly a whole one of 64 bits or so, or nil.
func asInteger(number []byte) []byte {
	// The work of an exact reading grows with the exponent, which these bounds keep small.
	const longest = 64
	rough, err := strconv.ParseFloat(string(number), 64)
	if len(number) > longest || err != nil || rough > 1e20 || rough < -1e20 {
		return nil
	}
	if rough == 0 {
		mantissa, _, _ := bytes.Cut(bytes.ToLower(number), []byte("e"))
		if bytes.ContainsAny(mantissa, "123456789") {
			return nil
		}
		return []byte("0")
	}
	if exact, ok := new(big.Rat).SetString(string(number)); ok && exact.IsInt() {
		return exact.Num().Append(nil, 10)
	}
	return nil
}

func decodeInterface(d *decoder, v reflect.Value) bool {
	if v.NumMethod() > 0 || !v.IsNil() && v.Elem().Kind() == reflect.Pointer {
		return byLibrary(d, v)
	}
	value, ok := d.anyValue()
	if ok {
		v.Set(reflect.ValueOf(value))
	}
	return ok
}

func (d *decoder) anyValue() (value any, ok bool) {
	switch d.Peek() {
	case '{':
		members := map[string]any{}
		return members, d.Object(func(key jsonscan.String) bool {
			members[valueOf(key)], ok = d.anyValue()
			return ok
		})
	case '[':
		items := []any{}
		ok = d.Array(func() bool {
			item, ok := d.anyValue()
			items = append(items, item)
			return ok
		})
		return items, ok
	case '"':
		if s, ok := d.String(); ok {
			return valueOf(s), true
		}
		return nil, false
	case 'n':
		return nil, d.Literal("null")
	case 't':
		return true, d.Literal("true")
	case 'f':
		return false, d.Literal("false")
	}
	return d.anyNumber()
}

func (d *decoder) anyNumber() (any, bool) {
	// exactDigits is how many digits a float64 always holds.
	const exactDigits = 15
	n, ok := d.Number()
	value, err := strconv.ParseFloat(string(n.Text), 64)
	if ok && !n.Fraction && !n.Exponent && len(n.Text) > exactDigits && strconv.FormatFloat(value, 'f', -1, 64) != string(n.Text) {
		return json.Number(n.Text), true
	}
	return value, ok && err == nil
}

func (p *plan) behindPointer(d *decoder, v reflect.Value) bool {
	if v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return p.decode(d, v.Elem())
}

func (p *plan) inSlice(d *decoder, v reflect.Value) bool {
	if v.IsNil() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	v.SetLen(0)
	return d.Array(func() bool {
		at := v.Len()
		v.Grow(1)
		v.SetLen(at + 1)
		return p.decode(d, v.Index(at))
	})
}

func (p *plan) inArray(d *decoder, v reflect.Value) bool {
	count := 0
	ok := d.Array(func() bool {
		if count++; count > v.Len() {
			return d.Skip()
		}
		return p.decode(d, v.Index(count-1))
	})
	for ; count < v.Len(); count++ {
		v.Index(count).SetZero()
	}
	return ok
}

func (p *plan) inMap(d *decoder, v reflect.Value) bool {
	t := v.Type()
	if v.IsNil() {
		v.Set(reflect.MakeMap(t))
	}
	key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	plainKeys := t.Key().Kind() == reflect.String && !decodesItself(t.Key())
	return d.Object(func(name jsonscan.String) bool {
		value.SetZero()
		if plainKeys {
			key.SetString(valueOf(name))
		} else if d.err = decodeKey(name, key); d.err != nil {
			return false
		}
		if !p.decode(d, value) {
			return false
		}
		v.SetMapIndex(key, value)
		return true
	})
}

// decodeKey has the library read a key, as that of a map with one member.
func decodeKey(name jsonscan.String, key reflect.Value) error {
	one := reflect.New(reflect.MapOf(key.Type(), reflect.TypeFor[bool]()))
	err := json.Unmarshal(slices.Concat([]byte("{"), name.Quoted, []byte(":true}")), one.Interface())
	for read := range one.Elem().Seq() {
		key.Set(read)
	}
	return err
}

type structPlan []memberPlan

type memberPlan struct {
	member
	*plan
}

func (c compiler) structPlan(t reflect.Type) (members structPlan) {
	for _, m := range membersOf(t) {
		p := c.plan(m.Type)
		if m.quoted {
			p = quotedPlan(m.Type)
		}
		members = append(members, memberPlan{m, p})
	}
	return members
}

// quotedPlan has the library read a value with the option "string", as a struct with one field.
func quotedPlan(t reflect.Type) *plan {
	holder := reflect.StructOf([]reflect.StructField{{Name: "V", Type: t, Tag: `json:",string"`}})
	return &plan{decode: func(d *decoder, v reflect.Value) bool {
		text, ok := d.Value()
		one := reflect.New(holder)
		one.Elem().Field(0).Set(v)
		ok = ok && json.Unmarshal(slices.Concat([]byte(`{"V":`), text, []byte("}")), one.Interface()) == nil
		v.Set(one.Elem().Field(0))
		return ok
	}}
}

func (members structPlan) decode(d *decoder, v reflect.Value) bool {
	next := 0
	return d.Object(func(key jsonscan.String) bool {
		at := members.find(key, next)
		if at < 0 {
			return d.Skip()
		}
		next = at + 1
		field, ok := Reach(v, members[at].Index)
		if ok && members[at].decode(d, field) {
			return true
		}
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](d.err); ok && mismatch.Field == "" {
			mismatch.Struct, mismatch.Field = v.Type().Name(), members[at].name
		}
		return false
	})
}

// find returns the place of a key's member, or -1. It is likely to be the next one.
func (members structPlan) find(key jsonscan.String, next int) int {
	name := key.Inner()
	if !key.Plain {
		name = []byte(valueOf(key))
	}
	if next < len(members) && members[next].name == string(name) {
		return next
	}
	if at := slices.IndexFunc(members, func(m memberPlan) bool { return m.name == string(name) }); at >= 0 {
		return at
	}
	return slices.IndexFunc(members, func(m memberPlan) bool { return bytes.EqualFold([]byte(m.name), name) })
}

// Reach returns a field that may lie behind embedded pointers, which it makes where they are
// nil. It reports whether it could: a pointer that is not exported cannot be set.
func Reach(v reflect.Value, index []int) (reflect.Value, bool) {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() && !v.CanSet() {
				return v, false
			} else if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, v.CanSet() || v.Kind() == reflect.Struct
}
