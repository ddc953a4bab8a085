package door

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// WholeResult is the field of an output that is the result by itself.
const WholeResult = "$"

// FieldOf returns the field that an output has in a JSON result, or "" for none.
func FieldOf(schema *mesh.Schema, output string) string {
	if len(schema.OutputToJSONField) == 0 {
		return output
	}
	return schema.OutputToJSONField[output]
}

// ResultFields returns the outputs that are in a JSON result, named by their fields.
func ResultFields(schema *mesh.Schema) (fields []mesh.Port) {
	for _, port := range schema.Outputs {
		if port.Name = FieldOf(schema, port.Name); port.Name != "" {
			port.Required = !port.Unary
			fields = append(fields, port)
		}
	}
	return fields
}

// ResultSchema returns the JSON Schema of [Result.JSON].
func ResultSchema(schema *mesh.Schema) json.RawMessage {
	fields := ResultFields(schema)
	if len(fields) == 1 && fields[0].Name == WholeResult {
		return portjson.MemberSchema(fields[0])
	}
	return portjson.ObjectSchema(fields)
}

// DiscardUnmapped spares a call that has not started the outputs that no JSON
// result shows.
func DiscardUnmapped(a *mesh.Action) {
	for _, port := range a.Schema().Outputs {
		if FieldOf(a.Schema(), port.Name) == "" {
			a.Output(port.Name).Discard()
		}
	}
}

// A Result gathers the outputs of one call as JSON, up to the gateway's limit.
type Result struct {
	// UnaryOnly leaves the streams out, for a client that gets them as they come.
	UnaryOnly bool

	schema *mesh.Schema
	values invoke.Result
}

// NewResult returns an empty result. The schema may be nil for a durable call,
// whose events bring it.
func (c *Caller) NewResult(schema *mesh.Schema) *Result {
	return &Result{schema: schema, values: invoke.Result{Limit: c.core.Limits.Result}}
}

// Shrink lowers the limit, for a door whose answers must be smaller.
func (r *Result) Shrink(limit int64) { r.values.Limit = min(r.values.Limit, limit) }

// Add takes the next event of the call. A new attempt empties the result.
func (r *Result) Add(event dispatcher.Event) error {
	if event.Schema != nil {
		r.schema = event.Schema
	}
	if event.Kind == dispatcher.EventAttempt {
		r.values.Reset()
	}
	if event.Kind != dispatcher.EventValue || r.schema == nil || FieldOf(r.schema, event.Port) == "" {
		return nil
	}
	if port, _ := PortNamed(r.schema.Outputs, event.Port); r.UnaryOnly && !port.Unary {
		return nil
	}
	switch err := r.values.Add(event.Port, event.Chunk); {
	case errors.Is(err, invoke.ErrTooLarge):
		return ResultTooLarge(r.values.Limit)
	case err != nil:
		return notJSON(event.Port, err)
	}
	return nil
}

// Count counts bytes that a door gathers beside the result against its limit.
func (r *Result) Count(size int) error {
	if r.values.Count(size) != nil {
		return ResultTooLarge(r.values.Limit)
	}
	return nil
}

// ResultTooLarge is the error of a result over limit bytes. Its status is not
// 429, which would invite the client to try again.
func ResultTooLarge(limit int64) error {
	return WithStatus(http.StatusInsufficientStorage,
		mesh.Errorf(mesh.ResourceExhausted, "the outputs are over the limit of %d bytes for one answer; read them as a stream", limit))
}

// ValueOf returns the chunk of an event as JSON.
func ValueOf(event dispatcher.Event) (json.RawMessage, error) {
	value, err := portjson.Value(event.Chunk)
	if err != nil {
		return nil, notJSON(event.Port, err)
	}
	return value, nil
}

func notJSON(output string, cause error) error {
	return mesh.Errorf(mesh.Internal, "a value of output %q cannot be written as JSON: %w", output, cause)
}

// JSON returns an object with a field for each output that has a value, and an
// array for each stream; or just the output that is mapped to "$".
func (r *Result) JSON() json.RawMessage {
	object := []byte{'{'}
	for i := 0; r.schema != nil && i < len(r.schema.Outputs); i++ {
		port := r.schema.Outputs[i]
		field := FieldOf(r.schema, port.Name)
		var member json.RawMessage
		if port.Unary || !r.UnaryOnly {
			member = r.values.JSON(port)
		}
		switch {
		case field == WholeResult && member == nil:
			return json.RawMessage("null")
		case field == WholeResult:
			return member
		case field == "" || member == nil:
			continue
		case len(object) > 1:
			object = append(object, ',')
		}
		name, _ := json.Marshal(field) // a string can be written
		object = append(append(append(object, name...), ':'), member...)
	}
	return append(object, '}')
}

// An Answer is the reply to a call that has succeeded.
type Answer struct {
	ID     string          `json:"id"`
	Result json.RawMessage `json:"result"`
}
