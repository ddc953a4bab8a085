package dispatcher

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/mesh"
)

// SubmitOptions are what a durable call has beyond a live one.
type SubmitOptions struct {
	// Key makes submitting idempotent: for as long as the call is stored, the same
	// key gives the same id and no new call. With another action, other headers, or
	// inputs that have other values, it is ALREADY_EXISTS.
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
	// NotBefore is the earliest time at which the call starts. Zero is at once.
	NotBefore time.Time
	// Retries is how often the call runs again after an error that may pass: UNAVAILABLE,
	// RESOURCE_EXHAUSTED, ABORTED, DEADLINE_EXCEEDED, INTERNAL or UNKNOWN. The first retry
	// waits for Backoff, 1 s by default, and each later one twice as long, up to an hour.
	Retries int
	Backoff time.Duration
}

const ownerLimit = 256

// errStored ends a typed call before it looks for outputs.
var errStored = mesh.Errorf(mesh.FailedPrecondition, "the call is durable; attach to it for its outputs")

// Submit stores a typed call as [Dispatcher.Submit] does. The writers of in get
// nothing, and only say which outputs the worker must have: give them to [Await].
func Submit[In, Out any](ctx context.Context, d *Dispatcher, contract mesh.Contract[In, Out], in In, opts SubmitOptions, more ...mesh.CallOption) (string, error) {
	s := &submitter{Dispatcher: d, options: opts, store: d.jobs.Submit}
	_, err := contract.Invoke(ctx, s, in, more...)
	return s.result(err)
}

// Submit makes a, which has not started, a durable call, and returns its id once
// that is on disk with all of its inputs. No worker has to be running. ctx bounds
// only the storing. After an error that does not say [mesh.NotStarted], the call
// may be stored: submit it again with the same key.
func (d *Dispatcher) Submit(ctx context.Context, a *mesh.Action, opts SubmitOptions) (string, error) {
	s := &submitter{Dispatcher: d, options: opts, store: d.jobs.Submit}
	return s.call(ctx, a)
}

// A submitter is the executor that stores one call.
type submitter struct {
	*Dispatcher
	options SubmitOptions
	store   func(context.Context, job.Submission) (id string, _ error)
	id      string
}

func (s *submitter) call(ctx context.Context, a *mesh.Action) (string, error) {
	if err := a.Call(ctx, s); err != nil {
		return "", err
	}
	return s.result(a.Wait(context.WithoutCancel(ctx)))
}

func (s *submitter) Execute(ctx context.Context, a *mesh.Action) error {
	submission, err := s.options.submission(ctx, a)
	if err == nil {
		s.id, err = s.store(ctx, submission)
	}
	if err != nil {
		return err
	}
	backstage.MarkStored(a)
	return errStored
}

func (o *SubmitOptions) submission(ctx context.Context, a *mesh.Action) (job.Submission, error) {
	s := job.SubmissionOf(ctx, a)
	s.Key, s.Owner, s.Group, s.Late = o.Key, o.Owner, o.Group, job.LateInput(ctx)
	s.NotBefore, s.Deadline, s.MaxAttempts, s.Retries, s.Backoff = o.NotBefore, o.Deadline, o.Attempts, o.Retries, o.Backoff
	switch {
	case o.Attempts < 0 || len(o.Owner) > ownerLimit || naming.Reserved(a.Name()):
		return s, refusal(mesh.InvalidArgument, "a durable call needs an action that is not reserved, attempts that are not negative, and an owner of at most %d bytes", ownerLimit)
	case len(o.Group) > limit.Name:
		return s, refusal(mesh.InvalidArgument, "the group of a durable call is over the limit of %d bytes", limit.Name)
	case o.Retries < 0 || o.Retries > limit.Retries || o.Backoff < 0:
		return s, refusal(mesh.InvalidArgument, "a durable call has 0 to %d retries, and a backoff that is not negative", limit.Retries)
	case !o.Deadline.IsZero() && !o.NotBefore.IsZero() && !o.NotBefore.Before(o.Deadline):
		return s, refusal(mesh.InvalidArgument, "the call would start at %s, after its deadline", o.NotBefore.Format(time.RFC3339))
	}
	return s, nil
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
