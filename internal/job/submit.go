package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Submission is a call to store.
type Submission struct {
	// ID is used unless there is a Key.
	ID, Key, Owner string
	Action         string
	// Group, Late and Parent are as in a [Summary].
	Group, Late, Parent string
	// Schema is the submitter's, or nil.
	Schema      *mesh.Schema
	Headers     map[string]string
	Inputs      []*queue.Queue
	Outputs     []string // that its worker must have
	Steering    steer.Options
	MaxAttempts int
	Retries     int
	Backoff     time.Duration
	// Either time may be zero.
	NotBefore, Deadline time.Time
}

// SubmissionOf returns a call that is being executed with ctx as one to store.
func SubmissionOf(ctx context.Context, a *mesh.Action) Submission {
	inputs, outputs := backstage.Ports(a).InUse(nil, nil)
	sub := Submission{
		ID: a.ID(), Action: a.Name(), Schema: a.Schema(), Inputs: inputs, Outputs: queue.Names(nil, outputs),
		Headers: telemetry.Inject(ctx, backstage.Headers(a)), Steering: backstage.Steering(a),
	}
	if portfile.IsUntyped(sub.Schema) {
		sub.Schema = nil
	}
	return sub
}

// Submit reads the inputs to their end, stores the call, and returns its id.
func (s *Store) Submit(ctx context.Context, sub Submission) (string, error) {
	summary := sub.summary()
	c, err := s.prepare(ctx, &sub, &summary)
	if err != nil {
		return "", err
	}
	u := &upload{store: s, id: rand.Text(), call: c.ID, keyed: sub.Key != ""}
	if c.State != "" {
		return c.repeat(ctx, &sub, u)
	}
	stored := false
	defer func() {
		if !stored && u.journalled {
			s.discard(ctx, s.inputOf(u.id, "*"))
		}
	}()
	if err := u.run(ctx, sub.Inputs); err != nil {
		return "", err
	}
	request := sub.request(u)
	summary.Submitted, summary.Digest = time.Now().UnixMilli(), sub.digest(u)
	// A submitter that gives up now would leave a call that no worker hears of.
	ctx, release := outlast(ctx, jet.RequestTimeout)
	defer release()
	for c.State == "" {
		c.creates = true
		err = c.append(ctx, forNewCall, request, summary)
		stored = err != ErrReplaced && !isFull(err) // after other errors, it may be
		if err == ErrReplaced {
			c, err = s.vacate(ctx, c.ID)
		}
		if err != nil {
			return "", err
		}
	}
	if stored {
		return c.announce(ctx)
	}
	if sub.Key == "" {
		return "", c.taken()
	}
	// Another submitter had the key a moment sooner.
	own, _ := s.readRequest(request)
	feeding, cancel := context.WithCancel(ctx)
	defer cancel()
	again := own.submission(feeding, &summary)
	return c.repeat(ctx, &again, &upload{store: s, keyed: true})
}

// prepare makes the store ready for a call, and returns what has its key, if anything does.
func (s *Store) prepare(ctx context.Context, sub *Submission, summary *Summary) (*Call, error) {
	if err := s.ensureQueue(ctx, summary.Queue().Name(), summary.Version); err != nil {
		return nil, err
	}
	now, err := s.upgrade(ctx)
	if err == nil && summary.Extended {
		err = s.needUpgrade(now, "a call with steps, retries or a delay")
	}
	if err != nil {
		return nil, err
	}
	s.Sweep()
	if sub.Key == "" {
		return &Call{ID: sub.ID, writer: s.writer(s.logOf(sub.ID), Position{})}, nil
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", sub.Owner, sub.Key))
	return s.vacate(ctx, hex.EncodeToString(sum[:16]))
}

// vacate is load, after deleting an expired call that has the id.
func (s *Store) vacate(ctx context.Context, id string) (*Call, error) {
	c, err := s.load(ctx, id)
	if err == nil && c.relic != nil {
		err = c.relic.erase(ctx)
	}
	return c, err
}

// announce queues a call that is stored, and returns its id. Its first submitter may
// have died before it did.
func (c *Call) announce(ctx context.Context) (string, error) {
	if c.State != Waiting {
		return c.ID, nil
	}
	if err := c.Arrange(ctx); err != nil {
		return "", fmt.Errorf("call %s is stored, and may not be queued; attach to it, which queues it: %w", c.ID, err)
	}
	return c.ID, nil
}

// outlast returns a context that ends some time after ctx, with its cause.
func outlast(ctx context.Context, by time.Duration) (_ context.Context, release func()) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		wait.Sleep(longer, by)
		cancel(backstage.ContextError(ctx))
	})
	return longer, func() { stop(); cancel(nil) }
}

func (s *Store) inputOf(upload, port string) string {
	return s.subjects + "input." + upload + "." + port
}

func (sub *Submission) request(u *upload) []byte {
	shape := wire.Shape{Action: sub.Action, Inputs: queue.Names(nil, sub.Inputs), Outputs: sub.Outputs}
	shape.Pin(sub.Steering.Version)
	f := wire.Frame{
		Kind: wire.Submitted, Shape: shape.Append(nil), Idempotent: sub.Schema == nil || sub.Schema.Idempotent,
		Call: wire.Invocation{ID: u.id, Headers: sub.Headers, Inputs: u.inline},
	}
	if sub.Schema != nil {
		f.Schema, _ = json.Marshal(mesh.Description{Schema: sub.Schema}) // it is only informative
	}
	return f.Append(nil)
}

func (sub *Submission) summary() Summary {
	summary := Summary{
		Action: sub.Action, State: Waiting, Owner: sub.Owner, MaxAttempts: cmp.Or(sub.MaxAttempts, limit.Attempts),
		Group: sub.Group, Late: sub.Late, Parent: sub.Parent, Retries: sub.Retries,
		Priority: sub.Steering.Priority, Tenant: sub.Steering.Tenant, Weight: sub.Steering.Weight, Affinity: sub.Steering.Affinity, Version: sub.Steering.Version,
	}
	if !sub.Deadline.IsZero() {
		summary.Deadline = max(sub.Deadline.UnixMilli(), 1)
	}
	if sub.NotBefore.After(time.Now()) {
		summary.Wake = sub.NotBefore.UnixMilli() + 1
	}
	if sub.Retries > 0 {
		summary.Backoff = max(cmp.Or(sub.Backoff, limit.Backoff).Milliseconds(), 1)
	}
	summary.Extended = summary.Wake != 0 || sub.Retries > 0 || sub.Parent != "" || sub.Schema != nil && sub.Schema.Steps
	return summary
}

// Resubmit stores a new call with the request of one that has not succeeded.
// Doing that again gives the same new call.
func (s *Store) Resubmit(ctx context.Context, id string) (string, error) {
	c, err := s.Status(ctx, id)
	if err != nil {
		return "", err
	}
	if !c.State.Final() || c.State == Succeeded {
		return "", mesh.Errorf(mesh.FailedPrecondition, "call %s is in the state %q; only one that has ended in an error can be resubmitted", id, c.State)
	}
	request, err := c.Request(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sub := request.submission(ctx, &c.Summary)
	sub.Key = "\x00resubmit " + id
	return s.Submit(ctx, sub)
}
