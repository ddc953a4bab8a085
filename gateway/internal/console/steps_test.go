package console_test

import (
	"context"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

func TestACallShowsItsStepsAndTakesAnAnswer(t *testing.T) {
	t.Parallel()
	type verdict struct {
		Reason string `json:"reason"`
	}
	review := mesh.Define[struct{}, string]("review", mesh.WithSteps())
	m := meshtest.New(t, append(samples.Bindings(), review.Bind(func(ctx context.Context, _ struct{}) (string, error) {
		if _, err := step.Call(ctx, "draft", samples.Upper, samples.UpperIn{Text: "a"}); err != nil {
			return "", err
		}
		v, err := step.Wait[verdict](ctx, "approve", step.WithPrompt("Send <b>this</b>?"))
		return "sent " + v.Reason, err
	}))...)
	id, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), review, struct{}{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url+"#/calls/"+id)
	b.sees("form.wait", "Send <b>this</b>?")
	b.sees("main", "holds no worker", "draft")
	b.types("form.wait [name=reason]", "gladly")
	b.click("form.wait button")
	b.sees("[data-port=output]", "sent gladly")
	b.sees(".title", "succeeded")
	b.sees(".timeline", "Step draft", "Step approve")
	b.click("main td a")
	b.sees(".facts", "upper", id)

	b.runs("review", "durable", "")
	b.types("form.wait [name=reason]", "here too")
	b.click("form.wait button")
	b.sees("[data-port=output]", "sent here too")
}
