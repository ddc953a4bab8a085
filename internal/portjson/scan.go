package portjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"unicode/utf8"
)

// The functions of this file read valid JSON in place: they return slices of it,
// and allocate nothing that grows with it.

const space = " \t\r\n"

// Count returns about how many values and member names text has, at any depth.
func Count(text []byte) int {
	count := 1
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = closingQuote(text, at)
		case ',', ':', '[', '{':
			count++
		}
	}
	return count
}

func closingQuote(text []byte, opening int) int {
	at := opening + 1
	for ; at < len(text) && text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return at
}

// Items yields the items of an array. Any other value has none.
func Items(array []byte) iter.Seq[[]byte] { return children(array, '[') }

// Members yields the names and values of an object. Any other value has none.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var name []byte
		for child := range children(object, '{') {
			if name == nil {
				name = child
				continue
			}
			if !yield(string(Unquote(name)), child) {
				return
			}
			name = nil
		}
	}
}

// Member returns the value at a path of names, or nil. Of a repeated name, the last counts.
func Member(value []byte, path ...string) []byte {
	for _, wanted := range path {
		var found []byte
		for name, member := range Members(value) {
			if name == wanted {
				found = member
			}
		}
		value = found
	}
	return value
}

// children yields what stands between the commas and colons of an array or object.
func children(text []byte, opening byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		text := bytes.Trim(text, space)
		if len(text) == 0 || text[0] != opening {
			return
		}
		start, depth := 1, 0
		for at := 1; at < len(text); at++ {
			switch c := text[at]; {
			case c == '"':
				at = closingQuote(text, at)
			case c == '[' || c == '{':
				depth++
			case depth > 0 && (c == ']' || c == '}'):
				depth--
			case depth == 0 && (c == ',' || c == ':' || c == ']' || c == '}'):
				if child := bytes.Trim(text[start:at], space); len(child) > 0 && !yield(child) {
					return
				}
				start = at + 1
			}
		}
	}
}

// Unquote returns the text of a JSON string, which is a slice of it unless it has escapes.
func Unquote(quoted []byte) []byte {
	if len(quoted) >= 2 && bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	var text unquoted
	_ = json.Unmarshal(quoted, &text) // it is valid
	return text
}

// unquoted keeps the decoder's own buffer, of which a string would be a copy.
type unquoted []byte

func (u *unquoted) UnmarshalText(text []byte) error {
	*u = text
	return nil
}
