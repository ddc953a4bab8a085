// Package jsontype is the JSON of Go types, by the rules of encoding/json: the schema
// that describes a type, a decoder that takes what this schema allows, and an encoder.
package jsontype

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A member is a field of a struct, or of one that it embeds, as a member of an object.
type member struct {
	reflect.StructField
	name string
	// tagged says that its tag gives the name, and quoted that it has the option "string".
	tagged, quoted bool
	// optional says that the encoder may leave it out.
	optional bool
}

// membersOf returns the members of a struct in the order of its fields.
func membersOf(t reflect.Type) []member {
	found := gather(nil, t, nil, false, []reflect.Type{t})
	// Of the fields with one name, the least deep wins, and then one that is tagged. A tie hides all.
	rank := func(m member) int {
		if m.tagged {
			return 2 * len(m.Index)
		}
		return 2*len(m.Index) + 1
	}
	var members []member
	for i, m := range found {
		beaten := func(other member) bool { return other.name == m.name && rank(other) <= rank(m) }
		if !slices.ContainsFunc(found[:i], beaten) && !slices.ContainsFunc(found[i+1:], beaten) {
			members = append(members, m)
		}
	}
	return members
}

// gather appends the fields of t, which lies at index, within the types in outer.
func gather(found []member, t reflect.Type, index []int, behindPointer bool, outer []reflect.Type) []member {
	for field := range t.Fields() {
		inner := field.Type
		if inner.Kind() == reflect.Pointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		embedsStruct := field.Anonymous && inner.Kind() == reflect.Struct
		tag := field.Tag.Get("json")
		if tag == "-" || !field.IsExported() && !embedsStruct {
			continue
		}
		name, list, _ := strings.Cut(tag, ",")
		if strings.ContainsFunc(name, isNotInName) {
			name = ""
		}
		field.Index = slices.Concat(index, field.Index)
		if name == "" && embedsStruct {
			if !slices.Contains(outer, inner) {
				found = gather(found, inner, field.Index, behindPointer || inner != field.Type, append(outer, inner))
			}
			continue
		}
		options := strings.Split(list, ",")
		found = append(found, member{
			StructField: field, name: cmp.Or(name, field.Name), tagged: name != "",
			quoted:   slices.Contains(options, "string") && isScalar(inner),
			optional: behindPointer || slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
		})
	}
	return found
}

func isNotInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
}

func isScalar(t reflect.Type) bool {
	return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Float64 || t.Kind() == reflect.String
}

// hasMethods reports whether a pointer to t implements I.
func hasMethods[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func decodesItself(t reflect.Type) bool {
	return hasMethods[json.Unmarshaler](t) || hasMethods[encoding.TextUnmarshaler](t)
}

func hasJSONMethods(t reflect.Type) bool {
	return decodesItself(t) || hasMethods[json.Marshaler](t) || hasMethods[encoding.TextMarshaler](t) || t == reflect.TypeFor[json.Number]()
}
