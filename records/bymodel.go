package records

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/plan"
)

// fenced matches a block of code in Markdown, in which models like to put their JSON.
var fenced = regexp.MustCompile("(?s)```[a-zA-Z]*\\s*(.*)```")

func findValidator(ctx context.Context, ex mesh.Executor, name string) (*impl, error) {
	schema, err := findSchema(ctx, ex, name)
	if err != nil {
		return nil, err
	}
	if !isRecordTool(schema) {
		return nil, fmt.Errorf("%s is not a record tool, which has the JSON ports %q and %q", schema.Name, portData, portResult)
	}
	return &impl{ex: ex, schema: schema}, nil
}

// askModel holds one conversation, in which the model is told what was wrong with each answer.
func (in *inquiry) askModel(ctx context.Context) (verdict, error) {
	prompt, err := in.Model.Prompt(in.content)
	if err != nil {
		return verdict{note: failure("prompt_error", err)}, nil
	}
	messages := []string{message("system", prompt+in.formatRule()), message("user", object.Readable(in.argument.String()))}
	for attempt := 1; ; attempt++ {
		inputs := object.Object{{Name: model.Messages, Value: "[" + strings.Join(messages, ",") + "]"}, {Name: model.Options, Value: in.options().String()}}
		outcome, err := in.once(ctx, in.schema.Name, inputs.String(), func(ctx context.Context) (json.RawMessage, error) { return in.chat(ctx, inputs) })
		if err != nil {
			return verdict{}, err
		}
		if outcome.Error != "" {
			return verdict{note: callFailure(outcome)}, nil
		}
		var said answer
		if err := json.Unmarshal(outcome.Result, &said); err != nil {
			return verdict{}, fmt.Errorf("the journal is damaged: %w", err)
		}
		v, objection, err := in.judgeAnswer(ctx, said.Text)
		v.note = said.withCutNoted(v.note)
		if err != nil || objection == "" {
			return v, err
		}
		if attempt == in.Model.Attempts {
			return in.lastVerdict(v, objection), nil
		}
		messages = append(messages, message("assistant", said.Text), message("user", "That answer was not accepted: "+objection+"\n\nAnswer again, in full."))
	}
}

// withCutNoted keeps an answer that the model did not finish from looking complete.
func (a answer) withCutNoted(note Note) Note {
	if a.FinishReason != "length" && a.FinishReason != "content_filter" {
		return note
	}
	cut := "the answer was cut short, with the finish reason " + a.FinishReason
	switch note.Status {
	case Success:
		return Note{Status: Success, Reason: answerCut, Error: cut}
	case Failed:
		note.Error = cut + "; " + note.Error
	}
	return note
}

func message(role, content string) string {
	return object.Object{{Name: "role", Value: object.Quote(role)}, {Name: "content", Value: object.Quote(content)}}.String()
}

// formatRule says in words what the option response_format does, which not every model has.
func (s *step) formatRule() string {
	switch {
	case s.Model.OutputField != "":
		return ""
	case s.Schema == nil:
		return "\n\nAnswer with a JSON object and nothing else."
	}
	return "\n\nAnswer with JSON and nothing else. It must fit this JSON Schema:\n" + s.Schema.Answer
}

func (s *step) options() object.Object {
	switch {
	case s.Model.OutputField != "":
		return s.Model.Options
	case s.Schema == nil:
		return s.Model.Options.With("response_format", `{"type":"json_object"}`)
	}
	return s.Model.Options.With("response_format", `{"type":"json_schema","json_schema":{"name":"answer","schema":`+s.Schema.Answer+`}}`)
}

// rowsOfAnswer returns false for an answer that is not a JSON object or a list of them.
func (s *step) rowsOfAnswer(answer string) ([]string, bool) {
	if s.Model.OutputField != "" {
		return []string{object.Object{{Name: s.Model.OutputField, Value: object.Quote(answer)}}.String()}, true
	}
	if block := fenced.FindStringSubmatch(answer); block != nil && !json.Valid([]byte(answer)) {
		answer = block[1]
	}
	if !json.Valid([]byte(answer)) {
		return nil, false
	}
	rows := rowsOf(string(compact([]byte(answer))))
	return rows, !slices.ContainsFunc(rows, func(row string) bool { return !object.Is(row) })
}

// judgeAnswer returns what becomes of the record if this answer is the last, and any
// objection that is worth another.
func (in *inquiry) judgeAnswer(ctx context.Context, answer string) (v verdict, objection string, _ error) {
	rows, ok := in.rowsOfAnswer(answer)
	if !ok {
		return verdict{note: failure("invalid_output", fmt.Errorf("the answer is not a JSON object: %.200q", answer))}, "it is not a JSON object", nil
	}
	if len(rows) == 0 {
		return in.emptyVerdict(), "", nil
	}
	v = verdict{note: in.admitted, rows: rows}
	var mismatch error
	for _, row := range rows {
		mismatch = cmp.Or(mismatch, in.Schema.Check(row))
	}
	switch {
	case mismatch == nil:
	case in.Model.OnMismatch == plan.Reject:
		return verdict{note: failure("invalid_output", mismatch)}, "", nil
	case in.Model.OnMismatch == plan.Reprompt:
		return v, mismatch.Error(), nil
	default:
		v.note = Note{Status: Success, Reason: schemaWarned, Error: mismatch.Error()}
	}
	return in.validate(ctx, v)
}

// validate has the step's validator judge each row. It returns true, false, or the
// text of its objection.
func (in *inquiry) validate(ctx context.Context, v verdict) (_ verdict, objection string, _ error) {
	if in.validator == nil {
		return v, "", nil
	}
	name := in.validator.schema.Name
	for _, row := range v.rows {
		outcome, err := in.once(ctx, name, row, func(ctx context.Context) (json.RawMessage, error) { return in.validator.callWithValue(ctx, row) })
		if err != nil {
			return verdict{}, "", err
		}
		if outcome.Error != "" {
			return verdict{note: callFailure(outcome)}, "", nil
		}
		if result := gjson.ParseBytes(outcome.Result); result.Type != gjson.True {
			return v, cmp.Or(result.Str, "it failed the check "+name), nil
		}
	}
	return v, "", nil
}

// lastVerdict is that of an answer to which there is an objection, and no other to be had.
func (s *step) lastVerdict(v verdict, objection string) verdict {
	switch {
	case s.Model.Raise:
		return verdict{note: Note{Status: Failed, Reason: repromptsSpent, Error: objection}}
	case v.note.Status == Success:
		v.note = Note{Status: Success, Reason: repromptsSpent, Error: objection}
	}
	return v
}
