package job

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// parallelRequests is how many requests one job of the store has on their way.
const parallelRequests = 16

// A sweeper deletes the calls that ended a retention ago. The broker cannot: it knows the
// age of a record, and not whether its call has ended. Any number of processes may sweep.
type sweeper struct {
	begun sync.Once

	mu sync.Mutex
	// after is the sequence up to which the stream has been swept, and created tells the
	// stream from one that has replaced it.
	after   uint64
	created time.Time
	last    time.Time
}

// Sweep has this process sweep the store from now on, until its connection closes.
func (s *Store) Sweep() { s.sweeper.begun.Do(func() { go s.keepSweeping() }) }

func (s *Store) keepSweeping() {
	ctx, cancel := s.whileOpen(context.Background())
	defer cancel()
	for pause := min(s.bus.Lease/10, s.bus.Retention/4); wait.Sleep(ctx, pause/2+rand.N(pause)); {
		now, err := s.readSettings(ctx)
		if err == nil {
			s.sweeper.mu.Lock()
			err = s.sweep(ctx, now)
			s.sweeper.mu.Unlock()
		}
		if mesh.CodeOf(err) == mesh.PermissionDenied {
			slog.Info("actionmesh: this process leaves it to others to delete expired calls", "reason", err)
			return
		}
		pause = s.bus.Lease
		if now.retention > 0 {
			pause = min(max(now.retention/4, 100*time.Millisecond), time.Minute)
		}
	}
}

// sweepForRoom is for a writer that has found the store full. It reports whether it has swept.
func (s *Store) sweepForRoom(ctx context.Context) bool {
	now, err := s.readSettings(ctx)
	if err != nil || !s.sweeper.mu.TryLock() {
		return false
	}
	defer s.sweeper.mu.Unlock()
	return time.Since(s.sweeper.last) > min(time.Second, now.retention/4) && s.sweep(ctx, now) == nil
}

// sweep goes through the records that have passed the retention since the last sweep.
// Hold the sweeper's lock.
func (s *Store) sweep(ctx context.Context, now settings) error {
	w := &s.sweeper
	w.last = time.Now()
	if now.ages || now.retention == 0 {
		return nil
	}
	info, err := s.streamInfo(ctx, s.journals, "")
	if err != nil || time.Since(info.State.FirstTime) < now.retention {
		return err
	}
	if !info.Created.Equal(w.created) || w.after > info.State.LastSeq {
		w.after, w.created = 0, info.Created
	}
	for {
		records, err := s.page(ctx, getRequest{Next: s.subjects + ">", From: w.after + 1, Batch: pageRecords, Bytes: pageBytes, lenient: true})
		old := 0
		for old < len(records) && time.Since(records[old].time) >= now.retention {
			old++
		}
		if err != nil || old == 0 {
			return err
		}
		if err := each(ctx, records[:old], s.sweepRecord); err != nil {
			return err
		}
		w.after = records[old-1].sequence
	}
}

// each calls do for all items, several at a time.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// sweepRecord deletes what has expired with an old record.
func (s *Store) sweepRecord(ctx context.Context, r record) error {
	id, isLog := strings.CutPrefix(r.subject, s.logOf(""))
	switch {
	case r.Format < 1 || r.Format > Format:
		return nil // not ours to judge
	case !isLog:
		return s.sweepInput(ctx, r)
	case r.Call.State == "":
		return s.sweepStateless(ctx, r)
	case r.Call.State == Waiting && r.Call.Attempt == 0:
		return s.sweepUnstarted(ctx, id, r)
	case !r.Call.State.Final():
		return nil
	case r.Call.Parent != "":
		if _, err := s.get(ctx, getRequest{Last: s.logOf(r.Call.Parent)}); err != errAbsent {
			return err // it goes with its parent
		}
	}
	return s.callAt(id, r).erase(ctx)
}

// sweepStateless deletes a request that was never finished, or a lost worker's last sign of life.
func (s *Store) sweepStateless(ctx context.Context, r record) error {
	last, err := s.get(ctx, getRequest{Last: r.subject})
	if err == nil && last.sequence == r.sequence {
		return s.purge(ctx, r.subject, r.sequence+1)
	}
	return ignoreAbsent(err)
}

// sweepUnstarted queues a call whose submitter may have failed between storing and queueing
// it. If nobody asks for that call again, it would never end, and so never expire.
func (s *Store) sweepUnstarted(ctx context.Context, id string, r record) error {
	last, err := s.get(ctx, getRequest{Last: r.subject})
	if err != nil || last.sequence != r.sequence {
		return ignoreAbsent(err)
	}
	if err := s.callAt(id, last).Arrange(ctx); mesh.CodeOf(err) == mesh.Unavailable {
		return err // a refusal would come again, and must not hold up the sweep
	}
	return nil
}

func ignoreAbsent(err error) error {
	if err == errAbsent {
		return nil
	}
	return err
}

// sweepInput deletes an input or a signal whose call is gone, or was never stored.
func (s *Store) sweepInput(ctx context.Context, r record) error {
	if r.Of == "" || r.Number > 0 {
		return nil
	}
	last, err := s.get(ctx, getRequest{Last: s.logOf(r.Of)})
	if err == errAbsent {
		return s.purge(ctx, r.subject, 0)
	} else if err != nil || strings.HasPrefix(r.subject, s.inputOf(r.Of, "")) {
		return err
	}
	request, err := s.callAt(r.Of, last).Request(ctx)
	if err == nil && !strings.HasPrefix(r.subject, s.inputOf(request.upload(), "")) {
		return s.purge(ctx, r.subject, 0) // another submitter had the key first
	}
	return ignoreLoss(err)
}

// ignoreLoss is for a log that another process is deleting, or that has partly expired.
func ignoreLoss(err error) error {
	if mesh.CodeOf(err) == mesh.DataLoss {
		return nil
	}
	return err
}

// expired reports whether the call has ended a retention ago, swept or not.
func (c *Call) expired(ctx context.Context) (bool, error) {
	if !c.State.Final() || c.Parent != "" {
		return false, nil
	}
	now, err := c.store.readSettings(ctx)
	return now.retention > 0 && time.Since(c.Updated) >= now.retention, err
}

// erase deletes the call with its inputs, signals and children. The log goes last, so
// that whoever comes next can finish the job.
func (c *Call) erase(ctx context.Context) error {
	s := c.store
	children, err := c.children(ctx, false)
	err = ignoreLoss(err)
	for _, id := range children {
		if last, absent := s.get(ctx, getRequest{Last: s.logOf(id)}); absent == nil {
			err = errors.Join(err, s.callAt(id, last).erase(ctx))
		} else {
			err = errors.Join(err, ignoreAbsent(absent))
		}
	}
	if err != nil {
		return err
	}
	var subjects []string
	if request, err := c.Request(ctx); ignoreLoss(err) != nil {
		return err
	} else if err == nil && request.journalled() {
		subjects = append(subjects, s.inputOf(request.upload(), "*"))
	}
	if c.Steps || c.Late != "" {
		subjects = append(subjects, s.inputOf(c.ID, "*"))
	}
	for _, subject := range append(subjects, c.subject) {
		// Later records belong to a new call with the same key.
		if err := s.purge(ctx, subject, c.at.After+1); err != nil {
			return err
		}
	}
	return nil
}
