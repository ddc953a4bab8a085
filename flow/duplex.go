package flow

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/callback"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/mesh"
)

// duplexSchema is that of A11's own flow_run, with the two ports of package callback.
var duplexSchema = &mesh.Schema{
	Name:        callback.FlowAction,
	Description: "Runs flow_run for an A11 client of a gateway, whose own actions the flow can call.",
	Inputs: []mesh.Port{
		{Name: "source", Type: mesh.TypeText, Unary: true, Required: true}, {Name: "flow", Type: mesh.TypeText, Unary: true},
		{Name: "inputs", Type: mesh.TypeJSON, Unary: true}, {Name: "input_streams", Type: mesh.TypeJSON, Unary: true}, {Name: callback.Replies, Type: mesh.TypeJSON},
	},
	Outputs: []mesh.Port{{Name: "result", Type: mesh.TypeJSON, Unary: true}, {Name: callback.Requests, Type: mesh.TypeJSON}},
}

// runDuplex calls flow_run, so that the interceptors and limits of that action apply.
func (cfg MetaConfig) runDuplex(ctx context.Context, a *mesh.Action) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	both := meshThenCaller{mesh: cfg.Mesh, caller: callback.NewExecutor(ctx, a)}
	if both.mesh == nil {
		both.mesh = a.Executor()
	}
	run, err := a.NestedByName(ctx, "flow_run", mesh.ForwardPrefix(""), mesh.WithNestedExecutor(&both))
	if err != nil {
		return err
	}
	for _, name := range []string{"source", "flow", "inputs", "input_streams"} {
		var values []mesh.Chunk
		if chunk, err := a.Input(name).Consume(ctx); err == nil {
			values = append(values, chunk)
		} else if !errors.Is(err, mesh.ErrNoValue) {
			return err
		}
		if name != "input_streams" {
			invoke.Feed(ctx, run.Input(name), values)
		} else if slices.ContainsFunc(values, namesPorts) {
			return mesh.Errorf(mesh.Unimplemented, "input_streams is not supported; give the values of a stream as a list in inputs")
		}
	}
	if err := run.Call(ctx, nil); err != nil {
		return err
	}
	return invoke.Read(run, invoke.Sink{Value: func(_ string, chunk mesh.Chunk) error { return a.Output("result").Finalize(ctx, chunk) }})
}

func namesPorts(chunk mesh.Chunk) bool {
	var ports []string
	return chunk.Decode(&ports) != nil || len(ports) > 0
}

// meshThenCaller sends to the caller only what the mesh does not have, so a caller that
// serves nothing is not asked.
type meshThenCaller struct {
	mesh, caller mesh.Executor
	ofCaller     sync.Map // schemas by name
}

func (m *meshThenCaller) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	if known, ok := m.ofCaller.Load(name); ok {
		return known.(*mesh.Schema), nil
	}
	schema, err := m.mesh.Schema(ctx, name)
	if mesh.CodeOf(err) != mesh.NotFound {
		return schema, err
	}
	schema, lacking := m.caller.Schema(ctx, name)
	if lacking != nil {
		return nil, mesh.Errorf(mesh.NotFound, "%s, and %s", mesh.ErrorOf(err).Message, mesh.ErrorOf(lacking).Message)
	}
	m.ofCaller.Store(name, schema)
	return schema, nil
}

func (m *meshThenCaller) Execute(ctx context.Context, a *mesh.Action) error {
	if _, ok := m.ofCaller.Load(a.Name()); ok {
		return m.caller.Execute(ctx, a)
	}
	return m.mesh.Execute(ctx, a)
}
