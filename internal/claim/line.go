// Package claim holds the two state machines that match calls with workers: a
// caller's Line and a worker's Slots. Neither has a network or a clock. Times
// are readings of any one monotonic clock.
package claim

import (
	"container/heap"
	"time"
)

const (
	// offerSilence is how long an offer may go unanswered before the call waits
	// for any worker instead.
	offerSilence = 250 * time.Millisecond
	// maxTries is how many busy workers a call meets before it asks them all,
	// which costs a message to each.
	maxTries = 3
	// maxOffers bounds the unanswered offers of a line.
	maxOffers = 512

	// A want is renewed quickly until some worker has answered.
	firstRenewal, renewal = 50 * time.Millisecond, 250 * time.Millisecond
	// NOT_FOUND takes this many reports of no responders in a row, over this long.
	emptyReports, emptyWait = 3, 150 * time.Millisecond
	// unfitWait is how long a refused call waits for a worker that fits.
	unfitWait = 750 * time.Millisecond
)

// A Reason says why a call left its line without a worker.
type Reason int

const (
	NoWorker Reason = iota // nobody serves the action
	Unfit                  // every worker that answered cannot serve its ports
	Silence                // no worker has answered for a lease
	Recalled               // it was recalled, and its offer was not started
)

// A Ticket is a call's place in a line.
type Ticket[C any] struct {
	Call C
	// AtOnce says that the worker that gets the offer may start the call.
	AtOnce bool
	// Patient calls wait for a worker for ever.
	Patient bool
	// Doubt is set when the ticket has left its line with an offer unanswered
	// that a worker may have started.
	Doubt bool

	order          int64
	ref            int64 // of the unanswered offer
	since, offered time.Duration
	tries          int
	position       int // in the heap, from 1
	recalled       bool
}

// Effects is what a Line does to the world. Its methods must not call the Line.
type Effects[C any] interface {
	// Offer publishes an offer under a new ref, and returns that.
	Offer(*Ticket[C]) (ref int64)
	// Want publishes a want under ref, or under a new one for 0, and returns it.
	Want(ref int64, waiting int, age time.Duration) int64
	// Forget says that answers to ref no longer matter.
	Forget(ref int64)
	// Fail ends a call that has left the line.
	Fail(*Ticket[C], Reason)
}

// A Line holds one caller's calls, all of one shape, until each has a worker.
type Line[C any] struct {
	effects Effects[C]
	lease   time.Duration
	orders  int64

	offers  map[int64]*Ticket[C]
	waiting tickets[C]

	want       int64 // the ref of the standing want, or 0
	advertised int
	renewAt    time.Duration

	// When a worker that fits, or one that does not, last answered. -1 is never.
	heard, refused time.Duration
	empties        int
	// calmAt is when workers have had time to come back after a reconnect.
	calmAt time.Duration
}

// NewLine returns an empty line, which reports no absence before calmAt.
func NewLine[C any](effects Effects[C], lease, calmAt time.Duration) *Line[C] {
	return &Line[C]{effects: effects, lease: lease, calmAt: calmAt, offers: map[int64]*Ticket[C]{}, heard: -1, refused: -1}
}

// Empty reports whether no call is in the line.
func (l *Line[C]) Empty() bool { return len(l.offers)+len(l.waiting) == 0 }

// Backlog returns how many calls wait for a claim, and the age of the oldest.
func (l *Line[C]) Backlog(now time.Duration) (int, time.Duration) {
	if len(l.waiting) == 0 {
		return 0, 0
	}
	return len(l.waiting), now - l.waiting[0].since
}

// Waiting returns the calls that wait for a claim, the oldest first and the rest
// in no order. Do not change it.
func (l *Line[C]) Waiting() []*Ticket[C] { return l.waiting }

// Served reports whether a worker that fits has answered since t joined.
func (l *Line[C]) Served(t *Ticket[C]) bool { return l.heard >= t.since }

// Add puts a call in the line. One that has been in it before keeps its place.
func (l *Line[C]) Add(now time.Duration, t *Ticket[C]) {
	if t.order == 0 {
		l.orders++
		t.order = l.orders
	}
	t.since, t.tries = now, 0
	l.advance(now, t)
}

// advance offers t to one worker, unless it is time to wait for any.
func (l *Line[C]) advance(now time.Duration, t *Ticket[C]) {
	if len(l.waiting) > 0 || t.tries >= maxTries || len(l.offers) >= maxOffers {
		l.enqueue(now, t)
		return
	}
	t.tries++
	t.ref, t.offered = l.effects.Offer(t), now
	l.offers[t.ref] = t
}

func (l *Line[C]) enqueue(now time.Duration, t *Ticket[C]) {
	heap.Push(&l.waiting, t)
	if len(l.waiting) >= 2*l.advertised {
		l.advertise(now)
	}
}

func (l *Line[C]) advertise(now time.Duration) {
	waiting, age := l.Backlog(now)
	l.want, l.advertised, l.renewAt = l.effects.Want(l.want, waiting, age), waiting, now+renewal
	if age < time.Second && l.heard < l.waiting[0].since {
		l.renewAt = now + firstRenewal
	}
}

// Remove takes a call out of the line, if it is in it.
func (l *Line[C]) Remove(t *Ticket[C]) {
	if t.ref != 0 {
		t.Doubt = t.Doubt || t.AtOnce
		l.settle(t.ref)
	}
	if t.position > 0 {
		heap.Remove(&l.waiting, t.position-1)
		l.advertised = min(l.advertised, len(l.waiting))
		if len(l.waiting) == 0 {
			l.effects.Forget(l.want)
			l.want, l.empties = 0, 0
		}
	}
}

// Recall is Remove for a call that is cancelled. If a worker may be starting it
// just now, Recall reports so and the call stays until that worker answers.
func (l *Line[C]) Recall(t *Ticket[C]) (pending bool) {
	if t.recalled = t.AtOnce && t.ref != 0 && t.position == 0; !t.recalled {
		l.Remove(t)
	}
	return t.recalled
}

// settle closes the offer with ref, and returns its ticket or nil.
func (l *Line[C]) settle(ref int64) *Ticket[C] {
	t := l.offers[ref]
	if t != nil {
		delete(l.offers, ref)
		l.effects.Forget(ref)
		t.ref = 0
	}
	return t
}

// Started takes a worker's word that it started the offer with ref. It returns
// the call, or nil if that attempt must be cancelled.
func (l *Line[C]) Started(ref int64) *Ticket[C] {
	if t := l.offers[ref]; t == nil || !t.AtOnce {
		return nil
	}
	t := l.settle(ref)
	l.Remove(t)
	return t
}

// Claimed takes a claim for an offer or the want. It returns the call to start
// on it, or nil if it must be released.
func (l *Line[C]) Claimed(now time.Duration, ref int64) *Ticket[C] {
	t := l.settle(ref)
	if t == nil && ref == l.want && len(l.waiting) > 0 {
		t = l.waiting[0]
	}
	if t == nil {
		return nil
	}
	l.answered(now)
	if l.Remove(t); t.recalled {
		l.effects.Fail(t, Recalled)
		return nil
	}
	return t
}

func (l *Line[C]) answered(now time.Duration) { l.heard, l.empties = now, 0 }

// Busy takes a full worker's answer to an offer or the want.
func (l *Line[C]) Busy(now time.Duration, ref int64) {
	l.answered(now)
	l.declined(now, ref, true)
}

// Refused takes the answer of a worker that cannot serve the line's ports.
func (l *Line[C]) Refused(now time.Duration, ref int64) {
	l.refused, l.empties = now, 0
	l.declined(now, ref, true)
}

// NoResponders takes the broker's word that nobody got an offer or the want.
func (l *Line[C]) NoResponders(now time.Duration, ref int64) {
	l.declined(now, ref, false)
	if ref == l.want {
		l.empties++
		l.expire(now)
	}
}

func (l *Line[C]) declined(now time.Duration, ref int64, retry bool) {
	switch t := l.settle(ref); {
	case t == nil || t.position > 0:
	case t.recalled:
		l.effects.Fail(t, Recalled)
	case retry:
		l.advance(now, t)
	default:
		l.enqueue(now, t)
	}
}

// Reconnected gives the workers, which may be slower to come back, a lease.
func (l *Line[C]) Reconnected(now time.Duration) { l.calmAt, l.renewAt = now+l.lease, now }

// Tick advances the line's timers.
func (l *Line[C]) Tick(now time.Duration) {
	for _, t := range l.offers {
		// The offer stays open: a late answer is as good as any.
		if t.position == 0 && !t.recalled && now-t.offered >= offerSilence {
			l.enqueue(now, t)
		}
	}
	if len(l.waiting) > 0 && now >= l.renewAt {
		if l.expire(now); len(l.waiting) > 0 {
			l.advertise(now)
		}
	}
}

// expire fails the waiting calls that have no hope of a worker.
func (l *Line[C]) expire(now time.Duration) {
	if now < l.calmAt || l.heard >= 0 && now-l.heard < emptyWait {
		return
	}
	failed := map[*Ticket[C]]Reason{}
	for _, t := range l.waiting {
		switch age := now - t.since; {
		case t.Patient:
		case !l.Served(t) && l.empties >= emptyReports && age >= emptyWait:
			failed[t] = NoWorker
		case !l.Served(t) && l.refused >= t.since && age >= unfitWait:
			failed[t] = Unfit
		case min(age, now-l.heard) >= l.lease:
			failed[t] = Silence
		}
	}
	for t, reason := range failed {
		l.Remove(t)
		l.effects.Fail(t, reason)
	}
}

// Clear removes and returns every call.
func (l *Line[C]) Clear() []*Ticket[C] {
	all := append([]*Ticket[C](nil), l.waiting...)
	for _, t := range l.offers {
		if t.position == 0 {
			all = append(all, t)
		}
	}
	for _, t := range all {
		l.Remove(t)
	}
	return all
}

// tickets is a heap, the oldest call first.
type tickets[C any] []*Ticket[C]

func (h tickets[C]) Len() int           { return len(h) }
func (h tickets[C]) Less(i, j int) bool { return h[i].order < h[j].order }

func (h tickets[C]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *tickets[C]) Push(x any) {
	t := x.(*Ticket[C])
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *tickets[C]) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.position = nil, (*h)[:last], 0
	return t
}
