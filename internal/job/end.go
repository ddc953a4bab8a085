package job

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// shortError is what is left of an error in a store that is full.
const shortError = 256

// Finish stores frames, and then the call's status.
func (c *Call) Finish(ctx context.Context, frames []byte, status error) error {
	next := c.Summary
	next.State = Failed
	if status == nil {
		next.State = Succeeded
	} else if mesh.CodeOf(status) == mesh.Canceled {
		next.State = Cancelled
	}
	return c.end(ctx, frames, next, status)
}

// Refuse is Finish for a call that no worker runs just now.
func (c *Call) Refuse(ctx context.Context, status error) error {
	refusal := mesh.ErrorOf(status)
	refusal.NotStarted = c.Attempt == 0
	return c.Finish(ctx, nil, refusal)
}

// Requeue ends the attempt, and makes the call wait for another.
func (c *Call) Requeue(ctx context.Context, cause error) error {
	next := c.Summary
	next.State = Waiting
	return c.end(ctx, nil, next, cause)
}

// MayRetry reports whether the call has a retry left, and status is worth one.
func (c *Call) MayRetry(status error) bool {
	switch mesh.CodeOf(status) {
	case mesh.Unknown, mesh.Internal, mesh.Unavailable, mesh.ResourceExhausted, mesh.Aborted, mesh.DeadlineExceeded:
		return c.Retried < c.Retries && !c.overdue(0)
	}
	return false
}

// Retry ends an attempt that has failed with cause. The next one follows after the backoff.
func (c *Call) Retry(ctx context.Context, frames []byte, cause error) error {
	first := time.Duration(c.Backoff) * time.Millisecond
	backoff := min(float64(first)*math.Pow(2, float64(c.Retried)), float64(max(first, limit.LongestBackoff)))
	// Calls that failed together should not come back together.
	backoff *= 1 + rand.Float64()/5
	next := c.Summary
	next.State, next.Retried, next.Turn = Waiting, c.Retried+1, c.Turn+1
	next.Wake = time.Now().Add(time.Duration(backoff)).UnixMilli() + 1
	return c.end(ctx, frames, next, cause)
}

// end stores frames and the status of an attempt. A call can end however full the store
// is, and does if it has no room to go on.
func (c *Call) end(ctx context.Context, frames []byte, next Summary, status error) error {
	outcome := wire.Interrupted
	if next.State.Final() {
		outcome, next.Code = wire.Ended, mesh.CodeOf(status)
		next.Wake, next.Suspended, next.Waits = 0, false, Position{}
	}
	// The Finish frame stays within the last record, where Err looks for it.
	body := finishFrame(outcome, status, limit.StoredError).Append(frames)
	var err error
	if len(frames) > 0 && len(body) > c.store.recordBytes() {
		err = c.Append(ctx, frames, c.Summary)
		body = body[len(frames):]
	}
	if err == nil {
		err = c.Append(ctx, body, next)
	}
	switch {
	case !isFull(err):
		return err
	case len(frames) > 0 || !next.State.Final():
		return c.Finish(ctx, nil, err)
	}
	return c.append(ctx, forState, finishFrame(outcome, status, shortError).Append(nil), next)
}

func finishFrame(outcome wire.Outcome, status error, most int) *wire.Frame {
	f := &wire.Frame{Kind: wire.Finish, Outcome: outcome, Status: exchange.StatusOf(status)}
	if len(f.Status.Message) > most {
		f.Status.Message = f.Status.Message[:most] + "... (cut to the limit of a stored error)"
	}
	if queue.PairsSize(f.Status.Details)+8*len(f.Status.Details) > most {
		f.Status.Details = map[string]string{"dropped": "the details were over the limit of a stored error"}
	}
	return f
}

// Err returns the status of a call that has finished.
func (c *Call) Err() error {
	if c.Code == mesh.OK || c.failure != nil {
		return c.failure
	}
	if status := c.lastStatus(); status != nil {
		return status
	}
	return mesh.Errorf(c.Code, "the call has ended as %s, and its message is no longer in the store", c.State)
}

// Setback returns why the last attempt of a waiting call has ended, or nil.
func (c *Call) Setback() error {
	if c.State != Waiting {
		return nil
	}
	return c.lastStatus()
}

func (c *Call) lastStatus() error {
	var f wire.Frame
	for body, err := c.last.body, error(nil); len(body) > 0 && err == nil; {
		if body, err = f.Read(body); err == nil && f.Kind == wire.Finish {
			return exchange.ErrorOf(f.Status)
		}
	}
	return nil
}

// Expire ends a call that is past its deadline with no worker to end it, and
// reports whether it has.
func (c *Call) Expire(ctx context.Context) (bool, error) {
	switch {
	case c.State == Waiting && c.overdue(0) && (c.Suspended || c.Wake >= c.Deadline):
		return true, c.Refuse(ctx, mesh.Errorf(mesh.DeadlineExceeded, "the deadline passed while the call waited for a time, a signal or a child"))
	case c.State == Waiting && c.overdue(0):
		return true, c.Refuse(ctx, mesh.Errorf(mesh.DeadlineExceeded, "the deadline passed while the call waited for a worker of %q", c.Action))
	case c.State == Running && c.overdue(limit.Grace+lostLeases*c.store.bus.Lease):
		return true, c.Refuse(ctx, c.errLostAndLate())
	}
	return false, nil
}

// recordEnd adds a call that this process has just ended to the history. The time of all
// but the handler's last run counts as waiting.
func (c *Call) recordEnd() {
	record := history.Record{
		ID: c.ID, Action: c.Action, Durable: true, Parent: c.Parent, Trace: c.Trace, Owner: c.Owner, Tenant: c.Tenant, Priority: c.Priority,
		Worker: c.Worker, Version: c.Version, Attempts: c.Attempt, Exhausted: c.State == Exhausted,
	}
	if !c.began.IsZero() {
		record.Ran = time.Since(c.began)
	}
	record.Waited = max(time.Since(time.UnixMilli(c.Submitted))-record.Ran, 0)
	c.store.history.Add(context.Background(), &record, c.Err())
}
