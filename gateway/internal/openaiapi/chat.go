package openaiapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A heading is the members that begin a completion, and each chunk of a streamed one.
type heading struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	Model   string `json:"model"`
}

// open returns the heading as the beginning of an object, up to its list of choices.
func (h heading) open() []byte {
	text, _ := json.Marshal(h) // it has only strings and a number
	return append(text[:len(text)-1], `,"choices":[`...)
}

func (h api) chat(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	q, err := h.readRequest(w, r, caller, chats)
	if err != nil {
		return err
	}
	streams, wantsUsage := q.take("stream"), q.take("stream_options").Get("include_usage").Bool()
	if !streams.IsBool() && streams.Type != gjson.Null {
		return q.refuse(r, caller, `"stream" must be true or false`)
	}
	if q.get("n").Int() > 1 {
		return q.refuse(r, caller, `a call has one answer, so "n" must be 1`)
	}
	a, err := q.action(w, r, caller, q.conversationKey(), model.Text, model.Deltas, model.Usage, model.FinishReason)
	if err != nil {
		return err
	}
	head := heading{"chatcmpl-" + a.ID(), "chat.completion", time.Now().Unix(), q.model}
	if streams.Bool() {
		head.Object += ".chunk"
		s := &stream{w: w, opening: head.open(), lost: a.Cancel, wantsUsage: wantsUsage, sources: backstage.Ports(a).Outputs}
		ans := &answer{writer: s}
		return s.finish(ans, ans.end(caller.Run(r.Context(), a, door.Passing(r.Context(), 2, ans.add))))
	}
	whole := &completion{count: counter(r, caller, h.core)}
	ans := &answer{writer: whole}
	if err := ans.end(caller.Run(r.Context(), a, ans.add)); err != nil {
		return err
	}
	door.WritePieces(w, http.StatusOK, whole.pieces(head, ans))
	return nil
}

// A writer takes the pieces of an answer in their order.
type writer interface {
	text(piece []byte) error
	// delta takes the members of a message, and the log probabilities or nil.
	delta(members, logprobs json.RawMessage) error
}

// An answer reads the outputs of a chat action.
type answer struct {
	writer writer
	order  order

	usage      json.RawMessage
	reason     string
	callsTools bool
}

// add is a [door.Sink].
func (ans *answer) add(event dispatcher.Event) (err error) {
	if event.Kind != dispatcher.EventValue {
		return nil
	}
	switch event.Port {
	case model.Usage:
		ans.usage, err = objectOf(event.Port, event.Chunk)
	case model.FinishReason:
		ans.reason = string(textOf(event.Chunk))
	default:
		err = ans.order.add(event, ans.write)
	}
	return err
}

// end takes the status of the call, and returns that of the answer.
func (ans *answer) end(status error) error {
	if status != nil {
		return status
	}
	return ans.order.flush(ans.write)
}

func (ans *answer) write(event dispatcher.Event) error {
	if event.Port == model.Text {
		return ans.writer.text(textOf(event.Chunk))
	}
	delta, err := objectOf(event.Port, event.Chunk)
	if err != nil {
		return err
	}
	ans.callsTools = ans.callsTools || gjson.GetBytes(delta, "tool_calls.0").Exists()
	logprobs := portjson.Member(delta, model.Logprobs)
	if logprobs != nil {
		var members map[string]json.RawMessage
		_ = json.Unmarshal(delta, &members) // it is an object
		delete(members, model.Logprobs)
		delta, _ = json.Marshal(members) // they are valid
	}
	return ans.writer.delta(delta, logprobs)
}

// finishReason returns JSON. An action need not give a reason.
func (ans *answer) finishReason() []byte {
	usual := "stop"
	if ans.callsTools {
		usual = "tool_calls"
	}
	quoted, _ := json.Marshal(cmp.Or(ans.reason, usual)) // a string can be written
	return quoted
}

// textOf also takes a string in JSON, which is what an SDK makes of an enumeration.
func textOf(chunk mesh.Chunk) []byte {
	if portjson.KindOf(chunk.Type) == portjson.Text {
		return chunk.Data
	}
	value, _ := portjson.Value(chunk) // else it has no text
	return []byte(gjson.ParseBytes(value).String())
}

// objectOf returns a copy of a value, as a JSON object on one line.
func objectOf(port string, chunk mesh.Chunk) (json.RawMessage, error) {
	value, err := portjson.Value(chunk)
	if value = bytes.TrimSpace(value); err != nil || !bytes.HasPrefix(value, []byte("{")) {
		return nil, mesh.Errorf(mesh.Internal, "a value of the output %q is not a JSON object", port)
	}
	return bytes.Clone(value), nil
}
