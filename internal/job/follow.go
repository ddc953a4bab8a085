package job

import (
	"context"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// firstPoll is soon, because the first message to a new subscription can be
// lost between clusters. Later polls are up to a tenth of a lease apart.
const firstPoll = 50 * time.Millisecond

// A Follower reads a log as it grows. It also does for the call what no worker
// is there to do: it ends one that is past its deadline or has lost its worker,
// and queues one whose submitter did not get to that.
type Follower struct {
	// Schema is that of the attempt being read, or of the request. It may be nil.
	Schema *mesh.Schema

	id    string
	log   reader
	woken wait.Signal
	sub   *nats.Subscription
	poll  time.Duration
	// stored is how many records the log had at first, and bounded that no more are read.
	stored  uint64
	bounded bool
	// silentSince is when the worker first failed to answer, by the peer's clock.
	silentSince time.Duration
	queuedAt    time.Time
}

// Follow reads the log of a call from at, which lies in the attempt that starts
// at begin. For the zero begin and at, it starts with the latest attempt, or
// at its end if it has been interrupted. Close the result.
func (s *Store) Follow(ctx context.Context, id string, begin, at Position) (_ *Follower, err error) {
	c, err := s.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	f := &Follower{id: id, log: reader{store: s, subject: c.subject, at: at}, woken: wait.NewSignal(), stored: c.at.Number}
	f.log.wait = f.wait
	if at == (Position{}) {
		f.log.at = c.Begin
		if c.State == Waiting && c.Attempt > 0 {
			f.log.at = c.at
		}
	} else if f.log.at.Number > c.last.Number {
		return nil, f.log.lost("the cursor lies past its end")
	} else if begin != at {
		head, err := (&reader{store: s, subject: c.subject, at: begin}).next(ctx)
		if err != nil {
			return nil, err
		}
		f.note(head)
	}
	f.sub, err = s.bus.NATS.Subscribe(s.bus.Namespace.Wake(id), func(*nats.Msg) { f.woken.Wake() })
	if err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "follow call %s: %w", id, err)
	}
	return f, nil
}

// Close stops following.
func (f *Follower) Close() { _ = f.sub.Unsubscribe() }

// Bound makes Next return io.EOF where the log ended when it was first followed.
func (f *Follower) Bound() { f.bounded = true }

func (f *Follower) atBound() bool { return f.bounded && f.log.at.Number >= f.stored }

// Next waits for the next entry, and returns its place, the call as of then, and
// its frames.
func (f *Follower) Next(ctx context.Context) (Position, Summary, []byte, error) {
	if f.atBound() {
		return Position{}, Summary{}, nil, io.EOF
	}
	e, err := f.log.next(ctx)
	f.note(e)
	f.poll, f.silentSince = 0, 0
	return e.at, e.call, e.body, err
}

// Malformed returns the error for an entry that cannot be read.
func (f *Follower) Malformed(cause error) error { return f.log.lost(cause.Error()) }

func (f *Follower) note(e entry) {
	var first wire.Frame
	if _, err := first.Read(e.body); err == nil && (first.Kind == wire.Submitted || first.Kind == wire.Attempt) {
		f.Schema = schemaOf(&first)
	}
}

func (f *Follower) wait(ctx context.Context) error {
	if f.atBound() { // in an entry that is not yet whole
		return io.EOF
	}
	s := f.log.store
	longest := s.bus.Lease / 10
	f.poll = min(max(2*f.poll, firstPoll), longest)
	select {
	case <-f.woken:
		f.poll = 0 // a replica may not have it yet
		return nil
	case <-ctx.Done():
		return backstage.ContextError(ctx)
	case <-s.monitor.Done():
		return s.monitor.Err()
	case <-time.After(f.poll):
	}
	if f.poll < longest {
		return nil
	}
	last, err := f.log.last(ctx)
	if err != nil || last.sequence > f.log.at.After {
		return err
	}
	if err := f.tend(ctx, f.log.store.callAt(f.id, last)); err != ErrReplaced {
		return err
	}
	return nil
}

// tend does for a call what a worker would, if there were one.
func (f *Follower) tend(ctx context.Context, c *Call) (err error) {
	lease := c.store.bus.Lease
	now, settled := c.store.monitor.Clock()
	if f.silentSince == 0 || c.State != Running || !settled || c.Alive(ctx) {
		f.silentSince = now
	} else if now-f.silentSince > lostLeases*lease {
		err = c.Lose(ctx)
	}
	if err == nil {
		_, err = c.Expire(ctx)
	}
	switch {
	case err != nil:
		return err
	case c.State.Final():
		c.dequeue(ctx)
		return nil
	case c.State == Waiting && time.Since(f.queuedAt) > lease:
		queueing, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
		defer cancel()
		f.queuedAt = time.Now()
		_ = c.enqueue(queueing) // the next one repairs a failure
	}
	return c.store.checkRoom(ctx)
}
