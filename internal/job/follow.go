package job

import (
	"context"
	"maps"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/steps"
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
	// stored is how many records the log had at first.
	stored   uint64
	silence  silence
	queuedAt time.Time
	// watches says that the call was last seen running, and can move.
	watches bool

	// run is that of the cursor, until its entry has been read.
	run uint32
	// void are the entries that are known to be, and previous is the last one given.
	void     []span
	previous entry
}

// A Place is where a reader is in a log.
type Place struct {
	// At is an entry of the attempt that starts at Begin.
	Begin, At Position
	// Run tells that entry from another that took its place after the store was
	// restored. It is 0 in a cursor of format 1.
	Run uint32
}

// An Entry is what one write has added to a log.
type Entry struct {
	Place
	Call   Summary
	Frames []byte
	// Steps are those that it stores.
	Steps []steps.Step
	// Continues says that it begins a later run of a call with steps. If that voids values
	// which the reader has had, Kept is not nil, and says how many of each output stand.
	Continues bool
	Kept      steps.Counts
}

// Follow reads the log of a call from a place. For the zero one it starts with the latest
// attempt, or at its end if it has been interrupted. For a call with steps it starts
// with the first, and leaves out what is void. Close the result.
func (s *Store) Follow(ctx context.Context, id string, from Place) (_ *Follower, err error) {
	c, err := s.Load(ctx, id)
	if err == nil && c.at.After < from.At.After {
		_, _ = s.getSeen(ctx, getRequest{Last: c.subject}, from.At.After) // it waits out any lag
		c, err = s.Load(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	f := &Follower{id: id, log: reader{store: s, subject: c.subject, at: from.At}, woken: wait.NewSignal(), stored: c.at.Number, run: from.Run}
	f.log.wait = f.wait
	if err := f.seek(ctx, c, from); err != nil || c.State.Final() {
		return f, err
	}
	f.log.tail = &tail{woken: f.woken}
	f.sub, err = s.bus.NATS.Subscribe(s.bus.Namespace.Wake(id), f.log.tail.wake)
	if err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "follow call %s: %w", id, err)
	}
	return f, nil
}

func (f *Follower) seek(ctx context.Context, c *Call, from Place) error {
	start := c.Begin
	if c.Steps {
		begun, err := c.noteAt(ctx, c.Begin)
		if err != nil {
			return err
		}
		start, f.void = begun.Origin, begun.Void
		if c.State == Waiting && !c.Suspended {
			f.void = append(f.void, span{c.Checkpoint, c.at.Number})
		}
	} else if c.State == Waiting && c.Attempt > 0 && !c.Resumable {
		start = c.at
	}
	switch {
	case from.At == Position{}:
		f.log.at = start
	case from.At.Number > c.last.Number:
		return f.log.lost("the cursor lies past its end")
	case from.Begin != from.At:
		head, err := (&reader{store: c.store, subject: c.subject, at: from.Begin, single: true}).next(ctx)
		f.noteSchema(head)
		return err
	}
	return nil
}

// Close stops following.
func (f *Follower) Close() {
	if f.sub != nil {
		_ = f.sub.Unsubscribe() // fails only on a closed connection
	}
}

// Bound makes Next return io.EOF where the log ended when it was first followed.
func (f *Follower) Bound() { f.log.until = f.stored }

// Next waits for the next entry.
func (f *Follower) Next(ctx context.Context) (Entry, error) {
	for {
		e, err := f.log.next(ctx)
		if err == nil {
			err = f.checkRun(ctx, e)
		}
		if err != nil {
			return Entry{}, err
		}
		f.poll, f.silence = 0, silence{}
		// The first entry is never void, unless the reader has had some of it.
		if f.previous.writer == "" || !isVoid(f.void, e.at.Number) {
			return f.give(e)
		}
	}
}

func runOf(e entry) uint32 { return uint32(steer.Hash(e.writer)) | 1 }

// checkRun keeps a reader from joining two runs of a call, the first of which a restored
// store has forgotten.
func (f *Follower) checkRun(ctx context.Context, e entry) error {
	same := f.run == 0 || f.run == runOf(e)
	f.run = 0
	if had := f.previous; had.call.Attempt > 0 && had.writer != e.writer {
		now, err := f.log.store.getSeen(ctx, getRequest{Next: f.log.subject, From: had.sequence}, had.sequence)
		if ignoreAbsent(err) != nil {
			return err
		}
		same = now.Writer == had.writer
	}
	if !same {
		return f.log.lost("the call has run again from an earlier point, so what was read before is not part of its answer")
	}
	return nil
}

func (f *Follower) give(e entry) (Entry, error) {
	had := f.previous
	f.previous = entry{at: e.at, call: e.call, writer: e.writer, sequence: e.sequence}
	f.watches = e.call.State == Running && e.call.movable()
	f.noteSchema(e)
	given := Entry{Place: Place{e.call.Begin, e.at, runOf(e)}, Call: e.call, Frames: e.body}
	if !e.call.Steps || e.at.Number != e.call.Checkpoint && !e.call.State.Final() {
		return given, nil
	}
	n, err := readEntry(e.body, nil, nil)
	if err != nil {
		return Entry{}, f.Malformed(err)
	} else if n == nil {
		return given, nil
	}
	given.Steps, given.Continues = n.Steps, e.at == e.call.Begin && e.at != n.Origin
	if given.Continues && isVoid(n.Void, had.at.Number) {
		given.Kept = steps.Counts{}
		maps.Copy(given.Kept, n.Kept)
	}
	return given, nil
}

// Malformed returns the error for an entry that cannot be read.
func (f *Follower) Malformed(cause error) error { return f.log.lost(cause.Error()) }

func (f *Follower) noteSchema(e entry) {
	var first wire.Frame
	if _, err := first.Read(e.body); err == nil && (first.Kind == wire.Submitted || first.Kind == wire.Attempt) {
		f.Schema = schemaOf(&first)
	}
}

func (f *Follower) wait(ctx context.Context) error {
	s := f.log.store
	longest := s.bus.Lease / 10
	if f.watches {
		longest = min(longest, 2*absencePause)
	}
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
	if c.State != Running {
		f.silence = silence{}
	} else if lost, answered := f.silence.lasts(ctx, c, lostLeases*lease); lost || !answered && c.Absent(ctx) {
		err = c.loseFromAfar(ctx)
	}
	if err == nil {
		_, err = c.Expire(ctx)
	}
	switch {
	case err != nil:
		return err
	case c.State.Final():
		return c.conclude(ctx)
	case c.State == Waiting && time.Since(f.queuedAt) > lease:
		queueing, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
		defer cancel()
		f.queuedAt = time.Now()
		_ = c.Arrange(queueing) // the next one repairs a failure
	}
	return c.store.checkRoom(ctx)
}
