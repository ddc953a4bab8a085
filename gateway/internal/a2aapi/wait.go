package a2aapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/stepjson"
)

// needsAnswer reports whether the task is in a state that only its caller can end.
func (t *task) needsAnswer() bool {
	return t.Status.State == a2a.TaskStateAuthRequired || t.Status.State == a2a.TaskStateInputRequired
}

// pause reports whether the task waits for an answer, and sets its state to match.
func (t *task) pause(ctx context.Context) (waits bool, _ error) {
	if t.waitsChanged {
		status, err := t.x.caller.Status(ctx, string(t.ID))
		if err != nil {
			return false, err
		}
		t.waitsChanged = false
		t.showWaits(status.Waits())
	}
	if t.Status.State == a2a.TaskStateInputRequired {
		return true, nil
	}
	return t.pauseForGrant(ctx)
}

func (t *task) showWaits(waits []dispatcher.Step) {
	same := slices.EqualFunc(waits, t.waits, func(a, b dispatcher.Step) bool { return a.Name == b.Name })
	switch shown := t.Status.State == a2a.TaskStateInputRequired; {
	case len(waits) == 0 && shown:
		t.setState(a2a.TaskStateWorking)
	case len(waits) > 0 && (!shown || !same):
		var parts []*a2a.Part
		for _, wait := range waits {
			parts = append(parts, a2a.NewTextPart(cmp.Or(wait.Prompt, fmt.Sprintf("The task waits for %q.", wait.Name))))
		}
		t.setState(a2a.TaskStateInputRequired, append(parts, a2a.NewDataPart(map[string][]stepjson.Step{"waits": stepjson.List(waits)}))...)
	}
	t.waits = waits
}

// signal answers a wait with the one data or text part of message.
func (t *task) signal(ctx context.Context, message *a2a.Message) error {
	name, named := message.Metadata["signal"].(string)
	if !named && len(t.waits) > 1 {
		return refuse(a2a.ErrInvalidParams, "task %s has %d waits; name one in metadata.signal", t.ID, len(t.waits))
	} else if !named {
		name = t.waits[0].Name
	}
	value, err := t.x.dataOf(message)
	if err == nil && value == nil {
		if len(message.Parts) != 1 || message.Parts[0].Text() == "" {
			return refuse(a2a.ErrInvalidParams, "the answer to task %s must be a data part, or one text part", t.ID)
		}
		value, err = stepjson.Answer(t.waits, name, message.Parts[0].Text())
	}
	if err != nil {
		return err
	}
	return t.x.caller.Signal(ctx, string(t.ID), name, value)
}
