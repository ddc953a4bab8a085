// Package steps runs the steps of a handler, for package step and for the SDKs.
//
// In a durable call, a [Book] knows which steps have finished, has new ones stored,
// and gives the call's worker up when the handler only waits. In any other call there
// is no book, and steps simply run.
package steps

import (
	"context"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Kind says what a step does.
type Kind string

const (
	KindRun   Kind = "run"
	KindSleep Kind = "sleep"
	KindWait  Kind = "wait"
	KindCall  Kind = "call"
)

// Counts are numbers of values, by output.
type Counts map[string]int64

// A Step is what is stored of one. It is stored when it has finished, and also when it
// begins if it waits or follows output.
type Step struct {
	Name     string `json:"name"`
	Kind     Kind   `json:"kind"`
	Finished bool   `json:"finished,omitempty"`
	// Began, Ended and Until are in milliseconds since the Unix epoch. Until is the end
	// of a sleep, or the timeout of a wait.
	Began int64 `json:"began"`
	Ended int64 `json:"ended,omitempty"`
	Until int64 `json:"until,omitempty"`

	Result json.RawMessage `json:"result,omitempty"`
	Error  *Failure        `json:"error,omitempty"`
	// Wrote counts what it wrote to the call's outputs, which no later run writes again.
	Wrote Counts `json:"wrote,omitempty"`
	// Concurrent says that the handler has had two steps under way at once.
	Concurrent bool `json:"concurrent,omitempty"`
	// Retried is how often the call had been retried when this was stored.
	Retried int `json:"retried,omitempty"`

	Prompt string          `json:"prompt,omitempty"`
	Schema json.RawMessage `json:"schema,omitempty"`
	Child  string          `json:"child,omitempty"`
}

// A Failure is a step's error.
type Failure struct {
	Code    mesh.Code         `json:"code"`
	Message string            `json:"message"`
	Details map[string]string `json:"details,omitempty"`
}

// Err returns the step's error, or nil.
func (s *Step) Err() error {
	if s.Error == nil {
		return nil
	}
	return &mesh.Error{Code: s.Error.Code, Message: s.Error.Message, Details: s.Error.Details}
}

func (s *Step) size() int {
	size := len(s.Result) + len(s.Prompt) + len(s.Schema)
	if s.Error != nil {
		size += len(s.Error.Message)
	}
	return size
}

// An op is a step that the handler has begun.
type op struct {
	Step
	action *mesh.Action // nil outside a handler
	book   *Book        // nil unless the call is durable
	// stored says that Step comes from an earlier run, and replayed that it has finished there.
	stored, replayed bool
	// alone says that no other step has been under way beside it. It is under the book's lock.
	alone bool
}

// A Keeper is the owner of a run that may have a book.
type Keeper interface {
	// Book returns nil unless the call is durable.
	Book() *Book
}

// begin returns the handler's step of that name. Call its leave.
func begin(ctx context.Context, kind Kind, name string) (*op, error) {
	if name == "" || len(name) > limit.Name || !utf8.ValidString(name) {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the name of a step must be 1 to %d bytes of text, not %.140q", limit.Name, name)
	}
	o := &op{Step: Step{Name: name, Kind: kind, Began: time.Now().UnixMilli()}, action: mesh.FromContext(ctx)}
	if o.action == nil {
		return o, nil
	}
	if err := o.checkPlace(ctx); err != nil {
		return nil, err
	}
	o.book = bookOf(o.action)
	if o.book == nil {
		return o, nil
	}
	if err := o.book.enter(o); err != nil {
		return nil, err
	}
	o.book.awaitRepeats(o)
	return o, nil
}

// checkPlace holds the rules that are the same for every kind of call, so that a
// handler which works in a local test works in a durable call.
func (o *op) checkPlace(ctx context.Context) error {
	if !o.action.Schema().Steps {
		return mesh.Errorf(mesh.FailedPrecondition, "the action %q has the step %q, and is not declared to have steps (mesh.WithSteps, or steps in an SDK)", o.action.Name(), o.Name)
	}
	if outer := scopeOf(ctx); outer != nil && outer.action == o.action {
		return mesh.Errorf(mesh.FailedPrecondition, "the step %q begins inside the step %q, and steps cannot be nested", o.Name, outer.name)
	}
	switch count, repeated := backstage.NameStep(o.action, o.Name); {
	case repeated:
		return mesh.Errorf(mesh.AlreadyExists, "the call already has a step named %q; in a loop, put the number of the turn in the name", o.Name)
	case count > limit.Steps:
		return mesh.Errorf(mesh.ResourceExhausted, "the call is over the limit of %d steps; move some into child calls", limit.Steps)
	}
	return nil
}

func (o *op) leave() {
	if o.book != nil {
		o.book.leave(o, o.written())
	}
}

// finish ends the step, and returns what it gives in this run and in every later one.
func (o *op) finish(ctx context.Context, result json.RawMessage, err error) (json.RawMessage, error) {
	if len(result) > limit.StepResult {
		err = mesh.Errorf(mesh.ResourceExhausted, "the result of the step %q has %d bytes, over the limit of %d", o.Name, len(result), limit.StepResult)
	}
	if err != nil && ctx.Err() != nil {
		return nil, err // it was cut off, and has not finished
	}
	o.Finished, o.Ended, o.Result = true, time.Now().UnixMilli(), result
	if err != nil {
		e := backstage.Portable(err)
		o.Result, o.Error = nil, &Failure{e.Code, e.Message[:min(len(e.Message), limit.StoredError)], e.Details}
	}
	if o.book != nil {
		if err := o.book.save(o.Step); err != nil {
			return nil, err
		}
	}
	return o.Result, o.Err()
}
