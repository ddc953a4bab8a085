package console

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// exampleDepth ends the example of a recursive schema.
	exampleDepth = 6
	// exampleBytes is how much of a schema an example may read again, through references.
	exampleBytes = 64 << 10
)

// A form is what the playground holds.
type form struct {
	// Values are as typed, by input: text as it is, and JSON as JSON. Files has the names of chosen files.
	Values  map[string][]string `json:"values"`
	Files   map[string]string   `json:"files"`
	Headers map[string]string   `json:"headers"`
	Durable bool                `json:"durable"`
}

// A sample is the call that the snippets make.
type sample struct {
	*mesh.Schema
	arguments []argument
	// headers are pairs of a name and a value.
	headers [][2]string
	durable bool
	// gateway is the address of the gateway, and keyed says that it wants a credential.
	gateway string
	keyed   bool
}

// An argument is an input that a snippet gives, from values or from a file.
type argument struct {
	mesh.Port
	kind   portjson.Kind
	values []string
	file   string
}

// sampleOf gives an example to each input that is required or a stream, unless the form has it.
func sampleOf(schema *mesh.Schema, f form) sample {
	s := sample{Schema: schema, durable: f.Durable}
	for _, port := range schema.Inputs {
		a := argument{port, portjson.KindOf(port.Type), f.Values[port.Name], f.Files[port.Name]}
		if len(a.values) == 0 && a.file == "" && (port.Required || !port.Unary) {
			a.values = []string{a.example()}
		}
		if len(a.values) > 0 || a.file != "" {
			s.arguments = append(s.arguments, a)
		}
	}
	for _, header := range schema.Headers {
		if value := f.Headers[header.Name]; value != "" || header.Required {
			s.headers = append(s.headers, [2]string{header.Name, cmp.Or(value, "VALUE")})
		}
	}
	return s
}

func (a argument) isJSON() bool { return a.kind == portjson.JSON || a.kind == portjson.Coded }

// isText reports whether a file for the input is read as text, and for a stream by the line.
func (a argument) isText() bool { return a.isJSON() || a.kind == portjson.Text }

// suggestion finds the example with which a description ends.
var suggestion = regexp.MustCompile(`such as "?([^\s"]+?)"?\.?$`)

func (a argument) example() string {
	schema := gjson.ParseBytes(a.JSONSchema)
	maker := exampleMaker{
		definitions: schema.Get(`\$defs`).Map(), isHint: schema.Get("anyOf.1").Raw == "{}", room: exampleDepth*len(a.JSONSchema) + exampleBytes,
	}
	value, _ := json.Marshal(maker.exampleOf(schema, a.Description, exampleDepth)) // it was read from JSON
	if a.isJSON() {
		return string(value)
	}
	return gjson.ParseBytes(value).String()
}

// literals returns the values in some language: as its one expression, or as a list in brackets.
func (a argument) literals(write func(value gjson.Result) string) string {
	var items []string
	for _, value := range a.values {
		if a.isJSON() {
			items = append(items, write(gjson.Parse(value)))
		} else {
			items = append(items, write(gjson.Parse(jsonString(value))))
		}
	}
	if a.Unary {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// jsonString is also a string of Python and TypeScript.
func jsonString(text string) string {
	var written strings.Builder
	encoder := json.NewEncoder(&written)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSpace(written.String())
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

// An exampleMaker makes up a value for the JSON Schema of one port.
type exampleMaker struct {
	definitions map[string]gjson.Result
	// isHint says that the schema has what the handler reads, and requires nothing.
	isHint bool
	// room is how many bytes it may still read. References can make a small schema stand for a huge value.
	room int
}

func (m *exampleMaker) exampleOf(schema gjson.Result, description string, depth int) any {
	m.room -= len(schema.Raw)
	if m.room < 0 {
		return nil
	}
	for _, path := range []string{"examples.0", "default", "const", "enum.0", "minimum"} {
		if given := schema.Get(path); given.Exists() {
			return json.RawMessage(given.Raw)
		}
	}
	description = cmp.Or(schema.Get("description").Str, description)
	if first := schema.Get("anyOf.0"); first.Exists() {
		return m.exampleOf(first, description, depth)
	}
	if name, local := strings.CutPrefix(schema.Get(`\$ref`).Str, "#/$defs/"); local && depth > 0 {
		return m.exampleOf(m.definitions[name], description, depth-1)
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
		names := schema.Get("required").Array()
		if m.isHint {
			names = schema.Get("properties.@keys").Array()
		}
		for _, name := range names {
			if depth > 0 {
				members[name.Str] = m.exampleOf(properties[name.Str], "", depth-1)
			}
		}
		return members
	}
	if suggested := suggestion.FindStringSubmatch(description); suggested != nil {
		return suggested[1]
	}
	return "hello"
}
