// Package builtin holds the functions, types, formats and patterns of Flow.
package builtin

import (
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// Args are the arguments of a function. Missing ones are null.
type Args []value.Value

func (a Args) at(i int) value.Value {
	if i < len(a) {
		return a[i]
	}
	return nil
}

func (a Args) text(i int) string { return value.Text(a.at(i)) }

// A Function computes a value from its arguments.
type Function func(Args) (value.Value, error)

// Functions are all the functions, by name. A new one needs only a row here.
var Functions = map[string]Function{
	"text":         unary(value.Text),
	"number":       unary(value.Number),
	"bool":         unary(value.Truth),
	"duration":     unary(value.Duration),
	"time":         unary(value.Time),
	"len":          unary(func(v value.Value) int64 { return int64(value.Len(v)) }),
	"lower":        shiftCase('A', 'a'),
	"upper":        shiftCase('a', 'A'),
	"trim":         total(func(a Args) string { return strings.Trim(a.text(0), value.Blanks) }),
	"keys":         unary(keys),
	"values":       unary(values),
	"get":          total(get),
	"default":      total(orDefault),
	"join":         func(a Args) (value.Value, error) { return Join(a.at(0), a.text(1)) },
	"split":        split,
	"merge":        total(merge),
	"contains":     total(func(a Args) bool { return value.Contains(a.at(0), a.at(1)) }),
	"starts-with":  affix(strings.HasPrefix),
	"ends-with":    affix(strings.HasSuffix),
	"replace":      replace,
	"slice":        total(slice),
	"b64encode":    encode64(base64.StdEncoding),
	"b64urlencode": encode64(base64.RawURLEncoding),
	"b64decode":    decode64(base64.RawStdEncoding),
	"b64urldecode": decode64(base64.RawURLEncoding),
	"now":          total(func(Args) time.Time { return time.Now().UTC() }),
	"seconds":      unary(func(v value.Value) float64 { return value.Float(value.Duration(v)) }),
	"to_chunk":     toChunk,
	"from_chunk":   fromChunk,
	"strformat":    func(a Args) (value.Value, error) { return Format(a.text(0), a[min(1, len(a)):]) },
	"match":        match,
}

// total adapts a function that cannot fail.
func total[T value.Value](f func(Args) T) Function {
	return func(a Args) (value.Value, error) { return f(a), nil }
}

func unary[T value.Value](f func(value.Value) T) Function {
	return func(a Args) (value.Value, error) { return f(a.at(0)), nil }
}

// shiftCase maps the ASCII letters that begin at from to those that begin at to.
func shiftCase(from, to byte) Function {
	return total(func(a Args) string {
		text := []byte(a.text(0))
		for i, c := range text {
			if c-from < 26 {
				text[i] = c - from + to
			}
		}
		return string(text)
	})
}

func texts(items []string) *value.List {
	list := make([]value.Value, len(items))
	for i, item := range items {
		list[i] = item
	}
	return value.NewList(list...)
}

func keys(v value.Value) *value.List {
	if record, ok := v.(*value.Record); ok {
		return texts(record.SortedKeys())
	}
	return value.NewList()
}

func values(v value.Value) *value.List {
	if list, ok := v.(*value.List); ok {
		return list
	}
	items := keys(v).Items
	for i, key := range items {
		items[i] = value.Lookup(v, key)
	}
	return value.NewList(items...)
}

func get(a Args) value.Value {
	if found := value.Lookup(a.at(0), a.at(1)); found != nil {
		return found
	}
	return a.at(2)
}

func orDefault(a Args) value.Value {
	switch v := a.at(0).(type) {
	case nil, string, value.Bytes, *value.List, *value.Record:
		if !value.Truth(v) {
			return a.at(1)
		}
	}
	return a.at(0)
}

// Join joins the texts of a list's items. Any other value gives its text.
func Join(v value.Value, separator string) (value.Value, error) {
	list, ok := v.(*value.List)
	if !ok {
		return value.Text(v), nil
	}
	if err := value.Fits(len(separator) * len(list.Items)); err != nil {
		return nil, err
	}
	parts := make([]string, len(list.Items))
	for i, item := range list.Items {
		parts[i] = value.Text(item)
	}
	return strings.Join(parts, separator), nil
}

func split(a Args) (value.Value, error) {
	pieces := strings.SplitSeq(a.text(0), a.text(1))
	if !value.Truth(a.at(1)) {
		pieces = strings.FieldsFuncSeq(a.text(0), func(r rune) bool { return strings.ContainsRune(value.Blanks, r) })
	}
	var items []value.Value
	for piece := range pieces {
		if err := value.FitsItems(len(items)); err != nil {
			return nil, err
		}
		items = append(items, strings.Clone(piece))
	}
	return value.NewList(items...), nil
}

func merge(a Args) *value.Record {
	merged := new(value.Record)
	for _, record := range a {
		merged.Merge(record)
	}
	return merged
}

func affix(has func(text, part string) bool) Function {
	return total(func(a Args) bool {
		text := a.text(0)
		return slices.ContainsFunc(asList(a.at(1)), func(part value.Value) bool { return has(text, value.Text(part)) })
	})
}

// asList returns a list's items, or any other value as the only item.
func asList(v value.Value) []value.Value {
	if list, ok := v.(*value.List); ok {
		return list.Items
	}
	return []value.Value{v}
}

func replace(a Args) (value.Value, error) {
	text, old, with := a.text(0), a.text(1), a.text(2)
	if old == "" {
		return text, nil
	}
	if err := value.Fits(len(text) + strings.Count(text, old)*(len(with)-len(old))); err != nil {
		return nil, err
	}
	return strings.ReplaceAll(text, old, with), nil
}

func slice(a Args) value.Value {
	to := int64(math.MaxInt64)
	if a.at(2) != nil {
		to = value.Integer(a.at(2))
	}
	return value.Slice(a.at(0), value.Integer(a.at(1)), to)
}

func encode64(encoding *base64.Encoding) Function {
	return total(func(a Args) string { return encoding.EncodeToString([]byte(a.text(0))) })
}

func decode64(encoding *base64.Encoding) Function {
	return func(a Args) (value.Value, error) {
		data, err := encoding.DecodeString(strings.TrimRight(a.text(0), "=\r\n"))
		if err != nil {
			return nil, value.Invalidf("%.40q is not base64: %w", a.text(0), err)
		}
		return value.Bytes(data), nil
	}
}

func toChunk(a Args) (value.Value, error) {
	chunk, err := value.Encode(a.at(0), cmp.Or(a.text(1), mesh.TypeJSON))
	chunk.Type = cmp.Or(a.text(1), chunk.Type)
	return (*value.Chunk)(&chunk), err
}

func fromChunk(a Args) (value.Value, error) {
	if chunk, ok := a.at(0).(*value.Chunk); ok {
		return value.Decode((*value.Encoded)(chunk))
	}
	return a.at(0), nil
}

func match(a Args) (value.Value, error) {
	pattern, err := CompilePattern(a.text(0))
	if err != nil {
		return nil, err
	}
	return pattern.Match(a.text(1))
}

// Glob reports whether text matches pattern, in which only "*" is special.
// Case is ignored.
func Glob(pattern, text string) bool {
	parts := strings.Split(strings.ToLower(pattern), "*")
	text, ok := strings.CutPrefix(strings.ToLower(text), parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for i := 1; ok && i < len(parts)-1; i++ {
		_, text, ok = strings.Cut(text, parts[i])
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
