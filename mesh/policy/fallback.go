package policy

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// A FallbackConfig sets up [Fallback].
type FallbackConfig struct {
	// On picks the errors that the stub answers for; [Transient] by default.
	On func(error) bool
}

// Fallback answers a failed call from stub, which has the action's name and
// runs in this process, provided that no output has reached its reader and the
// inputs can be replayed. Other actions pass. A [Cache] never keeps the stub's
// answer. On a worker, the stub of an action with scopes answers only callers
// that have been verified. Fallback panics on a stub that [mesh.NewRegistry] would refuse.
func Fallback(stub mesh.Binding, cfg FallbackConfig) mesh.Interceptor {
	calling, on := mesh.NewRegistry(stub), orTransient(cfg.On)
	calling.Use(waiveScopes)
	serving := calling.Copy(false) // there the call has its autofills already
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			if a.Name() != stub.Schema().Name {
				return next(ctx, a)
			}
			ports := backstage.Ports(a)
			ports.Retain()
			err := attempt(ctx, a, next)
			stubs, barred := calling, false
			if backstage.Serving(a) {
				stubs, barred = serving, len(a.Schema().Scopes)+len(stub.Schema().Scopes) > 0 && !backstage.Verified(a)
			}
			if err == nil || barred || ctx.Err() != nil || !on(err) || !ports.Restart() {
				return err
			}
			record(ctx, a, "fallback", "degraded")
			markDegraded(ctx)
			if failure := stubs.Execute(ctx, a); failure != nil {
				return withStart(failure, mesh.NotStarted(err) && mesh.NotStarted(failure))
			}
			return nil
		}
	}
}

func waiveScopes(next mesh.Handler) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) error {
		backstage.MarkVerified(a)
		return next(ctx, a)
	}
}
