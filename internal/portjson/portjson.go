// Package portjson maps the values of ports to JSON and back, for callers that
// have no Go types: text is a string, JSON is itself, MessagePack and other
// codecs are converted, and all else is a string in base64.
package portjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

// A Kind is how the values of a media type are written.
type Kind int

// The kinds of media types.
const (
	Bytes Kind = iota
	Text
	JSON
	Coded // has a mesh.Codec other than JSON
	Any
)

// KindOf returns the kind of a port's or a chunk's media type.
func KindOf(mediaType string) Kind {
	base := mediaType
	if base != mesh.TypeText && base != mesh.TypeJSON { // parsing those would be much of the cost of a token
		base, _, _ = mime.ParseMediaType(mediaType)
	}
	switch {
	case base == mesh.TypeAny:
		return Any
	case base == mesh.TypeJSON, strings.HasSuffix(base, "+json"):
		return JSON
	case strings.HasPrefix(base, "text/"):
		return Text
	case base == mesh.TypeBytes:
		return Bytes
	}
	if _, err := mesh.Encode(mediaType, 0); err == nil {
		return Coded
	}
	return Bytes
}

// Chunk returns the value for port that value, which is valid JSON, stands for.
func Chunk(port mesh.Port, value json.RawMessage) (mesh.Chunk, error) {
	value = bytes.TrimSpace(value)
	isString := bytes.HasPrefix(value, []byte(`"`))
	switch kind := KindOf(port.Type); {
	case kind == JSON:
		return mesh.Chunk{Type: port.Type, Data: value}, nil
	case kind == Any && !isString:
		return mesh.Chunk{Type: mesh.TypeJSON, Data: value}, nil
	case kind == Coded:
		var decoded any
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.UseNumber()
		if err := decoder.Decode(&decoded); err != nil {
			return mesh.Chunk{}, err
		}
		return mesh.Encode(port.Type, withNumbers(decoded))
	case !isString:
		return mesh.Chunk{}, fmt.Errorf("a value of %s must be a JSON string, not %.40s", port.Type, value)
	case kind == Bytes:
		chunk := mesh.Chunk{Type: port.Type}
		if json.Unmarshal(value, &chunk.Data) != nil {
			return chunk, fmt.Errorf("a value of %s must be a string in base64, not %.40s", port.Type, value)
		}
		return chunk, nil
	}
	chunk := textFor(port, "")
	chunk.Data = Unquote(value)
	return chunk, nil
}

func textFor(port mesh.Port, text string) mesh.Chunk {
	chunk := mesh.Text(text)
	if KindOf(port.Type) != Any {
		chunk.Type = port.Type
	}
	return chunk
}

// withNumbers keeps integers whole, which float64 would not.
func withNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if integer, err := value.Int64(); err == nil {
			return integer
		}
		float, _ := value.Float64() // infinite if out of range
		return float
	case []any:
		for i := range value {
			value[i] = withNumbers(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = withNumbers(value[key])
		}
	}
	return value
}

// Parse returns the value for port that a person has typed: text and bytes as
// they are, and JSON as JSON, with no need to quote a string.
func Parse(port mesh.Port, text string) (mesh.Chunk, error) {
	if kind := KindOf(port.Type); kind != JSON && kind != Coded {
		return textFor(port, text), nil
	}
	types, value := typesOf(port.JSONSchema), json.RawMessage(text)
	onlyStrings := slices.Equal(slices.DeleteFunc(slices.Clone(types), func(t string) bool { return t == "null" }), []string{"string"})
	if !json.Valid(value) || onlyStrings && !strings.HasPrefix(text, `"`) {
		if len(types) > 0 && !slices.Contains(types, "string") {
			return mesh.Chunk{}, fmt.Errorf("%.40q is not a JSON %s", text, strings.Join(types, " or "))
		}
		if trimmed := strings.TrimSpace(text); !onlyStrings && trimmed != "" && strings.ContainsRune(`{["`, rune(trimmed[0])) {
			return mesh.Chunk{}, errors.Join(fmt.Errorf("%.40q is not valid JSON", text), json.Unmarshal(value, new(any)))
		}
		value, _ = json.Marshal(text)
	}
	return Chunk(port, value)
}

// typesOf returns the types that a JSON Schema allows, or none for any.
func typesOf(jsonSchema json.RawMessage) []string {
	var one struct{ Type string }
	if json.Unmarshal(jsonSchema, &one) == nil && one.Type != "" {
		return []string{one.Type}
	}
	var many struct{ Type []string }
	_ = json.Unmarshal(jsonSchema, &many)
	return many.Type
}

// Value returns a chunk as JSON on one line.
func Value(chunk mesh.Chunk) (json.RawMessage, error) {
	var value any
	switch KindOf(chunk.Type) {
	case JSON:
		value = json.RawMessage(chunk.Data)
	case Text:
		if IsPlainText(chunk) {
			return slices.Concat(quote, chunk.Data, quote), nil
		}
		value = string(chunk.Data)
	case Coded:
		if err := chunk.Decode(&value); err != nil {
			return nil, err
		}
	case Bytes, Any:
		value = append([]byte{}, chunk.Data...)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// IsPlainText reports whether a chunk is text that needs only quotes to be JSON.
func IsPlainText(chunk mesh.Chunk) bool { return isPlain(chunk.Data) && KindOf(chunk.Type) == Text }

func isPlain(text []byte) bool {
	for _, b := range text {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			return false
		}
	}
	return true
}

// Chunks returns the values for port in its member of an object: one value, or
// an array for a streaming port. They may be slices of member.
func Chunks(port mesh.Port, member json.RawMessage) ([]mesh.Chunk, error) {
	if !json.Valid(member) {
		return nil, fmt.Errorf("%.40q is not valid JSON", member)
	}
	values := []json.RawMessage{member}
	if !port.Unary {
		if member = bytes.TrimSpace(member); !bytes.HasPrefix(member, []byte("[")) && string(member) != "null" {
			return nil, fmt.Errorf("a streaming port takes an array, not %.40s", member)
		}
		values = nil
		for item := range Items(member) {
			values = append(values, item)
		}
	}
	chunks := make([]mesh.Chunk, len(values))
	for i, value := range values {
		var err error
		if chunks[i], err = Chunk(port, value); err != nil {
			return nil, err
		}
	}
	return chunks, nil
}
