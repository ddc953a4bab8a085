package mesh

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// jsonSchemaOf derives the JSON Schema of a port's values. It is empty for a
// type that allows any value, or that a codec of its own describes.
func jsonSchemaOf(t reflect.Type, fallback reflect.Value, mediaType string) (json.RawMessage, error) {
	if codec := codecFor(mediaType); formOf(t) == formCoded && codec != (jsonCodec{}) && codec != (msgpackCodec{}) {
		return nil, nil
	}
	if formOf(t) == formText {
		t = reflect.TypeFor[string]() // a nil pointer is not sent, so null never is
	}
	finder := overrideFinder{overrides: map[reflect.Type]*jsonschema.Schema{}, open: map[reflect.Type]bool{}}
	finder.visit(t)
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: finder.overrides})
	if err != nil {
		return nil, err
	}
	loosen(schema)
	if fallback.IsValid() {
		if schema.Default, err = json.Marshal(fallback.Interface()); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(schema)
	if string(data) == "true" {
		return nil, err
	}
	return data, err
}

// anyValue stands for the empty schema while the library derives, because it
// would narrow a pointer to an empty schema to null.
const anyValue = "any"

// An overrideFinder finds the types whose JSON is not what the library's
// derivation assumes, so that a schema never refuses what its own type encodes.
type overrideFinder struct {
	overrides map[reflect.Type]*jsonschema.Schema
	open      map[reflect.Type]bool // true while being visited, false after
}

func (f *overrideFinder) visit(t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if open, seen := f.open[t]; seen {
		if open { // recursive: the library cannot describe it
			f.overrides[t] = &jsonschema.Schema{Comment: anyValue}
		}
		return
	}
	f.open[t] = true
	defer func() { f.open[t] = false }()
	if override := overrideFor(t); override != nil {
		f.overrides[t] = override
		return
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		f.visit(t.Elem())
	case reflect.Struct:
		for _, member := range reflect.VisibleFields(t) {
			if member.IsExported() && !member.Anonymous {
				f.visit(member.Type)
			}
		}
	}
}

func overrideFor(t reflect.Type) *jsonschema.Schema {
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()), t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Comment: anyValue}
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case formOf(t) == formBytes:
		return &jsonschema.Schema{Types: []string{"null", "string"}, ContentEncoding: "base64"}
	case t.Kind() == reflect.Map && t.Key().Kind() != reflect.String:
		return &jsonschema.Schema{Types: []string{"null", "object"}}
	case t.Kind() == reflect.Struct:
		for _, member := range reflect.VisibleFields(t) {
			tag := member.Tag.Get("json")
			if strings.Contains(tag, ",string") || member.Anonymous && (tag != "" || member.Type.Kind() != reflect.Struct) {
				return &jsonschema.Schema{Type: "object"}
			}
		}
	}
	return nil
}

// loosen lets maps be null, as a nil map encodes, and empties the stand-ins
// for any value.
func loosen(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if s.Comment == anyValue {
		*s = jsonschema.Schema{Description: s.Description}
	}
	if isMap := s.AdditionalProperties != nil && s.AdditionalProperties.Not == nil; isMap && s.Type == "object" {
		s.Type, s.Types = "", []string{"null", "object"}
	}
	loosen(s.Items)
	loosen(s.AdditionalProperties)
	for _, property := range s.Properties {
		loosen(property)
	}
}
