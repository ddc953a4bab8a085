package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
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
	var (
		ports    sync.WaitGroup
		size     atomic.Int64
		results  = make([]json.RawMessage, len(schema.Outputs))
		failures = make([]error, len(schema.Outputs))
	)
	for _, port := range schema.Inputs {
		node := action.Input(port.Name)
		feed := func() {
			if err := node.Finalize(ctx, chunks[port.Name]...); err != nil {
				node.Abort(err)
			}
		}
		if len(chunks[port.Name]) < 2 {
			feed() // before the start, so that a missing input is refused
		} else {
			ports.Go(feed)
		}
	}
	if err := start(); err != nil {
		return nil, err
	}
	for i, port := range schema.Outputs {
		ports.Go(func() { results[i], failures[i] = gather(ctx, action, port, &size) })
	}
	ports.Wait()
	if err := action.Wait(context.WithoutCancel(ctx)); size.Load() > limit.Value {
		return nil, mesh.Errorf(mesh.ResourceExhausted, "the outputs of %q are over the limit of %d MiB for one result", schema.Name, limit.Value>>20)
	} else if err = cmp.Or(err, cmp.Or(failures...)); err != nil {
		return nil, err
	}
	outputs := object{}
	for i, port := range schema.Outputs {
		outputs[port.Name] = results[i]
	}
	return outputs, nil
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

// gather reads an output to its end, and adds its bytes to size.
func gather(ctx context.Context, action *mesh.Action, port mesh.Port, size *atomic.Int64) (json.RawMessage, error) {
	node, joined := action.Output(port.Name), []byte{}
	defer node.Discard()
	for chunk, err := range node.All(ctx) {
		if err != nil {
			return nil, err
		}
		item, err := portjson.Value(chunk)
		if err != nil {
			return nil, value.Invalidf("output %q: %w", port.Name, err)
		}
		if size.Add(int64(len(item)+1)) > limit.Value {
			action.Cancel()
			break
		}
		joined = append(append(joined, ','), item...)
	}
	joined = joined[min(1, len(joined)):]
	switch {
	case !port.Unary:
		return slices.Concat([]byte("["), joined, []byte("]")), nil
	case len(joined) == 0:
		return json.RawMessage("null"), nil
	}
	return joined, nil
}
