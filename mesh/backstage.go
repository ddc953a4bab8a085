package mesh

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/backstage"
)

func init() {
	backstage.CallOf = func(action any) *backstage.Call { return &action.(*Action).call }
	backstage.CatalogOf = func(registry any) *backstage.Catalog { return &registry.(*Registry).catalog }
	backstage.NewAction = func(schema any, id string, nested any) any {
		a := withPorts(schema.(*Schema))
		a.id = id
		a.nested, _ = nested.(Executor)
		return a
	}
	backstage.ContextError = func(ctx context.Context) error { return contextError(ctx) }
	backstage.Portable = func(err error) error { return portable(err) }
	backstage.InputCheck = func(action string, port any) (func(string, []byte) error, error) {
		return newValidator(action, "input", port.(*Port), InvalidArgument)
	}
}

func (r *Registry) runnable(name string) bool {
	e := r.lookup(name)
	return e != nil && e.handler != nil
}

func (r *Registry) accepts(name string, inputs, outputs []string) error {
	if e := r.lookup(name); e != nil {
		return e.schema.Accepts(inputs, outputs)
	}
	return r.notFound(name)
}
