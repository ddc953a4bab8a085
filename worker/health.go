package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// healthGap is the least time between the checks that failed calls ask for.
	healthGap = 50 * time.Millisecond
	// reasonLimit keeps an announcement small.
	reasonLimit = 1024
)

var errHealthHangs = errors.New("its health check has not answered for a lease")

// healthChecks orders checks that overlap, so that a slow one cannot undo a later one.
type healthChecks struct {
	begun atomic.Int64
	// applied is the number of the check whose result, problem, stands. These are
	// under the peer's lock.
	applied int64
	problem error
}

func (w *Worker) watchHealth(ctx context.Context) {
	ticker := time.NewTicker(w.bus.Lease / 10)
	defer ticker.Stop()
	for wait.Sleep(ctx, healthGap) {
		select {
		case <-ticker.C:
		case <-w.suspected:
		case <-ctx.Done():
			return
		}
		_ = w.checkHealth(ctx)
	}
}

// checkHealth runs Config.Health, and pauses or resumes the worker by its result.
func (w *Worker) checkHealth(ctx context.Context) error {
	if w.config.Health == nil {
		return nil
	}
	number := w.health.begun.Add(1)
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	overdue := time.AfterFunc(w.bus.Lease, func() {
		w.setHealth(number, errHealthHangs)
		cancel()
	})
	err := w.config.Health(bounded)
	// A check that was cut short says nothing of the handlers.
	if overdue.Stop() && ctx.Err() == nil {
		w.setHealth(number, err)
	}
	return err
}

// MoveIfUnhealthy implements run.Mover. The check pauses the worker first, so that the
// call does not come back to it.
func (t *task) MoveIfUnhealthy(ctx context.Context, cause error) {
	if t.w.checkHealth(ctx) == nil || ctx.Err() != nil {
		return
	}
	t.w.peer.Do(func(now time.Duration) {
		if t.running {
			t.delivery.interrupt(now, cause)
		}
	})
}

func (w *Worker) setHealth(check int64, problem error) {
	w.peer.Do(func(now time.Duration) {
		if check >= w.health.applied {
			w.health.applied, w.health.problem = check, problem
			w.applyHealth(now)
		}
	})
}

// applyHealth pauses or resumes the worker. Call it under the peer's lock.
func (w *Worker) applyHealth(now time.Duration) {
	var reason string
	if problem := cmp.Or(w.health.problem, w.peer.Deaf()); problem != nil {
		reason = fmt.Sprintf("%.*s", reasonLimit, cmp.Or(mesh.ErrorOf(problem).Message, "no reason given"))
	}
	if reason == w.reason {
		return
	}
	w.reason = reason
	w.presence.asked.Wake()
	if reason == "" {
		w.unhealthy = nil
		w.slots.Resume(now)
	} else {
		w.unhealthy = mesh.Errorf(mesh.Unavailable, "worker %s is unhealthy: %s", w.id, reason)
		w.slots.Pause()
	}
}
