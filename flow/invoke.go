package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Invoke runs the flow in this process, and waits for all of its outputs.
//
// in and out are as for [json.Marshal] and [json.Unmarshal]: objects keyed by
// port, with an array for each stream. Either may be nil. The outputs may add up
// to 64 MiB; to stream, register [Flow.Binding] and call it as any action.
//
// "call" goes to ex, which may be nil. If ex is a [*mesh.Registry], "run" does too.
func (f *Flow) Invoke(ctx context.Context, ex mesh.Executor, in, out any, opts ...mesh.CallOption) error {
	data, err := json.Marshal(in)
	var inputs object
	if err = cmp.Or(err, json.Unmarshal(data, &inputs)); err != nil {
		return value.Invalidf("the inputs must be an object keyed by port: %w", err)
	}
	registry := mesh.NewRegistry()
	if local, ok := ex.(*mesh.Registry); ok {
		registry = local.Copy(true)
	}
	if err := registry.Replace(f.Binding()); err != nil {
		return err
	}
	action := mesh.NewAction(f.Schema(), append([]mesh.CallOption{mesh.WithNestedExecutor(ex)}, opts...)...)
	outputs, err := exchange(ctx, action, inputs, func() error { return action.Call(ctx, registry) })
	if err != nil || out == nil {
		return err
	}
	if data, err = json.Marshal(outputs); err != nil {
		return err
	}
	return json.Unmarshal(data, out)
}

// An object has the values of ports as JSON, with an array for each stream.
type object = map[string]json.RawMessage

// exchange writes inputs to action, starts it, and gathers its outputs.
func exchange(ctx context.Context, action *mesh.Action, inputs object, start func() error) (object, error) {
	schema := action.Schema()
	chunks, err := inputChunks(schema, inputs)
	if err != nil {
		return nil, err
	}
	for _, port := range schema.Inputs {
		invoke.Feed(ctx, action.Input(port.Name), chunks[port.Name])
	}
	if err := start(); err != nil {
		return nil, err
	}
	return gather(action)
}

func inputChunks(schema *mesh.Schema, inputs object) (_ map[string][]mesh.Chunk, err error) {
	chunks := map[string][]mesh.Chunk{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		port, problem := plan.FindPort(schema, name, plan.CallInput)
		if problem != "" {
			return nil, value.Invalidf("%s", problem)
		}
		if string(inputs[name]) == "null" {
			continue
		}
		if chunks[name], err = portjson.Chunks(port, inputs[name]); err != nil {
			return nil, value.Invalidf("input %q: %w", name, err)
		}
	}
	return chunks, nil
}

// gather reads the outputs of action. A unary one with no value is null.
func gather(action *mesh.Action) (object, error) {
	result := invoke.Result{Limit: limit.Value}
	add := func(output string, chunk mesh.Chunk) error {
		switch err := result.Add(output, chunk); {
		case errors.Is(err, invoke.ErrTooLarge):
			return mesh.Errorf(mesh.ResourceExhausted, "the outputs of %q are over the limit of %d MiB for one result", action.Name(), limit.Value>>20)
		case err != nil:
			return value.Invalidf("output %q: %w", output, err)
		}
		return nil
	}
	if err := invoke.Read(action, invoke.Sink{Value: add}); err != nil {
		return nil, err
	}
	outputs := object{}
	for _, port := range action.Schema().Outputs {
		member := result.JSON(port)
		if member == nil {
			member = json.RawMessage("null")
		}
		outputs[port.Name] = member
	}
	return outputs, nil
}
