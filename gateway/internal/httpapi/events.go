package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/stepjson"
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
	rewindPayload struct {
		Attempt int              `json:"attempt"`
		Kept    map[string]int64 `json:"kept"`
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

var quote = []byte(`"`)

var dataField, eventEnd, done = []byte("data: "), []byte("\n\n"), []byte("data: [DONE]\n\n")

// An eventStream writes a call as server-sent events.
type eventStream struct {
	out *door.Outflow
	// summary holds the unary outputs for the last event. It is nil once it cannot
	// hold them all, or the call has been rewound.
	summary *door.Result
	// last is the frame of the latest value, which the next one is likely to share.
	last valueFrame
}

// A valueFrame is the text of a value's event, before and after the value itself.
type valueFrame struct {
	port, mediaType string
	before, after   []byte
}

// startEvents begins the answer. lost is called if the client is found to be gone.
func startEvents(w http.ResponseWriter, id, action string, summary *door.Result, lost func()) *eventStream {
	if summary != nil {
		summary.UnaryOnly = true
	}
	w.Header().Set("Content-Type", door.EventStreamType)
	s := &eventStream{out: door.NewOutflow(w, door.EventFiller, lost), summary: summary}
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

// around returns the text of an event before and after a member that is null in its
// message. A value writes itself between them, so that it is never copied whole.
func around(message any, member string) (before, after []byte) {
	data, _ := json.Marshal(message) // it has only strings
	name := []byte(`"` + member + `":`)
	before, after, _ = bytes.Cut(data, append(name, null...)) // within a string, its quotes would be escaped
	return slices.Concat(dataField, before, name), slices.Concat(after, eventEnd)
}

func (s *eventStream) sendValue(idField []byte, event dispatcher.Event) error {
	frame, chunk := s.last, event.Chunk
	if frame.port != event.Port || frame.mediaType != chunk.Type || len(chunk.Attributes) > 0 {
		frame = valueFrame{port: event.Port, mediaType: chunk.Type}
		frame.before, frame.after = around(wrap("value", valuePayload{event.Port, chunk.Type, null, chunk.Attributes}), "value")
	}
	if len(chunk.Attributes) == 0 {
		s.last = frame
	}
	if portjson.IsPlainText(chunk) { // as most tokens are
		return s.out.Send(idField, frame.before, quote, chunk.Data, quote, frame.after)
	}
	value, err := door.ValueOf(event)
	if err != nil {
		return err
	}
	return s.out.Stream(portjson.Verbatim(idField, frame.before), value, portjson.Verbatim(frame.after))
}

// add is a [door.Sink].
func (s *eventStream) add(event dispatcher.Event) error {
	if s.summary != nil && (event.Kind == dispatcher.EventRewind || s.summary.Add(event) != nil) {
		s.summary.Reset()
		s.summary = nil
	}
	var idField []byte
	if event.Cursor != (dispatcher.Cursor{}) {
		idField = []byte("id: " + event.Cursor.String() + "\n")
	}
	if event.Kind == dispatcher.EventValue {
		return s.sendValue(idField, event)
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
	case dispatcher.EventRewind:
		return wrap("rewind", rewindPayload{event.Attempt, event.Kept})
	case dispatcher.EventStep:
		return wrap("step", stepjson.Of(*event.Step))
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
		before, after := around(lastEvent{Type: "result", Result: null}, "result")
		err = s.out.Send(slices.Concat([][]byte{before}, s.summary.Pieces(), [][]byte{after})...)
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
