// Package preflight marks the question for a schema with which an untyped call begins.
// For the caller that question is the call: if it waits for a worker, it is listed as a
// waiting call of the action, and if it fails, the history has a failed one.
package preflight

import "context"

// A Call is the one that will follow the question.
type Call struct {
	WaitsForWorker bool
	// Owner is the gateway's client that makes it, if any.
	Owner string
}

type key struct{}

// For returns the context in which to ask for the schema of call.
func For(ctx context.Context, call Call) context.Context { return context.WithValue(ctx, key{}, call) }

// Of returns the call for which a schema is asked in ctx, if there is one.
func Of(ctx context.Context) (Call, bool) {
	call, ok := ctx.Value(key{}).(Call)
	return call, ok
}
