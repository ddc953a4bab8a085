package records_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

// A chatModel is the chat action "m". It keeps each request, with its messages and options.
type chatModel struct {
	mu       sync.Mutex
	requests []gjson.Result
}

// answering streams what answer makes of the contents of the messages, in two pieces.
func (m *chatModel) answering(answer func(contents []string) string) mesh.Binding {
	type in struct {
		Messages []raw               `json:"messages"`
		Options  map[string]raw      `json:"options,omitempty"`
		Text     mesh.Writer[string] `json:"text"`
	}
	return mesh.Func("m", func(ctx context.Context, in in) (none struct{}, _ error) {
		var contents []string
		for _, message := range in.Messages {
			contents = append(contents, gjson.GetBytes(message, "content").Str)
		}
		request, err := json.Marshal(map[string]any{"messages": in.Messages, "options": in.Options})
		if err != nil {
			return none, err
		}
		m.mu.Lock()
		m.requests = append(m.requests, gjson.ParseBytes(request))
		m.mu.Unlock()
		text := answer(contents)
		return none, errors.Join(in.Text.Put(ctx, text[:1]), in.Text.Put(ctx, text[1:]))
	}, mesh.WithTags("chat"))
}

func echo(contents []string) string { return contents[0] }

func TestAModelGetsItsPromptItsFieldsAndItsSchema(t *testing.T) {
	var m chatModel
	b := newBench(t, 0, `- name: a
  kind: llm
  model_name: m
  prompt: $store.Ask
  temperature: 0.5
  schema: {why: string, score: int!}
  context_scope: {observe: [source.text], passthrough: [source.id, source.absent], seed: {rules: "$file:rules.json"}}
`, m.answering(func([]string) string { return "Here:\n```json\n{\"score\": 12345678901234567890}\n```" }))
	b.write("in/a.jsonl", `{"id":9007199254740993,"text":"{{ seed }}","secret":"s"}`)
	b.write("seed_data/rules.json", `["short", "kind"]`)
	b.write("prompt_store/deep/store.md", "{prompt Other}x{end_prompt}\n{prompt Ask}\nRate {{ source.id }}: {{ source.text }}\n"+
		"  {% for rule in seed.rules %}\n- {{ rule }}\n  {% endfor %}\nThanks.\n{end_prompt}")
	check.Equal(t, b.run().column("a", "content.a"), `{"score":12345678901234567890}`)
	request := m.requests[0]
	const schema = `{"type":"object","properties":{"why":{"type":"string"},"score":{"type":"integer"}},"required":["score"],"additionalProperties":false}`
	check.Equal(t, request.Get("messages.0.content").Str,
		"Rate 9007199254740993: {{ seed }}\n- short\n- kind\nThanks.\n\nAnswer with JSON and nothing else. It must fit this JSON Schema:\n"+schema)
	check.Equal(t, request.Get("messages.1.content").Str, `{"source":{"text":"{{ seed }}"}}`)
	check.Equal(t, request.Get("options.response_format.json_schema.schema").Raw, schema)
	check.Equal(t, request.Get("options.temperature").Raw, "0.5")
}

func TestAPromptCannotReadWhatIsNotInScope(t *testing.T) {
	var m chatModel
	b := newBench(t, 1, `- {name: a, kind: llm, model_name: m, prompt: "{{ source.n }}", context_scope: {drop: [source.n]}}`, m.answering(echo)).run()
	check.Equal(t, b.notes("a"), "1:failed:prompt_error")
	check.Equal(t, len(m.requests), 0)
}

func TestAModelIsAskedAgainOnlyForAChangedRequest(t *testing.T) {
	var m chatModel
	const workflow = `- {name: a, kind: llm, model_name: m, json_mode: false, output_field: said, prompt: "Say {{ source.n }}"}`
	b := newBench(t, 2, workflow, m.answering(echo)).run().run()
	check.Equal(t, b.column("a", "content.a"), `{"said":"Say 0"} {"said":"Say 1"}`)
	check.Equal(t, []int{len(m.requests), b.summary.Actions[0].Reused}, []int{2, 2})
	b.write("w.yml", "actions:\n"+strings.Replace(workflow, "Say", "Sing", 1))
	check.Equal(t, b.run().column("a", "content.a.said"), `"Sing 0" "Sing 1"`)
}

func TestAnswersThatAreNotValid(t *testing.T) {
	const good, bad = `{"v":2}`, `{"v":"x"}`
	for _, c := range []struct {
		keys, answers, rows, notes, states string
		calls                              int
	}{
		{"", bad, bad, "1:success:schema_warn", "completed exit 0", 1},
		{"", "[" + good + "," + good + "]", good + " " + good, "", "completed exit 0", 1},
		{"", "sorry", "", "1:failed:invalid_output", "failed exit 1", 1},
		{"on_schema_mismatch: reject", bad, "", "1:failed:invalid_output", "failed exit 1", 1},
		{"strict_schema: true", bad, "", "1:failed:invalid_output", "failed exit 1", 1},
		{"on_schema_mismatch: reprompt", bad + " " + good, good, "", "completed exit 0", 2},
		{"on_schema_mismatch: reprompt", bad + " " + bad, bad, "1:success:reprompt_exhausted", "completed exit 0", 2},
		{"reprompt: {validation: even, max_attempts: 3}", `sorry {"v":1} ` + good, good, "", "completed exit 0", 3},
		{"reprompt: {validation: even}", `{"v":1} {"v":3}`, `{"v":3}`, "1:success:reprompt_exhausted", "completed exit 0", 2},
		{"reprompt: {validation: even}", `sorry sorry`, "", "1:failed:invalid_output", "failed exit 1", 2},
		{"reprompt: {validation: even, on_exhausted: raise}", `{"v":1} {"v":3}`, "", "1:failed:reprompt_exhausted", "failed exit 1", 2},
	} {
		t.Run(c.keys+" "+c.answers, func(t *testing.T) {
			var m chatModel
			even := tool("even", func(row gjson.Result) (string, error) {
				return map[int64]string{0: "true", 1: `"v is odd"`}[row.Get("v").Int()%2], nil
			})
			b := newBench(t, 1, "- {name: a, kind: llm, model_name: m, prompt: hi, schema: {v: int}, "+c.keys+"}", even,
				m.answering(func(contents []string) string { return strings.Fields(c.answers)[len(contents)/2-1] })).run().run()
			check.Equal(t, []string{b.column("a", "content.a"), b.notes("a"), b.states()}, []string{c.rows, c.notes, c.states})
			check.Equal(t, len(m.requests), c.calls)
			if c.calls == 3 {
				check.Contains(t, m.requests[2].Get("messages.#.content").Raw, "sorry", "not a JSON object", "v is odd")
			}
		})
	}
}

func TestRetryAsksTheModelAgainForFailures(t *testing.T) {
	var m chatModel
	mended := false
	b := newBench(t, 2, `- {name: a, kind: llm, model_name: m, prompt: "{{ source.n }}"}`, m.answering(func(contents []string) string {
		return map[bool]string{true: `{"v":1}`, false: "sorry"}[mended || contents[0][0] == '0']
	})).run()
	check.Equal(t, b.notes("a"), "2:failed:invalid_output")
	mended = true
	b.retry(records.Selection{})
	check.Equal(t, b.run().states(), "completed exit 0")
	check.Equal(t, len(m.requests), 3)
}

func TestAModelIsAChatAction(t *testing.T) {
	b := newBench(t, 1, "- {name: a, kind: llm, model_name: same, prompt: hi}", new(chatModel).answering(echo))
	refused(t, b.try(), "w.yml:3:36: ", `no one chat action has the name or the title "same"`, "--model")
	check.OK(t, b.load().WithModel("m").Check(check.Context(t), b.registry))
}

// unreachable is a mesh that does not answer.
type unreachable struct{}

var errUnreachable = mesh.Errorf(mesh.Unavailable, "the broker is away")

func (unreachable) Execute(context.Context, *mesh.Action) error          { return errUnreachable }
func (unreachable) Schema(context.Context, string) (*mesh.Schema, error) { return nil, errUnreachable }

func TestAMeshThatDoesNotAnswerIsNotSaidToLackTheModel(t *testing.T) {
	b := newBench(t, 1, "- {name: a, kind: llm, model_name: m, prompt: hi}")
	refused(t, b.load().Check(check.Context(t), unreachable{}), "the broker is away")
}

func TestAnAnswerThatWasCutShortSaysSo(t *testing.T) {
	type in struct {
		Messages []raw               `json:"messages"`
		Text     mesh.Writer[string] `json:"text"`
	}
	type out struct {
		FinishReason string `json:"finish_reason"`
	}
	m := mesh.Func("m", func(ctx context.Context, in in) (out, error) {
		reasons := map[byte]string{'0': "stop", '1': "length", '2': "content_filter"}
		return out{reasons[gjson.GetBytes(in.Messages[0], "content").Str[0]]}, in.Text.Put(ctx, `{"v":`)
	}, mesh.WithTags("chat"))
	b := newBench(t, 3, `- {name: a, kind: llm, model_name: m, json_mode: false, prompt: "{{ source.n }}"}`, m).run().run()
	check.Equal(t, b.notes("a"), "2:success:answer_cut 3:success:answer_cut")
	check.Equal(t, []int{b.summary.Actions[0].Rows, b.summary.Actions[0].Warnings}, []int{3, 2})

	b.write("w.yml", `actions: [{name: a, kind: llm, model_name: m, prompt: "1"}]`)
	check.Contains(t, b.run().summary.Actions[0].FirstFailure.Error, "cut short, with the finish reason length", "not a JSON object")
}
