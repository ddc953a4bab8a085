package sched

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

const (
	// offerSilence is how long an offer may go unanswered before the call waits
	// for any worker instead.
	offerSilence = 250 * time.Millisecond
	// maxTries is how many busy workers a call meets before it asks them all,
	// which costs a message to each.
	maxTries = 3
	// maxOffers bounds the unanswered offers of a waitlist.
	maxOffers = 512

	// A want is renewed quickly until some worker has answered.
	firstRenewal, renewal = 50 * time.Millisecond, 250 * time.Millisecond
	// NOT_FOUND takes this many reports of no responders in a row, over this long.
	emptyReports, emptyWait = 3, 150 * time.Millisecond
	// unfitWait is how long a refused call waits for a worker that fits.
	unfitWait = 750 * time.Millisecond

	// HeadStart is how much older a call counts that is ahead.
	HeadStart = 365 * 24 * time.Hour

	never time.Duration = -1
)

// A Reason says why a call left its waitlist without a worker.
type Reason int

const (
	NoWorker  Reason = iota // nobody serves the action
	Unfit                   // every worker that answered cannot serve its ports
	Silence                 // no worker has answered for a lease
	Cancelled               // it was cancelled, and its offer was not started
)

// A Waiter is a call's place in a waitlist.
type Waiter[C any] struct {
	Call C
	// Eager says that the worker that gets the offer may start the call at once.
	Eager bool
	// WaitsForWorker keeps the call waiting even if nobody serves its action.
	WaitsForWorker bool
	// Ahead says that the call has had a slot, and goes before those that have not.
	Ahead bool
	// MayHaveStarted is set when an eager call leaves with its offer unanswered.
	MayHaveStarted bool

	// Rank orders the calls of a list, the lowest first. If it is 0, the list ranks
	// the call by its arrival. It stays when the call comes back.
	Rank int64

	node            node[*Waiter[C]] // in the list's waiting calls
	offer           int64            // the ref of the unanswered offer, or 0
	joined, offered time.Duration
	tries           int
	cancelled       bool
}

// Effects is what a Waitlist does to the world. Its methods run in the middle of
// the list's own, so they must not call the list.
type Effects[C any] interface {
	// Offer publishes an offer under a new ref, and returns that.
	Offer(*Waiter[C]) (ref int64)
	// Want publishes a want under ref, or under a new one for 0, and returns it.
	Want(ref int64, waiting int, age time.Duration) int64
	// Forget says that answers to ref no longer matter.
	Forget(ref int64)
	// Fail ends a call that has already left the list.
	Fail(*Waiter[C], Reason)
}

// A Waitlist holds one caller's calls until each has a worker. Its calls are all
// alike, so that any of them can use a claim for the list's want.
//
// A call has an unanswered offer, or waits for a claim, or both: an offer that
// is met with silence stays open, since a late answer is as good as any.
type Waitlist[C any] struct {
	// Tries is how many busy workers a call is offered to before it waits for any.
	Tries int

	effects Effects[C]
	lease   time.Duration
	// failing is set during Effects.Fail, to catch one that calls the list.
	failing bool

	lastRank int64
	offers   map[int64]*Waiter[C] // by ref
	waiting  minHeap[*Waiter[C]]  // by rank

	want       int64 // the ref of the standing want, or 0
	advertised int   // how many calls workers believe it to stand for
	renewAt    time.Duration

	// When a worker that fits last answered, and one that does not.
	heard, refused time.Duration
	// patience is how long a call waits for another worker after that refusal.
	patience time.Duration
	// empties counts the reports in a row that nobody got the want.
	empties int
	// settledAt is when workers have had time to come back after a reconnect.
	settledAt time.Duration
}

// NewWaitlist returns an empty list, which fails no call before settledAt.
func NewWaitlist[C any](effects Effects[C], lease, settledAt time.Duration) *Waitlist[C] {
	return &Waitlist[C]{Tries: maxTries, effects: effects, lease: lease, settledAt: settledAt, offers: map[int64]*Waiter[C]{}, heard: never, refused: never}
}

// Empty reports whether no call is in the list.
func (l *Waitlist[C]) Empty() bool { return len(l.offers)+len(l.waiting) == 0 }

// Backlog returns how many calls wait for a claim, and the age of the oldest.
func (l *Waitlist[C]) Backlog(now time.Duration) (int, time.Duration) {
	if len(l.waiting) == 0 {
		return 0, 0
	}
	return len(l.waiting), now - l.waiting.first().joined
}

// Standing is Backlog as workers are told it. They serve the oldest first.
func (l *Waitlist[C]) Standing(now time.Duration) (int, time.Duration) {
	waiting, age := l.Backlog(now)
	if waiting > 0 && l.waiting.first().Ahead {
		age += HeadStart
	}
	return waiting, age
}

// Waiting yields the calls that wait for a claim, the oldest first and the rest
// in no order.
func (l *Waitlist[C]) Waiting() iter.Seq[*Waiter[C]] { return l.waiting.values() }

// Served reports whether a worker that fits has answered since w joined.
func (l *Waitlist[C]) Served(w *Waiter[C]) bool { return l.heard >= w.joined }

// Attended reports whether a worker that fits has answered lately.
func (l *Waitlist[C]) Attended(now time.Duration) bool { return l.heard > 0 && now-l.heard < l.lease/2 }

// Add puts a call in the list. One that has been in it before keeps its place.
func (l *Waitlist[C]) Add(now time.Duration, w *Waiter[C]) {
	l.checkNotFailing()
	if w.Rank == 0 {
		l.lastRank = max(int64(now), l.lastRank+1)
		w.Rank = l.lastRank
	}
	w.node.value = w
	w.joined = now
	w.tries = 0
	l.offerOrEnqueue(now, w)
}

// offerOrEnqueue offers w to one worker, unless it is time to wait for any.
func (l *Waitlist[C]) offerOrEnqueue(now time.Duration, w *Waiter[C]) {
	if len(l.waiting) > 0 || w.tries >= l.Tries || len(l.offers) >= maxOffers {
		l.enqueue(now, w)
		return
	}
	w.tries++
	w.offered = now
	w.offer = l.effects.Offer(w)
	l.offers[w.offer] = w
}

func (l *Waitlist[C]) enqueue(now time.Duration, w *Waiter[C]) {
	rank := w.Rank
	if w.Ahead {
		rank -= int64(HeadStart)
	}
	l.waiting.set(&w.node, rank)
	// Telling workers only of each doubling keeps a burst to a few messages.
	if len(l.waiting) >= 2*l.advertised || w.Ahead && l.waiting.first() == w {
		l.advertise(now)
	}
}

func (l *Waitlist[C]) advertise(now time.Duration) {
	waiting, age := l.Standing(now)
	l.want = l.effects.Want(l.want, waiting, age)
	l.advertised = waiting
	l.renewAt = now + renewal
	if first := l.waiting.first(); now-first.joined < time.Second && !l.Served(first) {
		l.renewAt = now + firstRenewal
	}
}

// Remove takes a call out of the list, if it is in it.
func (l *Waitlist[C]) Remove(w *Waiter[C]) {
	l.checkNotFailing()
	if w.offer != 0 {
		w.MayHaveStarted = w.MayHaveStarted || w.Eager
		l.closeOffer(w.offer)
	}
	if !w.node.queued() {
		return
	}
	l.waiting.remove(&w.node)
	l.advertised = min(l.advertised, len(l.waiting))
	if len(l.waiting) == 0 {
		l.effects.Forget(l.want)
		l.want = 0
		l.empties = 0
	}
}

// Cancel is Remove for a call whose caller has given up. If a worker may be
// starting it just now, Cancel reports so, and the call stays until that worker
// answers.
func (l *Waitlist[C]) Cancel(w *Waiter[C]) (pending bool) {
	w.cancelled = w.Eager && w.offer != 0 && !w.node.queued()
	if !w.cancelled {
		l.Remove(w)
	}
	return w.cancelled
}

// closeOffer ends the offer with ref, and returns its call or nil.
func (l *Waitlist[C]) closeOffer(ref int64) *Waiter[C] {
	w := l.offers[ref]
	if w != nil {
		delete(l.offers, ref)
		l.effects.Forget(ref)
		w.offer = 0
	}
	return w
}

// Started takes a worker's word that it started the offer with ref. It removes
// and returns the call, or returns nil if that attempt must be cancelled.
func (l *Waitlist[C]) Started(ref int64) *Waiter[C] {
	w := l.offers[ref]
	if w == nil || !w.Eager {
		return nil
	}
	l.closeOffer(ref)
	l.Remove(w)
	return w
}

// Claimed takes a claim for an offer or the want. It removes and returns the
// call to start on it, or returns nil if the claim must be released.
func (l *Waitlist[C]) Claimed(now time.Duration, ref int64) *Waiter[C] {
	w := l.closeOffer(ref)
	if w == nil && ref == l.want && len(l.waiting) > 0 {
		w = l.waiting.first()
	}
	if w == nil {
		return nil
	}
	l.heard = now
	l.empties = 0
	if w.cancelled {
		l.fail(w, Cancelled)
		return nil
	}
	l.Remove(w)
	return w
}

// Busy takes a full worker's answer to an offer or the want.
func (l *Waitlist[C]) Busy(now time.Duration, ref int64) {
	l.heard = now
	l.empties = 0
	if w := l.declined(ref); w != nil {
		l.offerOrEnqueue(now, w)
	}
}

// Refused takes the answer of a worker that cannot serve the list's ports or, if
// unhealthy is set, can serve nothing just now. That is common under load, when
// the others are slow to answer, so they get longer.
func (l *Waitlist[C]) Refused(now time.Duration, ref int64, unhealthy bool) {
	l.refused, l.patience = now, unfitWait
	if unhealthy {
		l.patience = max(l.lease/2, unfitWait)
	}
	l.empties = 0
	if w := l.declined(ref); w != nil {
		l.offerOrEnqueue(now, w)
	}
}

// NoResponders takes the broker's word that nobody got an offer or the want.
func (l *Waitlist[C]) NoResponders(now time.Duration, ref int64) {
	if w := l.declined(ref); w != nil {
		l.enqueue(now, w)
	}
	if ref == l.want {
		l.empties++
		l.expire(now)
	}
}

// declined closes an offer, and returns its call if that now needs a new way to
// a worker.
func (l *Waitlist[C]) declined(ref int64) *Waiter[C] {
	w := l.closeOffer(ref)
	if w == nil || w.node.queued() {
		return nil
	}
	if w.cancelled {
		l.fail(w, Cancelled)
		return nil
	}
	return w
}

// Recall takes an answer that sends calls to another list. It removes and returns
// the call of the offer with ref, or all that only wait if ref is the want's.
func (l *Waitlist[C]) Recall(ref int64) (recalled []*Waiter[C]) {
	if ref == l.want {
		return l.RemoveWaiting(func(*Waiter[C]) bool { return true })
	}
	if w := l.declined(ref); w != nil {
		recalled = append(recalled, w)
	}
	return recalled
}

// RemoveWaiting removes and returns the waiting calls that match, in their order.
func (l *Waitlist[C]) RemoveWaiting(match func(*Waiter[C]) bool) (removed []*Waiter[C]) {
	for w := range l.Waiting() {
		if match(w) {
			removed = append(removed, w)
		}
	}
	slices.SortFunc(removed, func(a, b *Waiter[C]) int { return cmp.Compare(a.Rank, b.Rank) })
	for _, w := range removed {
		l.Remove(w)
	}
	return removed
}

// Reconnected gives the workers, which may be slower to come back, a lease.
func (l *Waitlist[C]) Reconnected(now time.Duration) {
	l.settledAt = now + l.lease
	l.renewAt = now
}

// Tick advances the list's timers.
func (l *Waitlist[C]) Tick(now time.Duration) {
	for _, w := range l.offers {
		if !w.node.queued() && !w.cancelled && now-w.offered >= offerSilence {
			l.enqueue(now, w)
		}
	}
	if now < l.renewAt {
		return
	}
	l.expire(now)
	if len(l.waiting) > 0 {
		l.advertise(now)
	}
}

// expire fails the waiting calls that have no hope of a worker.
func (l *Waitlist[C]) expire(now time.Duration) {
	if now < l.settledAt || l.hasWorkers(now) {
		return
	}
	for _, w := range slices.Collect(l.Waiting()) {
		if reason, hopeless := l.hopeless(now, w); hopeless {
			l.fail(w, reason)
		}
	}
}

// hasWorkers reports that no call can be hopeless. It spares a long list behind
// busy workers a scan at each renewal.
func (l *Waitlist[C]) hasWorkers(now time.Duration) bool {
	if l.heard == never {
		return false
	}
	silence := now - l.heard
	return silence < emptyWait || silence < l.lease && l.empties < emptyReports && (l.refused <= l.heard || silence < l.patience)
}

func (l *Waitlist[C]) hopeless(now time.Duration, w *Waiter[C]) (Reason, bool) {
	age := now - w.joined
	switch {
	case w.WaitsForWorker:
		return 0, false
	case !l.Served(w) && l.empties >= emptyReports && age >= emptyWait:
		return NoWorker, true
	case !l.Served(w) && l.refused >= w.joined && age >= l.patience:
		return Unfit, true
	}
	if l.refused > l.heard { // the workers that it waited for now refuse it
		return Unfit, min(age, now-l.heard) >= l.lease
	}
	return Silence, min(age, now-l.heard) >= l.lease
}

func (l *Waitlist[C]) fail(w *Waiter[C], reason Reason) {
	l.Remove(w)
	l.failing = true
	l.effects.Fail(w, reason)
	l.failing = false
}

func (l *Waitlist[C]) checkNotFailing() {
	if l.failing {
		panic("sched: Effects.Fail has called its waitlist")
	}
}

// Clear removes and returns every call.
func (l *Waitlist[C]) Clear() []*Waiter[C] {
	all := slices.Collect(l.Waiting())
	for _, w := range l.offers {
		if !w.node.queued() {
			all = append(all, w)
		}
	}
	for _, w := range all {
		l.Remove(w)
	}
	return all
}
