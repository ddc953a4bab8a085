package main

import (
	"context"

	"github.com/actionmesh/actionmesh/mesh"
)

type In struct {
	Prompt    string              `json:"prompt"`
	Tokens    mesh.Writer[string] `json:"tokens"`
	Reasoning mesh.Writer[string] `json:"reasoning"`
}

type Out struct {
	Usage Usage `json:"usage"`
}

var Generate = mesh.Define[In, Out]("generate", mesh.WithDescription("Answers a prompt."))

// generate returns a nil error only if the model's stream was complete.
func (m model) generate(ctx context.Context, in In) (out Out, _ error) {
	for delta, err := range m.chat(ctx, in.Prompt) {
		if err == nil && delta.Reasoning != "" {
			err = in.Reasoning.Put(ctx, delta.Reasoning)
		}
		if err == nil && delta.Content != "" {
			err = in.Tokens.Put(ctx, delta.Content)
		}
		if err != nil {
			return out, err
		}
		out.Usage = delta.Usage
	}
	return out, nil
}
