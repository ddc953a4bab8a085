package openaiapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A stream writes an answer as server-sent events. It begins with the first piece, so a
// call that fails before that gets its own HTTP status, on which clients try again.
type stream struct {
	w          http.ResponseWriter
	opening    []byte
	lost       func()
	wantsUsage bool
	// sources are the ports from which the pieces come.
	sources []*queue.Queue

	out *door.Outflow
	// event is the one that is being written.
	event bytes.Buffer
}

// beginChunk writes a chunk up to its delta. The first comes after one that has the role.
func (s *stream) beginChunk() {
	if s.out == nil {
		s.w.Header().Set("Content-Type", door.EventStreamType)
		s.out = door.NewOutflow(s.w, door.EventFiller, s.lost)
		s.beginChunk()
		s.event.WriteString(`{"role":"assistant","content":""},"finish_reason":null}]}` + "\n\n")
	}
	s.event.WriteString("data: ")
	s.event.Write(s.opening)
	s.event.WriteString(`{"index":0,"delta":`)
}

// sendChunk ends a chunk that is not the last. Pieces that have arrived together leave in one write.
func (s *stream) sendChunk() error {
	s.event.WriteString(`,"finish_reason":null}]}` + "\n\n")
	var err error
	if slices.ContainsFunc(s.sources, hasUnread) {
		err = s.out.Send(s.event.Bytes())
	} else {
		err = s.out.SendNow(s.event.Bytes())
	}
	s.event.Reset()
	if s.event.Cap() > keptBuffer {
		s.event = bytes.Buffer{}
	}
	return err
}

func hasUnread(port *queue.Queue) bool { return port.State().Held.Chunks > 0 }

// keptBuffer is the most that a stream keeps between its pieces.
const keptBuffer = 16 << 10

func (s *stream) text(piece []byte) error {
	s.beginChunk()
	s.event.WriteString(`{"content":`)
	_ = portjson.WriteString(&s.event, piece) // a buffer takes it
	s.event.WriteByte('}')
	return s.sendChunk()
}

func (s *stream) delta(members, logprobs json.RawMessage) error {
	s.beginChunk()
	s.event.Write(members)
	if logprobs != nil {
		s.event.WriteString(`,"logprobs":`)
		s.event.Write(logprobs)
	}
	return s.sendChunk()
}

// finish returns the status of an answer that has not begun. One that fails later ends with
// an error, at which the official clients raise, and has no finish reason and no [DONE].
func (s *stream) finish(ans *answer, status error) error {
	switch {
	case status != nil && s.out == nil:
		return status
	case status != nil:
		body, _ := json.Marshal(errorBodyOf(door.ProblemOf(status))) // it has only strings
		fmt.Fprintf(&s.event, "data: %s\n\n", body)
	default:
		s.beginChunk()
		fmt.Fprintf(&s.event, `{},"finish_reason":%s}]}`+"\n\n", ans.finishReason())
		if s.wantsUsage && ans.usage != nil {
			fmt.Fprintf(&s.event, `data: %s],"usage":%s}`+"\n\n", s.opening, ans.usage)
		}
		s.event.WriteString("data: [DONE]\n\n")
	}
	_ = s.out.Send(s.event.Bytes()) // the client may have left
	s.out.Close()
	return nil
}
