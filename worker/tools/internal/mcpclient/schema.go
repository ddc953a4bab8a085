package mcpclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/toolfile"
)

const (
	// argumentsPort is the one input of a tool whose arguments cannot be ports.
	argumentsPort = "arguments"

	textPort, resultPort, imagesPort, audioPort, resourcesPort = "text", "result", "images", "audio", "resources"
)

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	// rootReference finds a reference to a part of a schema that is not a definition.
	rootReference = regexp.MustCompile(`"\$ref":"#("|/properties)`)
)

// A tool is the handler of one action.
type tool struct {
	server *Server
	name   string
	// whole says that its arguments come as one object.
	whole bool
}

// bind leaves out a tool that cannot be an action, and logs why.
func (s *Server) bind(tools []*mcp.Tool) (bindings []mesh.Binding) {
	for _, listed := range tools {
		schema, whole := s.schemaOf(listed)
		binding := mesh.Bind(schema, (&tool{s, listed.Name, whole}).serve, toolfile.SlotOptions(s.Slots)...)
		if err := mesh.NewRegistry().Register(binding); err != nil {
			s.log.Warn("a tool of an MCP server cannot be served", "tool", listed.Name, "error", err)
			continue
		}
		bindings = append(bindings, binding)
	}
	return bindings
}

func (s *Server) schemaOf(listed *mcp.Tool) (schema *mesh.Schema, whole bool) {
	hints := cmp.Or(listed.Annotations, &mcp.ToolAnnotations{})
	schema = &mesh.Schema{
		Name: s.Prefix + notInName.ReplaceAllString(listed.Name, "_"), Description: listed.Description, Title: cmp.Or(listed.Title, hints.Title),
		Version: s.Version, Tags: s.Tags, Timeout: s.Timeout,
		Idempotent: hints.IdempotentHint, ReadOnly: hints.ReadOnlyHint, Destructive: hints.DestructiveHint, OpenWorld: hints.OpenWorldHint,
		Outputs: []mesh.Port{
			{Name: textPort, Type: mesh.TypeText, Description: "The blocks of text."},
			jsonPort(resultPort, encode(listed.OutputSchema)),
			{Name: imagesPort, Type: "image/*"},
			{Name: audioPort, Type: "audio/*"},
			{Name: resourcesPort, Type: mesh.TypeJSON, Description: "The resources and links to resources, as MCP's blocks."},
		},
	}
	arguments := encode(listed.InputSchema)
	inputs, ok := portsOf(arguments)
	if !ok {
		inputs = []mesh.Port{jsonPort(argumentsPort, arguments)}
	}
	schema.Inputs = inputs
	return schema, !ok
}

// encode returns a decoded schema as compact JSON, or nil for none.
func encode(schema any) json.RawMessage {
	if schema == nil {
		return nil
	}
	text, _ := json.Marshal(schema) // it came from JSON
	return text
}

// jsonPort leaves out a schema that the mesh cannot check. The server still does.
func jsonPort(name string, schema json.RawMessage) mesh.Port {
	port := mesh.Port{Name: name, Type: mesh.TypeJSON, Unary: true, JSONSchema: schema}
	_ = json.Unmarshal(portjson.Member(schema, "description"), &port.Description) // it may have none
	if _, err := backstage.InputCheck(name, &port); err != nil {
		port.JSONSchema = nil
	}
	return port
}

// portsOf returns a port for each property of an object's schema, unless that would lose
// some of the arguments that it allows.
func portsOf(schema json.RawMessage) (ports []mesh.Port, ok bool) {
	var object struct {
		Properties map[string]json.RawMessage
		Required   []string
	}
	if json.Unmarshal(schema, &object) != nil || len(object.Properties) > limit.Ports/2 || rootReference.Match(schema) || allowsOthers(schema) {
		return nil, false
	}
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		if naming.Check("port", name) != nil || naming.Reserved(name) {
			return nil, false
		}
		port := jsonPort(name, standAlone(object.Properties[name], schema))
		if isPlainString(object.Properties[name]) {
			port.Type, port.JSONSchema = mesh.TypeText, nil
		}
		port.Required = slices.Contains(object.Required, name)
		ports = append(ports, port)
	}
	return ports, true
}

// allowsOthers reports whether an object's schema describes members besides its properties.
func allowsOthers(schema json.RawMessage) bool {
	for keyword, value := range portjson.Members(schema) {
		switch keyword {
		case "additionalProperties":
			if string(value) != "false" {
				return true
			}
		case "$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas":
			return true
		}
	}
	return false
}

// standAlone gives the schema of a property the definitions of its object, if it refers to any.
func standAlone(property, object json.RawMessage) json.RawMessage {
	var keywords map[string]json.RawMessage
	if !bytes.Contains(property, []byte(`"$ref"`)) || json.Unmarshal(property, &keywords) != nil {
		return property
	}
	for _, keyword := range []string{"$defs", "definitions"} {
		if definitions := portjson.Member(object, keyword); definitions != nil {
			keywords[keyword] = definitions
		}
	}
	return encode(keywords)
}

func isPlainString(schema json.RawMessage) bool {
	for keyword := range portjson.Members(schema) {
		if keyword != "type" && keyword != "title" && keyword != "description" {
			return false
		}
	}
	return string(portjson.Member(schema, "type")) == `"string"`
}
