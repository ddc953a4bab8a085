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
// answer. Fallback panics on a stub that [mesh.NewRegistry] would refuse.
func Fallback(stub mesh.Binding, cfg FallbackConfig) mesh.Interceptor {
	stubs, on := mesh.NewRegistry(stub), orTransient(cfg.On)
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			if a.Name() != stub.Schema().Name {
				return next(ctx, a)
			}
			call := backstage.CallOf(a)
			call.Retain()
			err := attempt(ctx, a, next)
			if err == nil || ctx.Err() != nil || !on(err) || !call.Restart() {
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
