package portjson

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

// An object is a JSON Schema, or a part of one, with every keyword kept.
type object = map[string]any

func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // what is not JSON is nil
	return value
}

func encode(value any) json.RawMessage {
	text, _ := json.Marshal(value) // it came from JSON
	return text
}

// ObjectSchema returns the JSON Schema of an object with a member for each port,
// as [Chunks] reads it, and no others.
func ObjectSchema(ports []mesh.Port) json.RawMessage {
	properties, required := object{}, []string{}
	root := object{"type": "object", "properties": properties, "additionalProperties": false}
	for _, port := range ports {
		if properties[port.Name] = member(root, "#/properties/"+pointerEscapes.Replace(port.Name), port); port.Required {
			required = append(required, port.Name)
		}
	}
	if len(required) > 0 {
		root["required"] = required
	}
	return encode(root)
}

// MemberSchema returns the JSON Schema of one port's member by itself.
func MemberSchema(port mesh.Port) json.RawMessage {
	root := object{}
	maps.Copy(root, member(root, "#", port))
	return encode(root)
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// member returns the schema of port's member, which is to stand at place in root.
func member(root object, place string, port mesh.Port) object {
	value := valueSchema(port)
	schema := value
	if !port.Unary {
		schema, place = object{"type": "array", "items": value}, place+"/items"
	}
	if port.Description != "" {
		schema["description"] = port.Description
	}
	embed(root, place, value)
	return schema
}

func valueSchema(port mesh.Port) object {
	schema, _ := decode(port.JSONSchema).(object)
	kind := KindOf(port.Type)
	if kind == Bytes {
		return object{"type": "string", "contentEncoding": "base64", "contentMediaType": port.Type}
	}
	if schema == nil {
		schema = object{}
	}
	if kind == Text {
		schema["type"] = "string"
	}
	return schema
}

// embed makes schema, which was a root, fit at place in root. Its dialect and
// definitions move to root, where clients look for them, and its references follow.
func embed(root object, place string, schema object) {
	if dialect, ok := schema["$schema"]; ok {
		root["$schema"] = dialect
	}
	own, _ := schema["$defs"].(object)
	shared, _ := root["$defs"].(object)
	hoist := len(own) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(own)), func(name string) bool { return shared[name] != nil })
	rebase(schema, func(ref string) string {
		if hoist && strings.HasPrefix(ref, "#/$defs/") {
			return ref
		}
		return place + ref[1:]
	})
	if hoist {
		maps.Copy(own, shared)
		root["$defs"] = own
		delete(schema, "$defs")
	}
	delete(schema, "$schema")
	delete(schema, "$id")
}

// rebase rewrites the references within a schema.
func rebase(schema any, rewrite func(ref string) string) {
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			rebase(item, rewrite)
		}
	case object:
		if ref, _ := schema["$ref"].(string); ref == "#" || strings.HasPrefix(ref, "#/") {
			schema["$ref"] = rewrite(ref)
		}
		for _, part := range schema {
			rebase(part, rewrite)
		}
	}
}

// Relocate returns schema as it must be written to stand at place, a JSON
// pointer such as "#/components/schemas/x", in a larger document.
func Relocate(schema json.RawMessage, place string) json.RawMessage {
	decoded := decode(schema)
	rebase(decoded, func(ref string) string { return place + ref[1:] })
	return encode(decoded)
}
