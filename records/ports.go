package records

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

// argument returns what the action gets for a record.
func (t *impl) argument(content object.Object) (object.Object, error) {
	if t.ByFile {
		return t.Scope.Flat(content)
	}
	nested, err := t.Scope.Nested(content)
	if err != nil || t.recordTool || t.Model != nil || t.Review != nil {
		return nested, err
	}
	return t.portValues(nested)
}

// portValues finds each input of a plain action among the observed fields, the
// last one of a name first, or else among the namespaces.
func (t *impl) portValues(nested object.Object) (values object.Object, _ error) {
	var flat object.Object
	for _, namespace := range nested {
		for _, field := range object.Parse(namespace.Value) {
			flat = flat.With(field.Name, field.Value)
		}
	}
	for _, port := range t.schema.Inputs {
		value := cmp.Or(flat.Find(port.Name), nested.Get(port.Name))
		if value == "" && isOnly(t.schema.Inputs, "input", true) {
			value = flat.String()
		}
		if value != "" && value != object.Null {
			values = values.With(port.Name, value)
		} else if port.Required {
			return nil, fmt.Errorf("%s needs the input %q, and the record has no value for it", t.schema.Name, port.Name)
		}
	}
	return values, nil
}

// callWithValue calls a record tool.
func (t *impl) callWithValue(ctx context.Context, value string) (json.RawMessage, error) {
	action := mesh.NewAction(t.schema)
	if err := action.Input(portData).Finalize(ctx, mesh.Chunk{Data: []byte(value)}); err != nil {
		return nil, err
	}
	if err := action.Call(ctx, t.ex); err != nil {
		return nil, err
	}
	result, missing := action.Output(portResult).Next(ctx)
	if err := action.Wait(ctx); err != nil {
		return nil, err
	}
	if missing != nil || !json.Valid(result.Data) {
		return nil, mesh.Errorf(mesh.Internal, "%s returned no JSON", t.schema.Name)
	}
	return result.Data, nil
}

// start calls the action with the fields of values as its inputs. Other inputs are empty.
func (t *impl) start(ctx context.Context, values object.Object) (*mesh.Action, error) {
	inputs := make([][]mesh.Chunk, len(t.schema.Inputs))
	for i, port := range t.schema.Inputs {
		chunks, err := chunksOf(port, values.Get(port.Name))
		if err != nil {
			return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q: %w", port.Name, err)
		}
		inputs[i] = chunks
	}
	action := mesh.NewAction(t.schema)
	for i, port := range t.schema.Inputs {
		invoke.Feed(ctx, action.Input(port.Name), inputs[i])
	}
	return action, action.Call(ctx, t.ex)
}

// callWithPorts calls a plain action, and returns its outputs as an object.
func (t *impl) callWithPorts(ctx context.Context, values object.Object) (json.RawMessage, error) {
	action, err := t.start(ctx, values)
	if err != nil {
		return nil, err
	}
	outputs, err := gather(action)
	if err != nil {
		return nil, err
	}
	if isOnly(t.schema.Outputs, "output", true) && object.Is(outputs[0]) {
		return json.RawMessage(outputs[0]), nil
	}
	var row object.Object
	for i, port := range t.schema.Outputs {
		if outputs[i] != "" {
			row = row.With(port.Name, outputs[i])
		}
	}
	return json.RawMessage(row.String()), nil
}

// chunksOf reads a string as the command line would, so that a table's "3" can
// be a number, and takes an array as the values of a stream.
func chunksOf(port mesh.Port, value string) (chunks []mesh.Chunk, _ error) {
	values := []gjson.Result{gjson.Parse(value)}
	if value == "" || !port.Unary && values[0].IsArray() {
		values = values[0].Array()
	}
	for _, v := range values {
		text := v.Raw
		if v.Type == gjson.String {
			text = v.Str
		}
		chunk, err := portjson.Parse(port, text)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

// gather returns each output of action as JSON: an array for a stream, and "" for
// no value. Each has a limit of its own.
func gather(action *mesh.Action) ([]string, error) {
	ports := action.Schema().Outputs
	results := make(map[string]*invoke.Result, len(ports))
	for _, port := range ports {
		results[port.Name] = &invoke.Result{Limit: limit.Value}
	}
	add := func(output string, chunk mesh.Chunk) error {
		err := results[output].Add(output, chunk)
		if errors.Is(err, invoke.ErrTooLarge) {
			return mesh.Errorf(mesh.OutOfRange, "the output %q is over the limit of %d MiB for one record", output, limit.Value>>20)
		}
		return err
	}
	if err := invoke.Read(action, invoke.Sink{Value: add}); err != nil {
		return nil, err
	}
	outputs := make([]string, len(ports))
	for i, port := range ports {
		outputs[i] = string(results[port.Name].JSON(port))
	}
	return outputs, nil
}
