package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
)

// The JSON of server-sent events.
type (
	envelope[T any] struct {
		Type    string `json:"type"`
		Kind    string `json:"kind"`
		Payload T      `json:"payload"`
	}
	startPayload struct {
		ID     string `json:"id"`
		Action string `json:"action"`
	}
	attemptPayload struct {
		Attempt int `json:"attempt"`
	}
	valuePayload struct {
		Port       string            `json:"port"`
		MediaType  string            `json:"media_type"`
		Value      json.RawMessage   `json:"value"`
		Attributes map[string]string `json:"attributes,omitempty"`
	}
	endPayload struct {
		Port  string        `json:"port"`
		Error *door.Problem `json:"error,omitempty"`
	}
	lastEvent struct {
		Type   string          `json:"type"`
		Result json.RawMessage `json:"result,omitempty"`
		*door.Problem
	}
)

var null = json.RawMessage("null")

var dataField, eventEnd, done = []byte("data: "), []byte("\n\n"), []byte("data: [DONE]\n\n")

// An eventStream writes a call as server-sent events.
type eventStream struct {
	out *door.Outflow
	// summary holds the unary outputs for the last event. It is nil once it cannot
	// hold them all.
	summary *door.Result
}

// startEvents begins the answer. lost is called if the client is found to be gone.
func startEvents(w http.ResponseWriter, id, action string, summary *door.Result, lost func()) *eventStream {
	if summary != nil {
		summary.UnaryOnly = true
	}
	w.Header().Set("Content-Type", door.EventStreamType)
	s := &eventStream{door.NewOutflow(w, door.EventFiller, lost), summary}
	_ = s.send(nil, wrap("start", startPayload{id, action})) // the next write fails too
	return s
}

func wrap[T any](kind string, payload T) envelope[T] { return envelope[T]{"event", kind, payload} }

func (s *eventStream) send(idField []byte, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return s.out.Send(idField, dataField, data, eventEnd)
}

// sendAround is send for a message in which the named member
// is null. value writes itself there, so that it is never copied whole.
func (s *eventStream) sendAround(idField []byte, message any, member string, value portjson.Writer) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	name := []byte(`"` + member + `":`)
	before, after, _ := bytes.Cut(data, append(name, null...)) // within a string, its quotes would be escaped
	return s.out.Stream(portjson.Verbatim(idField, dataField, before, name), value, portjson.Verbatim(after, eventEnd))
}

// add is a [door.Sink].
func (s *eventStream) add(event dispatcher.Event) error {
	if s.summary != nil && s.summary.Add(event) != nil {
		s.summary.Reset()
		s.summary = nil
	}
	var idField []byte
	if event.Cursor != (dispatcher.Cursor{}) {
		idField = []byte("id: " + event.Cursor.String() + "\n")
	}
	if event.Kind == dispatcher.EventValue {
		value, err := door.ValueOf(event)
		if err != nil {
			return err
		}
		return s.sendAround(idField, wrap("value", valuePayload{event.Port, event.Chunk.Type, null, event.Chunk.Attributes}), "value", value)
	}
	if message := messageOf(event); message != nil {
		return s.send(idField, message)
	}
	return nil
}

// messageOf returns nil for a value, and for an event that clients do not see.
func messageOf(event dispatcher.Event) any {
	switch event.Kind {
	case dispatcher.EventAttempt:
		return wrap("attempt", attemptPayload{event.Attempt})
	case dispatcher.EventEnd:
		return wrap("end", endPayload{event.Port, door.ProblemOrNil(event.Err)})
	case dispatcher.EventLog:
		if progress, ok := door.ProgressOf(event.Chunk); ok {
			return wrap("progress", progress)
		}
		if log, ok := door.LogOf(event.Chunk); ok {
			return wrap("log", log)
		}
	}
	return nil
}

// finish ends the stream with the status of the call.
func (s *eventStream) finish(status error) {
	defer s.out.Close()
	var err error
	switch {
	case status != nil:
		err = s.send(nil, lastEvent{Type: "error", Problem: door.ProblemOrNil(status)})
	case s.summary != nil:
		err = s.sendAround(nil, lastEvent{Type: "result", Result: null}, "result", portjson.Verbatim(s.summary.Pieces()...))
	default:
		err = s.send(nil, lastEvent{Type: "result"})
	}
	if err == nil {
		_ = s.out.Send(done)
	}
}

// detach ends the stream of a durable call whose status it has not learnt.
func (s *eventStream) detach(cause error) {
	defer s.out.Close()
	_ = s.send(nil, lastEvent{Type: "detached", Problem: door.ProblemOrNil(cause)})
}
