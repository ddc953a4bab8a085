// Package step divides a handler into steps that a durable call does not repeat.
// The action needs [mesh.WithSteps].
//
// The result of each step is stored under its name. When the call's worker is lost, or
// the call wakes from a sleep or a wait, the handler runs again from the top, and the
// steps that have finished return what was stored. So put whatever is slow, has an
// effect or can give another answer into a step, and return the errors that steps give.
//
// Steps match by name, so they may run concurrently, and the handler may change between
// runs. In a local or a live call, the same code runs with nothing stored.
package step

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

// Run calls fn, unless an earlier run of the call has finished the step. The result
// goes through JSON, and an error becomes a [*mesh.Error], so that every run gets the same.
//
// If the worker is lost while fn runs, it runs again: see [Key]. So does a step that has
// failed, when the call is retried. fn cannot begin further steps.
func Run[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	result, err := steps.Run(ctx, name, func(ctx context.Context) (json.RawMessage, error) {
		value, err := fn(ctx)
		if err != nil {
			return nil, err
		}
		result, err := json.Marshal(value)
		if err != nil {
			return nil, mesh.Errorf(mesh.InvalidArgument, "the result of the step %q: %w", name, err)
		}
		return result, nil
	})
	return decode[T](name, result, err)
}

func decode[T any](name string, result json.RawMessage, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(result, &value); err != nil {
		return value, mesh.Errorf(mesh.FailedPrecondition, "the stored result of the step %q does not fit its type: %w", name, err)
	}
	return value, nil
}

// Key returns, for the context that [Run] gives to its function, a text that is the
// same each time that this step of this call runs. Give it to an outside system as an
// idempotency key. For any other context it returns "".
func Key(ctx context.Context) string { return steps.Key(ctx) }

// Call makes a nested call as a step. In a durable call it is a durable child, which is
// cancelled if its parent ends first. While it runs, the parent holds no slot. The
// writers of in get their values once the child has finished.
func Call[In, Out any](ctx context.Context, name string, contract mesh.Contract[In, Out], in In, opts ...mesh.CallOption) (Out, error) {
	steps.Hold(ctx)() // the call would never reach its step if the parent has just been suspended
	return contract.Invoke(ctx, steps.Child(name), in, opts...)
}

// Sleep returns once duration has passed since the call first came to this step.
// Meanwhile a durable call holds no slot and no worker.
func Sleep(ctx context.Context, name string, duration time.Duration) error {
	return steps.Sleep(ctx, name, duration)
}

// A WaitOption says more about a [Wait].
type WaitOption struct{ apply func(*steps.Question) }

// WithPrompt tells whoever answers what the call asks.
func WithPrompt(prompt string) WaitOption {
	return WaitOption{func(q *steps.Question) { q.Prompt = prompt }}
}

// WithSchema replaces the JSON Schema that a signal must fit, which is that of its type.
func WithSchema(jsonSchema string) WaitOption {
	return WaitOption{func(q *steps.Question) { q.Schema = json.RawMessage(jsonSchema) }}
}

// WithTimeout makes the wait fail with DEADLINE_EXCEEDED if no signal has come by then.
func WithTimeout(timeout time.Duration) WaitOption {
	return WaitOption{func(q *steps.Question) { q.Timeout = timeout }}
}

// Wait returns the value of the signal with this name, which may have come earlier.
// Meanwhile the call holds no slot and no worker. Only a durable call can get a signal:
// in any other, Wait fails with FAILED_PRECONDITION.
func Wait[T any](ctx context.Context, name string, opts ...WaitOption) (T, error) {
	var q steps.Question
	q.Schema, _ = backstage.JSONSchemaOf(reflect.TypeFor[T]()) // without one, any value is taken
	for _, opt := range opts {
		opt.apply(&q)
	}
	value, err := steps.Wait(ctx, name, q)
	return decode[T](name, value, err)
}
