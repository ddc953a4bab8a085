// Package policy holds interceptors that make calls resilient. Each works on
// the calling side ([mesh.Intercept]) and on the serving side
// ([mesh.Registry.Use], [mesh.WithInterceptors]), and keeps its state in its
// own process. Give them in this order, outermost first:
//
//	Fallback, Limit, Cache, Breaker, Retry, Timeout
//
// The zero value of each config is a sound default. Decisions are counted in
// the metric actionmesh.policy.events, and are events of the call's span.
package policy

import (
	"context"
	"maps"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

// retryAfter is the detail in which an error says, as a Go duration, when
// another try could work.
const retryAfter = "retry_after"

// Transient is the default test of whether a failure may pass by itself: its
// code is UNAVAILABLE or DEADLINE_EXCEEDED.
func Transient(err error) bool {
	code := mesh.CodeOf(err)
	return code == mesh.Unavailable || code == mesh.DeadlineExceeded
}

func orTransient(test func(error) bool) func(error) bool {
	if test == nil {
		return Transient
	}
	return test
}

func record(ctx context.Context, a *mesh.Action, policy, event string) {
	telemetry.Metrics().Policy(ctx, a.Name(), policy, event)
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.AddEvent(policy + "." + event)
	}
}

// attempt runs next with a context that ends with it, so that nothing it leaves
// behind can write into a later attempt.
func attempt(ctx context.Context, a *mesh.Action, next mesh.Handler) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return next(ctx, a)
}

// withStart returns err with its NotStarted set to certain.
func withStart(err error, certain bool) *mesh.Error {
	status := mesh.ErrorOf(err)
	status.NotStarted = certain
	return status
}

func withDetail(status *mesh.Error, name, value string) *mesh.Error {
	details := map[string]string{}
	maps.Copy(details, status.Details)
	details[name], status.Details = value, details
	return status
}

// gaveUp is the status of a call whose context ended while a policy held it.
func gaveUp(ctx context.Context) error { return withStart(backstage.ContextError(ctx), true) }

// Timeout bounds each attempt, within the call's own deadline. It panics
// unless timeout is positive.
func Timeout(timeout time.Duration) mesh.Interceptor {
	if timeout <= 0 {
		panic("policy.Timeout: the timeout must be positive")
	}
	cause := mesh.Errorf(mesh.DeadlineExceeded, "the attempt ran past its timeout of %v", timeout)
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			if ctx.Err() != nil {
				return gaveUp(ctx)
			}
			ctx, cancel := context.WithTimeoutCause(ctx, timeout, cause)
			defer cancel()
			err := next(ctx, a)
			if err != nil && context.Cause(ctx) == cause {
				record(ctx, a, "timeout", "expired")
			}
			return err
		}
	}
}
