package exchange

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// minWindow is the least to which a window shrinks. A port that holds less is
	// not counted, so a small call never meets the budget.
	minWindow = 32 << 10

	manyPorts     = 32
	sweepInterval = 50 * time.Millisecond
	// A port may stay unread for longPatience while the budget is exceeded, and for
	// shortPatience while it is exceeded by half.
	longPatience, shortPatience = 2 * time.Second, 100 * time.Millisecond
)

// A Budget bounds the values that have arrived and are not yet read, over all the
// ports of the muxes that share it. As it fills, it takes three steps:
//
//  1. Windows grow only within a quarter of it, which they share evenly.
//  2. Past three quarters, windows shrink as they are read, which slows the writers.
//  3. Past all of it, the ports whose readers have stopped are failed, the largest first.
//
// It looks at the ports a few times a second, so that reading and writing pay
// nothing for it. It is safe for concurrent use.
type Budget struct {
	size int
	// ceiling is the window that a port may have, and growth what is left for
	// widening windows until the next sweep.
	ceiling, growth atomic.Int64
	// crowded says that there are more than manyPorts accounts.
	crowded atomic.Bool

	// mu is taken under a carrier's lock, and before a queue's.
	mu       sync.Mutex
	accounts []*account
	timer    *time.Timer
}

// An account is a port that holds enough to be counted.
type account struct {
	// Values stay in their queue after the call has ended, until they are read or
	// the queue is dropped. The budget must not keep that alive.
	queue weak.Pointer[queue.Queue]
	// grown is how far the window has been widened, and partial the bytes of a
	// value that has not arrived whole.
	grown, partial atomic.Int64
	// eviction, once set, is the error with which the port has failed.
	eviction atomic.Pointer[mesh.Error]

	// The rest is under the budget's lock.
	port *inPort // nil once its session has closed
	// untrusted says that a value which is slow to arrive counts as unread.
	untrusted bool
	held      int
	progress  int64
	movedAt   time.Time
}

// NewBudget returns a budget of size bytes.
func NewBudget(size int) *Budget {
	b := &Budget{size: size}
	b.share(0, 0, 0)
	return b
}

// Detach copies the data of a decoded frame if that would keep a larger message in
// memory. Among many streams, each message is likely to have a value that waits.
func (b *Budget) Detach(f *wire.Frame, messageSize int) {
	threshold := messageSize / 16
	if b.crowded.Load() {
		threshold = messageSize - messageSize/8
	}
	for _, data := range []*[]byte{&f.Data, &f.Call.Inputs} {
		if len(*data) > 0 && messageSize > 4<<10 && len(*data) < threshold {
			*data = bytes.Clone(*data)
		}
	}
}

func (b *Budget) open(port *inPort) *account {
	a := &account{queue: weak.Make(port.queue), port: port, untrusted: port.session.mux.Untrusted, movedAt: time.Now()}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = append(b.accounts, a)
	b.crowded.Store(len(b.accounts) > manyPorts)
	if b.timer == nil {
		b.timer = time.AfterFunc(sweepInterval, func() { b.sweep(time.Now()) })
	}
	return a
}

// close notes that nothing more will arrive on the account's port.
func (b *Budget) close(a *account) {
	a.partial.Store(0)
	b.growth.Add(a.grown.Swap(0))
	b.mu.Lock()
	defer b.mu.Unlock()
	a.port = nil
}

// resize returns by how many bytes a port should widen its window, or if that is
// negative, narrow it. wanted says that the window is what holds its writer back.
func (b *Budget) resize(window int, wanted bool) int {
	ceiling := int(b.ceiling.Load())
	switch {
	case window > ceiling:
		return -min(window-ceiling, window/2)
	case window < limit.BufferBytes:
		return min(window, ceiling-window, limit.BufferBytes-window)
	case !wanted:
		return 0
	}
	step := int64(min(window, ceiling-window))
	if b.growth.Add(-step) < 0 {
		b.growth.Add(step)
		return 0
	}
	return int(step)
}

func (b *Budget) sweep(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var held, grown, wide int
	b.accounts = slices.DeleteFunc(b.accounts, func(a *account) bool { return !a.refresh(now) })
	for _, a := range b.accounts {
		held += a.held
		if growth := int(a.grown.Load()); growth > 0 {
			grown += growth
			wide++
		}
	}
	b.crowded.Store(len(b.accounts) > manyPorts)
	b.share(held, grown, wide)
	if held > b.size {
		b.evict(now, held)
	}
	if len(b.accounts) > 0 {
		b.timer.Reset(sweepInterval)
	} else {
		b.timer = nil
	}
}

// share sets the bounds on windows. wide ports have grown by so much in all.
func (b *Budget) share(held, grown, wide int) {
	pool := b.size / 4
	// One more port than there are must find its share free.
	ceiling := min(limit.BufferBytes+pool/(wide+1), limit.WindowBytes)
	if held > b.size/4*3 {
		ceiling = minWindow
	}
	b.ceiling.Store(int64(ceiling))
	b.growth.Store(int64(pool - grown))
}

// refresh reads the state of the port, and reports whether it still counts.
func (a *account) refresh(now time.Time) bool {
	q := a.queue.Value()
	if q == nil || a.eviction.Load() != nil {
		return false
	}
	state, partial := q.State(), a.partial.Load()
	progress := state.Read
	if !a.untrusted && state.Held.Bytes == 0 {
		progress += partial
	}
	wasEmpty := a.held == 0
	a.held = state.Held.Bytes + int(partial)
	if progress != a.progress || wasEmpty {
		a.progress, a.movedAt = progress, now
	}
	return a.port != nil || a.held >= minWindow
}

func (b *Budget) evict(now time.Time, held int) {
	slices.SortFunc(b.accounts, func(x, y *account) int { return cmp.Compare(y.held, x.held) })
	for _, a := range b.accounts {
		patience := longPatience
		if held > b.size+b.size/2 {
			patience = shortPatience
		}
		if held <= b.size || a.held < minWindow {
			return
		}
		if now.Sub(a.movedAt) >= patience {
			held -= a.held
			a.evict(b.size)
		}
	}
}

func (a *account) evict(budget int) {
	q := a.queue.Value()
	if q == nil {
		return
	}
	err := &mesh.Error{Code: mesh.ResourceExhausted, Message: fmt.Sprintf(
		"port %q left %d bytes unread while its reader's process was over its budget of %d bytes for streams", q.Port().Name, a.held, budget)}
	a.eviction.Store(err)
	q.Fail(err)
	if a.port != nil {
		a.port.Wake()
	}
}
