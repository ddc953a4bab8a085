package mesh

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/jsoncheck"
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
	quick := jsoncheck.Compile(&schema)
	anyText := quick.AcceptsAnyString()
	return func(mediaType string, data []byte) error {
		if mediaType == TypeJSON && quick.Accepts(data) || mediaType == TypeText && anyText {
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
