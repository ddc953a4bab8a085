// Package budget shares a fixed amount of memory among the requests of many callers.
//
// A request charges its [Account] step by step, as data arrives, so a client that
// only announces data holds nothing. A step is granted only while all that the
// request may still need would fit too. The request that was granted last can
// therefore always finish, and requests that each hold a part cannot deadlock.
package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// ErrFull says that no room came, and that the queue for it has stood still.
var ErrFull = errors.New("the memory budget is spent")

const (
	// modest is the most that a request needs if it may use part of the headroom.
	modest = 1 << 20
	// recheck is how often a stalled client is looked at again.
	recheck = 250 * time.Millisecond
)

// A Budget is safe for concurrent use, and so are its accounts.
type Budget struct {
	size     int64
	patience time.Duration

	mu       sync.Mutex
	used     int64
	byCaller map[string]int64
	waiting  []*step // in the order of arrival
	// overdraft is the data that waits for room although it is in memory.
	overdraft int64
}

// New returns a budget of size bytes, in which a request waits until none before
// it has got room for as long as patience.
func New(size int64, patience time.Duration) *Budget {
	return &Budget{size: size, patience: patience, byCaller: map[string]int64{}}
}

// An Account is what one request holds. Its first [limit.GatewaySmall] bytes are
// outside the budget, so a small request never waits. A nil Account grants everything.
type Account struct {
	budget *Budget
	caller string
	held   int64
	closed bool
}

// A step is a wish for size bytes, after which up to rest more may follow.
type step struct {
	account    *Account
	size, rest int64
	// These are set if the step has to wait.
	granted chan struct{}
	timeout *time.Timer
}

// Open returns an empty account for a request of caller.
func (b *Budget) Open(caller string) *Account { return &Account{budget: b, caller: caller} }

func charged(held int64) int64 { return max(held-limit.GatewaySmall, 0) }

// Reserve waits until size bytes can be allocated. rest is the most that the
// request will ask for afterwards. The error is [ErrFull], or the cause of ctx.
func (a *Account) Reserve(ctx context.Context, size, rest int64) error {
	return a.acquire(ctx, step{account: a, size: size, rest: rest}, 0)
}

// Keep is [Account.Reserve] for data that is in memory already. Waiting does not
// make that smaller, so Keep fails at once if as much as the budget is waiting.
func (a *Account) Keep(ctx context.Context, size, rest int64) error {
	return a.acquire(ctx, step{account: a, size: size, rest: rest}, size)
}

func (a *Account) acquire(ctx context.Context, wish step, inMemory int64) error {
	if a == nil {
		return nil
	}
	s, err := a.budget.grantOrQueue(wish, inMemory)
	if s == nil {
		return err
	}
	defer s.timeout.Stop()
	select {
	case <-s.granted:
	case <-s.timeout.C:
	case <-ctx.Done():
	}
	if granted := a.budget.leaveQueue(s, inMemory); !granted {
		return cmp.Or(context.Cause(ctx), ErrFull)
	}
	return nil
}

// grantOrQueue returns a step only if it has to wait.
func (b *Budget) grantOrQueue(wish step, inMemory int64) (*step, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.allows(&wish) {
		wish.account.change(wish.size)
		return nil, nil
	}
	if inMemory > 0 && b.overdraft > 0 && b.overdraft+inMemory > b.size {
		return nil, ErrFull
	}
	s := &step{wish.account, wish.size, wish.rest, make(chan struct{}), time.NewTimer(b.patience)}
	b.overdraft += inMemory
	b.waiting = append(b.waiting, s)
	return s, nil
}

func (b *Budget) leaveQueue(s *step, inMemory int64) (granted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.overdraft -= inMemory
	at := slices.Index(b.waiting, s)
	if at < 0 {
		return true
	}
	b.waiting = slices.Delete(b.waiting, at, at+1)
	b.grantWaiting() // others may have let it go first
	return false
}

// allows needs the lock.
func (b *Budget) allows(s *step) bool {
	a := s.account
	own := charged(a.held)
	if a.closed || charged(a.held+s.size) == own {
		return true
	}
	total := charged(a.held + s.size + s.rest)
	if own == 0 && total > modest && b.poorerCallerWaits(a.caller) {
		return false
	}
	if b.used == own {
		return true // alone, even a request that is larger than the budget passes
	}
	// A caller's further requests leave headroom for the first of another caller.
	var headroom int64
	switch {
	case b.byCaller[a.caller] == own:
	case total <= modest:
		headroom = b.size / 8
	default:
		headroom = b.size / 4
	}
	return b.used-own+total+headroom <= b.size
}

func (b *Budget) poorerCallerWaits(caller string) bool {
	held := b.byCaller[caller]
	return slices.ContainsFunc(b.waiting, func(s *step) bool { return b.byCaller[s.account.caller] < held })
}

// grantWaiting needs the lock.
func (b *Budget) grantWaiting() {
	for i := 0; i < len(b.waiting); {
		s := b.waiting[i]
		if !b.allows(s) {
			i++
			continue
		}
		b.waiting = slices.Delete(b.waiting, i, i+1)
		s.account.change(s.size)
		close(s.granted)
		for _, behind := range b.waiting[i:] {
			behind.timeout.Reset(b.patience)
		}
	}
}

// change needs the lock.
func (a *Account) change(by int64) {
	if a.closed {
		return
	}
	b := a.budget
	growth := charged(a.held+by) - charged(a.held)
	a.held += by
	if growth == 0 {
		return
	}
	b.used += growth
	b.byCaller[a.caller] += growth
	if b.byCaller[a.caller] == 0 {
		delete(b.byCaller, a.caller)
	}
}

// Adjust changes what the account holds, and never waits. It gives memory back,
// or counts data that takes the place of what was reserved.
func (a *Account) Adjust(by int64) {
	if a == nil {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	before := a.budget.used
	a.change(by)
	if a.budget.used < before {
		a.budget.grantWaiting()
	}
}

// Close gives back all that the account holds. Later charges count for nothing.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	freed := charged(a.held)
	a.change(-a.held)
	a.held, a.closed = 0, true
	if freed > 0 {
		a.budget.grantWaiting()
	}
}

// AwaitClient covers one read from the client or write to it, until done is
// called. If that lasts [limit.GatewayStall] while the account holds memory and
// another request waits for some, drop is called. It must not use the budget.
func (a *Account) AwaitClient(drop func()) (done func()) {
	if a == nil {
		return func() {}
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if charged(a.held) == 0 {
		return func() {}
	}
	var timer *time.Timer
	over := false
	timer = time.AfterFunc(limit.GatewayStall, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch {
		case over:
		case len(b.waiting) > 0:
			drop()
		default:
			timer.Reset(recheck)
		}
	})
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		over = true
		timer.Stop()
	}
}
