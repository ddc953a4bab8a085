package mesh

import (
	"context"
	"slices"
)

// A Handler serves an action: it reads the inputs and writes the outputs. When
// it returns, open outputs end with its error, or cleanly for nil, and its
// context is cancelled. A panic becomes INTERNAL.
type Handler func(ctx context.Context, a *Action) error

// An Interceptor wraps the handling of actions. On the serving side
// ([Registry.Use], [WithInterceptors]) next is the handler; on the calling side
// ([Intercept]) next is the executor. Both see the same ports.
type Interceptor func(next Handler) Handler

// An Executor runs actions: a [Registry] in this process, a dispatcher on the
// mesh. Programs pass one to [Contract.Invoke] or [Action.Call].
type Executor interface {
	// Execute runs a and returns its status. It leaves open ports open.
	Execute(ctx context.Context, a *Action) error
	// Schema returns the named action's schema as a caller sees it, or NOT_FOUND.
	Schema(ctx context.Context, name string) (*Schema, error)
}

// Intercept returns ex behind interceptors, the first one outermost.
func Intercept(ex Executor, interceptors ...Interceptor) Executor {
	return &intercepted{ex, chain(ex.Execute, interceptors)}
}

type intercepted struct {
	Executor
	handler Handler
}

func (i *intercepted) Execute(ctx context.Context, a *Action) error { return i.handler(ctx, a) }

func chain(handler Handler, interceptors []Interceptor) Handler {
	for _, interceptor := range slices.Backward(interceptors) {
		handler = interceptor(handler)
	}
	return handler
}
