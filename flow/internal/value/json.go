package value

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON returns v as it travels: compact, in key order, with bytes in base64.
func JSON(v Value) []byte { return appendJSON(nil, v, false) }

// appendJSON writes the form that travels or, if asText, that of [Text].
func appendJSON(out []byte, v Value, asText bool) []byte {
	switch x := v.(type) {
	case nil:
		return append(out, "null"...)
	case int64:
		return strconv.AppendInt(out, x, 10)
	case bool:
		return strconv.AppendBool(out, x)
	case float64:
		if !math.IsNaN(x) && !math.IsInf(x, 0) {
			return append(out, floatText(x)...)
		}
	case *List:
		out = append(out, '[')
		for i, item := range x.Items {
			out = appendJSON(separate(out, i > 0, ',', asText), item, asText)
		}
		return append(out, ']')
	case *Record:
		if x.Tag != "" && !asText {
			return appendJSON(out, withChunkRecords(x), false)
		}
		keys := x.keys
		out = append(out, '{')
		if asText {
			keys = x.SortedKeys()
		}
		for i, key := range keys {
			out = appendQuoted(separate(out, i > 0, ',', asText), key, asText)
			out = appendJSON(separate(out, true, ':', asText), x.Get(key), asText)
		}
		return append(out, '}')
	case Bytes, *Chunk:
		if !asText {
			return append(base64.StdEncoding.AppendEncode(append(out, '"'), []byte(Text(v))), '"')
		}
	}
	return appendQuoted(out, Text(v), asText)
}

func separate(out []byte, needed bool, mark byte, spaced bool) []byte {
	if needed {
		out = append(out, mark)
		if spaced {
			out = append(out, ' ')
		}
	}
	return out
}

func appendQuoted(out []byte, text string, onlyASCII bool) []byte {
	out = append(out, '"')
	for _, r := range text {
		if r >= ' ' && r != '"' && r != '\\' && (r < utf8.RuneSelf || !onlyASCII) {
			out = utf8.AppendRune(out, r)
		} else if at := strings.IndexRune("\"\\\b\f\n\r\t", r); at >= 0 {
			out = append(out, '\\', `"\bfnrt`[at])
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	return append(out, '"')
}

// ParseJSON keeps the order of keys, and integers apart from floats.
func ParseJSON(data []byte) (Value, error) {
	if !json.Valid(data) {
		return nil, Invalidf("a value is not valid JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	walk := jsonWalk{rest: data}
	return walk.value(0)
}

// A jsonWalk builds values from JSON that is known to be valid.
type jsonWalk struct{ rest []byte }

// peek skips to the next token that is not a separator.
func (w *jsonWalk) peek() byte {
	for w.rest[0] <= ' ' || w.rest[0] == ',' || w.rest[0] == ':' {
		w.rest = w.rest[1:]
	}
	return w.rest[0]
}

func (w *jsonWalk) take(size int) (token []byte) {
	token, w.rest = w.rest[:size], w.rest[size:]
	return token
}

func (w *jsonWalk) value(depth int) (Value, error) {
	switch w.peek() {
	case '"':
		return w.text(), nil
	case '[', '{':
		if err := FitsDepth(depth + 1); err != nil {
			return nil, err
		}
		if w.take(1)[0] == '[' {
			return w.list(depth + 1)
		}
		return w.record(depth + 1)
	}
	size := 1
	for size < len(w.rest) && w.rest[size] > ' ' && w.rest[size] != ',' && w.rest[size] != ']' && w.rest[size] != '}' {
		size++
	}
	token := w.take(size)
	switch token[0] {
	case 'n':
		return nil, nil
	case 't', 'f':
		return token[0] == 't', nil
	}
	if n, err := strconv.ParseInt(string(token), 10, 64); err == nil {
		return n, nil
	}
	f, _ := strconv.ParseFloat(string(token), 64) // infinite if out of range
	return f, nil
}

func (w *jsonWalk) list(depth int) (Value, error) {
	list := new(List)
	for w.peek() != ']' {
		item, err := w.value(depth)
		if err == nil {
			err = Fits(list.size)
		}
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
		list.add(item)
	}
	w.take(1)
	return list, nil
}

func (w *jsonWalk) record(depth int) (Value, error) {
	record := new(Record)
	for w.peek() != '}' {
		key := w.text()
		field, err := w.value(depth)
		if err == nil {
			err = Fits(record.size)
		}
		if err != nil {
			return nil, err
		}
		record.Set(key, field)
	}
	w.take(1)
	return record, nil
}

func (w *jsonWalk) text() string {
	end := 1
	for ; w.rest[end] != '"'; end++ {
		if w.rest[end] == '\\' {
			end++
		}
	}
	token := w.take(end + 1)
	if bytes.IndexByte(token, '\\') < 0 {
		return string(token[1:end])
	}
	var text string
	_ = json.Unmarshal(token, &text) // it is valid
	return text
}
