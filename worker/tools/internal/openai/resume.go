package openai

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

var errCannotResume = errors.New("the answer has lost its server, and cannot go on at another")

func cannotResume(where string) error {
	return mesh.Errorf(mesh.Unavailable, "%w %s", errCannotResume, where)
}

// grammars are the options that give an answer a form. A server would begin that form
// again after the text so far.
var grammars = []string{"response_format", "grammar", "json_schema", "structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar"}

// A past is what the reader of a call has had from earlier workers.
type past struct {
	// members holds the strings of the assistant's message so far, by name.
	members map[string][]byte
	// texts and deltas count the values of those streams.
	texts, deltas int
	// tokens takes each piece for one token, which it is unless the server has joined some.
	tokens int
}

func readPast(ctx context.Context, a *mesh.Action) (*past, error) {
	p := &past{members: map[string][]byte{}}
	if !a.Schema().Resumable {
		return p, nil
	}
	for chunk, err := range a.Output(model.Deltas).Delivered(ctx) {
		if err != nil {
			return nil, err
		}
		p.deltas++
		for name, value := range portjson.Members(chunk.Data) {
			if name == "tool_calls" || name == "function_call" {
				return nil, cannotResume("in the middle of a tool call")
			}
			if name == "reasoning" || name == "reasoning_content" {
				p.members[name] = append(p.members[name], gjson.ParseBytes(value).Str...)
			}
		}
		if portjson.Member(chunk.Data, model.Logprobs) == nil { // else its token may be in the text
			p.tokens++
		}
	}
	for chunk, err := range a.Output(model.Text).Delivered(ctx) {
		if err != nil {
			return nil, err
		}
		// A reader with no deltas at all may have discarded them.
		if after, _ := strconv.Atoi(chunk.Attributes[model.After]); after > p.deltas && p.deltas > 0 {
			return nil, cannotResume("while a part of its reasoning is missing")
		}
		p.texts++
		p.tokens++
		p.members["content"] = append(p.members["content"], chunk.Data...)
	}
	return p, nil
}

// extend makes r ask for what follows the past.
func (p *past) extend(r request) error {
	if p.texts == 0 && p.deltas > 0 {
		return cannotResume("in the middle of its reasoning")
	} else if p.texts == 0 {
		return nil
	}
	for _, name := range grammars {
		if option := gjson.ParseBytes(r[name]); option.Type != gjson.Null && option.Get("type").Str != "text" {
			return cannotResume("with the option " + strconv.Quote(name))
		}
	}
	var messages []request
	if json.Unmarshal(r[model.Messages], &messages) != nil || len(messages) == 0 {
		return mesh.Errorf(mesh.InvalidArgument, "the messages must be a list of objects")
	}
	// The caller may have begun the assistant's message itself.
	last := messages[len(messages)-1]
	if gjson.ParseBytes(last["role"]).Str != "assistant" {
		last = request{"role": json.RawMessage(`"assistant"`)}
		messages = append(messages, last)
	} else if string(r["continue_final_message"]) != "true" || gjson.ParseBytes(last["content"]).IsArray() {
		return cannotResume("after a message of the assistant's, which servers read in different ways")
	}
	for name, text := range p.members {
		last.set(name, gjson.ParseBytes(last[name]).Str+string(text))
	}
	r.set(model.Messages, messages)
	r.set("continue_final_message", true)
	r.set("add_generation_prompt", false)
	r.drop("echo")
	return nil
}

// spend takes the past from the limits of r, and reports whether any token is left.
func (p *past) spend(r request) bool {
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		most := int(gjson.ParseBytes(r[name]).Int())
		if most <= 0 || p.tokens == 0 {
			continue
		}
		if most <= p.tokens {
			return false
		}
		r.set(name, most-p.tokens)
	}
	return true
}

// recount moves the past from the prompt, where the last server has counted it, to the completion.
func (p *past) recount(usage json.RawMessage) json.RawMessage {
	var counts request
	if p.tokens == 0 || json.Unmarshal(usage, &counts) != nil || counts == nil {
		return usage
	}
	prompt := gjson.GetBytes(usage, "prompt_tokens").Int()
	moved := min(int64(p.tokens), prompt)
	counts.set("prompt_tokens", prompt-moved)
	counts.set("completion_tokens", gjson.GetBytes(usage, "completion_tokens").Int()+moved)
	usage, _ = json.Marshal(counts) // its members are valid
	return usage
}
