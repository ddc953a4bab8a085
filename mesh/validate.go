package mesh

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// newValidator returns a check of values against the port's JSON Schema, or nil
// if there is nothing to check. Its errors have the given code.
func newValidator(action, kind string, port *Port, code Code) (func(mediaType string, data []byte) error, error) {
	if len(port.JSONSchema) == 0 || allowsAnything(port.JSONSchema) {
		return nil, nil
	}
	var schema jsonschema.Schema
	err := json.Unmarshal(port.JSONSchema, &schema)
	var resolved *jsonschema.Resolved
	if err == nil {
		resolved, err = schema.Resolve(nil)
	}
	if err != nil {
		return nil, refusef(InvalidArgument, "action %q: the JSON Schema of %s %q: %w", action, kind, port.Name, err)
	}
	plain := plainType(schema)
	return func(mediaType string, data []byte) error {
		if obviouslyValid(plain, mediaType, data) {
			return nil
		}
		value, known, err := jsonValue(mediaType, data)
		if known && err == nil {
			err = resolved.Validate(value)
		}
		if err != nil {
			return errorf(code, "%s %q of action %q: %s", kind, port.Name, action, explain(err))
		}
		return nil
	}, nil
}

// allowsAnything is true of {"anyOf": [hint, {}]}, which only advises clients.
func allowsAnything(schema json.RawMessage) bool {
	var keywords map[string][]json.RawMessage
	return json.Unmarshal(schema, &keywords) == nil && len(keywords) == 1 &&
		slices.ContainsFunc(keywords["anyOf"], func(choice json.RawMessage) bool { return string(choice) == "{}" })
}

// plainType returns the type of a schema that demands nothing but that type.
func plainType(schema jsonschema.Schema) string {
	plain := schema.Type
	schema.Type, schema.Title, schema.Description, schema.Default = "", "", "", nil
	if !reflect.ValueOf(schema).IsZero() {
		return ""
	}
	return plain
}

// obviouslyValid spares the common scalars the cost of the full validator.
func obviouslyValid(plain, mediaType string, data []byte) bool {
	if mediaType != TypeJSON || len(data) == 0 {
		return plain == "string" && mediaType == TypeText
	}
	numeric := data[0] == '-' || data[0] >= '0' && data[0] <= '9'
	switch plain {
	case "integer":
		return numeric && !bytes.ContainsAny(data, ".eE") && json.Valid(data)
	case "number":
		return numeric && json.Valid(data)
	case "boolean":
		return string(data) == "true" || string(data) == "false"
	}
	return false
}

// jsonValue returns a chunk's value as JSON would decode it. known is false
// for data that has no such form, such as audio.
func jsonValue(mediaType string, data []byte) (value any, known bool, err error) {
	switch codec := codecFor(mediaType); codec {
	case nil:
		return string(data), strings.HasPrefix(mediaType, "text/"), nil
	case jsonCodec{}:
	default:
		if err := codec.Unmarshal(data, &value); err != nil {
			return nil, false, nil //nolint:nilerr // not every codec decodes without a Go type
		}
		if data, err = json.Marshal(value); err != nil {
			return nil, false, nil //nolint:nilerr // NaN and the like are not JSON's to judge
		}
		value = nil
	}
	err = json.Unmarshal(data, &value)
	return value, true, err
}
