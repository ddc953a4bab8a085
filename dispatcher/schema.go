package dispatcher

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/preflight"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	schemasKept = 4096
	schemaTime  = 2 * time.Second
)

type schemaKey struct {
	target target
	name   string
}

type knownSchema struct {
	schema *mesh.Schema
	asked  time.Time
}

// builtins knows the schemas of the actions that every worker has.
var builtins = mesh.NewRegistry()

// schema sends "__get_schema__" where a call of the action would go.
func (d *Dispatcher) schema(ctx context.Context, to target, name string) (*mesh.Schema, error) {
	if err := naming.Check("action name", name); err != nil {
		return nil, refusal(mesh.InvalidArgument, "%v", err)
	}
	if naming.Reserved(name) {
		return builtins.Schema(ctx, name)
	}
	key, asked := schemaKey{to, name}, time.Now()
	if known, ok := d.schemas.Get(key); ok && asked.Sub(known.asked) < schemaTime {
		return known.schema, nil
	}
	var ask mesh.Executor = &targeted{d: d, target: to}
	if call, first := preflight.Of(ctx); first && to.action != "" {
		ask = &preflighter{d, call, to}
	}
	answer, err := mesh.GetSchema.Invoke(ctx, ask, mesh.SchemaRequest{Action: name})
	if err != nil {
		return nil, unstarted(err, true)
	}
	if answer.Document != nil {
		callable, _ := answer.Document.Select(mesh.Filter{Exact: []string{name}}) // fails only for patterns
		if len(callable.Actions) == 1 {
			d.schemas.Add(key, knownSchema{callable.Actions[0].Schema, asked})
			return callable.Actions[0].Schema, nil
		}
	}
	return nil, refusal(mesh.Internal, "a worker was asked for the schema of %q, and sent another", name)
}

// A preflighter asks for a schema on behalf of the call that will follow.
type preflighter struct {
	*Dispatcher
	call   preflight.Call
	target target
}

func (p *preflighter) Execute(ctx context.Context, a *mesh.Action) error {
	backstage.SetClient(a, p.call.Owner)
	if p.call.WaitsForWorker {
		backstage.SetWaitsForWorker(a)
	}
	began, c := time.Now(), p.prepare(ctx, a, p.target)
	c.name = p.target.action
	err := c.run(ctx)
	if err != nil {
		c.record(ctx, time.Since(began), unstarted(err, true))
	}
	return err
}
