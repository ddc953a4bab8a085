package sched

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
)

const (
	// holdTime is how long a claim keeps a slot for a caller's answer.
	holdTime = time.Second
	// wantTime is how long a want stands without a renewal.
	wantTime = time.Second
	// maxWants bounds the standing wants. Beyond it a worker is busy.
	maxWants = 16384
)

// A hold is a permit that is kept for the caller of a claim.
type hold[K comparable] struct {
	permit  *Permit
	want    *want[K] // nil for an offer
	expires time.Duration
}

// Slots shares a worker's slots among offers and wants. K identifies a want.
//
// Between calls to it, no want that could use a claim has a slot available. So a
// newcomer that finds a slot overtakes nobody.
//
// While calls wait, tenants are charged for the time that they hold slots. A claim
// is charged a typical call's time in advance, or one tenant would get all the
// slots that come free together.
type Slots[K comparable] struct {
	permits permits
	// claim tells a want's caller that a permit is held under token.
	claim func(key K, token int64)

	tokens int64
	holds  map[int64]hold[K] // by token

	wants  map[K]*want[K]
	index  wantIndex[K]
	expiry minHeap[*want[K]]
	// typical is a moving average of how long permits are held.
	typical time.Duration
	// uncontendedAt is the last tick at which no call waited. Time before it is free.
	uncontendedAt time.Duration
}

// NewSlots returns size free slots, of which some are reserved for urgent calls.
// claim must not call them.
func NewSlots[K comparable](size, reserved int, claim func(key K, token int64)) *Slots[K] {
	return &Slots[K]{
		permits: permits{
			size: size, reserved: reserved, lastKind: Durable,
			running: map[string][]*Permit{}, capped: map[string]int{}, blockers: map[string]int{},
		},
		claim: claim, holds: map[int64]hold[K]{}, wants: map[K]*want[K]{}, index: newWantIndex[K](), typical: time.Millisecond,
	}
}

// Used returns how many slots are running or held.
func (s *Slots[K]) Used() int { return min(s.permits.used, s.permits.size) }

// Held returns how many claims await their caller's answer.
func (s *Slots[K]) Held() int { return len(s.holds) }

// Wanted reports whether any want stands.
func (s *Slots[K]) Wanted() bool { return len(s.wants) > 0 }

// Lends reports whether a running call would lend its slot to one with these ancestors.
func (s *Slots[K]) Lends(ancestors []string) bool { return s.permits.lender(ancestors) != nil }

// Drain stops giving out slots. Running calls still lend theirs.
func (s *Slots[K]) Drain() { s.permits.draining = true }

// Pause stops giving out slots until [Slots.Resume].
func (s *Slots[K]) Pause() { s.permits.paused = true }

// Resume undoes Pause, and makes claims for the wants that stand.
func (s *Slots[K]) Resume(now time.Duration) {
	s.permits.paused = false
	s.grant(now)
}

// Take returns a permit for an offer, or nil if the worker is busy.
func (s *Slots[K]) Take(now time.Duration, r Request) *Permit {
	p := s.permits.take(&r)
	if p != nil {
		p.began, p.paidUntil = now, now
	}
	return p
}

// Run notes that the call with id now runs on p, which its descendants may borrow.
func (s *Slots[K]) Run(now time.Duration, p *Permit, id string) {
	s.permits.run(p, id)
	s.lend(now, p)
}

// Yield returns a borrowed slot to its lender, for a call that cannot go on
// without another descendant. The call runs on without one.
func (s *Slots[K]) Yield(now time.Duration, p *Permit) {
	lender := p.lender
	lender.borrower = nil
	p.lender = nil
	s.lend(now, lender)
}

// Park takes the slot from a call that only waits for other calls of this worker,
// and reports whether it had one to give. With blocks, no call of its action starts
// until [Slots.Unpark].
func (s *Slots[K]) Park(now time.Duration, p *Permit, blocks bool) bool {
	if !p.slot.owned || p.borrower != nil {
		return false
	}
	s.settle(p, now)
	s.permits.park(p, blocks)
	s.grant(now)
	return true
}

// Unpark gives a parked call its slot back, even if none is free: the call that it
// has waited for is ending.
func (s *Slots[K]) Unpark(now time.Duration, p *Permit) {
	if p.parked.owned {
		s.permits.unpark(p)
		p.began, p.paidUntil = now, now
		s.index.unblockAction(p.request.Action)
		s.grant(now)
		s.lend(now, p)
	}
}

// Free gives a permit back, and makes claims for the wants that can use it.
func (s *Slots[K]) Free(now time.Duration, p *Permit) {
	s.free(now, p)
	s.grant(now)
	if p.lender != nil {
		s.lend(now, p.lender)
	}
}

func (s *Slots[K]) free(now time.Duration, p *Permit) {
	if p.slot.owned && p.id != "" {
		s.typical += (now - p.began - s.typical) / 16
	}
	s.settle(p, now)
	reopens := p.request.Cap > 0 || p.blocks
	s.permits.free(p)
	if reopens {
		s.index.unblockAction(p.request.Action)
	}
}

// settle charges the tenant of p for its slot up to a time, or pays back what was
// charged beyond that.
func (s *Slots[K]) settle(p *Permit, until time.Duration) {
	if p.slot.owned && len(s.wants) > 0 {
		s.index.charge(s.permits.classOf(&p.request), p.request.Share, until-max(p.paidUntil, s.uncontendedAt))
	}
	p.paidUntil = until
}

// Hold keeps p for the caller of an offer, and returns the claim's token.
func (s *Slots[K]) Hold(now time.Duration, p *Permit) int64 { return s.hold(now, p, nil) }

func (s *Slots[K]) hold(now time.Duration, p *Permit, w *want[K]) int64 {
	s.tokens++
	s.holds[s.tokens] = hold[K]{p, w, now + holdTime}
	return s.tokens
}

// Redeem returns the permit held under token, or any permit if the claim has
// expired, or nil. waiting and age describe the calls that its caller still has
// waiting.
func (s *Slots[K]) Redeem(now time.Duration, token int64, r Request, waiting int, age time.Duration) *Permit {
	h, held := s.holds[token]
	if !held {
		return s.takeOver(now, r)
	}
	delete(s.holds, token)
	if w := h.want; w != nil && w.account != nil {
		w.claims--
		if waiting > 0 {
			s.renew(now, w, waiting, age)
		} else {
			s.drop(w)
		}
	}
	return h.permit
}

// takeOver is Take, at the cost of the oldest claim if need be. A call that is
// here goes before one that may come, or else a caller whose round trip outlasts
// a claim would always find the slot held for it anew.
func (s *Slots[K]) takeOver(now time.Duration, r Request) *Permit {
	if r.Kind != Live || s.permits.draining || s.permits.paused || s.permits.available(&r) {
		return s.Take(now, r)
	}
	var oldest int64
	for token, h := range s.holds {
		other := &h.permit.request
		helps := h.permit.slot.owned && other.Level() >= r.Level() && (!s.permits.atCap(&r) || other.Action == r.Action)
		if helps && (oldest == 0 || token < oldest) {
			oldest = token
		}
	}
	if p := s.endHold(oldest); p != nil {
		s.free(now, p)
	}
	p := s.Take(now, r)
	s.grant(now)
	return p
}

// Release ends a claim that its caller has no use for, and the want behind it.
func (s *Slots[K]) Release(now time.Duration, token int64) {
	if p := s.endHold(token); p != nil {
		s.Free(now, p)
	}
}

// endHold forgets a claim and its want, and returns its permit or nil.
func (s *Slots[K]) endHold(token int64) *Permit {
	h := s.holds[token]
	delete(s.holds, token)
	if h.want != nil {
		s.drop(h.want)
	}
	return h.permit
}

// Want records or renews a want for waiting calls, the oldest of which has the
// given age. It reports whether that led to a new claim for it. If not, its
// caller should hear that the worker is busy.
func (s *Slots[K]) Want(now time.Duration, key K, r Request, waiting int, age time.Duration) bool {
	w := s.wants[key]
	if w == nil {
		if len(s.wants) >= maxWants {
			return false
		}
		w = newWant(key, r)
		s.wants[key] = w
		s.index.add(w, s.permits.classOf(&r))
	}
	// The action may have been registered anew, and a shared queue has other tenants.
	w.Cap, w.Weight = r.Cap, r.Weight
	s.refile(w)
	before := w.claims
	s.renew(now, w, waiting, age)
	return w.claims > before
}

// refile moves a want whose action has got or lost a cap, and reports whether it has.
func (s *Slots[K]) refile(w *want[K]) bool {
	c := s.permits.classOf(&w.Request)
	if c == w.account.queue.class {
		return false
	}
	s.index.drop(w)
	s.index.add(w, c)
	s.index.update(w)
	return true
}

func (s *Slots[K]) renew(now time.Duration, w *want[K], waiting int, age time.Duration) {
	w.waiting, w.since = waiting, now-age
	// The want of a durable queue is the worker's own, and cannot be abandoned.
	if w.Kind != Durable {
		s.expiry.set(&w.inExpiry, int64(now+wantTime))
	}
	s.index.update(w)
	for w.ready() && s.permits.available(&w.Request) {
		s.claimFor(now, w)
	}
}

func (s *Slots[K]) drop(w *want[K]) {
	if w.account != nil {
		delete(s.wants, w.key)
		s.index.drop(w)
		s.expiry.remove(&w.inExpiry)
	}
}

// claimFor holds a permit, which must be available, for w.
func (s *Slots[K]) claimFor(now time.Duration, w *want[K]) {
	p := s.Take(now, w.Request)
	s.index.served(w)
	s.settle(p, now+s.typical)
	w.claims++
	if !w.ready() {
		s.index.unlist(w)
	}
	s.claim(w.key, s.hold(now, p, w))
}

// grant makes claims until no permit is free or no want is ready.
func (s *Slots[K]) grant(now time.Duration) {
	for w := s.next(); w != nil; w = s.next() {
		s.claimFor(now, w)
	}
}

// next returns the want that gets a free permit, or nil.
func (s *Slots[K]) next() *want[K] {
	if len(s.wants) == 0 {
		return nil
	}
	if w := s.index.first(steer.Default, Builtin); w != nil && s.permits.available(&w.Request) {
		return w
	}
	for priority := steer.Urgent; priority <= steer.Lowest && s.permits.hasSlot(priority); priority++ {
		live, durable := s.firstUnderCap(priority, Live), s.firstUnderCap(priority, Durable)
		if durable != nil && (live == nil || s.permits.preferred() == Durable) {
			return durable
		}
		if live != nil {
			return live
		}
	}
	return nil
}

// firstUnderCap blocks the classes in front whose action is at its cap, so that
// no grant looks at them again until the action frees a permit.
func (s *Slots[K]) firstUnderCap(priority int, kind Kind) *want[K] {
	w := s.index.first(priority, kind)
	for w != nil && s.permits.atCap(&w.Request) {
		if !s.refile(w) {
			s.index.block(w.account.queue)
		}
		w = s.index.first(priority, kind)
	}
	return w
}

// lend makes a claim on the slot of a running call for its oldest descendant.
func (s *Slots[K]) lend(now time.Duration, lender *Permit) {
	// The descendant may borrow from a nearer ancestor, and leave this one free.
	for lender.borrower == nil {
		w := s.index.oldestUnder(lender.id)
		if w == nil || !s.permits.available(&w.Request) {
			return
		}
		s.claimFor(now, w)
	}
}

// Tick expires wants and claims, and charges the calls that run.
func (s *Slots[K]) Tick(now time.Duration) {
	for len(s.expiry) > 0 && s.expiry.firstKey() <= int64(now) {
		s.drop(s.expiry.first())
	}
	// The wants go first, so that no freed slot is claimed for a caller who is gone.
	var freed []*Permit
	for token, h := range s.holds {
		if now >= h.expires {
			freed = append(freed, s.endHold(token))
		}
	}
	for _, p := range freed {
		s.Free(now, p)
	}
	s.index.forget()
	if len(s.wants) == 0 {
		s.uncontendedAt = now
		return
	}
	for _, permits := range s.permits.running {
		for _, p := range permits {
			if p.paidUntil < now {
				s.settle(p, now)
			}
		}
	}
}
