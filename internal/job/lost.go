package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// lostLeases is how many leases of silence make a durable call's worker lost.
// That outlasts an election, in which nobody can renew anything.
const lostLeases = 2

// Company says what else ran on the worker of a suspect: a call whose next loss may be
// its last. The more there was, the less the loss says about the call.
type Company int

const (
	// Alone is also that of every call that is no suspect.
	Alone Company = iota
	// Latest says that others ran, which had begun well before.
	Latest
	// Crowded says that another has begun since.
	Crowded
)

const (
	// A loss gives a suspect that was Alone two strikes, and the Latest one.
	exhaustingStrikes = 2
	// excusedLosses is how many losses beyond its attempts a call can be excused.
	excusedLosses = 8
)

// Suspicion is 0 unless the call is a suspect. It then grows with each loss that was excused.
func (s *Summary) Suspicion() int {
	if s.Lost == 0 {
		return 0
	}
	return max(s.Lost+2-s.MaxAttempts, 0)
}

// Lose ends an attempt whose worker is gone. The call waits again if it may.
func (c *Call) Lose(ctx context.Context) error {
	c.Lost++
	if c.Lost >= c.MaxAttempts {
		c.Strikes += exhaustingStrikes - int(c.Company)
	}
	switch {
	case c.overdue(0):
		return c.Refuse(ctx, c.errLostAndLate())
	case !c.movable():
		return c.Finish(ctx, nil, mesh.Errorf(mesh.Unavailable, "worker %s was lost while it had the call, which may have run; it is not idempotent, so it is not tried again", c.Worker))
	case c.Strikes >= exhaustingStrikes || c.Lost >= c.MaxAttempts+excusedLosses:
		next := c.Summary
		next.State = Exhausted
		return c.end(ctx, nil, next, mesh.Errorf(mesh.Unavailable, "the call is out of attempts: %d workers were lost while they ran it", c.Lost))
	}
	return c.Requeue(ctx, c.errLost())
}

func (c *Call) errLost() error { return mesh.Errorf(mesh.Unavailable, "worker %s was lost", c.Worker) }

// WasLost reports whether a waiting call's last worker was lost, and did not hand it back.
func (c *Call) WasLost() bool { return errors.Is(c.Setback(), c.errLost()) }

// loseFromAfar is Lose for one who has no ticket of the call.
func (c *Call) loseFromAfar(ctx context.Context) error {
	err := c.Lose(ctx)
	if err == nil && c.State == Waiting {
		c.handBack()
	}
	return err
}

func (c *Call) errLostAndLate() error {
	return mesh.Errorf(mesh.DeadlineExceeded, "the deadline passed, and worker %s, which had the call, was lost", c.Worker)
}

// A silence measures for how long a running call's worker has not answered.
type silence struct{ since time.Duration } // by the monitor's clock

// lasts asks the worker, and reports whether it has now been silent for the span.
func (s *silence) lasts(ctx context.Context, c *Call, span time.Duration) (over, answered bool) {
	now, settled := c.store.monitor.Clock()
	answered = c.Alive(ctx)
	if s.since == 0 || !settled || answered {
		s.since = now
	}
	return settled && !answered && ctx.Err() == nil && now-s.since >= span, answered
}

// ConfirmLoss reports whether the call's worker stays silent until it counts as lost.
// silent is how long it has been already.
func (c *Call) ConfirmLoss(ctx context.Context, silent time.Duration) bool {
	lease := c.store.bus.Lease
	for s := new(silence); ; {
		if over, answered := s.lasts(ctx, c, lostLeases*lease-silent); over || answered || !wait.Sleep(ctx, lease/10) {
			return over
		}
	}
}

func (s *Store) beatOf(worker string) string {
	return s.logOf(fmt.Sprintf("~beat-%x", steer.Hash(worker)))
}

// Beat stores a sign of life of a worker that runs durable calls. It needs two in a lease.
func (s *Store) Beat(ctx context.Context, worker string) {
	if now, _ := s.readSettings(ctx); now.replaces {
		w := s.writer(s.beatOf(worker), Position{})
		w.alone, w.replaces = true, true
		_ = w.write(ctx, forState, nil, Summary{}, Summary{}) // without it, the worker still answers
	}
}

// reconnectTime is what a worker gets to come back to a broker that has just restarted.
const reconnectTime = 2 * time.Second

// abandoned reports whether the store shows that the call's worker is lost. It is for
// one who has not watched the call.
func (c *Call) abandoned(ctx context.Context) bool {
	lease := time.Duration(c.Lease) * time.Millisecond
	if c.State != Running || lease == 0 || time.Since(c.Updated) < lostLeases*lease {
		return false
	}
	if c.overdue(-lostLeases*lease) && !c.overdue(0) {
		return false // its deadline is about to end it, and until then its worker may come back
	}
	beat, err := c.store.get(ctx, getRequest{Last: c.store.beatOf(c.Worker)})
	if ignoreAbsent(err) != nil || time.Since(beat.time) < lostLeases*lease {
		return false
	}
	// Its own connection may be new, so the monitor's word counts for nothing here.
	for until := time.Now().Add(min(lease, reconnectTime)); time.Now().Before(until); wait.Sleep(ctx, jet.RetryDelay) {
		if c.Alive(ctx) || ctx.Err() != nil {
			return false
		}
	}
	return true
}
