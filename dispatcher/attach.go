package dispatcher

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// An EventKind says what an [Event] is. Skip kinds that you do not know.
type EventKind int

const (
	// EventAttempt says that a worker has begun the call. Whatever came before
	// belongs to a lost attempt, and is not part of the answer.
	EventAttempt EventKind = iota + 1
	// EventValue is a value of an output.
	EventValue
	// EventEnd says that the handler has ended an output. Others end with the call.
	EventEnd
	// EventLog is a record of the handler's log, as [mesh.Action.Logs] describes it.
	EventLog
	// EventFinish is the last event. It comes with the call's status.
	EventFinish
	// EventStep says that a step has finished, or has begun. One that neither waits nor
	// follows output says only the first.
	EventStep
	// EventRewind says that a call with steps goes on from its last finished one, and that
	// values which came after that are not part of the answer. Kept says which are.
	EventRewind
)

// An Event is one step in the log of a durable call.
type Event struct {
	Kind EventKind
	// Cursor is where to attach for the events after this one.
	Cursor Cursor
	// Attempt counts from 1. Schema is its worker's; for a call that never began
	// it is the submitter's, or nil.
	Attempt int
	Schema  *mesh.Schema
	Port    string
	Chunk   mesh.Chunk
	// Err is why the handler aborted an output.
	Err error
	// Step is that of an [EventStep].
	Step *Step
	// Kept is, for an [EventRewind], how many values of each output stand, counted from
	// the call's beginning.
	Kept map[string]int64
}

// A Cursor is a place in the log of one durable call. The zero Cursor is the
// beginning of its answer, which for a call with no steps is that of the latest attempt.
type Cursor struct {
	place  job.Place
	events uint64 // of the entry there, that lie behind
}

const cursorFormat = "%d.%d.%d.%d.%d.%d"

// String returns the cursor in the form that [ParseCursor] reads.
func (c Cursor) String() string {
	p := c.place
	// A cursor of format 1 has no run.
	return strings.TrimSuffix(fmt.Sprintf(cursorFormat, p.Begin.After, p.Begin.Number, p.At.After, p.At.Number, c.events, p.Run), ".0")
}

// ParseCursor is the inverse of [Cursor.String]. An empty text is the zero Cursor.
func ParseCursor(text string) (c Cursor, _ error) {
	p := &c.place
	_, _ = fmt.Sscanf(text, cursorFormat, &p.Begin.After, &p.Begin.Number, &p.At.After, &p.At.Number, &c.events, &p.Run)
	if text != "" && c.String() != text {
		return Cursor{}, mesh.Errorf(mesh.InvalidArgument, "%.80q is not a cursor", text)
	}
	return c, nil
}

// Attach yields the events of a durable call after from, each once, as they
// happen. The last is an [EventFinish] with the call's status as its error. An
// error with any other kind is the reader's own, and says nothing of the call:
// NOT_FOUND for an unknown or expired id, DATA_LOSS for a log with a gap or a cursor
// from a run that a restored store has forgotten,
// RESOURCE_EXHAUSTED for a full store. Leaving does not cancel the call.
func (d *Dispatcher) Attach(ctx context.Context, id string, from Cursor) iter.Seq2[Event, error] {
	return d.events(ctx, id, from, false)
}

// History is [Dispatcher.Attach] for the events that have happened so far. It does
// not wait for more, so it has an [EventFinish] only if the call has finished.
func (d *Dispatcher) History(ctx context.Context, id string, from Cursor) iter.Seq2[Event, error] {
	return d.events(ctx, id, from, true)
}

func (d *Dispatcher) events(ctx context.Context, id string, from Cursor, past bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		log, err := d.jobs.Follow(ctx, id, from.place)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer log.Close()
		if past {
			log.Bound()
		}
		r := replay{log: log, yield: yield, skip: from.events}
		for !r.over && err == nil {
			err = r.entry(ctx)
		}
		if !r.over && err != io.EOF {
			yield(Event{}, err)
		}
	}
}

// A replay turns entries into events.
type replay struct {
	log   *job.Follower
	yield func(Event, error) bool
	skip  uint64
	event Event
	over  bool
}

func (r *replay) entry(ctx context.Context) error {
	entry, err := r.log.Next(ctx)
	if err != nil {
		return err
	}
	r.event = Event{Cursor: Cursor{place: entry.Place}, Attempt: entry.Call.Attempt, Schema: r.log.Schema}
	for f, frames := new(wire.Frame), entry.Frames; len(frames) > 0 && !r.over && err == nil; {
		if frames, err = f.Read(frames); err == nil {
			err = r.frame(&entry, f)
		}
	}
	r.skip = 0
	if err != nil {
		return r.log.Malformed(err)
	}
	return nil
}

func (r *replay) frame(entry *job.Entry, f *wire.Frame) error {
	switch e := &r.event; {
	case f.Kind == wire.Attempt:
		r.begin(entry)
	case f.Kind == wire.Select:
		e.Port = f.Name
	case f.Kind == wire.Data && e.Port == job.StepsPort:
		r.steps(entry)
	case f.Kind == wire.Data:
		return r.values(f)
	case f.Kind == wire.End && e.Port != job.LogPort:
		e.Err = exchange.ErrorOf(f.Status)
		r.emit(EventEnd)
		e.Err = nil
	case f.Kind == wire.Finish && f.Outcome == wire.Ended:
		// It is never skipped, so that every reader learns the status.
		e.Kind, e.Port, r.over = EventFinish, "", true
		r.yield(*e, exchange.ErrorOf(f.Status))
	}
	return nil
}

// begin says nothing of a later run of a call with steps, unless that voids something.
func (r *replay) begin(entry *job.Entry) {
	switch {
	case len(entry.Kept) > 0:
		r.event.Kept = entry.Kept
		r.emit(EventRewind)
		r.event.Kept = nil
	case !entry.Continues || entry.Kept != nil:
		r.emit(EventAttempt)
	}
}

func (r *replay) steps(entry *job.Entry) {
	r.event.Port = ""
	for _, step := range stepsOf(entry.Steps) {
		if r.event.Step = &step; !r.emit(EventStep) {
			break
		}
	}
	r.event.Step = nil
}

func (r *replay) values(f *wire.Frame) error {
	run, err := exchange.SegmentOf(f, string(f.Type))
	if err != nil {
		return err
	}
	kind, chunk := EventValue, &r.event.Chunk
	if r.event.Port == job.LogPort {
		kind = EventLog
	}
	chunk.Type, chunk.Attributes = run.Type, f.Attributes
	if f.Time != 0 {
		chunk.Time = time.Unix(0, f.Time)
	}
	for value := range run.Values {
		chunk.Data = value.Data
		if !r.emit(kind) {
			break
		}
	}
	*chunk = mesh.Chunk{}
	return nil
}

func (r *replay) emit(kind EventKind) bool {
	r.event.Kind = kind
	r.event.Cursor.events++
	if r.event.Cursor.events > r.skip {
		r.over = !r.yield(r.event, nil)
	}
	return !r.over
}
