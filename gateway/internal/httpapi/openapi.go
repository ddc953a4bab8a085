package httpapi

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// An object is a piece of a JSON document that is only written.
type object = map[string]any

// fixedRoutes is the document of a mesh with no actions.
//
//go:embed openapi.json
var fixedRoutes []byte

type openAPIDocument struct {
	OpenAPI    string            `json:"openapi"`
	Info       object            `json:"info"`
	Servers    []object          `json:"servers"`
	Security   []object          `json:"security"`
	Paths      object            `json:"paths"`
	Components map[string]object `json:"components"`
}

func (h api) openAPI(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entries, err := caller.Entries(r.Context())
	if err != nil {
		return err
	}
	document := openAPIDocument{Servers: []object{{"url": door.BaseURL(r)}}, Security: []object{}}
	if err := json.Unmarshal(fixedRoutes, &document); err != nil {
		return err
	}
	if h.core.Authenticates() {
		document.Security = []object{{"bearer": []string{}}}
	}
	for _, entry := range entries {
		document.add(entry)
	}
	door.WriteJSON(w, http.StatusOK, document)
	return nil
}

func (d *openAPIDocument) add(entry *door.Entry) {
	s := entry.Schema
	body := d.requestBody(entry)
	result := object{
		"type": "object", "required": []string{"id", "result"},
		"properties": object{"id": object{"type": "string"}, "result": d.define(s.Name+".result", entry.OutputSchema())},
	}
	invoked := object{"description": "The outputs: gathered, as events if Accept asks for them, or raw with download.", "content": object{
		mesh.TypeJSON: object{"schema": result}, door.EventStreamType: object{"schema": object{"type": "string"}},
	}}
	d.Paths["/invoke/"+s.Name] = operation(s, "invoke", body, "200", invoked, "download")
	d.Paths["/submit/"+s.Name] = operation(s, "submit", body, "202", reference("responses", "Submitted"), "key", "retries", "backoff", "after", "at")
}

func (d *openAPIDocument) requestBody(entry *door.Entry) object {
	inputs := entry.Schema.Inputs
	schema := object{
		"type": "object", "additionalProperties": false,
		"properties": object{"arguments": d.define(entry.Schema.Name+".arguments", entry.InputSchema())},
	}
	required := slices.ContainsFunc(inputs, func(port mesh.Port) bool { return port.Required })
	if required {
		schema["required"] = []string{"arguments"}
	}
	content := object{mesh.TypeJSON: object{"schema": schema}}
	if slices.ContainsFunc(inputs, func(port mesh.Port) bool { return portjson.KindOf(port.Type) == portjson.Bytes }) {
		content[mesh.TypeBytes] = object{}
	}
	return object{"required": required, "content": content}
}

func (d *openAPIDocument) define(name string, schema json.RawMessage) object {
	d.Components["schemas"][name] = portjson.Relocate(schema, "#/components/schemas/"+name)
	return reference("schemas", name)
}

func reference(kind, name string) object { return object{"$ref": "#/components/" + kind + "/" + name} }

func operation(s *mesh.Schema, verb string, body object, status string, response object, more ...string) object {
	parameters := []object{reference("parameters", "timeout"), reference("parameters", "upload")}
	for _, name := range more {
		parameters = append(parameters, reference("parameters", name))
	}
	for _, header := range s.Headers {
		parameters = append(parameters, object{
			"name": header.Name, "in": "header", "description": header.Description,
			"required": header.Required && header.Default == nil, "schema": object{"type": "string"},
		})
	}
	return object{"post": object{
		"operationId": verb + "_" + s.Name, "summary": cmp.Or(s.Title, s.Name), "description": s.Description, "tags": []string{verb},
		"parameters": parameters, "requestBody": body,
		"responses": object{status: response, "default": reference("responses", "Problem")},
	}}
}
