package socket

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

const stepService = "__step__"

// kindHold is a request that is no step, and only keeps the call from being suspended.
const kindHold steps.Kind = "hold"

// A stepRequest is the first request of "__step__".
type stepRequest struct {
	Kind steps.Kind
	Name string
	// Written counts all that the handler has put on its outputs.
	Written steps.Counts
	// Seconds is the length of a sleep, or the timeout of a wait.
	Seconds float64
	Prompt  string
	Schema  json.RawMessage
}

// A stepEnd says what a step's function has done.
type stepEnd struct {
	// Wrote is the part of Written that came from inside the function.
	Written, Wrote steps.Counts
	Result         json.RawMessage
	Error          *steps.Failure
}

// A stepResponse asks for the function to be run, or is the step's outcome.
type stepResponse struct {
	Run    bool            `json:"run,omitempty"`
	Key    string          `json:"key,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *failure        `json:"error,omitempty"`
}

// An openStep is a call of "__step__". It is not nested in its handler, whose bound on
// children is not for steps, and whose cancellation a function may outlast.
type openStep struct {
	handler *handler
	// release ends the hold that the step has had since its Start.
	release func()
}

// admitStep takes the place of [Host.Admit]: a handler that runs must be able to go on,
// also at a gateway that is full or draining. Hold mu.
func (h *handler) admitStep(c *call) (release func(), _ error) {
	if len(h.steps) >= limit.Steps {
		return nil, mesh.Errorf(mesh.ResourceExhausted, "the call is over the limit of %d steps; move some into child calls", limit.Steps)
	}
	if h.steps == nil {
		h.steps = map[*call]struct{}{}
	}
	h.steps[c] = struct{}{}
	// The hold is taken here, since the handler's Finish may be the next frame.
	c.step = &openStep{h, steps.Hold(h.ctx)}
	return func() {
		c.step.release()
		delete(h.steps, c)
	}, nil
}

// awaitWritten waits until the values that the SDK has counted have arrived. It gives
// up with ctx, of which the step then learns by itself.
func (h *handler) awaitWritten(ctx context.Context, written steps.Counts) {
	for _, output := range backstage.Ports(mesh.FromContext(h.ctx)).Outputs {
		_ = output.AwaitWritten(ctx, written[output.Port().Name])
	}
}

// cancelIfStopped makes the SDK cancel its handler before that can see a step fail, and
// take a suspension for a failure of its own.
func (h *handler) cancelIfStopped(stepErr error) (stopped bool) {
	switch {
	case h.ctx.Err() != nil:
		h.cancel(backstage.ContextError(h.ctx))
	case errors.Is(stepErr, steps.ErrSuspended):
		h.cancel(stepErr)
	default:
		return false
	}
	return true
}

func serveStep(ctx context.Context, s *service) error {
	h := s.call.step.handler
	request, err := first[stepRequest](ctx, s)
	if err != nil {
		return err
	}
	if request.Kind == kindHold {
		return awaitRequestsEnd(ctx, s)
	}
	result, err := takeStep(ctx, s, request)
	if err != nil && (h.cancelIfStopped(err) || ctx.Err() != nil) {
		return err
	}
	// Until the SDK has seen the outcome, nothing tells whether another step follows.
	defer steps.Hold(h.ctx)()
	if err := respond(ctx, s, stepResponse{Result: result, Error: failureOf(err)}); err != nil {
		return err
	}
	return awaitRequestsEnd(ctx, s)
}

func awaitRequestsEnd(ctx context.Context, s *service) error {
	_, err := next[struct{}](ctx, s)
	switch err {
	case nil:
		return mesh.Errorf(mesh.InvalidArgument, "a step that is over takes no more requests")
	case io.EOF:
		return nil
	}
	return err
}

func takeStep(ctx context.Context, s *service, request stepRequest) (json.RawMessage, error) {
	step := s.call.step
	stepCtx, cutOff := context.WithCancelCause(step.handler.ctx)
	defer cutOff(nil)
	stop := context.AfterFunc(ctx, func() { cutOff(context.Cause(ctx)) })
	defer stop()

	step.handler.awaitWritten(stepCtx, request.Written)
	switch request.Kind {
	case steps.KindRun:
		return steps.Run(stepCtx, request.Name, func(inside context.Context) (json.RawMessage, error) {
			end, err := runFunction(ctx, s, steps.Key(inside))
			if err != nil {
				cutOff(err) // so that it is not stored as the step's own failure
				return nil, err
			}
			return end.outcome(inside, step.handler)
		})
	case steps.KindSleep:
		step.release()
		return nil, steps.Sleep(stepCtx, request.Name, durationOf(request.Seconds))
	case steps.KindWait:
		step.release()
		return steps.Wait(stepCtx, request.Name, steps.Question{Prompt: request.Prompt, Schema: request.Schema, Timeout: durationOf(request.Seconds)})
	}
	return nil, mesh.Errorf(mesh.InvalidArgument, "there is no step of the kind %.40q", request.Kind)
}

// runFunction has the SDK run a step's function.
func runFunction(ctx context.Context, s *service, key string) (stepEnd, error) {
	if err := respond(ctx, s, stepResponse{Run: true, Key: key}); err != nil {
		return stepEnd{}, err
	}
	return first[stepEnd](ctx, s)
}

// outcome is what the function would return in Go, where inside would be its context.
func (e *stepEnd) outcome(inside context.Context, h *handler) (json.RawMessage, error) {
	h.awaitWritten(inside, e.Written)
	for _, output := range backstage.Ports(mesh.FromContext(inside)).Outputs {
		if name := output.Port().Name; e.Wrote[name] > 0 {
			steps.Count(inside, name, min(e.Wrote[name], output.State().Written))
		}
	}
	if e.Error != nil {
		return nil, &mesh.Error{Code: e.Error.Code, Message: e.Error.Message, Details: e.Error.Details}
	}
	return e.Result, nil
}

// durationOf keeps a time that is too long from overflowing into a short one.
func durationOf(seconds float64) time.Duration {
	const longest = 100 * 365 * 24 * 60 * 60
	return time.Duration(max(min(seconds, longest), -longest) * float64(time.Second))
}

// A childStep is the executor of a nested call that has the option "step".
type childStep struct {
	steps.Child
	call *call
}

func (c childStep) Execute(ctx context.Context, a *mesh.Action) error {
	if err := c.call.conn.Host.Vouch(ctx, a); err != nil {
		return err
	}
	c.call.parent.awaitWritten(ctx, c.call.options.Written)
	err := c.Child.Execute(ctx, a)
	if err != nil {
		c.call.parent.cancelIfStopped(err)
	}
	return err
}
