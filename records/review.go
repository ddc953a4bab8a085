package records

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/mesh"
	meshstep "github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

// A Question asks a person to review one record of a human step.
type Question struct {
	// Key is the same when a stopped run asks again, and otherwise new.
	Key string `json:"key"`
	// Action is the name of the step.
	Action       string `json:"action"`
	Instructions string `json:"instructions"`
	// Record is what the step observes, and File and Line its place in the input.
	Record json.RawMessage `json:"record"`
	File   string          `json:"file"`
	Line   int             `json:"line"`
	// Timeout is how long the person has. Zero is no bound.
	Timeout time.Duration `json:"timeout"`
	// NeedsComment says that a rejection must give its reason.
	NeedsComment bool `json:"needs_comment"`
}

// A Review is a person's answer to a [Question].
type Review struct {
	Approved bool   `json:"approved"`
	Comment  string `json:"comment,omitempty"`
}

// AskReview is an action for durable calls, which waits for a signal named "review"
// with a [Review]. A [Config.Ask] can submit it under the question's key, and await it.
var AskReview = mesh.Define[Question, Review]("records_review", mesh.WithSteps(), mesh.InternalOnly())

// WaitForReview is the handler of [AskReview].
func WaitForReview(ctx context.Context, q Question) (Review, error) {
	schema := object.Parse(`{"type":"object","required":["approved"],"additionalProperties":false,` +
		`"properties":{"approved":{"type":"boolean"},"comment":{"type":"string"}}}`)
	if q.NeedsComment {
		schema = schema.With("if", `{"properties":{"approved":{"const":false}}}`).
			With("then", `{"required":["comment"],"properties":{"comment":{"minLength":1}}}`)
	}
	// A prompt has a limit. The whole record is among the inputs of the call.
	record := gjson.Get(object.Readable(string(q.Record)), "@pretty").Raw
	prompt := fmt.Sprintf("%s, %s:%d\n\n%.2000s\n\n%.4000s", q.Action, q.File, q.Line, q.Instructions, record)
	return meshstep.Wait[Review](ctx, "review", meshstep.WithPrompt(prompt), meshstep.WithSchema(schema.String()), meshstep.WithTimeout(q.Timeout))
}

func (in *inquiry) askPerson(ctx context.Context) (verdict, error) {
	q := Question{
		Action: in.Name, Record: json.RawMessage(in.argument.String()), File: in.record.File, Line: in.record.Line,
		Instructions: in.Review.Instructions, Timeout: in.Review.Timeout, NeedsComment: in.Review.NeedsComment,
	}
	// The key is in the journal before anybody is asked, so that a later run finds the
	// open question. An answer, once given, outlasts changes to its wording and its line.
	wording, _ := json.Marshal(q) // its record is valid JSON
	key, err := in.once(ctx, "review key", string(wording), func(context.Context) (json.RawMessage, error) { return json.Marshal(uuid.New()) })
	if err != nil {
		return verdict{}, err
	}
	q.Key = gjson.ParseBytes(key.Result).Str
	in.called = in.afresh // making a key is no call
	outcome, err := in.once(ctx, "review", string(q.Record), func(ctx context.Context) (json.RawMessage, error) {
		review, err := in.run.Ask(ctx, q)
		return review.row(time.Now()), err
	})
	if err != nil {
		return verdict{}, err
	}
	return in.judge(outcome, in.admitted), nil
}

func (r Review) row(at time.Time) json.RawMessage {
	status := "rejected"
	if r.Approved {
		status = "approved"
	}
	return fmt.Appendf(nil, `{"hitl_status":%q,"user_comment":%s,"timestamp":%q}`, status, object.Quote(r.Comment), at.UTC().Format(time.RFC3339))
}
