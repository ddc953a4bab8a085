package dispatcher

import (
	"context"
	"encoding/json"
	"time"

	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/mesh"
)

// A StepKind is the function of package step that a [Step] comes from.
type StepKind string

// The kinds of steps.
const (
	StepRun   = StepKind(steps.KindRun)
	StepCall  = StepKind(steps.KindCall)
	StepSleep = StepKind(steps.KindSleep)
	StepWait  = StepKind(steps.KindWait)
)

// A Step describes one step of a durable call.
type Step struct {
	Name string
	Kind StepKind
	// Ended is zero until the step has finished. Until is the end of a sleep or the timeout
	// of a wait, or zero.
	Began, Ended, Until time.Time
	// Err is the error of a step that has failed.
	Err error
	// Prompt and Schema, which may be empty, say what a wait asks for.
	Prompt string
	Schema json.RawMessage
	// Child is the id of the durable call that a [StepCall] has made.
	Child string
}

func stepsOf(stored []steps.Step) (described []Step) {
	for _, s := range stored {
		described = append(described, Step{
			Name: s.Name, Kind: StepKind(s.Kind), Began: timeOf(s.Began), Ended: timeOf(s.Ended), Until: timeOf(s.Until),
			Err: s.Err(), Prompt: s.Prompt, Schema: s.Schema, Child: s.Child,
		})
	}
	return described
}

func timeOf(milliseconds int64) time.Time {
	if milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(milliseconds)
}

// Steps returns the steps of a durable call that have finished or that wait, in the order
// in which they were first stored. It reads the call's whole log.
func (d *Dispatcher) Steps(ctx context.Context, id string) ([]Step, error) {
	c, err := d.jobs.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	past, err := c.Past(ctx)
	if err != nil {
		return nil, err
	}
	return stepsOf(past.Latest()), nil
}

// Signal answers the wait of that name in a durable call with the JSON of value. A signal
// that comes before its wait is kept. Sending the same one again is no error, and another
// value under its name is ALREADY_EXISTS. A value that does not fit the wait's schema is
// INVALID_ARGUMENT, and one that comes after the wait's timeout or the call's end is
// FAILED_PRECONDITION.
func (d *Dispatcher) Signal(ctx context.Context, id, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "the value of the signal %.140q is not JSON: %w", name, err)
	}
	return d.jobs.Signal(ctx, id, name, text)
}
