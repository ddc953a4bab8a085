package worker

import (
	"context"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
)

// A quarantine finds the durable call that kills its workers, so that those beside it are
// not exhausted with it. A suspect, which is a call on its last attempt, begins only when
// no other has for a span of time, and no other begins for a span after it. The store
// then knows how much a loss says about it. The span doubles with each excused loss.
type quarantine struct {
	mu    sync.Mutex
	began map[*durableCall]time.Time
	// suspect keeps others from beginning. until is the end of that, once it has begun itself.
	suspect *durableCall
	until   time.Time
	// changed is made by who waits, and closed when any of those changes.
	changed chan struct{}
}

// enter waits for the call's turn, and reports whether that has come. Call leave in either case.
func (q *quarantine) enter(ctx context.Context, d *durableCall) (_ job.Company, ok bool) {
	shortest := d.w.bus.Lease / 5
	suspicion := d.stored.Suspicion()
	if !q.pass(ctx, d, suspicion > 0, shortest) {
		return 0, false
	}
	if suspicion == 0 {
		return job.Alone, true
	}
	return q.isolate(ctx, d, shortest<<(suspicion-1))
}

// pass waits, for no longer than patience, until no suspect is in the way.
func (q *quarantine) pass(ctx context.Context, d *durableCall, isSuspect bool, patience time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for deadline := time.Now().Add(patience); q.suspect != nil; {
		switch suspect := q.suspect; {
		case !q.until.IsZero() && time.Now().After(q.until):
			q.mu.Unlock()
			suspect.crowd()
			q.mu.Lock()
			q.release(suspect)
		case time.Now().After(deadline) || ctx.Err() != nil:
			return false
		case !q.until.IsZero() && q.until.Before(deadline):
			q.await(ctx, q.until)
		default:
			q.await(ctx, deadline)
		}
	}
	if isSuspect {
		q.suspect, q.until = d, time.Time{}
	} else {
		q.began[d] = time.Now()
	}
	return true
}

// isolate waits until all other calls have ended or are a span old.
func (q *quarantine) isolate(ctx context.Context, d *durableCall, span time.Duration) (_ job.Company, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ctx.Err() == nil {
		var latest time.Time
		for _, began := range q.began {
			if began.After(latest) {
				latest = began
			}
		}
		if time.Since(latest) < span {
			q.await(ctx, latest.Add(span))
			continue
		}
		company := job.Alone
		if len(q.began) > 0 {
			company = job.Latest
		}
		q.began[d], q.until = time.Now(), time.Now().Add(span)
		q.notify()
		return company, true
	}
	return 0, false
}

func (q *quarantine) leave(d *durableCall) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.began, d)
	q.release(d)
}

func (q *quarantine) release(d *durableCall) {
	if q.suspect == d {
		q.suspect = nil
	}
	q.notify()
}

func (q *quarantine) notify() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// await gives up mu until something changes, or at the latest until a time.
func (q *quarantine) await(ctx context.Context, until time.Time) {
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	changed := q.changed
	q.mu.Unlock()
	defer q.mu.Lock()
	select {
	case <-changed:
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

// runsAny reports whether any durable call has begun and not ended.
func (q *quarantine) runsAny() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.began) > 0
}

// crowd returns once the suspect's log says that another call may have killed its worker.
func (d *durableCall) crowd() {
	done := make(chan struct{})
	select {
	case d.crowded <- done:
		<-done
	case <-d.left:
	}
}
