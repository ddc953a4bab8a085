// Package object edits JSON objects without decoding their values, so that the
// order of fields and the digits of numbers stay as they were written.
package object

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// Null is the JSON null.
const Null = "null"

// A Field is a name and the JSON text of its value.
type Field struct{ Name, Value string }

// An Object is fields in order. Its methods leave it unchanged.
type Object []Field

// Is reports whether valid JSON is an object.
func Is(value string) bool { return gjson.Parse(value).IsObject() }

// Parse returns the fields of valid JSON, and none if that is not an object.
func Parse(value string) (o Object) {
	if parsed := gjson.Parse(value); parsed.IsObject() {
		for name, member := range parsed.ForEach {
			o = append(o, Field{name.Str, member.Raw})
		}
	}
	return o
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return `"` + text + `"`
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

// escapes matches a backslash that stands for itself, or a run of \u escapes.
var escapes = regexp.MustCompile(`\\\\|(\\u[[:xdigit:]]{4})+`)

// Readable returns valid JSON with the letters and signs for which it has \u escapes.
func Readable(value string) string {
	return escapes.ReplaceAllStringFunc(value, func(escaped string) string {
		text := gjson.Parse(`"` + escaped + `"`).Str
		if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) || r == '"' || r == '\\' }) {
			return escaped
		}
		return text
	})
}

// String returns the object as JSON.
func (o Object) String() string {
	text := []byte{'{'}
	for i, field := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, Quote(field.Name)...), ':'), field.Value...)
	}
	return string(append(text, '}'))
}

func (o Object) index(name string) int {
	return slices.IndexFunc(o, func(field Field) bool { return field.Name == name })
}

// match is index for a name that a person typed, whose letter case counts only
// between fields that differ in nothing else.
func (o Object) match(name string) int {
	if i := o.index(name); i >= 0 {
		return i
	}
	return slices.IndexFunc(o, func(field Field) bool { return strings.EqualFold(field.Name, name) })
}

// Get returns the value of a field, or "" if there is none.
func (o Object) Get(name string) string {
	if i := o.index(name); i >= 0 {
		return o[i].Value
	}
	return ""
}

// With returns o with a field replaced or added.
func (o Object) With(name, value string) Object {
	i := o.index(name)
	if i < 0 {
		return append(slices.Clip(o), Field{name, value})
	}
	o = slices.Clone(o)
	o[i].Value = value
	return o
}

// Find is Get for a path such as "a.b", in any letter case. A name that has a
// dot itself comes first.
func (o Object) Find(path string) string {
	if i := o.match(path); i >= 0 {
		return o[i].Value
	}
	if first, rest, nested := strings.Cut(path, "."); nested {
		return Parse(o.Find(first)).Find(rest)
	}
	return ""
}

// WithPath is With for a path, which it reads as Find does on like.
func (o Object) WithPath(path, value string, like Object) Object {
	first, rest, nested := strings.Cut(path, ".")
	if !nested || like.match(path) >= 0 {
		return o.With(path, value)
	}
	return o.With(first, Parse(o.Get(first)).WithPath(rest, value, Parse(like.Find(first))).String())
}

// Without returns o less the field at a path.
func (o Object) Without(path string) Object {
	if i := o.match(path); i >= 0 {
		return slices.Delete(slices.Clone(o), i, i+1)
	}
	first, rest, nested := strings.Cut(path, ".")
	if i := o.match(first); nested && i >= 0 && Is(o[i].Value) {
		return o.With(o[i].Name, Parse(o[i].Value).Without(rest).String())
	}
	return o
}

// Names returns the names of the fields.
func (o Object) Names() []string {
	names := make([]string, len(o))
	for i, field := range o {
		names[i] = field.Name
	}
	return names
}
