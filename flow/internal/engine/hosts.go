package engine

import (
	"cmp"
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/mesh"
)

// executors returns the ways to a's registry alone, for "run", and to the mesh
// alone, for "call". An action's Executor is the first with the second behind
// it, so each is taken from a child that has been given only one of them.
func executors(ctx context.Context, a *mesh.Action) (local, remote func() (mesh.Executor, error)) {
	ofChild := func(start func(*mesh.Action, mesh.Handler) error, options ...mesh.CallOption) func() (mesh.Executor, error) {
		return sync.OnceValues(func() (mesh.Executor, error) {
			found, child := make(chan mesh.Executor, 1), a.Nested(&mesh.Schema{Name: "flow_host"}, options...)
			err := start(child, func(_ context.Context, served *mesh.Action) error {
				found <- served.Executor()
				return nil
			})
			if err == nil {
				err = child.Wait(context.WithoutCancel(ctx))
			}
			if err != nil {
				return nil, err
			}
			return <-found, nil
		})
	}
	local = ofChild(func(child *mesh.Action, handler mesh.Handler) error { return child.Run(ctx, handler) }, mesh.WithNestedExecutor(nowhere{}))
	remote = ofChild(func(child *mesh.Action, handler mesh.Handler) error {
		return child.Call(ctx, mesh.NewRegistry(mesh.Bind(child.Schema(), handler)))
	})
	return local, remote
}

func (r *run) executorFor(call *plan.Call) (mesh.Executor, error) {
	if call.Remote {
		return r.remote()
	}
	return r.local()
}

// nowhere is the executor behind a registry that must not reach the mesh.
type nowhere struct{}

func (nowhere) Execute(_ context.Context, a *mesh.Action) error { return errNoHandler(a.Name()) }

func (nowhere) Schema(_ context.Context, name string) (*mesh.Schema, error) {
	return nil, errNoHandler(name)
}

func errNoHandler(name string) error {
	return &mesh.Error{
		Code: mesh.FailedPrecondition, NotStarted: true,
		Message: `"run" needs a handler for "` + name + `" in this process; use "call" to reach one on the mesh`,
	}
}

// schemaFor returns the schema of what a call starts, once its ports are checked.
func (r *run) schemaFor(ctx context.Context, call *plan.Call) (*mesh.Schema, error) {
	// An untrusted file cannot vouch for an action of the mesh by declaring its name.
	if call.Flow != nil && (!call.Remote || r.guard == nil) {
		return call.Flow.Schema, nil
	}
	if known, ok := r.schemas.Load(call); ok {
		return known.(*mesh.Schema), nil
	}
	schema, err := r.lookUp(ctx, call)
	if r.guard != nil {
		// A name that is barred gets the same answer whether or not it exists.
		err = cmp.Or(r.guard(ctx, cmp.Or(schema, &mesh.Schema{Name: call.Action.Text})), err)
	}
	if err != nil {
		return nil, err
	}
	for _, port := range call.Ports {
		if _, problem := port.Port(schema); problem != "" {
			return nil, mesh.Errorf(mesh.NotFound, "line %d: %s", port.Pos.Line, problem)
		}
	}
	r.schemas.Store(call, schema)
	return schema, nil
}

func (r *run) lookUp(ctx context.Context, call *plan.Call) (*mesh.Schema, error) {
	schema, err := r.action.Executor().Schema(ctx, call.Action.Text)
	// A run needs the action here, and a guard must judge the one that will serve. An
	// internal action of this process says nothing of its namesake on the mesh.
	if err == nil && (!call.Remote || r.guard != nil || schema.Internal) {
		var executor mesh.Executor
		if executor, err = r.executorFor(call); err == nil {
			schema, err = executor.Schema(ctx, call.Action.Text)
		}
	}
	if err != nil {
		status := mesh.ErrorOf(err)
		return nil, mesh.Errorf(status.Code, "line %d: %s", call.Action.Line, status.Message)
	}
	return schema, nil
}
