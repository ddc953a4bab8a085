package job

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/wait"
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
	// Asking are its waits that have no signal yet. Only [Store.Status] fills them in.
	Asking []steps.Step

	// Trace is the id of its trace, for the history, if whoever ends it knows that.
	Trace string

	writer
	last record
	// began is when this process started an attempt, or zero.
	began time.Time
	// answered says that an open wait has its signal. It is filled in with Asking.
	answered bool
	// failure is what Err returns for a listed call, which keeps no body.
	failure error
	// relic is the expired call that has the id, and has yet to be deleted.
	relic *Call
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
	c := s.callAt(id, last)
	if err != nil {
		return c, err
	}
	if expired, err := c.expired(ctx); !expired {
		return c, err
	}
	return &Call{ID: id, writer: s.writer(s.logOf(id), Position{}), relic: c}, nil
}

func (s *Store) callAt(id string, last record) *Call {
	return &Call{Summary: last.Call, ID: id, Updated: last.time, writer: s.writer(s.logOf(id), last.next()), last: last}
}

func (s *Store) logOf(id string) string { return s.subjects + "log." + id }

// Append stores an entry, after which the call is as next says.
func (c *Call) Append(ctx context.Context, body []byte, next Summary) error {
	return c.append(ctx, forWork, body, next)
}

func (c *Call) append(ctx context.Context, need need, body []byte, next Summary) error {
	if err := c.write(ctx, need, body, c.Summary, next); err != nil {
		return err
	}
	c.Summary, c.Updated, c.last.body = next, time.Now(), body
	var wake []byte
	if next.State.Final() {
		wake = []byte(lastWake)
		c.recordEnd()
	}
	_ = c.store.bus.NATS.Publish(c.store.bus.Namespace.Wake(c.ID), wake) // readers also poll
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

// Alive reports whether the worker that runs the call answers.
func (c *Call) Alive(ctx context.Context) bool { return c.control(ctx, "") }

func (c *Call) control(ctx context.Context, request string) bool { return c.ask(ctx, request) == nil }

func (c *Call) ask(ctx context.Context, request string) error {
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	_, err := c.store.bus.NATS.RequestWithContext(ctx, c.store.bus.Namespace.Control(c.ID), []byte(request))
	return err
}

// poke tells a call's worker, which also polls, that something has come for the call.
func (s *Store) poke(id string) {
	_ = s.bus.NATS.Publish(s.bus.Namespace.Control(id), []byte(lateRequest))
}

// Status is Load, after ending the call if it is past its deadline, or its attempt if
// its worker is known to be lost.
func (s *Store) Status(ctx context.Context, id string) (*Call, error) {
	for {
		c, err := s.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		changed, err := c.Expire(ctx)
		if !changed && (time.Since(c.Updated) > absencePause && c.Absent(ctx) || c.abandoned(ctx)) {
			changed, err = true, c.loseFromAfar(ctx)
		}
		if err == nil && changed {
			err = c.conclude(ctx)
		}
		if err == nil {
			err = c.readAsking(ctx)
		}
		if err != ErrReplaced {
			return c, err
		}
	}
}

// Cancel returns once the call and its children have finished, in whatever way.
func (s *Store) Cancel(ctx context.Context, id string) (*Call, error) {
	// A worker that answers gets the time to store its handler's last words.
	for patience := time.Now().Add(limit.Grace + jet.RequestTimeout); ; {
		c, err := s.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		if c.State.Final() {
			return c, c.Arrange(ctx)
		}
		if c.State == Running && time.Now().Before(patience) && c.control(ctx, cancelRequest) {
			wait.Sleep(ctx, jet.RetryDelay/10)
		} else if err := c.cancel(ctx); err == nil {
			return c, c.conclude(ctx)
		} else if err != ErrReplaced {
			return c, err
		}
	}
}

func (c *Call) cancel(ctx context.Context) error {
	if c.Parent != "" || c.Children {
		c.store.guard(ctx, c.ID)
	}
	return c.Refuse(ctx, ErrCancelled)
}
