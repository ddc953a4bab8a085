package socket

import (
	"context"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// stepFrames begin a step of the handler with the ref 1.
func stepFrames(ref int64, request string) []wire.Frame {
	requests, responses := []string{"request"}, []string{"response"}
	shape := wire.Shape{Action: stepService, Inputs: requests, Outputs: responses, StreamingInputs: requests, StreamingOutputs: responses}
	return []wire.Frame{{Kind: wire.Start, Ref: ref, Shape: shape.Append(nil), Options: []byte(`{"parent": 1}`)}, data(ref, mesh.TypeJSON, request)}
}

func TestAStepThatRacesWithASuspensionRunsTheHandlerAgain(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	s, stepwise := connect(t, m), mesh.Define[string, string]("stepwise", mesh.WithSteps())
	s.Serve(stepwise.Schema())
	_, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), stepwise, "", dispatcher.SubmitOptions{})
	check.OK(t, err)
	check.Contains(t, string(s.Expect(wire.Start, 1).Options), `"stores_steps":true`)
	s.Send(stepFrames(2, `{"kind": "wait", "name": "never"}`)...)
	s.Expect(wire.Cancel, 1)
	check.Fails(t, s.Finished(2), mesh.Canceled)

	cancelled := exchange.StatusOf(context.Canceled)
	late := stepFrames(3, `{"kind": "run", "name": "late"}`)
	s.Send(append(late, wire.Frame{Kind: wire.Cancel, Ref: 3}, wire.Frame{Kind: wire.Finish, Ref: -1, Status: cancelled})...)
	s.Expect(wire.Start, 2)
}

func TestAStepNeedsAHandler(t *testing.T) {
	s := connect(t, meshtest.Start(t, meshtest.Config{}))
	s.Request(1, stepService, `{"kind": "run", "name": "a"}`)
	check.Refused(t, s.Finished(1), mesh.InvalidArgument, "parent")
	s.Send(stepFrames(2, `{"kind": "run", "name": "a"}`)...)
	check.Refused(t, s.Finished(2), mesh.FailedPrecondition, "has finished")
}
