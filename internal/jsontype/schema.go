package jsontype

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	integerText  = `^-?(0|[1-9][0-9]*)$`
	unsignedText = `^(0|[1-9][0-9]*)$`
	numberText   = `^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`
)

// Schema describes all that encoding/json makes of a value of t. With decoded, values
// of t are read, so a type that only decodes itself is described by what it may take.
func Schema(t reflect.Type, decoded bool) (*jsonschema.Schema, error) {
	d := deriver{decoded: decoded, open: map[reflect.Type]bool{}, recursive: map[reflect.Type]bool{}, names: map[definition]string{}}
	root, err := d.schemaOf(t, true)
	for i := 0; err == nil && i < len(d.definitions); i++ {
		if root.Defs == nil {
			root.Defs = map[string]*jsonschema.Schema{}
		}
		def := d.definitions[i]
		root.Defs[d.names[def]], err = d.spellOut(def.t, def.nullable, true)
	}
	return root, err
}

// A definition is a type that contains itself, and so stands in $defs.
type definition struct {
	t        reflect.Type
	nullable bool
}

type deriver struct {
	decoded bool
	// open holds the named types that are being spelt out, and recursive those met within themselves.
	open, recursive map[reflect.Type]bool
	definitions     []definition
	names           map[definition]string
}

// schemaOf describes t. The encoder finds the methods of a pointer only if a value is addressable.
func (d *deriver) schemaOf(t reflect.Type, addressable bool) (*jsonschema.Schema, error) {
	nullable := false
	for seen := map[reflect.Type]bool{}; t.Kind() == reflect.Pointer; t = t.Elem() {
		if seen[t] {
			return nil, fmt.Errorf("the pointer %s leads to no value", t)
		}
		seen[t], nullable, addressable = true, true, true
	}
	if d.open[t] || d.recursive[t] {
		d.recursive[t] = true
		return &jsonschema.Schema{Ref: "#/$defs/" + d.define(definition{t, nullable})}, nil
	}
	if t.Name() != "" {
		d.open[t] = true
		defer delete(d.open, t)
	}
	return d.spellOut(t, nullable, addressable)
}

var notInDefinition = regexp.MustCompile(`\[.*|[^A-Za-z0-9_]`)

// define returns the name of a definition. Null is a part of the definition, and not a choice
// beside it, so that an error within the value names its cause.
func (d *deriver) define(def definition) string {
	if name, known := d.names[def]; known {
		return name
	}
	name := notInDefinition.ReplaceAllString(def.t.Name(), "")
	if def.nullable {
		name += "OrNull"
	}
	for _, other := range d.definitions {
		if d.names[other] == name || name == "" {
			name = fmt.Sprint(name, "_", len(d.definitions))
		}
	}
	d.definitions, d.names[def] = append(d.definitions, def), name
	return name
}

func (d *deriver) spellOut(t reflect.Type, nullable, addressable bool) (s *jsonschema.Schema, err error) {
	if s = d.ownForm(t, addressable); s == nil {
		s, err = d.byKind(t, addressable)
	}
	if err == nil && nullable {
		allowNull(s)
	}
	return s, err
}

func allowNull(s *jsonschema.Schema) {
	if s.Type != "" {
		s.Type, s.Types = "", []string{"null", s.Type}
	} else if len(s.Types) > 0 && s.Types[0] != "null" {
		s.Types = append([]string{"null"}, s.Types...)
	}
}

// ownForm returns the schema of a type whose methods decide its JSON, or nil.
func (d *deriver) ownForm(t reflect.Type, addressable bool) *jsonschema.Schema {
	writesText := hasMethods[encoding.TextMarshaler](t)
	switch {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case hasMethods[json.Marshaler](t), d.decoded && hasMethods[json.Unmarshaler](t),
		writesText && !addressable && !t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return new(jsonschema.Schema)
	case writesText, d.decoded && hasMethods[encoding.TextUnmarshaler](t):
		return &jsonschema.Schema{Type: "string"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Types: []string{"null", "number", "string"}, Pattern: numberText}
	}
	return nil
}

func (d *deriver) byKind(t reflect.Type, addressable bool) (s *jsonschema.Schema, err error) {
	switch kind := t.Kind(); {
	case kind == reflect.Interface:
		return new(jsonschema.Schema), nil
	case isScalar(t):
		return scalarSchema(t), nil
	case isBytes(t):
		return &jsonschema.Schema{Types: []string{"null", "string"}, ContentEncoding: "base64"}, nil
	case kind == reflect.Slice:
		s = &jsonschema.Schema{Types: []string{"null", "array"}}
		s.Items, err = d.schemaOf(t.Elem(), true)
	case kind == reflect.Array:
		s = &jsonschema.Schema{Type: "array", MinItems: new(t.Len()), MaxItems: new(t.Len())}
		s.Items, err = d.schemaOf(t.Elem(), addressable)
	case kind == reflect.Map:
		return d.mapSchema(t)
	case kind == reflect.Struct:
		return d.structSchema(t, addressable)
	default:
		err = fmt.Errorf("the type %s has no form in JSON", t)
	}
	return s, err
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 &&
		!hasMethods[json.Marshaler](t.Elem()) && !hasMethods[encoding.TextMarshaler](t.Elem())
}

func isSigned(t reflect.Type) bool   { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Int64 }
func isUnsigned(t reflect.Type) bool { return t.Kind() >= reflect.Uint && t.Kind() <= reflect.Uintptr }

// scalarSchema gives a 64-bit integer no bounds, since many readers would round them.
func scalarSchema(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "integer"}
	wide := t.Kind() == reflect.Int || t.Kind() == reflect.Uint || t.Size() == 8
	switch {
	case t.Kind() == reflect.Bool:
		s.Type = "boolean"
	case t.Kind() == reflect.String:
		s.Type = "string"
	case isUnsigned(t):
		if s.Minimum = new(0.0); !wide {
			s.Maximum = new(math.Exp2(float64(t.Bits())) - 1)
		}
	case !isSigned(t):
		s.Type = "number"
	case !wide:
		half := math.Exp2(float64(t.Bits() - 1))
		s.Minimum, s.Maximum = new(-half), new(half-1)
	}
	return s
}

// quotedSchema describes a scalar that is written within a string.
func quotedSchema(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string", Pattern: numberText}
	switch {
	case t == reflect.TypeFor[json.Number]():
	case t.Kind() == reflect.Bool:
		s.Pattern = `^(true|false)$`
	case t.Kind() == reflect.String:
		s.Pattern = `^".*"$`
	case isSigned(t):
		s.Pattern = integerText
	case isUnsigned(t):
		s.Pattern = unsignedText
	}
	return s
}

func (d *deriver) mapSchema(t reflect.Type) (s *jsonschema.Schema, err error) {
	s = &jsonschema.Schema{Types: []string{"null", "object"}}
	switch key := t.Key(); {
	case key.Kind() == reflect.String, hasMethods[encoding.TextMarshaler](key), hasMethods[encoding.TextUnmarshaler](key),
		key.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
	case isSigned(key), isUnsigned(key):
		s.PropertyNames = &jsonschema.Schema{Pattern: quotedSchema(key).Pattern}
	default:
		return nil, fmt.Errorf("the keys of %s have no form in JSON", t)
	}
	s.AdditionalProperties, err = d.schemaOf(t.Elem(), false)
	return s, err
}

func (d *deriver) structSchema(t reflect.Type, addressable bool) (*jsonschema.Schema, error) {
	s := &jsonschema.Schema{Type: "object", AdditionalProperties: &jsonschema.Schema{Not: new(jsonschema.Schema)}}
	if t.NumField() > 0 {
		s.Properties = map[string]*jsonschema.Schema{}
	}
	for _, m := range membersOf(t) {
		property, err := d.memberSchema(m, addressable)
		if err != nil {
			return nil, fmt.Errorf("the field %s: %w", m.Name, err)
		}
		property.Description = m.Tag.Get("jsonschema")
		s.Properties[m.name], s.PropertyOrder = property, append(s.PropertyOrder, m.name)
		if !m.optional {
			s.Required = append(s.Required, m.name)
		}
	}
	return s, nil
}

func (d *deriver) memberSchema(m member, addressable bool) (*jsonschema.Schema, error) {
	t := m.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !m.quoted || t != reflect.TypeFor[json.Number]() && d.ownForm(t, true) != nil {
		return d.schemaOf(m.Type, addressable)
	}
	s := quotedSchema(t)
	if t != m.Type {
		allowNull(s)
	}
	return s, nil
}
