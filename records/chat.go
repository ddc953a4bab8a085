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
	schema, err := ex.Schema(ctx, name)
	if err == nil && isChat(schema) {
		return &impl{Step: step, ex: ex, schema: schema}, nil
	}
	var (
		known  []string
		titled []*mesh.Schema
	)
	for _, listed := range listedActions(ctx, ex) {
		if !isChat(listed) {
			continue
		}
		known = append(known, listed.Name)
		if name != "" && listed.Title == name {
			titled = append(titled, listed)
		}
	}
	if len(titled) == 1 {
		return &impl{Step: step, ex: ex, schema: titled[0]}, nil
	}
	// A title need not be a valid name. Any other failure does not show that the model is absent.
	if code := mesh.CodeOf(err); err != nil && code != mesh.NotFound && code != mesh.InvalidArgument {
		return nil, err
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
	action, err := t.start(ctx, inputs)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	var finishReason string
	keep := func(output string, chunk mesh.Chunk) error {
		switch output {
		case model.Text:
			text.Write(chunk.Data)
			if text.Len() > limit.Value {
				return mesh.Errorf(mesh.OutOfRange, "the answer is over the limit of %d MiB", limit.Value>>20)
			}
		case model.FinishReason:
			finishReason = strings.Trim(string(chunk.Data), `"`) // it is text, or a string in JSON
		}
		return nil
	}
	if err := invoke.Read(action, invoke.Sink{Value: keep}); err != nil {
		return nil, err
	}
	return json.Marshal(answer{text.String(), finishReason})
}
