package variant

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/actionmesh/actionmesh/mesh"
)

// Differences says in what two schemas differ for a caller. Descriptions, titles,
// tags and hints do not count.
func Differences(a, b *mesh.Schema) []string {
	found := slices.Concat(ofPorts("input", a.Inputs, b.Inputs), ofPorts("output", a.Outputs, b.Outputs))
	for _, field := range []struct {
		name string
		a, b any
	}{
		{"the headers", contractOf(a.Headers), contractOf(b.Headers)},
		{"the scopes", slices.Sorted(slices.Values(a.Scopes)), slices.Sorted(slices.Values(b.Scopes))},
		{"whether it is idempotent", a.Idempotent, b.Idempotent},
		{"whether it has steps", a.Steps, b.Steps},
		{"whether it is resumable", a.Resumable, b.Resumable},
		{"whether it is internal", a.Internal, b.Internal},
		{"the timeout", a.Timeout, b.Timeout},
		{"the tool name", a.ToolName, b.ToolName},
		{"the fields of the result", a.OutputToJSONField, b.OutputToJSONField},
	} {
		if !reflect.DeepEqual(field.a, field.b) {
			found = append(found, field.name)
		}
	}
	return found
}

func contractOf(headers []mesh.Header) []mesh.Header {
	headers = slices.Clone(headers)
	for i := range headers {
		headers[i].Description = ""
	}
	return headers
}

func ofPorts(kind string, a, b []mesh.Port) (found []string) {
	for _, port := range b {
		if indexOf(a, port.Name) < 0 {
			found = append(found, fmt.Sprintf("whether there is an %s %q", kind, port.Name))
		}
	}
	for _, port := range a {
		what := "whether there is an"
		if at := indexOf(b, port.Name); at >= 0 {
			what = ofPort(port, b[at])
		}
		if what != "" {
			found = append(found, fmt.Sprintf("%s %s %q", what, kind, port.Name))
		}
	}
	return found
}

func ofPort(a, b mesh.Port) string {
	switch {
	case a.Type != b.Type:
		return "the media type of the"
	case a.Unary != b.Unary:
		return "how many values go on the"
	case a.Required != b.Required || a.Autofilled != b.Autofilled:
		return "whether a caller gives the"
	case !reflect.DeepEqual(rulesOf(a.JSONSchema), rulesOf(b.JSONSchema)):
		return "the JSON Schema of the"
	}
	return ""
}

// rulesOf returns a JSON Schema without its annotations.
func rulesOf(jsonSchema json.RawMessage) (rules any) {
	_ = json.Unmarshal(jsonSchema, &rules) // none stays nil
	dropAnnotations(rules)
	return rules
}

func dropAnnotations(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropAnnotations(item)
		}
	case map[string]any:
		for key, member := range value {
			// A property with one of these names has a schema, and not a string.
			if _, isText := member.(string); isText && (key == "description" || key == "title") {
				delete(value, key)
			}
			dropAnnotations(member)
		}
	}
}
