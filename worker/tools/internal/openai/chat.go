package openai

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// An answer turns the chunks of a chat completion into the outputs of a call.
type answer struct {
	text, deltas stream
	// last is the stream that was written last, or nil.
	last *stream
	// frame is that of the latest chunk which had only text.
	frame frame

	usage        json.RawMessage
	finishReason string
}

type stream struct {
	port *mesh.Node
	// count includes the values from earlier workers.
	count int
}

func (s *Server) chat(ctx context.Context, a *mesh.Action) error {
	r, err := s.readRequest(ctx, a, model.Messages)
	if err != nil {
		return err
	}
	if gjson.ParseBytes(r["n"]).Int() > 1 {
		return mesh.Errorf(mesh.InvalidArgument, `a call has one answer, so the option "n" must be 1`)
	}
	r["stream"], r["stream_options"] = json.RawMessage(`true`), json.RawMessage(`{"include_usage":true}`)
	said, err := readPast(ctx, a)
	if err != nil {
		return err
	}
	if err := said.extend(r); err != nil {
		return err
	}
	ans := &answer{text: stream{a.Output(model.Text), said.texts}, deltas: stream{a.Output(model.Deltas), said.deltas}}
	if said.spend(r) {
		err = s.complete(ctx, r, ans)
	} else {
		ans.finishReason = "length"
	}
	if err != nil {
		return err
	}
	if err := putUsage(ctx, a, said.recount(ans.usage)); err != nil {
		return err
	}
	return a.Output(model.FinishReason).Finalize(ctx, mesh.Text(ans.finishReason))
}

func putUsage(ctx context.Context, a *mesh.Action, usage json.RawMessage) error {
	if len(usage) == 0 || usage[0] != '{' {
		return nil
	}
	return a.Output(model.Usage).Finalize(ctx, mesh.Chunk{Data: usage})
}

// complete returns nil only if the server has said why the answer has ended.
func (s *Server) complete(ctx context.Context, r request, ans *answer) error {
	body, err := s.post(ctx, "chat/completions", r)
	if err != nil {
		return err
	}
	defer body.Close()
	for event, err := range events(body) {
		if err != nil && ans.finishReason != "" && ctx.Err() == nil {
			break // only the usage can be missing
		} else if err != nil {
			return err
		}
		if string(event) == "[DONE]" {
			body.skipRest()
			break
		}
		if err := s.readChunk(ctx, event, ans); err != nil {
			return err
		}
	}
	switch ans.finishReason {
	case "":
		return mesh.Errorf(mesh.Unavailable, "the server of %q has ended its stream with no finish reason, so the answer is not whole", s.Name)
	case "abort", "error": // vLLM's, for an answer that it has given up
		return mesh.Errorf(mesh.Unavailable, "the server of %q has ended its stream with the reason %q", s.Name, ans.finishReason)
	}
	return nil
}

func (s *Server) readChunk(ctx context.Context, chunk []byte, ans *answer) error {
	if text, ok := ans.frame.content(chunk); ok {
		return ans.putText(ctx, text)
	}
	if !gjson.ValidBytes(chunk) {
		return s.malformed("an event that is not JSON", chunk)
	}
	var choices []byte
	for name, value := range portjson.Members(chunk) {
		switch {
		case isEmpty(value):
		case name == "error", name == "object" && string(value) == `"error"`:
			return s.failure(0, chunk)
		case name == "usage":
			ans.usage = append(ans.usage[:0], value...)
		case name == "choices":
			choices = value
		}
	}
	for choice := range portjson.Items(choices) {
		return ans.addChoice(ctx, chunk, choice) // there is at most one
	}
	return nil
}

// isEmpty is true of the values with which servers fill the members that have no news.
func isEmpty(value []byte) bool {
	text := string(value)
	return text == "null" || text == `""` || text == "[]"
}

func (ans *answer) addChoice(ctx context.Context, chunk, choice []byte) error {
	var delta, content []byte
	rest := request{}
	for name, value := range portjson.Members(choice) {
		switch {
		case isEmpty(value):
		case name == "delta":
			delta = value
		case name == "finish_reason" && value[0] == '"':
			ans.finishReason = string(portjson.Unquote(value))
		case name == model.Logprobs:
			rest[name] = value
		}
	}
	for name, value := range portjson.Members(delta) {
		switch {
		case isEmpty(value), name == "role":
		case name == "content" && value[0] == '"':
			content = value
		default:
			rest[name] = value
		}
	}
	if len(rest) > 0 {
		data, _ := json.Marshal(rest) // its members are valid
		if err := ans.put(ctx, &ans.deltas, &ans.text, data); err != nil {
			return err
		}
	}
	if content == nil {
		return nil
	}
	if len(rest) == 0 {
		ans.frame = frameOf(chunk, content)
	}
	return ans.putText(ctx, portjson.Unquote(content))
}

func (ans *answer) putText(ctx context.Context, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	return ans.put(ctx, &ans.text, &ans.deltas, text)
}

func (ans *answer) put(ctx context.Context, to, other *stream, data []byte) error {
	chunk := mesh.Chunk{Data: data}
	if ans.last != to && other.count > 0 {
		chunk.Attributes = map[string]string{model.After: strconv.Itoa(other.count)}
	}
	ans.last = to
	to.count++
	return to.port.Put(ctx, chunk)
}
