package portjson

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/mesh"
)

// Strict returns an object's schema in the form that the strict mode of model
// APIs takes: every property is required, an optional one may be null, and there
// are no others. Constraints outside that subset, such as ranges, move into the
// description. ok is false for a schema with no such form, as one with a map, a
// reference or a value of any type.
func Strict(schema json.RawMessage) (strict json.RawMessage, ok bool) {
	converted, ok := strictForm(decode(schema))
	return encode(converted), ok
}

var (
	// shapeless keywords give a value a shape that strictForm does not follow.
	shapeless = []string{"$ref", "anyOf", "oneOf", "allOf", "if", "prefixItems", "patternProperties"}
	// kept keywords are in the subset as they are, and silent ones tell a model nothing.
	kept   = []string{"type", "enum", "const", "description", "properties", "items"}
	silent = []string{"$schema", "$defs", "$comment", "title", "required", "additionalProperties"}
)

func strictForm(value any) (_ object, ok bool) {
	schema, _ := value.(object)
	if schema["type"] == nil || slices.ContainsFunc(shapeless, func(keyword string) bool { return schema[keyword] != nil }) {
		return nil, false
	}
	strict := describeConstraints(schema)
	if hasType(schema, "array") {
		if strict["items"], ok = strictForm(schema["items"]); !ok {
			return nil, false
		}
	}
	return strict, !hasType(schema, "object") || closeObject(strict, schema)
}

func describeConstraints(schema object) object {
	strict, constraints := object{}, object{}
	for keyword, value := range schema {
		if slices.Contains(kept, keyword) {
			strict[keyword] = value
		} else if !slices.Contains(silent, keyword) {
			constraints[keyword] = value
		}
	}
	if description, _ := strict["description"].(string); len(constraints) > 0 && description != "" {
		strict["description"] = description + " " + string(encode(constraints))
	} else if len(constraints) > 0 {
		strict["description"] = string(encode(constraints))
	}
	return strict
}

func closeObject(strict, schema object) (ok bool) {
	properties, _ := schema["properties"].(object)
	if others := schema["additionalProperties"]; others != false && (others != nil || len(properties) == 0) {
		return false
	}
	closed := object{}
	for name, property := range properties {
		converted, ok := strictForm(property)
		if !ok {
			return false
		}
		if closed[name] = converted; !requires(schema, name) {
			allowNull(converted)
		}
	}
	strict["properties"], strict["additionalProperties"] = closed, false
	strict["required"] = append([]string{}, slices.Sorted(maps.Keys(closed))...)
	return true
}

func allowNull(schema object) {
	if !hasType(schema, "null") {
		schema["type"] = append(listOf(schema["type"]), "null")
	}
	if only, ok := schema["const"]; ok {
		schema["enum"] = []any{only}
		delete(schema, "const")
	}
	if values, ok := schema["enum"].([]any); ok && !slices.Contains(values, nil) {
		schema["enum"] = append(values, nil)
	}
}

func listOf(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func hasType(schema object, name string) bool {
	return slices.Contains(listOf(schema["type"]), any(name))
}

func requires(schema object, name string) bool {
	return slices.Contains(listOf(schema["required"]), any(name))
}

// WithoutOptionalNulls undoes [Strict] for a value of port: it drops the optional
// properties that are null.
func WithoutOptionalNulls(port mesh.Port, chunk mesh.Chunk) mesh.Chunk {
	text, err := Value(chunk)
	if kind := KindOf(chunk.Type); err != nil || kind != JSON && kind != Coded {
		return chunk
	}
	value := decode(text)
	dropNulls(decode(port.JSONSchema), value)
	if pruned, err := Chunk(port, encode(value)); err == nil {
		return pruned
	}
	return chunk
}

func dropNulls(of, value any) {
	schema, _ := of.(object)
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropNulls(schema["items"], item)
		}
	case object:
		properties, _ := schema["properties"].(object)
		for name, property := range properties {
			if value[name] == nil && !requires(schema, name) {
				delete(value, name)
			}
			dropNulls(property, value[name])
		}
	}
}
