package mcpapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// wrapper is the field for a result that is not an object, which older clients need.
const wrapper = "result"

// A shape says how an action's outputs become a tool's result.
type shape struct {
	// structured is the action without its image and audio outputs.
	structured *mesh.Schema
	fields     []mesh.Port
	wrapped    bool
}

func shapeOf(schema *mesh.Schema) shape {
	rest := *schema
	rest.Outputs = slices.DeleteFunc(slices.Clone(schema.Outputs), func(port mesh.Port) bool { return isMedia(port.Type) })
	s := shape{structured: &rest, fields: door.ResultFields(&rest)}
	if len(s.fields) == 1 && s.fields[0].Name == door.WholeResult {
		s.wrapped = !isAlwaysObject(rest.Outputs, schema)
		if s.wrapped {
			s.fields[0].Name = wrapper
		}
	}
	return s
}

// isAlwaysObject reports it of the output that is the whole result.
func isAlwaysObject(outputs []mesh.Port, schema *mesh.Schema) bool {
	return slices.ContainsFunc(outputs, func(port mesh.Port) bool {
		var value struct{ Type string }
		return door.FieldOf(schema, port.Name) == door.WholeResult && port.Unary && port.Required &&
			json.Unmarshal(port.JSONSchema, &value) == nil && value.Type == "object"
	})
}

func isMedia(mediaType string) bool { return isImage(mediaType) || isAudio(mediaType) }
func isImage(mediaType string) bool { return strings.HasPrefix(mediaType, "image/") }
func isAudio(mediaType string) bool { return strings.HasPrefix(mediaType, "audio/") }

// outputSchema returns nil for a tool with no structured content.
func (s shape) outputSchema() json.RawMessage {
	switch {
	case len(s.fields) == 0:
		return nil
	case s.wrapped:
		return portjson.ObjectSchema(s.fields)
	}
	return door.ResultSchema(s.structured)
}

// content returns a result as structured content, and as text.
func (s shape) content(result json.RawMessage) (structured json.RawMessage, text string) {
	text = string(result)
	switch {
	case !s.wrapped:
		return result, text
	case text == "null":
		return json.RawMessage("{}"), text
	}
	_ = json.Unmarshal(result, &text) // a string loses its quotes
	return wrap(result), text
}

func wrap(result json.RawMessage) json.RawMessage {
	return json.RawMessage(`{"` + wrapper + `":` + string(result) + `}`)
}
