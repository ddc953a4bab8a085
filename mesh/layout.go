package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A role is what a field of a typed input or output stands for.
type role uint8

const (
	unary role = iota
	streamIn
	streamOut
	header
)

// A layout maps the fields of a contract's types to the ports of its schema.
type layout struct {
	in, out []field
	streams bool
	// validates says that the input type is a struct of ports with a Validate method.
	validates bool
}

type field struct {
	index     []int // empty for the whole value
	role      role
	name      string
	port      int // in the schema's inputs or outputs
	form      form
	mediaType string
	required  bool
	omitZero  bool
	// validates says that its values have a Validate method.
	validates bool
	// fallback is the text of the default tag.
	fallback *string
}

// derive works out the layout and the schema of a contract.
func derive(name string, in, out reflect.Type) (*layout, *Schema, error) {
	l, schema := &layout{validates: hasPorts(in) && canValidate(in)}, &Schema{Name: name}
	for _, side := range []struct {
		t      reflect.Type
		fields *[]field
		output bool
	}{{in, &l.in, false}, {out, &l.out, true}} {
		members, err := membersOf(side.t, side.output)
		if err != nil {
			return nil, nil, err
		}
		for _, member := range members {
			f, err := addField(schema, member, side.output, isBehindPointer(side.t, member.Index))
			if err != nil {
				return nil, nil, fmt.Errorf("%s of %s: %w", member.Name, side.t, err)
			}
			l.streams = l.streams || f.role == streamIn || f.role == streamOut
			*side.fields = append(*side.fields, f)
		}
	}
	return l, schema, nil
}

// membersOf lists the fields of t that are ports or headers, those of embedded
// structs included. A type that is one value gets one made-up field.
func membersOf(t reflect.Type, output bool, outer ...reflect.Type) ([]reflect.StructField, error) {
	if stream, isStream := asStream(t); isStream || !hasPorts(t) {
		name := "input"
		if isStream {
			_, output = stream.stream()
		}
		if output {
			name = "output"
		}
		return []reflect.StructField{{Name: name, Type: t}}, nil
	}
	var members []reflect.StructField
	outer = append(outer, t)
	for member := range t.Fields() {
		_, isStream := asStream(member.Type)
		switch {
		case member.Tag.Get("json") == "-" && member.Tag.Get("header") == "":
		case member.Anonymous && member.Tag == "" && member.Type.Kind() == reflect.Pointer && hasPorts(member.Type.Elem()):
			inner, err := membersBehind(member, output, outer)
			if err != nil {
				return nil, fmt.Errorf("%s embeds %s, %w", t, member.Type, err)
			}
			members = append(members, inner...)
		case member.Anonymous && member.Tag == "" && !isStream && hasPorts(member.Type):
			inner, err := membersOf(member.Type, output, outer...)
			if err != nil {
				return nil, err
			}
			for _, promoted := range inner {
				promoted.Index = slices.Concat(member.Index, promoted.Index)
				members = append(members, promoted)
			}
		case member.IsExported():
			members = append(members, member)
		case isStream:
			return nil, fmt.Errorf("the stream field %s of %s must be exported", member.Name, t)
		}
	}
	return members, nil
}

// membersBehind is membersOf for an embedded pointer, within the types in outer.
func membersBehind(pointer reflect.StructField, output bool, outer []reflect.Type) ([]reflect.StructField, error) {
	t := pointer.Type.Elem()
	if _, isStream := asStream(t); isStream || containsStream(t) || !pointer.IsExported() || slices.Contains(outer, t) {
		return nil, errors.New("which must be exported, have no stream, and not embed itself; embed the struct, and not a pointer")
	}
	members, err := membersOf(t, output, outer...)
	for i := range members {
		members[i].Index = slices.Concat(pointer.Index, members[i].Index)
	}
	return members, err
}

// isBehindPointer reports whether the field at index is one of a struct that t embeds by a pointer.
func isBehindPointer(t reflect.Type, index []int) bool {
	for depth := 1; depth < len(index); depth++ {
		if t.FieldByIndex(index[:depth]).Type.Kind() == reflect.Pointer {
			return true
		}
	}
	return false
}

// hasPorts reports whether the fields of t are ports, or t is one value.
func hasPorts(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && formOf(t) != formChunk && !marshalsItself(t)
}

// asStream tells a Reader or a Writer from a struct that merely embeds one.
func asStream(t reflect.Type) (streamField, bool) {
	stream, ok := reflect.New(t).Interface().(streamField)
	return stream, ok && t.PkgPath() == reflect.TypeFor[Chunk]().PkgPath()
}

// addField declares the port or header of member in schema.
func addField(schema *Schema, member reflect.StructField, output, behindPointer bool) (field, error) {
	name, flags, _ := strings.Cut(member.Tag.Get("json"), ",")
	f := field{index: member.Index, name: cmp.Or(name, member.Name)}
	valueType := member.Type
	if text, ok := member.Tag.Lookup("default"); ok {
		f.fallback = &text
	}
	f.omitZero = f.fallback != nil || valueType.Kind() == reflect.Pointer ||
		slices.ContainsFunc(strings.Split(flags, ","), func(flag string) bool { return flag == "omitempty" || flag == "omitzero" })
	f.required = !f.omitZero && !behindPointer
	headerName, isHeader := member.Tag.Lookup("header")
	if stream, ok := asStream(valueType); ok {
		if output || isHeader || f.fallback != nil {
			return f, errors.New("a stream must be a field of the input type, with no header or default tag")
		}
		f.role, f.required = streamIn, false
		if valueType, output = stream.stream(); output {
			f.role = streamOut
		}
	} else if valueType.Kind() == reflect.Pointer {
		if _, ok := asStream(valueType.Elem()); ok || containsStream(valueType.Elem()) {
			return f, errors.New("a stream, or a struct with streams, cannot be behind a pointer")
		}
	}
	if containsStream(valueType) {
		return f, errors.New("a stream must be a field of the input type itself")
	}
	f.form, f.validates = formOf(valueType), !output && canValidate(valueType)
	f.mediaType = cmp.Or(member.Tag.Get("mime"), f.form.mediaType())
	fallback, err := f.checkDefault(valueType)
	if err != nil {
		return f, err
	}
	if isHeader {
		if output {
			return f, errors.New("only the input type can have headers")
		}
		f.role, f.name = header, strings.ToLower(headerName)
		schema.Headers = append(schema.Headers, Header{f.name, member.Tag.Get("jsonschema"), f.fallback, f.required})
		return f, nil
	}
	port := Port{Name: f.name, Type: f.mediaType, Description: member.Tag.Get("jsonschema"), Required: f.required, Unary: f.role == unary}
	if f.form == formCoded || f.form == formText {
		if port.JSONSchema, err = jsonSchemaOf(valueType, fallback, f.mediaType, !output); err != nil {
			return f, err
		}
	}
	ports := &schema.Inputs
	if output {
		ports = &schema.Outputs
	}
	f.port, *ports = len(*ports), append(*ports, port)
	return f, nil
}

func containsStream(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for member := range t.Fields() {
			if _, ok := asStream(member.Type); ok {
				return true
			}
		}
	}
	return false
}

// checkDefault returns the field's default, which is invalid if it has none.
func (f *field) checkDefault(t reflect.Type) (reflect.Value, error) {
	if f.fallback == nil {
		return reflect.Value{}, nil
	}
	value := reflect.New(t).Elem()
	if err := parseText(*f.fallback, value); err != nil {
		return value, fmt.Errorf("the default %q: %w", *f.fallback, err)
	}
	return value, nil
}
