package console

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// exampleDepth ends the example of a recursive schema.
const exampleDepth = 6

// An argument is an input that a snippet gives, with a value for the user to replace.
type argument struct {
	mesh.Port
	kind portjson.Kind
	// value is JSON. It is empty for bytes, which come from a file.
	value string
}

// argumentsOf returns the inputs that are required, and the streams.
func argumentsOf(schema *mesh.Schema) (arguments []argument) {
	for _, port := range schema.Inputs {
		a := argument{Port: port, kind: portjson.KindOf(port.Type)}
		if a.kind != portjson.Bytes {
			value, _ := json.Marshal(exampleOf(gjson.ParseBytes(port.JSONSchema), exampleDepth)) // it was read from JSON
			a.value = string(value)
		}
		if port.Required || !port.Unary {
			arguments = append(arguments, a)
		}
	}
	return arguments
}

// typed returns the value as it is written on the command line and in a query.
func (a argument) typed() string {
	if a.kind == portjson.JSON || a.kind == portjson.Coded {
		return a.value
	}
	return gjson.Parse(a.value).String()
}

// typeOf returns the first type of a JSON Schema other than null, or "".
func typeOf(schema gjson.Result) string {
	for _, name := range schema.Get("type").Array() {
		if name.Str != "null" {
			return name.Str
		}
	}
	return ""
}

func exampleOf(schema gjson.Result, depth int) any {
	for _, path := range []string{"examples.0", "default", "const", "enum.0", "minimum"} {
		if given := schema.Get(path); given.Exists() {
			return json.RawMessage(given.Raw)
		}
	}
	if first := schema.Get("anyOf.0"); first.Exists() {
		return exampleOf(first, depth)
	}
	switch typeOf(schema) {
	case "integer", "number":
		return 1
	case "boolean":
		return true
	case "array":
		return []any{}
	case "object":
		members, properties := map[string]any{}, schema.Get("properties").Map()
		for _, name := range schema.Get("required").Array() {
			if depth > 0 {
				members[name.Str] = exampleOf(properties[name.Str], depth-1)
			}
		}
		return members
	}
	return "hello"
}
