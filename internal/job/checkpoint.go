package job

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// StepsPort is the name under which the notes of a call with steps are stored.
const StepsPort = "__steps__"

// A note is the last value of an entry that begins a run, or that is a checkpoint.
type note struct {
	// Of a checkpoint: the steps that it stores and, if they have changed, all open waits for signals.
	Steps []steps.Step `json:"steps,omitempty"`
	Waits []steps.Step `json:"waits,omitempty"`

	// Of a run's beginning: that of the first run, the entries since then that are void,
	// and how many values of each output stand.
	Origin Position     `json:"origin,omitzero"`
	Void   []span       `json:"void,omitempty"`
	Kept   steps.Counts `json:"kept,omitempty"`
}

// A span is the entries whose numbers lie strictly between two.
type span [2]uint64

func (s span) has(number uint64) bool { return s[0] < number && number < s[1] }

func (n note) appendTo(frames []byte) []byte {
	text, _ := json.Marshal(n) // the results are JSON already
	frames = (&wire.Frame{Kind: wire.Select, Name: StepsPort}).Append(frames)
	data := exchange.DataFrame(0, queue.Segment{Type: mesh.TypeJSON, Data: text})
	return data.Append(frames)
}

// readEntry returns an entry's note, if it has one, and adds the values of its outputs
// to written. An output that only ends gets 0, and ended then holds it.
func readEntry(frames []byte, written steps.Counts, ended map[string]bool) (n *note, err error) {
	var port string
	for f := new(wire.Frame); len(frames) > 0 && err == nil; {
		switch frames, err = f.Read(frames); {
		case err != nil:
		case f.Kind == wire.Select:
			port = f.Name
		case f.Kind == wire.Data && port == StepsPort:
			n = new(note)
			err = json.Unmarshal(f.Data, n)
		case port == LogPort || written == nil:
		case f.Kind == wire.Data:
			written[port] += int64(max(f.Packed, 1))
		case f.Kind == wire.End:
			written[port] += 0
			ended[port] = true
		}
	}
	return n, err
}

// noteAt returns the note of the entry at a place.
func (c *Call) noteAt(ctx context.Context, at Position) (*note, error) {
	log := reader{store: c.store, subject: c.subject, at: at, single: true}
	e, err := log.next(ctx)
	if err != nil {
		return nil, err
	}
	n, err := readEntry(e.body, nil, nil)
	if n == nil || err != nil {
		return nil, log.lost("an entry lacks its note")
	}
	return n, nil
}

// A Past is what the earlier runs of a call with steps have left.
type Past struct {
	// Steps are in the order in which they were stored.
	Steps []steps.Step
	// Ended holds the outputs whose end stands.
	Ended map[string]bool

	kept   steps.Counts
	origin Position
	void   []span
}

// Repeats returns how many values of each output the next run writes again: all that
// stand, but for those of finished steps.
func (p *Past) Repeats() steps.Counts {
	repeats := maps.Clone(p.kept)
	for _, step := range p.Steps {
		for port, count := range step.Wrote {
			repeats[port] -= count
		}
	}
	return repeats
}

func (p *Past) note(begin Position) note {
	return note{Origin: cmp.Or(p.origin, begin), Void: p.void, Kept: p.kept}
}

// Past reads the call's log.
func (c *Call) Past(ctx context.Context) (*Past, error) {
	p := &Past{Ended: map[string]bool{}, kept: steps.Counts{}}
	if !c.Steps {
		return p, nil
	}
	begun, err := c.noteAt(ctx, c.Begin)
	if err != nil {
		return nil, err
	}
	p.origin, p.void = begun.Origin, begun.Void
	log, unsettled := reader{store: c.store, subject: c.subject, at: p.origin}, steps.Counts{}
	log.until = c.at.Number
	for {
		e, err := log.next(ctx)
		if err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		}
		var n *note
		if e.at.Number > c.Checkpoint {
			n, err = readEntry(e.body, unsettled, map[string]bool{}) // only a call's last entry has steps here
		} else if !isVoid(p.void, e.at.Number) {
			n, err = readEntry(e.body, p.kept, p.Ended)
		}
		if err != nil {
			return nil, log.lost(err.Error())
		} else if n != nil {
			p.Steps = append(p.Steps, n.Steps...)
		}
	}
	if len(unsettled) > 0 {
		p.void = append(p.void, span{c.Checkpoint, c.at.Number})
	}
	return p, nil
}

func isVoid(void []span, number uint64) bool {
	return slices.ContainsFunc(void, func(s span) bool { return s.has(number) })
}

// Latest returns each step as it was last stored, in the order in which they began.
func (p *Past) Latest() (latest []steps.Step) {
	places := map[string]int{}
	for _, step := range p.Steps {
		if at, seen := places[step.Name]; seen {
			latest[at] = step
		} else {
			places[step.Name], latest = len(latest), append(latest, step)
		}
	}
	return latest
}

// A Checkpoint is what a book has to store.
type Checkpoint struct {
	Steps []steps.Step
	// Waits are all open waits for signals, and WaitsChanged says whether they are new.
	Waits        []steps.Step
	WaitsChanged bool
}

// AtCheckpoint reports whether nothing has been stored since the last checkpoint.
func (c *Call) AtCheckpoint() bool { return c.at.Number == c.Checkpoint+1 }

// Save stores frames and steps, after which the outputs so far stand.
func (c *Call) Save(ctx context.Context, frames []byte, saved Checkpoint) error {
	next, n := c.Summary, note{Steps: saved.Steps}
	next.Checkpoint = c.at.Number
	if len(saved.Waits) == 0 {
		next.Waits = Position{}
	} else if saved.WaitsChanged {
		next.Waits, n.Waits = c.at, saved.Waits
	}
	for _, step := range saved.Steps {
		next.Children = next.Children || step.Kind == steps.KindCall
		if step.Finished { // a call that gets on is not what kills its workers
			next.Lost, next.Strikes = 0, 0
		}
	}
	return c.Append(ctx, n.appendTo(frames), next)
}

// AppendSteps adds to the last frames of a call the steps that it failed in.
func AppendSteps(frames []byte, failed []steps.Step) []byte {
	if len(failed) == 0 {
		return frames
	}
	return note{Steps: failed}.appendTo(frames)
}

// Suspend stores that the call needs no worker until one of the steps may be over.
// Its worker then calls [Call.Rest].
func (c *Call) Suspend(ctx context.Context, waitsFor []steps.Step, hasty bool) error {
	next := c.Summary
	next.State, next.Suspended, next.Turn = Waiting, true, c.Turn+1
	for _, step := range waitsFor {
		if step.Until != 0 && (next.Wake == 0 || step.Until < next.Wake) {
			next.Wake = step.Until
		}
	}
	// It gets one more run, and more time in it. A handler that ignores errors gains nothing by further ones.
	next.Hasty = hasty && !c.Hasty
	if next.Hasty {
		next.Wake = time.Now().UnixMilli()
	}
	return c.Append(ctx, nil, next)
}

// Rest is [Call.Arrange] for a call that has just been suspended. A signal or the end of
// a child that came before the record woke nobody, so it looks for those.
func (c *Call) Rest(ctx context.Context, waitsFor []steps.Step) error {
	for _, step := range waitsFor {
		over, err := c.isOver(ctx, step)
		if err != nil {
			return err
		} else if over {
			return c.Enqueue(ctx)
		}
	}
	return c.Arrange(ctx)
}

func (c *Call) isOver(ctx context.Context, step steps.Step) (bool, error) {
	switch step.Kind {
	case steps.KindWait:
		slot, err := c.signal(ctx, step.Name)
		return err == nil && slot.Value != nil, err
	case steps.KindCall:
		state, err := c.ChildState(ctx, step.Child)
		return state != steps.ChildUnfinished, err
	}
	return false, nil
}

// wake makes a call look at its signals and children, wherever it is.
func (s *Store) wake(ctx context.Context, id string) error {
	c, err := s.load(ctx, id)
	if err == nil && c.Suspended {
		return c.Enqueue(ctx)
	}
	s.poke(id)
	return err
}
