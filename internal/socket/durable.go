package socket

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/actionmesh/actionmesh/mesh"
)

type callID struct {
	ID string `json:"id"`
}

// A failure is an error within a response.
type failure struct {
	Code       string            `json:"code"`
	Message    string            `json:"message"`
	NotStarted bool              `json:"not_started,omitempty"`
	Details    map[string]string `json:"details,omitempty"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	e := mesh.ErrorOf(err)
	return &failure{e.Code.String(), e.Message, e.NotStarted, e.Details}
}

type callStatus struct {
	stepjson.Status[failure]
	Place string `json:"place,omitempty"`
}

func statusOf(s dispatcher.Status) callStatus {
	return callStatus{stepjson.StatusOf(s, failureOf(s.Err)), s.Place}
}

type stepList struct {
	Steps []stepjson.Step `json:"steps"`
}

func listSteps(ctx context.Context, s *service, request callID) (stepList, error) {
	steps, err := s.Steps(ctx, request.ID)
	return stepList{stepjson.List(steps)}, err
}

type signalRequest struct {
	ID, Name string
	Value    json.RawMessage
}

func signal(ctx context.Context, s *service, request signalRequest) (struct{}, error) {
	return struct{}{}, s.Signal(ctx, request.ID, request.Name, request.Value)
}

func status(ctx context.Context, s *service, request callID) (callStatus, error) {
	status, err := s.Find(ctx, request.ID)
	return statusOf(status), err
}

func cancel(ctx context.Context, s *service, request callID) (callStatus, error) {
	status, err := s.Cancel(ctx, request.ID)
	return statusOf(status), err
}

func resubmit(ctx context.Context, s *service, request callID) (callID, error) {
	id, err := s.Resubmit(ctx, request.ID)
	return callID{id}, err
}

type listRequest struct {
	State       dispatcher.State
	Action      string
	Parent      string
	NeedsSignal bool `json:"needs_signal"`
	Limit       int
	After       string
}

type callList struct {
	Calls []callStatus `json:"calls"`
	Next  string       `json:"next,omitempty"`
}

func calls(ctx context.Context, s *service, request listRequest) (callList, error) {
	filter := dispatcher.ListFilter{
		State: request.State, Action: request.Action, Parent: request.Parent, NeedsSignal: request.NeedsSignal, Limit: request.Limit, After: request.After,
	}
	statuses, err := s.List(ctx, filter)
	list := callList{Calls: make([]callStatus, len(statuses)), Next: filter.Next(statuses)}
	for i, status := range statuses {
		list.Calls[i] = statusOf(status)
	}
	return list, err
}

var eventNames = map[dispatcher.EventKind]string{
	dispatcher.EventAttempt: "attempt", dispatcher.EventValue: "value", dispatcher.EventEnd: "end",
	dispatcher.EventLog: "log", dispatcher.EventFinish: "finish", dispatcher.EventStep: "step", dispatcher.EventRewind: "rewind",
}

func attach(ctx context.Context, s *service) error {
	request, err := first[struct{ ID, After string }](ctx, s)
	if err != nil {
		return err
	}
	from, err := dispatcher.ParseCursor(request.After)
	if err != nil {
		return err
	}
	for event, err := range s.Attach(ctx, request.ID, from) {
		if event.Kind == dispatcher.EventFinish {
			event.Err = err
		} else if err != nil {
			return err
		}
		chunk, err := chunkOf(event)
		if err != nil {
			return err
		}
		if err := s.response().Put(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// chunkOf returns the value that stands for an event.
func chunkOf(event dispatcher.Event) (chunk mesh.Chunk, err error) {
	switch event.Kind {
	case dispatcher.EventAttempt:
		chunk, err = mesh.Encode(mesh.TypeJSON, mesh.Description{Schema: event.Schema, Runnable: true})
	case dispatcher.EventEnd, dispatcher.EventFinish:
		chunk, err = mesh.Encode(mesh.TypeJSON, failureOf(event.Err))
	case dispatcher.EventStep:
		chunk, err = mesh.Encode(mesh.TypeJSON, stepjson.Of(*event.Step))
	case dispatcher.EventRewind:
		chunk, err = mesh.Encode(mesh.TypeJSON, map[string]map[string]int64{"kept": event.Kept})
	default:
		chunk = event.Chunk
	}
	attributes := make(map[string]string, len(chunk.Attributes)+4)
	maps.Copy(attributes, chunk.Attributes)
	attributes["@event"] = eventNames[event.Kind]
	attributes["@cursor"] = event.Cursor.String()
	attributes["@attempt"] = strconv.Itoa(event.Attempt)
	if event.Kind == dispatcher.EventValue || event.Kind == dispatcher.EventEnd {
		attributes["@port"] = event.Port
	}
	chunk.Attributes = attributes
	return chunk, err
}
