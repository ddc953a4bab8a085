package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// Nothing tells whether a handler has other work beside the steps that wait, so it is
// suspended when it has begun and ended none for one of these times.
const (
	linger           = 20 * time.Millisecond
	concurrentLinger = 250 * time.Millisecond
	// hastyLinger follows a suspension that came too soon.
	hastyLinger = time.Second
)

// repeatPatience is how long a handler may do nothing before [Book.awaitRepeats] gives up.
const repeatPatience = time.Second

// ErrSuspended ends a run whose call goes on later.
var ErrSuspended = mesh.Errorf(mesh.Canceled, "the call is suspended while it waits, and its handler will run again")

// A Store is a durable call as its book needs it. The worker implements it.
type Store interface {
	// Checkpoint stores what the handler has written so far, and [Book.Unsaved].
	Checkpoint() error
	// Suspend is Checkpoint, after which nothing more is stored and the handler's
	// context ends.
	Suspend()
	// CaughtUp says that the handler has come to where the last run was stored, so
	// that nothing which it writes from now on is a repeat.
	CaughtUp()
	// AwaitRepeats reports whether the handler has written all of its repeats, or is
	// stopped, within a time.
	AwaitRepeats(time.Duration) bool
	// TakeSignal returns the value for a wait, or nil. After one with last that
	// returns nil, the signal is refused.
	TakeSignal(ctx context.Context, wait Step, last bool) (json.RawMessage, error)

	SubmitChild(ctx context.Context, id string, a *mesh.Action) error
	ChildState(ctx context.Context, id string) (ChildState, error)
	ReadChild(ctx context.Context, id string, a *mesh.Action) error
}

// A Book is the steps of one run of a durable call. It is safe for concurrent use.
type Book struct {
	store   Store
	retried int
	// earlier holds the steps of earlier runs. lastEarlier names the one that was stored
	// last, or is empty if they had no order.
	earlier     map[string]Step
	lastEarlier string
	// again holds those that have failed, and that a retry runs again.
	again map[string]bool
	// unordered says that they were concurrent, and repeated is done once that no longer matters.
	unordered bool
	repeated  sync.Once

	mu      sync.Mutex
	unsaved []Step
	written Counts          // when a step last ended
	bytes   int             // of all results
	waits   map[string]Step // for signals
	// pastEarlier says that the next step to begin comes after all earlier ones.
	pastEarlier bool
	// active holds the steps under way, and idlers those of them that only wait.
	active, idlers map[*op]struct{}
	holds          int // see [Hold]
	concurrent     bool
	linger         time.Duration
	changed        time.Time // when a step last began or ended
	timer          *time.Timer
	poke           chan struct{}
	// suspension is not nil once that is decided, and is closed once it is stored.
	suspension chan struct{}
	waitsFor   []Step
	hasty      bool
	closed     bool
}

// NewBook returns the book of a run that follows the stored steps, which are in their
// order. retried counts the call's retries, and hasty is what [Book.Close] last returned.
func NewBook(store Store, stored []Step, retried int, hasty bool) *Book {
	b := &Book{
		store: store, retried: retried, earlier: map[string]Step{}, again: map[string]bool{}, waits: map[string]Step{},
		active: map[*op]struct{}{}, idlers: map[*op]struct{}{}, linger: linger, poke: make(chan struct{}),
	}
	if hasty {
		b.linger = hastyLinger
	}
	for _, step := range stored {
		b.note(step)
		b.earlier[step.Name], b.lastEarlier = step, step.Name
		b.concurrent = b.concurrent || step.Concurrent
		b.again[step.Name] = step.Error != nil && step.Retried < retried
		if b.again[step.Name] {
			delete(b.earlier, step.Name)
		}
	}
	if b.concurrent {
		b.lastEarlier, b.unordered = "", true
	}
	return b
}

func (b *Book) note(step Step) {
	b.bytes += step.size()
	if step.Kind == KindWait && !step.Finished {
		b.waits[step.Name] = step
	} else {
		delete(b.waits, step.Name)
	}
}

func (b *Book) enter(o *op) error {
	b.mu.Lock()
	if b.suspension != nil {
		b.hasty = true
		return b.unlockAndUnwind()
	}
	defer b.mu.Unlock()
	if step, stored := b.earlier[o.Name]; stored {
		if step.Kind != o.Kind {
			return mesh.Errorf(mesh.FailedPrecondition, "the step %q is stored as a %s, and the handler now makes it a %s; give it a new name", o.Name, step.Kind, o.Kind)
		}
		o.Step, o.stored, o.replayed = step, true, step.Finished
	}
	o.alone = len(b.active) == 0
	if len(b.active) == 1 { // of several, none is alone any more
		for other := range b.active {
			other.alone = false
		}
	}
	b.concurrent = b.concurrent || !o.alone
	b.active[o] = struct{}{}
	b.changed = time.Now()
	b.catchUp(o)
	return nil
}

// catchUp tells the store when a step begins after which nothing is a repeat. Hold mu.
func (b *Book) catchUp(o *op) {
	isLast := o.Name == b.lastEarlier
	switch {
	case isLast && o.Kind == KindCall && o.Finished:
		// Its writers are about to get the child's values again, and may pass them on.
		b.pastEarlier = true
	case isLast || b.pastEarlier:
		b.store.CaughtUp()
	case b.again[o.Name] && b.lastEarlier != "":
		// The step may now end otherwise, so what followed its failure says nothing of this run.
		b.store.CaughtUp()
	}
}

// awaitRepeats holds an unfinished step back until the handler has written again what
// stands of its outputs. Repeats are known only by their number, so among concurrent steps
// a new value that came sooner would be dropped in place of one.
func (b *Book) awaitRepeats(o *op) {
	if !b.unordered || o.replayed {
		return
	}
	b.repeated.Do(func() {
		for !b.store.AwaitRepeats(repeatPatience / 4) {
			if !b.replays() {
				return
			}
		}
	})
}

// replays reports whether the handler is still going through its finished steps.
func (b *Book) replays() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for o := range b.active {
		if o.replayed {
			return true
		}
	}
	return time.Since(b.changed) < repeatPatience
}

// unlockAndUnwind holds a step back until nothing that the handler makes of its
// error can be stored.
func (b *Book) unlockAndUnwind() error {
	stored := b.suspension
	b.mu.Unlock()
	<-stored
	return ErrSuspended
}

// followsOutput reports whether o is alone, and values have been written since a step last ended.
func (b *Book) followsOutput(o *op, written Counts) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for port, count := range written {
		if count > b.written[port] {
			return o.alone
		}
	}
	return false
}

func (b *Book) leave(o *op, written Counts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written = written
	delete(b.active, o)
	if b.suspension == nil {
		delete(b.waits, o.Name)
	}
	b.changed = time.Now()
	b.armIfIdle()
}

func (b *Book) ranAlone(o *op) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return o.alone
}

// save stores a step. One that has failed is stored only with a later one: if the call
// ends with its error and is retried, what it wrote is void.
func (b *Book) save(step Step) error {
	b.mu.Lock()
	err := b.checkLimits(step)
	if err == nil {
		step.Concurrent, step.Retried = b.concurrent, b.retried
		b.note(step)
		b.unsaved = append(b.unsaved, step)
	}
	b.mu.Unlock()
	if err != nil || step.Error != nil && step.Kind != KindWait {
		return err
	}
	return b.store.Checkpoint()
}

func (b *Book) checkLimits(step Step) error {
	if b.bytes+step.size() > limit.StepResults {
		return mesh.Errorf(mesh.ResourceExhausted, "with the step %q, the results of the call's steps are over the limit of %d bytes", step.Name, limit.StepResults)
	}
	if step.Kind == KindWait && !step.Finished && len(b.waits) >= limit.Waits {
		return mesh.Errorf(mesh.ResourceExhausted, "with the step %q, the call is over the limit of %d waits at a time", step.Name, limit.Waits)
	}
	return nil
}

// Unsaved hands over the steps that have yet to be stored, and returns all waits for
// signals that are then open.
func (b *Book) Unsaved() (steps, waits []Step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	steps, b.unsaved = b.unsaved, nil
	return steps, slices.SortedFunc(maps.Values(b.waits), func(a, b Step) int { return cmp.Compare(a.Name, b.Name) })
}

// Poke makes the steps that wait look again.
func (b *Book) Poke() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.poke)
	b.poke = make(chan struct{})
}

func (b *Book) nextPoke() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.poke
}

func (b *Book) idle(o *op) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.idlers[o] = struct{}{}
	b.armIfIdle()
}

func (b *Book) resume(o *op) error {
	b.mu.Lock()
	delete(b.idlers, o)
	if b.suspension != nil {
		return b.unlockAndUnwind()
	}
	b.mu.Unlock()
	return nil
}

// untilSuspension returns how long the call must stay as it is to be suspended. Hold mu.
func (b *Book) untilSuspension() (_ time.Duration, idle bool) {
	linger := b.linger
	if b.concurrent {
		linger = max(linger, concurrentLinger)
	}
	return time.Until(b.changed.Add(linger)), len(b.idlers) > 0 && len(b.idlers) == len(b.active) && b.holds == 0 && b.suspension == nil && !b.closed
}

func (b *Book) armIfIdle() {
	switch left, idle := b.untilSuspension(); {
	case !idle:
	case b.timer == nil:
		b.timer = time.AfterFunc(left, b.suspendIfIdle)
	default:
		b.timer.Reset(left)
	}
}

func (b *Book) suspendIfIdle() {
	b.mu.Lock()
	if left, idle := b.untilSuspension(); !idle || left > 0 {
		b.armIfIdle()
		b.mu.Unlock()
		return
	}
	stored := make(chan struct{})
	b.suspension = stored
	for o := range b.idlers {
		b.waitsFor = append(b.waitsFor, o.Step)
	}
	b.mu.Unlock()
	b.store.Suspend()
	close(stored)
}

// Close is for when the handler has finished. If it was suspended, Close returns the
// steps that it waited in, and whether it tried to begin another after that.
func (b *Book) Close() (waitsFor []Step, hasty bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.timer != nil {
		b.timer.Stop()
	}
	return b.waitsFor, b.hasty
}
