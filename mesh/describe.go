package mesh

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

const documentFormat = "a11.actions/v1"

// A Document lists actions. Its JSON form is an a11.actions/v1 document, with
// tool metadata, which that format lacks, under each action's "actionmesh" key.
type Document struct {
	Actions []Description
}

// A Description is one action of a [Document].
type Description struct {
	Schema *Schema
	// Runnable says whether the describing side has a handler for the action.
	Runnable bool
}

type documentJSON struct {
	Format  string        `json:"format"`
	Actions []Description `json:"actions"`
}

type actionJSON struct {
	Name              string            `json:"name"`
	Description       string            `json:"description,omitempty"`
	Runnable          bool              `json:"runnable"`
	Inputs            []portJSON        `json:"inputs,omitempty"`
	Outputs           []portJSON        `json:"outputs,omitempty"`
	Headers           []headerJSON      `json:"headers,omitempty"`
	OutputToJSONField map[string]string `json:"output_to_json_field,omitempty"`
	Tool              toolJSON          `json:"actionmesh,omitzero"`
}

type portJSON struct {
	Name        string          `json:"name"`
	Type        string          `json:"type"`
	Description string          `json:"description,omitempty"`
	Required    bool            `json:"required,omitempty"`
	Unary       bool            `json:"unary"`
	Lines       bool            `json:"-"`
	JSONSchema  json.RawMessage `json:"json_schema,omitempty"`
	Autofilled  bool            `json:"autofilled,omitempty"`
	Autofill    []Chunk         `json:"-"`
}

type headerJSON struct {
	Name        string  `json:"name"`
	Description string  `json:"description,omitempty"`
	HasDefault  bool    `json:"has_default,omitempty"`
	Default     *string `json:"default,omitempty"`
	Required    bool    `json:"required,omitempty"`
}

type toolJSON struct {
	Title          string     `json:"title,omitempty"`
	ToolName       string     `json:"tool_name,omitempty"`
	Version        string     `json:"version,omitempty"`
	Tags           []string   `json:"tags,omitempty"`
	TimeoutSeconds float64    `json:"timeout_seconds,omitempty"`
	Idempotent     bool       `json:"idempotent,omitempty"`
	ReadOnly       bool       `json:"read_only,omitempty"`
	Destructive    *bool      `json:"destructive,omitempty"`
	OpenWorld      *bool      `json:"open_world,omitempty"`
	Internal       bool       `json:"internal,omitempty"`
	Scopes         []string   `json:"scopes,omitempty"`
	Agent          *AgentInfo `json:"agent,omitempty"`
	Steps          bool       `json:"steps,omitempty"`
	Resumable      bool       `json:"resumable,omitempty"`
	// Lines names the outputs whose values are lines.
	Lines []string `json:"lines,omitempty"`
}

// MarshalJSON writes the document with actions, ports and headers sorted by name.
func (d Document) MarshalJSON() ([]byte, error) {
	actions := append([]Description{}, d.Actions...)
	slices.SortFunc(actions, byName)
	return json.Marshal(documentJSON{documentFormat, actions})
}

func byName(a, b Description) int { return cmp.Compare(a.Schema.Name, b.Schema.Name) }

// UnmarshalJSON reads a document, or its bare array of actions.
func (d *Document) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		return json.Unmarshal(data, &d.Actions)
	}
	var doc documentJSON
	if err := json.Unmarshal(data, &doc); err != nil {
		return err
	}
	if doc.Format != documentFormat {
		return fmt.Errorf("the document's format is %.40q, not %q", doc.Format, documentFormat)
	}
	d.Actions = doc.Actions
	return nil
}

// MarshalJSON writes one entry of a document's "actions".
func (d Description) MarshalJSON() ([]byte, error) {
	s := d.Schema
	out := actionJSON{
		Name: s.Name, Description: s.Description, Runnable: d.Runnable,
		Inputs: portsToJSON(s.Inputs), Outputs: portsToJSON(s.Outputs), OutputToJSONField: s.OutputToJSONField,
		Tool: toolJSON{s.Title, s.ToolName, s.Version, s.Tags, s.Timeout.Seconds(), s.Idempotent, s.ReadOnly, s.Destructive, s.OpenWorld, s.Internal, s.Scopes, s.Agent, s.Steps, s.Resumable, nil},
	}
	for _, port := range out.Outputs {
		if port.Lines {
			out.Tool.Lines = append(out.Tool.Lines, port.Name)
		}
	}
	for _, h := range s.Headers {
		header := headerJSON{Name: h.Name, Description: h.Description, HasDefault: h.Default != nil, Required: h.Required}
		if h.Default != nil && *h.Default != "" && utf8.ValidString(*h.Default) {
			header.Default = h.Default
		}
		out.Headers = append(out.Headers, header)
	}
	slices.SortFunc(out.Headers, func(a, b headerJSON) int { return cmp.Compare(a.Name, b.Name) })
	return json.Marshal(out)
}

func portsToJSON(ports []Port) (out []portJSON) {
	for _, port := range ports {
		out = append(out, portJSON(port))
	}
	slices.SortFunc(out, func(a, b portJSON) int { return cmp.Compare(a.Name, b.Name) })
	return out
}

func portsFromJSON(ports []portJSON) (out []Port) {
	for _, port := range ports {
		out = append(out, Port(port))
	}
	return out
}

// UnmarshalJSON reads and validates one entry of a document's "actions".
func (d *Description) UnmarshalJSON(data []byte) error {
	var in actionJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	tool := in.Tool
	s := &Schema{
		Name: in.Name, Description: in.Description, OutputToJSONField: in.OutputToJSONField,
		Inputs: portsFromJSON(in.Inputs), Outputs: portsFromJSON(in.Outputs),
		Title: tool.Title, ToolName: tool.ToolName, Version: tool.Version, Tags: tool.Tags, Scopes: tool.Scopes, Agent: tool.Agent, Steps: tool.Steps, Resumable: tool.Resumable,
		Timeout:    time.Duration(tool.TimeoutSeconds*1e6+0.5) * time.Microsecond,
		Idempotent: tool.Idempotent, ReadOnly: tool.ReadOnly, Destructive: tool.Destructive, OpenWorld: tool.OpenWorld, Internal: tool.Internal,
	}
	for i, port := range s.Outputs {
		s.Outputs[i].Lines = slices.Contains(tool.Lines, port.Name)
	}
	for _, h := range in.Headers {
		if h.HasDefault && h.Default == nil {
			h.Default = new(string)
		}
		s.Headers = append(s.Headers, Header{h.Name, h.Description, h.Default, h.Required})
	}
	d.Schema, d.Runnable = s, in.Runnable
	return s.Validate()
}
