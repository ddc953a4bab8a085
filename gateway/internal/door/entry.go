package door

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// An Entry is one action of the catalogue. It never changes: an action with a
// new schema is a new Entry.
type Entry struct {
	// Schema is the action as callers see it, without its autofilled inputs.
	Schema *mesh.Schema
	// Description shows those too, flagged.
	Description mesh.Description
	// InputSchema and OutputSchema return the JSON Schemas of the arguments, and of
	// [Result.JSON].
	InputSchema, OutputSchema func() json.RawMessage
	// ToolSchema returns InputSchema in the form that every model's API takes.
	ToolSchema func() json.RawMessage

	checks func() map[string]valueCheck
	// others are the further schemas that its workers have.
	others []*Entry
	workersSteer
	// pin is the version to which [Caller.Prepare] pins a call, or "".
	pin string
}

type valueCheck = func(mediaType string, data []byte) error

// NewEntry returns the entry of an action.
func NewEntry(description mesh.Description) *Entry {
	schema := description.Schema.Clone()
	schema.Inputs = slices.DeleteFunc(schema.Inputs, func(port mesh.Port) bool { return port.Autofilled })
	return &Entry{
		Schema: schema, Description: description,
		InputSchema:  sync.OnceValue(func() json.RawMessage { return portjson.ObjectSchema(schema.Inputs) }),
		ToolSchema:   sync.OnceValue(func() json.RawMessage { return portjson.Plain(portjson.ObjectSchema(schema.Inputs)) }),
		OutputSchema: sync.OnceValue(func() json.RawMessage { return ResultSchema(schema) }),
		checks: sync.OnceValue(func() map[string]valueCheck {
			checks := map[string]valueCheck{}
			for _, port := range schema.Inputs {
				checks[port.Name], _ = backstage.InputCheck(schema.Name, &port) // a worker has compiled it
			}
			return checks
		}),
	}
}

// ToolName returns the name of the action as a tool.
func (e *Entry) ToolName() string { return cmp.Or(e.Schema.ToolName, e.Schema.Name) }

// PortNamed returns the port with name, and whether there is one.
func PortNamed(ports []mesh.Port, name string) (mesh.Port, bool) {
	if at := slices.IndexFunc(ports, func(port mesh.Port) bool { return port.Name == name }); at >= 0 {
		return ports[at], true
	}
	return mesh.Port{}, false
}
