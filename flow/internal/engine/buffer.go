package engine

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// entryCost is the memory of an entry besides its value.
	entryCost = 32
	// reviewEvery is how many bytes a writer adds between looks at its readers.
	reviewEvery = 32 << 10
	// patience is how long a writer waits at the first window before it widens it.
	patience = 10 * time.Millisecond
	// firstBacklog is how much is held for a reader before a writer pauses for it to start.
	firstBacklog = 4 << 20
)

// A buffer is a stream with any number of writers and cursors. It keeps each
// value until every cursor has passed it.
//
// Writers wait while the slowest cursor is a window behind. That cursor may
// itself be waiting for a later value, as in "xs | map it - (xs | avg)", so a
// window that stays stuck is doubled, after a wait that doubles with it. A
// reader that is merely slow thus settles at a small window.
type buffer struct {
	run  *run
	name string
	// patient says that a full window with no reader is the writer's own
	// business: it is the caller, who is held back.
	patient bool
	done    chan struct{}

	mu      sync.Mutex
	entries []entry
	dropped mark // what came before entries
	total   int  // the cost of all that was written
	cursors []*cursor
	skip    int
	ended   bool
	err     error

	window, backlog, reviewed, resumeAt int
	// Closing these wakes readers and writers. They exist only while one waits.
	news, room chan struct{}

	// For a single stream that is read as a value: its first value, and how
	// many it has had.
	keepsFirst bool
	first      value.Value
	written    int
}

type entry struct {
	value value.Value
	total int
}

// A mark is a place in a buffer, as a count of values and as their cost.
type mark struct{ count, cost int }

// A cursor is a reader's place. Until it is active it only holds values.
type cursor struct {
	mark
	active, closed bool
}

func newBuffer(r *run, name string) *buffer {
	return &buffer{run: r, name: name, done: make(chan struct{}), window: limits.Window, backlog: firstBacklog}
}

func wake(signal *chan struct{}) {
	if *signal != nil {
		close(*signal)
		*signal = nil
	}
}

// sleep unlocks b until signal is closed, or until alarm, which may be nil.
func (b *buffer) sleep(ctx context.Context, signal *chan struct{}, alarm <-chan time.Time) (rang bool, err error) {
	if *signal == nil {
		*signal = make(chan struct{})
	}
	woken := *signal
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-woken:
		return false, nil
	case <-alarm:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// hold adds a cursor at the oldest value.
func (b *buffer) hold() *cursor {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := &cursor{mark: b.dropped}
	b.cursors = append(b.cursors, c)
	return c
}

func (b *buffer) release(c *cursor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.closed {
		c.closed = true
		b.cursors = slices.DeleteFunc(b.cursors, func(other *cursor) bool { return other == c })
		b.review()
		wake(&b.room)
	}
}

// review drops what every cursor has passed, and returns the cost that the
// pacing cursor has passed: the slowest active one, or else the slowest.
func (b *buffer) review() (passed int, active bool) {
	slowest := mark{b.dropped.count + len(b.entries), b.total}
	passed = b.total
	for _, c := range b.cursors {
		if c.count < slowest.count {
			slowest = c.mark
		}
		if c.active {
			passed, active = min(passed, c.cost), true
		}
	}
	gone := slowest.count - b.dropped.count
	clear(b.entries[:gone])
	_ = b.run.Hold(b.dropped.cost - slowest.cost) // giving back cannot fail
	b.entries, b.dropped = b.entries[gone:], slowest
	if !active {
		passed = slowest.cost
	}
	return passed, active
}

func (b *buffer) put(ctx context.Context, v value.Value) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total-b.reviewed > reviewEvery {
		if err := cmp.Or(b.awaitRoom(ctx), b.awaitLatecomers(ctx)); err != nil {
			return err
		}
		b.reviewed = b.total
	}
	switch {
	case b.ended && b.err == nil:
		return mesh.Errorf(mesh.FailedPrecondition, "%s has been closed; its owner keeps a lent node open with: drain NODE after CALL", b.name)
	case b.ended:
		return nil
	case b.skip > 0:
		b.skip--
		return nil
	}
	cost, held := value.Size(v)+entryCost, 0
	b.written++
	if b.keepsFirst && b.written == 1 {
		b.first, held = v, value.Size(v)
	}
	if len(b.cursors) > 0 {
		b.total, held = b.total+cost, held+cost
		b.entries = append(b.entries, entry{v, b.total})
	}
	wake(&b.news)
	return b.run.Hold(held)
}

func (b *buffer) awaitRoom(ctx context.Context) error {
	passed, active := b.review()
	for extra := time.Duration(0); !b.ended && b.total-passed > b.window; {
		window, before := b.window, passed
		wait := patience * time.Duration(window/limits.Window)
		if window >= limits.MaxWindow {
			wait = limits.Stall
		} else if active && b.news == nil {
			wait *= 10 // with no other reader starved, this one is most likely just slow
		}
		b.resumeAt = b.total - window/2
		rang, err := b.sleep(ctx, &b.room, time.After(wait+extra))
		if err != nil {
			return err
		}
		passed, active = b.review()
		switch {
		case !rang || passed != before || window != b.window:
		case b.run.delivering.Load() > 0:
			extra = min(2*extra+patience, time.Second) // the caller may be away for long
		case window < limits.MaxWindow:
			b.window *= 2
		case b.news != nil || !active && !b.patient:
			return mesh.Errorf(mesh.ResourceExhausted, "%s has held the limit of %d MiB for %v for a reader that does not read",
				b.name, limits.MaxWindow>>20, limits.Stall)
		}
	}
	return nil
}

// awaitLatecomers pauses each time that what is held for readers that have not
// started doubles, since they may only be waiting for a processor.
func (b *buffer) awaitLatecomers(ctx context.Context) error {
	backlog := b.backlog
	if b.total-b.dropped.cost <= max(backlog, b.window) {
		return nil
	}
	alarm := time.After(patience * time.Duration(backlog/firstBacklog))
	for !b.ended && b.total-b.dropped.cost > backlog {
		if rang, err := b.sleep(ctx, &b.room, alarm); rang || err != nil {
			b.backlog = 2 * backlog
			return err
		}
	}
	return nil
}

// end ends the stream with err, or cleanly for nil. Only the first end counts.
func (b *buffer) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		b.ended, b.err = true, err
		close(b.done)
		wake(&b.news)
		wake(&b.room)
	}
}

func (b *buffer) next(ctx context.Context, c *cursor) (value.Value, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.active {
		c.active = true
		wake(&b.room)
	}
	for !c.closed && c.count == b.dropped.count+len(b.entries) && !b.ended {
		if b.total-b.dropped.cost > reviewEvery {
			b.review()
		}
		if _, err := b.sleep(ctx, &b.news, nil); err != nil {
			return nil, err
		}
	}
	switch at := c.count - b.dropped.count; {
	case c.closed:
		return nil, context.Canceled
	case at < len(b.entries):
		e := b.entries[at]
		if c.cost < b.resumeAt && e.total >= b.resumeAt {
			wake(&b.room)
		}
		c.mark = mark{c.count + 1, e.total}
		return e.value, nil
	case b.err != nil:
		return nil, b.err
	}
	return nil, io.EOF
}

// only waits for the end of a single stream, and returns its value or nil.
func (b *buffer) only(ctx context.Context) (value.Value, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.ended && b.written < 2 {
		if _, err := b.sleep(ctx, &b.news, nil); err != nil {
			return nil, err
		}
	}
	if b.written > 1 {
		return nil, value.Invalidf("%s is read as one value, and has more; declare it as a stream, or reduce it first", b.name)
	}
	return b.first, b.err
}

// wait returns the status with which the stream ends.
func (b *buffer) wait(ctx context.Context) (status, interrupted error) {
	select {
	case <-b.done:
		return b.err, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// free ends the stream, and gives back all that it holds.
func (b *buffer) free() {
	b.end(context.Canceled)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.cursors {
		c.closed = true
	}
	b.cursors = nil
	b.review()
	if b.keepsFirst && b.written > 0 {
		_ = b.run.Hold(-value.Size(b.first)) // giving back cannot fail
	}
}
