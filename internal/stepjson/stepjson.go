// Package stepjson is the JSON in which the command line and the gateway show the status
// and the steps of a call.
package stepjson

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Step is a [dispatcher.Step].
type Step struct {
	Name   string              `json:"name"`
	Kind   dispatcher.StepKind `json:"kind"`
	Began  time.Time           `json:"began"`
	Ended  time.Time           `json:"ended,omitzero"`
	Until  time.Time           `json:"until,omitzero"`
	Error  *Error              `json:"error,omitempty"`
	Prompt string              `json:"prompt,omitempty"`
	Schema json.RawMessage     `json:"schema,omitempty"`
	Child  string              `json:"child,omitempty"`
}

// An Error is that of a step or an attempt.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func errorOf(err error) *Error {
	if e := mesh.ErrorOf(err); e != nil {
		return &Error{e.Code.String(), e.Message}
	}
	return nil
}

// Of describes a step.
func Of(s dispatcher.Step) Step {
	return Step{s.Name, s.Kind, s.Began.UTC(), s.Ended.UTC(), s.Until.UTC(), errorOf(s.Err), s.Prompt, s.Schema, s.Child}
}

// List describes steps. It is never nil.
func List(steps []dispatcher.Step) []Step {
	list := make([]Step, len(steps))
	for i, step := range steps {
		list[i] = Of(step)
	}
	return list
}

// Answer returns the JSON of what a person has typed for the signal of that name: JSON as
// it is, and a string with no need for quotes. waits are the call's.
func Answer(waits []dispatcher.Step, name, text string) (json.RawMessage, error) {
	port := mesh.Port{Name: name, Type: mesh.TypeJSON}
	if at := slices.IndexFunc(waits, func(wait dispatcher.Step) bool { return wait.Name == name }); at >= 0 {
		port.JSONSchema = waits[at].Schema
	}
	chunk, err := portjson.Parse(port, text)
	if err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the signal %.140q: %w", name, err)
	}
	return chunk.Data, nil
}
