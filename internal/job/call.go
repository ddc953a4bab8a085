package job

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// The bodies of the control requests that are more than a probe.
const cancelRequest, lateRequest = "cancel", "late"

// ErrCancelled is the status of a call that was cancelled.
var ErrCancelled = mesh.Errorf(mesh.Canceled, "the durable call was cancelled")

// A Call is a durable call as of the last record of its log. Writing through it
// fails with ErrReplaced once that is no longer the last.
type Call struct {
	Summary
	ID      string
	Updated time.Time

	writer
	last record
	// failure is what Err returns for a listed call, which keeps no body.
	failure error
}

// Load returns a call as it stands, or NOT_FOUND.
func (s *Store) Load(ctx context.Context, id string) (*Call, error) {
	c, err := s.load(ctx, id)
	if err == nil && c.State == "" {
		return nil, mesh.Errorf(mesh.NotFound, "there is no durable call %s in the store %s: the id is unknown, or the call has expired", id, s.journals)
	}
	return c, err
}

// load returns a call with no state where Load finds none.
func (s *Store) load(ctx context.Context, id string) (*Call, error) {
	if err := naming.Check("call id", id); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	last, err := s.get(ctx, getRequest{Last: s.logOf(id)})
	if err == errAbsent {
		return &Call{ID: id, writer: s.writer(s.logOf(id), Position{})}, nil
	}
	return s.callAt(id, last), err
}

func (s *Store) callAt(id string, last record) *Call {
	return &Call{Summary: last.Call, ID: id, Updated: last.time, writer: s.writer(s.logOf(id), last.next()), last: last}
}

func (s *Store) logOf(id string) string { return s.subjects + "log." + id }

// Append stores an entry, after which the call is as next says.
func (c *Call) Append(ctx context.Context, body []byte, next Summary) error {
	if err := c.write(ctx, body, c.Summary, next); err != nil {
		return err
	}
	c.Summary, c.Updated, c.last.body = next, time.Now(), body
	_ = c.store.bus.NATS.Publish(c.store.bus.Namespace.Wake(c.ID), nil) // readers also poll
	return nil
}

// Check returns ErrReplaced if somebody else has written to the log.
func (c *Call) Check(ctx context.Context) error {
	switch _, err := c.store.get(ctx, getRequest{Next: c.subject, From: c.at.After + 1}); err {
	case nil:
		return ErrReplaced
	case errAbsent:
		return nil
	default:
		return err
	}
}

// Finish stores frames, and then the call's status.
func (c *Call) Finish(ctx context.Context, frames []byte, status error) error {
	state := Failed
	if status == nil {
		state = Succeeded
	} else if mesh.CodeOf(status) == mesh.Canceled {
		state = Cancelled
	}
	return c.end(ctx, frames, state, wire.Ended, status)
}

// Refuse is Finish for a call that no worker runs just now.
func (c *Call) Refuse(ctx context.Context, status error) error {
	refusal := mesh.ErrorOf(status)
	refusal.NotStarted = c.Attempt == 0
	return c.Finish(ctx, nil, refusal)
}

// Requeue ends the attempt, and makes the call wait for another.
func (c *Call) Requeue(ctx context.Context, cause error) error {
	return c.end(ctx, nil, Waiting, wire.Interrupted, cause)
}

// Lose ends an attempt whose worker is gone. The call waits again if it may.
func (c *Call) Lose(ctx context.Context) error {
	c.Lost++
	switch {
	case !c.Idempotent:
		return c.Finish(ctx, nil, mesh.Errorf(mesh.Unavailable, "worker %s was lost while it had the call, which may have run; it is not idempotent, so it is not tried again", c.Worker))
	case c.Lost >= c.MaxAttempts:
		return c.end(ctx, nil, Exhausted, wire.Ended, mesh.Errorf(mesh.Unavailable, "the call is out of attempts: %d workers were lost while they ran it", c.Lost))
	}
	return c.Requeue(ctx, mesh.Errorf(mesh.Unavailable, "worker %s was lost", c.Worker))
}

// end keeps the Finish frame within the last record, where Err looks for it.
func (c *Call) end(ctx context.Context, frames []byte, state State, outcome wire.Outcome, status error) error {
	f := wire.Frame{Kind: wire.Finish, Outcome: outcome, Status: exchange.StatusOf(status)}
	if len(f.Status.Message) > limit.StoredError {
		f.Status.Message = f.Status.Message[:limit.StoredError] + "... (cut to the limit of a stored error)"
	}
	if queue.PairsSize(f.Status.Details)+8*len(f.Status.Details) > limit.StoredError {
		f.Status.Details = map[string]string{"dropped": "the details were over the limit of a stored error"}
	}
	body := f.Append(frames)
	if len(frames) > 0 && len(body) > c.store.recordBytes() {
		if err := c.Append(ctx, frames, c.Summary); err != nil {
			return err
		}
		body = body[len(frames):]
	}
	next := c.Summary
	next.State = state
	if state.Final() {
		next.Code = mesh.CodeOf(status)
	}
	return c.Append(ctx, body, next)
}

// Err returns the status of a call that has finished.
func (c *Call) Err() error {
	if c.Code == mesh.OK || c.failure != nil {
		return c.failure
	}
	var f wire.Frame
	for body, err := c.last.body, error(nil); len(body) > 0 && err == nil; {
		if body, err = f.Read(body); err == nil && f.Kind == wire.Finish {
			return exchange.ErrorOf(f.Status)
		}
	}
	return mesh.Errorf(c.Code, "the call has ended as %s, and its message is no longer in the store", c.State)
}

// Expire ends a call that is past its deadline with no worker to end it, and
// reports whether it has.
func (c *Call) Expire(ctx context.Context) (bool, error) {
	switch {
	case c.State == Waiting && c.overdue(0):
		return true, c.Refuse(ctx, mesh.Errorf(mesh.DeadlineExceeded, "the deadline passed while the call waited for a worker of %q", c.Action))
	case c.State == Running && c.overdue(limit.Grace+lostLeases*c.store.bus.Lease):
		return true, c.Refuse(ctx, mesh.Errorf(mesh.DeadlineExceeded, "the deadline passed, and worker %s, which had the call, was lost", c.Worker))
	}
	return false, nil
}

// Alive reports whether the worker that runs the call answers.
func (c *Call) Alive(ctx context.Context) bool { return c.control(ctx, "") }

func (c *Call) control(ctx context.Context, request string) bool {
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	_, err := c.store.bus.NATS.RequestWithContext(ctx, c.store.bus.Namespace.Control(c.ID), []byte(request))
	return err == nil
}

// Status is Load, after ending the call if it has expired.
func (s *Store) Status(ctx context.Context, id string) (*Call, error) {
	for {
		c, err := s.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		if expired, err := c.Expire(ctx); err != ErrReplaced {
			if expired && err == nil {
				c.dequeue(ctx)
			}
			return c, err
		}
	}
}

// Cancel returns once the call has finished, in whatever way.
func (s *Store) Cancel(ctx context.Context, id string) (*Call, error) {
	// A worker that answers gets the time to store its handler's last words.
	for patience := time.Now().Add(limit.Grace + jet.RequestTimeout); ; {
		c, err := s.Load(ctx, id)
		if err != nil || c.State.Final() {
			return c, err
		}
		if c.State == Running && time.Now().Before(patience) && c.control(ctx, cancelRequest) {
			wait.Sleep(ctx, jet.RetryDelay/10)
		} else if err := c.Refuse(ctx, ErrCancelled); err != ErrReplaced {
			if err == nil {
				c.dequeue(ctx)
			}
			return c, err
		}
	}
}
