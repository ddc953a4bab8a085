package door

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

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
	tally  *Tally
}

// NewResult returns an empty result. The schema may be nil for a durable call,
// whose events bring it.
func (c *Caller) NewResult(ctx context.Context, schema *mesh.Schema) *Result {
	r := &Result{schema: schema, tally: c.NewTally(ctx)}
	r.values = invoke.Result{Limit: c.core.Limits.Result, Reserve: r.tally.allocate}
	return r
}

// Reset empties the result, and gives its memory back.
func (r *Result) Reset() {
	r.values.Reset()
	r.tally.Reset()
}

// Shrink lowers the limit, for a door whose answers must be smaller.
func (r *Result) Shrink(limit int64) {
	r.values.Limit = min(r.values.Limit, limit)
	r.tally.most = r.values.Limit
}

// Add takes the next event of the call. A new attempt empties the result.
func (r *Result) Add(event dispatcher.Event) error {
	if event.Schema != nil {
		r.schema = event.Schema
	}
	if event.Kind == dispatcher.EventAttempt {
		r.Reset()
	}
	if event.Kind != dispatcher.EventValue || r.schema == nil || FieldOf(r.schema, event.Port) == "" {
		return nil
	}
	if port, _ := PortNamed(r.schema.Outputs, event.Port); r.UnaryOnly && !port.Unary {
		return nil
	}
	if err := r.tally.expect(min(len(event.Chunk.Data), int(r.values.Limit))); err != nil {
		return err
	}
	switch err := r.values.Add(event.Port, event.Chunk); {
	case r.tally.failure != nil:
		return r.tally.failure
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
	return r.tally.Add(size)
}

// ResultTooLarge is the error of a result over limit bytes. Its status is not
// 429, which would invite the client to try again.
func ResultTooLarge(limit int64) error {
	return WithStatus(http.StatusInsufficientStorage,
		mesh.Errorf(mesh.ResourceExhausted, "the outputs are over the limit of %d bytes for one answer; read them as a stream", limit))
}

// ValueOf returns what writes the chunk of an event as JSON.
func ValueOf(event dispatcher.Event) (portjson.Writer, error) {
	value, err := portjson.WriterOf(event.Chunk)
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
func (r *Result) JSON() json.RawMessage { return slices.Concat(r.Pieces()...) }

// Pieces is [Result.JSON] with no copy.
func (r *Result) Pieces() [][]byte {
	object := [][]byte{[]byte("{")}
	for i := 0; r.schema != nil && i < len(r.schema.Outputs); i++ {
		port := r.schema.Outputs[i]
		field := FieldOf(r.schema, port.Name)
		var member [][]byte
		if port.Unary || !r.UnaryOnly {
			member = r.values.Pieces(port)
		}
		switch {
		case field == WholeResult && member == nil:
			return [][]byte{[]byte("null")}
		case field == WholeResult:
			return member
		case field == "" || member == nil:
			continue
		case len(object) > 1:
			object = append(object, []byte(","))
		}
		name, _ := json.Marshal(field) // a string can be written
		object = append(object, append(name, ':'))
		object = append(object, member...)
	}
	return append(object, []byte("}"))
}

// Answer returns the reply to a call that has succeeded, {"id":...,"result":...}, in pieces.
func (r *Result) Answer(id string) [][]byte {
	quoted, _ := json.Marshal(id) // a string can be written
	return slices.Concat([][]byte{fmt.Appendf(nil, `{"id":%s,"result":`, quoted)}, r.Pieces(), [][]byte{[]byte("}")})
}

// SizeOf returns the length of pieces together.
func SizeOf(pieces [][]byte) (size int) {
	for _, piece := range pieces {
		size += len(piece)
	}
	return size
}
