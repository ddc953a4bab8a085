package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A function is a tool as a model API takes it. Each API has some of the fields.
type function struct {
	Type        string          `json:"type,omitempty"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	InputSchema json.RawMessage `json:"input_schema,omitempty"`
	Strict      bool            `json:"strict"`
}

// toolFormats shape a function for each API.
var toolFormats = map[string]func(function) any{
	"openai-chat": func(f function) any { return object{"type": "function", "function": f} },
	"openai-responses": func(f function) any {
		f.Type = "function"
		return f
	},
	"anthropic": func(f function) any {
		f.InputSchema, f.Parameters = f.Parameters, nil
		return f
	},
}

func listTools(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	query, err := door.QueryOf(r, "format", "tag", "include", "exclude")
	if err != nil {
		return err
	}
	shape := toolFormats[cmp.Or(query.Get("format"), "openai-chat")]
	if shape == nil {
		return door.Refuse(mesh.InvalidArgument, "the format %.40q is not openai-chat, openai-responses or anthropic", query.Get("format"))
	}
	tools, err := caller.Tools(r.Context())
	if err != nil {
		return err
	}
	if tools, err = door.ToolFilterOf(query, r.Header.Values(door.AllowedToolsHeader)).Select(tools); err != nil {
		return err
	}
	definitions := make([]any, len(tools))
	for i, tool := range tools {
		definitions[i] = shape(functionOf(tool))
	}
	door.WriteJSON(w, http.StatusOK, object{"tools": definitions})
	return nil
}

func functionOf(tool *door.Entry) function {
	f := function{Name: tool.ToolName(), Description: tool.Schema.Description}
	if f.Parameters, f.Strict = portjson.Strict(tool.InputSchema()); !f.Strict {
		f.Parameters = tool.ToolSchema()
	}
	return f
}
