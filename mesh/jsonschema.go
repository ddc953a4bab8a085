package mesh

import (
	"encoding/json"
	"reflect"

	"github.com/actionmesh/actionmesh/internal/jsontype"
)

// jsonSchemaOf derives the JSON Schema of a port's values, which for an input are decoded.
// It is empty for a type that allows any value, or that a codec of its own describes.
func jsonSchemaOf(t reflect.Type, fallback reflect.Value, mediaType string, input bool) (json.RawMessage, error) {
	if codec := codecFor(mediaType); formOf(t) == formCoded && codec != (jsonCodec{}) && codec != (msgpackCodec{}) {
		return nil, nil
	}
	if formOf(t) == formText {
		t = reflect.TypeFor[string]() // a nil pointer is not sent, so null never is
	}
	schema, err := jsontype.Schema(t, input)
	if err != nil {
		return nil, err
	}
	if fallback.IsValid() {
		if schema.Default, err = json.Marshal(fallback.Interface()); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(schema)
	if string(data) == "true" {
		return nil, err
	}
	return data, err
}
