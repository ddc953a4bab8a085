package a11

import (
	"context"
	"errors"
	"slices"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// builtins are the actions that every A11 peer serves. The door answers them
// itself, so that each caller sees only what it may call.
type builtins struct {
	// registry is empty, and so has just these.
	registry  *mesh.Registry
	described []mesh.Description
}

func newBuiltins() (*builtins, error) {
	b := &builtins{registry: mesh.NewRegistry()}
	document, err := b.registry.Describe(mesh.Filter{IncludeReserved: true})
	if err != nil {
		return nil, err
	}
	b.described = document.Actions
	return b, nil
}

func (b *builtins) target(name string, caller *door.Caller) (_ target, ok bool) {
	at := slices.IndexFunc(b.described, func(d mesh.Description) bool { return d.Schema.Name == name })
	if at < 0 {
		return target{}, false
	}
	schema := b.described[at].Schema
	return target{schema, schema.Inputs, schema.Outputs, caller, func(ctx context.Context, a *mesh.Action) error {
		switch name {
		case mesh.ListActions.Name():
			return a.Run(ctx, describing(b, caller, (*mesh.Document).Select))
		case mesh.GetSchema.Name():
			return a.Run(ctx, describing(b, caller, (*mesh.Document).Only))
		}
		return a.Call(ctx, b.registry)
	}}, true
}

// describing returns the handler whose one output is what pick makes of the
// caller's actions and its one input.
func describing[Request any](b *builtins, caller *door.Caller, pick func(*mesh.Document, Request) (*mesh.Document, error)) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) error {
		var request Request
		chunk, err := a.Input(a.Schema().Inputs[0].Name).Consume(ctx)
		if err == nil && len(chunk.Data) > 0 {
			err = chunk.Decode(&request)
		}
		if err != nil && !errors.Is(err, mesh.ErrNoValue) {
			return err
		}
		document, err := caller.Document(ctx)
		if err != nil {
			return err
		}
		document.Actions = append(slices.DeleteFunc(document.Actions, unnameable), b.described...)
		if document, err = pick(document, request); err != nil {
			return err
		}
		return answer(ctx, a, document)
	}
}

// unnameable reports whether an action has a name that the mesh allows and A11
// does not, for which a client would refuse the whole document.
func unnameable(d mesh.Description) bool {
	return !a11wire.ValidName(d.Schema.Name) ||
		slices.ContainsFunc(d.Schema.Headers, func(h mesh.Header) bool { return !a11wire.ValidName(h.Name) }) ||
		slices.ContainsFunc(slices.Concat(d.Schema.Inputs, d.Schema.Outputs), func(p mesh.Port) bool { return !a11wire.ValidName(p.Name) })
}

func answer[Value any](ctx context.Context, a *mesh.Action, value Value) error {
	chunk, err := mesh.Encode(mesh.TypeJSON, value)
	if err != nil {
		return err
	}
	return a.Output(a.Schema().Outputs[0].Name).Finalize(ctx, chunk)
}
