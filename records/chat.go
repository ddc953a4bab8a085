package records

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/plan"
)

// findModel finds the chat action that has a name, or else the only one with that title.
func findModel(ctx context.Context, ex mesh.Executor, step *plan.Step, name string) (*impl, error) {
	if schema, err := ex.Schema(ctx, name); err == nil && isChat(schema) {
		return &impl{Step: step, ex: ex, schema: schema}, nil
	}
	var (
		known  []string
		titled []*mesh.Schema
	)
	if listed, err := mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{}); err == nil { // a mesh may have no discovery
		for _, action := range listed.Document.Actions {
			if !isChat(action.Schema) {
				continue
			}
			known = append(known, action.Schema.Name)
			if name != "" && action.Schema.Title == name {
				titled = append(titled, action.Schema)
			}
		}
	}
	if len(titled) == 1 {
		return &impl{Step: step, ex: ex, schema: titled[0]}, nil
	}
	problem := fmt.Sprintf("no one chat action has the name or the title %q", name)
	if name == "" {
		problem = step.Name + " has no model_name"
	}
	if len(known) == 0 {
		return nil, errors.New(problem + "; serve a model, as with a manifest *.tool.yml, and name it with --model")
	}
	return nil, fmt.Errorf("%s; choose with --model among %.1000s", problem, strings.Join(known, ", "))
}

func isChat(schema *mesh.Schema) bool {
	return slices.Contains(schema.Tags, model.ChatTag) && schema.Accepts([]string{model.Messages}, []string{model.Text}) == nil
}

// An answer is what the journal keeps of a call of a chat action.
type answer struct {
	Text         string `json:"text"`
	FinishReason string `json:"finish_reason,omitempty"`
}

// chat calls a chat action with the inputs that it has, and returns an [answer] as JSON.
func (t *impl) chat(ctx context.Context, inputs object.Object) (json.RawMessage, error) {
	action := mesh.NewAction(t.schema)
	for _, port := range t.schema.Inputs {
		chunks, err := chunksOf(port, inputs.Get(port.Name))
		if err != nil {
			return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q: %w", port.Name, err)
		}
		invoke.Feed(ctx, action.Input(port.Name), chunks)
	}
	if err := action.Call(ctx, t.ex); err != nil {
		return nil, err
	}
	var text strings.Builder
	var finishReason string
	keep := func(output string, chunk mesh.Chunk) error {
		switch output {
		case model.Text:
			text.Write(chunk.Data)
		case model.FinishReason:
			finishReason = strings.Trim(string(chunk.Data), `"`) // it is text, or a string in JSON
		}
		if text.Len() > limit.Value {
			return mesh.Errorf(mesh.OutOfRange, "the answer is over the limit of %d MiB", limit.Value>>20)
		}
		return nil
	}
	if err := invoke.Read(action, invoke.Sink{Value: keep}); err != nil {
		return nil, err
	}
	return json.Marshal(answer{text.String(), finishReason})
}
