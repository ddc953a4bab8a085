package builtin

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A Kind is what a type is, whatever its spelling.
type Kind int

// The kinds of types.
const (
	Any Kind = iota
	String
	Number
	Integer
	Bool
	Duration
	Time
	Bytes
	List
	Object
	Structure
	Media
	Tag
)

// TypeNames are the built-in types, with the most parameters that each takes.
var TypeNames = map[string]struct {
	Kind   Kind
	Params int
}{
	"string": {String, 0}, "text": {String, 0}, "number": {Number, 0}, "integer": {Integer, 0}, "int": {Integer, 0},
	"bool": {Bool, 0}, "boolean": {Bool, 0}, "duration": {Duration, 0}, "time": {Time, 0}, "bytes": {Bytes, 0},
	"any": {Any, 0}, "list": {List, 1}, "array": {List, 1}, "object": {Object, 2}, "json": {Any, 2},
}

// A Type is that of a port, a field or a cast.
type Type struct {
	Kind   Kind
	Name   string
	Item   *Type // of a list, if it is stated
	Struct *Struct
}

// A Struct is a declared record type.
type Struct struct {
	Name, Description string
	Fields            []*Field
}

// A Field is one field of a struct, with its limits.
type Field struct {
	Name, Description string
	Type              *Type
	Required, Unique  bool
	Default           value.Value
	Low, High         value.Value // nil if open
	OneOf             []value.Value
	Pattern           string
	Matches           func(string) bool
}

// Cast is "v as t".
func (t *Type) Cast(v value.Value) (value.Value, error) { return t.cast(v, 0) }

func (t *Type) cast(v value.Value, depth int) (value.Value, error) {
	switch t.Kind {
	case String:
		return value.Text(v), nil
	case Number:
		return value.Number(v), nil
	case Integer:
		return value.Integer(v), nil
	case Bool:
		return value.Truth(v), nil
	case Duration:
		return value.Duration(v), nil
	case Time:
		return value.Time(v), nil
	case Bytes:
		return value.Bytes(value.Text(v)), nil
	case List:
		return t.castList(v, depth)
	case Structure:
		return t.Struct.validate(v, depth+1)
	case Tag:
		return value.Tagged(v, t.Name)
	}
	return v, nil
}

func (t *Type) castList(v value.Value, depth int) (_ value.Value, err error) {
	items, size := slices.Clone(asList(v)), 0
	for i := 0; t.Item != nil && i < len(items); i++ {
		if items[i], err = t.Item.cast(items[i], depth); err != nil {
			return nil, err
		}
		size += value.Size(items[i])
		if err := value.Fits(size); err != nil {
			return nil, err
		}
	}
	return value.NewList(items...), nil
}

func (s *Struct) validate(v value.Value, depth int) (value.Value, error) {
	from, ok := v.(*value.Record)
	if !ok {
		return nil, value.Invalidf("a %s is made from a record, not from %s", s.Name, value.Kind(v))
	}
	if err := value.FitsDepth(depth); err != nil { // a default can contain itself
		return nil, err
	}
	record := new(value.Record)
	for _, field := range s.Fields {
		given := from.Get(field.Name)
		if given == nil {
			given = field.Default
		}
		if given == nil && field.Required {
			return nil, value.Invalidf("%s.%s is required", s.Name, field.Name)
		} else if given == nil {
			continue
		}
		cast, err := field.Type.cast(given, depth)
		if err != nil {
			return nil, err
		}
		if problem := field.violation(cast); problem != "" {
			return nil, value.Invalidf("%s.%s is %.80q, which %s", s.Name, field.Name, value.Text(cast), problem)
		}
		if _, err := value.Bounded(record.Set(field.Name, cast)); err != nil {
			return nil, err
		}
	}
	return record, nil
}

// HasLength reports whether a range on the type bounds a length.
func (t *Type) HasLength() bool {
	return slices.Contains([]Kind{String, Bytes, List, Object}, t.Kind)
}

func (f *Field) violation(v value.Value) string {
	measure, what := v, "is"
	if f.Type.HasLength() {
		measure, what = int64(value.Len(v)), "has a length"
	}
	switch {
	case f.OneOf != nil && !slices.ContainsFunc(f.OneOf, func(choice value.Value) bool { return value.Equal(choice, v) }):
		return fmt.Sprintf("is not one of %.200s", value.Text(value.NewList(f.OneOf...)))
	case f.Matches != nil && !f.Matches(value.Text(v)):
		return fmt.Sprintf("does not match %q", f.Pattern)
	case f.Low != nil && value.Compare(measure, f.Low) < 0, f.High != nil && value.Compare(measure, f.High) > 0:
		return fmt.Sprintf("%s outside %s..%s", what, value.Text(f.Low), value.Text(f.High))
	case f.Unique && hasRepeats(asList(v)):
		return "has an item twice"
	}
	return ""
}

func hasRepeats(items []value.Value) bool {
	seen := map[string][]value.Value{}
	for _, item := range items {
		key := string(appendDigest(nil, item))
		if slices.ContainsFunc(seen[key], func(other value.Value) bool { return value.Equal(item, other) }) {
			return true
		}
		seen[key] = append(seen[key], item)
	}
	return false
}

// appendDigest writes a text that equal values share.
func appendDigest(out []byte, v value.Value) []byte {
	switch x := v.(type) {
	case bool, int64, float64:
		return fmt.Append(out, value.Float(v)+0, ",")
	case *value.Record:
		return appendDigest(appendDigest(out, keys(x)), values(x))
	case *value.List:
		for _, item := range x.Items {
			out = appendDigest(out, item)
		}
		return append(out, ';')
	}
	return append(append(out, value.Text(v)...), ',')
}

// Regexp compiles an ECMAScript expression. It runs in linear time unless it
// needs backtracking, and then a search that takes a second does not match.
func Regexp(source string) (func(string) bool, error) {
	if linear, err := regexp.Compile(source); err == nil {
		return linear.MatchString, nil
	}
	backtracking, err := regexp2.Compile(source, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	backtracking.MatchTimeout = time.Second
	return func(text string) bool {
		found, _ := backtracking.MatchString(text)
		return found
	}, nil
}
