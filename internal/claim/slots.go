package claim

import (
	"slices"
	"time"
)

const (
	// holdTime is how long a claim keeps a slot for a caller's answer.
	holdTime = time.Second
	// wantTime is how long a want stands without a renewal.
	wantTime = time.Second
	// maxWants bounds the standing wants, and maxSpare the seats outside the
	// slots. Beyond them a worker is busy.
	maxWants, maxSpare = 16384, 1024
)

// A Request says which seats a call may take.
type Request struct {
	// Ancestors are the ids of the calls above it, whose seats it may borrow.
	Ancestors []string
	// Spare calls, the built-in ones, take no slot.
	Spare bool
	// Durable calls share the slots evenly with live ones, while both wait.
	Durable bool
}

// A Seat is the right to run one call.
type Seat struct {
	id                   string
	slot, spare, durable bool
	lender, borrower     *Seat
}

// A want is a caller's standing request for claims. K identifies it.
type want[K comparable] struct {
	Request
	key            K
	waiting, holds int
	since, renewed time.Duration
}

type hold[K comparable] struct {
	seat    *Seat
	want    *want[K] // nil for an offer
	expires time.Duration
}

// Slots shares a worker's slots among offers and wants.
type Slots[K comparable] struct {
	size, used, spare int
	// durable counts the used slots that durable calls took.
	durable                int
	draining, durablesTurn bool
	// claim tells a want's caller that a seat is held under token.
	claim func(key K, token int64)

	tokens  int64
	holds   map[int64]hold[K]
	wants   map[K]*want[K]
	running map[string]*Seat
}

// NewSlots returns size free slots. claim must not call them.
func NewSlots[K comparable](size int, claim func(key K, token int64)) *Slots[K] {
	return &Slots[K]{size: size, claim: claim, holds: map[int64]hold[K]{}, wants: map[K]*want[K]{}, running: map[string]*Seat{}}
}

// Used returns how many slots are running or held.
func (s *Slots[K]) Used() int { return s.used }

// Held returns how many claims await their caller's answer.
func (s *Slots[K]) Held() int { return len(s.holds) }

// Wanted reports whether any want stands.
func (s *Slots[K]) Wanted() bool { return len(s.wants) > 0 }

// Drain stops giving out slots. Running calls still lend theirs.
func (s *Slots[K]) Drain() { s.draining = true }

// Take returns a seat, or nil if the worker is busy. When no slot is free, a
// running ancestor lends its own, so that a pool cannot deadlock on itself.
func (s *Slots[K]) Take(r Request) *Seat {
	switch {
	case !s.available(r):
		return nil
	case r.Spare:
		s.spare++
		return &Seat{spare: true}
	case s.hasSlot():
		s.used++
		if r.Durable {
			s.durable++
		}
		s.durablesTurn = !r.Durable
		return &Seat{slot: true, durable: r.Durable}
	}
	lender := s.lender(r)
	lender.borrower = &Seat{lender: lender}
	return lender.borrower
}

func (s *Slots[K]) hasSlot() bool { return !s.draining && s.used < s.size }

func (s *Slots[K]) available(r Request) bool {
	if r.Spare {
		return s.spare < maxSpare
	}
	return s.hasSlot() || s.lender(r) != nil
}

func (s *Slots[K]) lender(r Request) *Seat {
	for _, id := range slices.Backward(r.Ancestors) {
		if seat := s.running[id]; seat != nil && seat.borrower == nil {
			return seat
		}
	}
	return nil
}

// Borrowed reports whether seat is the last in a line of lenders.
func (seat *Seat) Borrowed() bool { return seat.lender != nil && seat.borrower == nil }

// Yield returns a borrowed seat to its lender, for a call that cannot go on
// without another descendant. The call runs on without one.
func (s *Slots[K]) Yield(now time.Duration, seat *Seat) {
	seat.lender.borrower, seat.lender = nil, nil
	s.grant(now)
}

// Run notes that the call with id now runs on seat.
func (s *Slots[K]) Run(seat *Seat, id string) {
	if seat.id = id; !seat.spare {
		s.running[id] = seat
	}
}

// Free gives a seat back, and claims for the wants that can use it.
func (s *Slots[K]) Free(now time.Duration, seat *Seat) {
	s.free(seat)
	s.grant(now)
}

func (s *Slots[K]) free(seat *Seat) {
	if s.running[seat.id] == seat {
		delete(s.running, seat.id)
	}
	if seat.durable {
		s.durable--
	}
	if seat.lender != nil {
		seat.lender.borrower = seat.borrower
	}
	switch {
	case seat.borrower != nil: // it passes to the descendant that is using it
		seat.borrower.slot, seat.borrower.lender = seat.slot, seat.lender
	case seat.slot:
		s.used--
	case seat.spare:
		s.spare--
	}
}

// Hold keeps seat for the caller of an offer, and returns the claim's token.
func (s *Slots[K]) Hold(now time.Duration, seat *Seat) int64 { return s.hold(now, seat, nil) }

func (s *Slots[K]) hold(now time.Duration, seat *Seat, w *want[K]) int64 {
	s.tokens++
	s.holds[s.tokens] = hold[K]{seat, w, now + holdTime}
	if w != nil {
		w.holds++
	}
	return s.tokens
}

// Redeem returns the seat held under token, or any seat if the claim has
// expired, or nil. waiting and age are what the caller still has waiting.
func (s *Slots[K]) Redeem(now time.Duration, token int64, r Request, waiting int, age time.Duration) *Seat {
	h, held := s.holds[token]
	if !held {
		return s.takeOver(r)
	}
	delete(s.holds, token)
	if w := h.want; w != nil {
		w.holds--
		w.waiting, w.since, w.renewed = waiting, now-age, now
		if waiting <= 0 {
			s.drop(w)
		}
		s.grant(now)
	}
	return h.seat
}

// takeOver is Take, at the cost of the oldest claim if need be. A call that is
// here goes before one that may come, or else a caller whose round trip outlasts
// a claim would always find the slot held for it anew.
func (s *Slots[K]) takeOver(r Request) *Seat {
	var oldest int64
	for token, h := range s.holds {
		if h.seat.slot && (oldest == 0 || token < oldest) {
			oldest = token
		}
	}
	if !r.Durable && !s.draining && !s.available(r) {
		s.release(oldest)
	}
	return s.Take(r)
}

// Release ends a claim that its caller has no use for, and the want behind it.
func (s *Slots[K]) Release(now time.Duration, token int64) {
	s.release(token)
	s.grant(now)
}

func (s *Slots[K]) release(token int64) {
	if h, held := s.holds[token]; held {
		delete(s.holds, token)
		s.drop(h.want)
		s.free(h.seat)
	}
}

func (s *Slots[K]) drop(w *want[K]) {
	if w != nil && s.wants[w.key] == w {
		delete(s.wants, w.key)
	}
}

// Want records or renews a want, and reports whether that led to a new claim
// for it. If not, its caller should hear that the worker is busy.
func (s *Slots[K]) Want(now time.Duration, key K, r Request, waiting int, age time.Duration) bool {
	w := s.wants[key]
	if w == nil {
		if len(s.wants) >= maxWants {
			return false
		}
		w = &want[K]{Request: r, key: key}
		s.wants[key] = w
	}
	w.waiting, w.since, w.renewed = waiting, now-age, now
	// Older wants have had their turn at every seat that is free.
	before := w.holds
	for w.holds < w.waiting && s.available(r) {
		s.claim(key, s.hold(now, s.Take(r), w))
	}
	return w.holds > before
}

// grant claims a seat for the first want that can have one, until none can.
func (s *Slots[K]) grant(now time.Duration) {
	for len(s.wants) > 0 {
		var next *want[K]
		for _, w := range s.wants {
			if w.holds < w.waiting && (next == nil || s.before(w, next)) && s.available(w.Request) {
				next = w
			}
		}
		if next == nil {
			return
		}
		s.claim(next.key, s.hold(now, s.Take(next.Request), next))
	}
}

// before orders wants: the kind that has fewer slots first, and then the oldest.
func (s *Slots[K]) before(a, b *want[K]) bool {
	if a.Durable == b.Durable {
		return a.since < b.since
	}
	live := s.used - s.durable
	return a.Durable == (s.durable < live || s.durable == live && s.durablesTurn)
}

// Tick expires claims and wants.
func (s *Slots[K]) Tick(now time.Duration) {
	for token, h := range s.holds {
		if now >= h.expires {
			s.release(token)
		}
	}
	for _, w := range s.wants {
		if now-w.renewed >= wantTime && !w.Durable {
			s.drop(w)
		}
	}
	s.grant(now)
}
