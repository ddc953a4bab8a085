package dispatcher

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

// SubmitOptions are what a durable call has beyond a live one.
type SubmitOptions struct {
	// Key makes submitting idempotent: for as long as the call is stored, the same
	// key gives the same id and no new call. With another action, other headers, or
	// inputs that differ in any byte or media type, it is ALREADY_EXISTS.
	Key string
	// Deadline ends the call, whether it waits or runs. Zero is none.
	Deadline time.Time
	// Attempts is how many workers may be lost under an idempotent call, 3 by default.
	Attempts int
	// Owner is stored with the call, for a program that serves several users. Keys
	// of different owners never meet. It is at most 256 bytes.
	Owner string
	// Group is a label of at most 128 bytes for calls that belong together, such as
	// those of one conversation.
	Group string
}

const ownerLimit = 256

// errStored ends a typed call before it looks for outputs.
var errStored = mesh.Errorf(mesh.FailedPrecondition, "the call is durable; attach to it for its outputs")

// Submit stores a typed call as [Dispatcher.Submit] does. The writers of in get
// nothing, and only say which outputs the worker must have: give them to [Await].
func Submit[In, Out any](ctx context.Context, d *Dispatcher, contract mesh.Contract[In, Out], in In, opts SubmitOptions, more ...mesh.CallOption) (string, error) {
	s := &submitter{Dispatcher: d, options: opts}
	_, err := contract.Invoke(ctx, s, in, more...)
	return s.result(err)
}

// Submit makes a, which has not started, a durable call, and returns its id once
// that is on disk with all of its inputs. No worker has to be running. ctx bounds
// only the storing. After an error that does not say [mesh.NotStarted], the call
// may be stored: submit it again with the same key.
func (d *Dispatcher) Submit(ctx context.Context, a *mesh.Action, opts SubmitOptions) (string, error) {
	s := &submitter{Dispatcher: d, options: opts}
	if err := a.Call(ctx, s); err != nil {
		return "", err
	}
	return s.result(a.Wait(context.WithoutCancel(ctx)))
}

// A submitter is the executor that stores one call.
type submitter struct {
	*Dispatcher
	options SubmitOptions
	id      string
}

func (s *submitter) Execute(ctx context.Context, a *mesh.Action) (err error) {
	o := s.options
	if o.Attempts < 0 || len(o.Owner) > ownerLimit || naming.Reserved(a.Name()) {
		return refusal(mesh.InvalidArgument, "a durable call needs an action that is not reserved, attempts that are not negative, and an owner of at most %d bytes", ownerLimit)
	}
	if len(o.Group) > limit.Name {
		return refusal(mesh.InvalidArgument, "the group of a durable call is over the limit of %d bytes", limit.Name)
	}
	submission := job.Submission{
		ID: a.ID(), Key: o.Key, Owner: o.Owner, Group: o.Group, Late: job.LateInput(ctx), Deadline: o.Deadline, MaxAttempts: o.Attempts,
		Action: a.Name(), Schema: a.Schema(), Headers: telemetry.Inject(ctx, backstage.Headers(a)), Steering: backstage.Steering(a),
	}
	inputs, outputs := backstage.Ports(a).InUse(nil, nil)
	submission.Inputs, submission.Outputs = inputs, queue.Names(nil, outputs)
	if portfile.IsUntyped(submission.Schema) {
		submission.Schema = nil
	}
	if s.id, err = s.jobs.Submit(ctx, submission); err != nil {
		return err
	}
	return errStored
}

func (s *submitter) result(err error) (string, error) {
	if s.id != "" {
		return s.id, nil
	}
	return "", err
}

// Resubmit stores a new call with the inputs and headers of one that has ended in
// an error, and no deadline. For one id it always returns the same new one.
func (d *Dispatcher) Resubmit(ctx context.Context, id string) (string, error) {
	return d.jobs.Resubmit(ctx, id)
}
