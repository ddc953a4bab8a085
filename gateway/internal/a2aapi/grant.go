package a2aapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

// The ports of [agent.Asking].
const requestsPort, answersPort = "grant_requests", "grant_answers"

// asks reports whether the action may ask for a wider grant.
func asks(schema *mesh.Schema) bool {
	_, requests := door.PortNamed(schema.Outputs, requestsPort)
	_, answers := door.PortNamed(schema.Inputs, answersPort)
	return schema.Agent != nil && requests && answers
}

func (t *task) noteRequest(event dispatcher.Event) error {
	if event.Port != requestsPort || !asks(event.Schema) {
		return nil
	}
	t.asked = new(agent.Request)
	if t.Status.State == a2a.TaskStateAuthRequired { // for the request before
		t.setState(a2a.TaskStateWorking)
	}
	return event.Chunk.Decode(t.asked)
}

// awaited returns the input on which the task waits for an answer, or nil.
func (t *task) awaited(ctx context.Context) (*job.Late, error) {
	if t.asked == nil || time.Now().After(t.asked.Expires) {
		return nil, nil
	}
	answers, err := t.x.caller.Late(ctx, string(t.ID))
	var last agent.Answer
	if err != nil || answers == nil || json.Unmarshal(answers.Last, &last) == nil && last.ID >= t.asked.ID {
		return nil, err
	}
	return answers, nil
}

// pauseForGrant is [task.pause] for a request for a grant.
func (t *task) pauseForGrant(ctx context.Context) (waits bool, _ error) {
	answers, err := t.awaited(ctx)
	switch paused := t.Status.State == a2a.TaskStateAuthRequired; {
	case err != nil:
		return false, err
	case answers == nil:
		t.asked = nil
		if paused {
			t.setState(a2a.TaskStateWorking)
		}
	case !paused:
		t.setState(a2a.TaskStateAuthRequired,
			a2a.NewTextPart(fmt.Sprintf("The agent %s asks for a wider grant: %s", t.asked.Agent, t.asked.Reason)), a2a.NewDataPart(t.asked))
		t.Status.Message.Extensions = []string{extensionURI}
	}
	return answers != nil, nil
}

// answer gives the task the answer in message.
func (t *task) answer(ctx context.Context, message *a2a.Message) error {
	if message.ContextID != "" && message.ContextID != t.ContextID {
		return refuse(a2a.ErrInvalidParams, "task %s is of the context %q, not %.140q", t.ID, t.ContextID, message.ContextID)
	}
	if t.Status.State == a2a.TaskStateInputRequired {
		return t.signal(ctx, message)
	}
	notWaiting := refuse(a2a.ErrUnsupportedOperation, "task %s takes no message: it is not waiting for an answer", t.ID)
	answers, err := t.awaited(ctx)
	if err != nil || answers == nil {
		return cmp.Or(err, notWaiting)
	}
	data, err := t.x.dataOf(message)
	if err != nil {
		return err
	}
	var answer agent.Answer
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(&answer) != nil || answer.ID != t.asked.ID || (answer.Grant == "") == (answer.Denial == "") {
		return refuse(a2a.ErrInvalidParams, `task %s takes a data part {"id":%d,"grant":"SIGNED GRANT"} or {"id":%[2]d,"denial":"REASON"}`, t.ID, t.asked.ID)
	}
	data, _ = json.Marshal(answer) // its fields can all be written
	if err := answers.Add(ctx, mesh.TypeJSON, data); err != nil {
		if err == job.ErrReplaced {
			return notWaiting
		}
		return err
	}
	t.asked = nil
	t.setState(a2a.TaskStateWorking)
	return nil
}
