package sched

import (
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A script notes a waitlist's effects. Offers have the ref 1, and wants 2.
type script struct {
	wants  int
	failed []Reason
}

func (*script) Offer(*Waiter[int]) int64               { return 1 }
func (s *script) Want(int64, int, time.Duration) int64 { s.wants++; return 2 }
func (*script) Forget(int64)                           {}
func (s *script) Fail(_ *Waiter[int], reason Reason)   { s.failed = append(s.failed, reason) }

func refusal(unhealthy bool) func(*Waitlist[int], time.Duration, int64) {
	return func(l *Waitlist[int], now time.Duration, ref int64) { l.Refused(now, ref, unhealthy) }
}

func TestHowSoonAHopelessCallFails(t *testing.T) {
	for name, c := range map[string]struct {
		answer           func(l *Waitlist[int], now time.Duration, ref int64)
		settled, longest time.Duration
		want             []Reason
	}{
		"nobody listens":    {(*Waitlist[int]).NoResponders, 0, 250 * time.Millisecond, []Reason{NoWorker}},
		"after a reconnect": {(*Waitlist[int]).NoResponders, lease, lease + time.Second, []Reason{NoWorker}},
		"nobody fits":       {refusal(false), 0, 1100 * time.Millisecond, []Reason{Unfit}},
		"nobody is healthy": {refusal(true), lease / 2, lease/2 + 300*time.Millisecond, []Reason{Unfit}},
		"all are dead":      {func(*Waitlist[int], time.Duration, int64) {}, 0, lease + 250*time.Millisecond, []Reason{Silence}},
		"all are busy":      {(*Waitlist[int]).Busy, 0, 2 * time.Minute, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var s script
			var now time.Duration
			l := NewWaitlist(&s, lease, c.settled)
			l.Add(now, &Waiter[int]{})
			for answered := 0; s.failed == nil && now < time.Minute; now += step {
				if c.answer(l, now, 1); s.wants > answered {
					answered = s.wants
					c.answer(l, now, 2)
				}
				l.Tick(now)
			}
			check.Equal(t, s.failed, c.want)
			check.True(t, now >= c.settled && now <= c.longest, "it took %v", now)
		})
	}
}

func TestASilentOfferBecomesAWantWithinAQuarterSecond(t *testing.T) {
	var s script
	l, waiter := NewWaitlist(&s, lease, 0), &Waiter[int]{Eager: true}
	l.Add(0, waiter)
	l.Tick(250 * time.Millisecond)
	check.Equal(t, s.wants, 1)
	check.Equal(t, l.Claimed(time.Second, 2), waiter)
	check.True(t, waiter.MayHaveStarted && l.Started(1) == nil, "the first worker may have started, and must be cancelled")
}

func TestTheOldestWantGetsAFreedSlot(t *testing.T) {
	var claimed []string
	s := NewSlots(1, 0, func(key string, _ int64) { claimed = append(claimed, key) })
	permit := s.Take(0, Request{})
	s.Want(0, "young", Request{}, 1, time.Second)
	s.Want(0, "old", Request{}, 1, time.Minute)
	s.Free(0, permit)
	check.Equal(t, claimed, []string{"old"})
}

func TestLiveAndDurableCallsTakeTurns(t *testing.T) {
	var order string
	var token int64
	s := NewSlots(1, 0, func(key string, held int64) { order, token = order+key, held })
	s.Want(0, "L", Request{}, 100, time.Hour)
	s.Want(0, "D", Request{Kind: Durable}, 100, 0)
	for range 5 {
		s.Free(0, s.Redeem(0, token, Request{}, 100, 0))
	}
	check.Equal(t, order, "LDLDLD")
}

func TestALateStartGoesBeforeANewerClaim(t *testing.T) {
	s := NewSlots(1, 0, func(string, int64) {})
	s.Want(0, "far", Request{}, 5, 0)
	s.Tick(holdTime)
	s.Want(holdTime, "far", Request{}, 5, 0)
	check.True(t, s.Redeem(holdTime, 1, Request{}, 4, 0) != nil, "the late start got no slot")
	check.True(t, s.Redeem(holdTime, 2, Request{}, 4, 0) == nil, "one slot was given twice")
}

func TestASlotIsLentToOneDescendantAtATime(t *testing.T) {
	s := NewSlots(1, 0, func(string, int64) {})
	parent, child := s.Take(0, Request{}), Request{Ancestors: []string{"root"}}
	s.Run(0, parent, "root")
	s.Drain()
	lent := s.Take(0, child)
	check.True(t, lent != nil && s.Take(0, child) == nil && s.Take(0, Request{}) == nil, "one child, and no stranger, gets the slot")
	s.Free(0, parent)
	check.Equal(t, s.Used(), 1)
	s.Free(0, lent)
	check.Equal(t, s.Used(), 0)
}

func TestCallsWithOneIDEachLendTheirSlot(t *testing.T) {
	s := NewSlots(2, 0, func(string, int64) {})
	first, second, child := s.Take(0, Request{}), s.Take(0, Request{}), Request{Ancestors: []string{"same"}}
	s.Run(0, first, "same")
	s.Run(0, second, "same")
	s.Free(0, second)
	s.Take(0, Request{}) // a stranger fills the worker again
	check.True(t, s.Take(0, child) != nil, "the first call no longer lends its slot")
}

func TestAReturnedSlotIsLentToTheOldestDescendant(t *testing.T) {
	var claimed []string
	s := NewSlots(1, 0, func(key string, _ int64) { claimed = append(claimed, key) })
	parent, child := s.Take(0, Request{}), Request{Ancestors: []string{"root", "elsewhere"}}
	s.Run(0, parent, "root")
	lent := s.Take(0, child)
	s.Want(0, "stranger", Request{}, 1, time.Hour)
	s.Want(0, "young", child, 1, time.Second)
	s.Want(0, "old", child, 1, time.Minute)
	s.Free(0, lent)
	check.Equal(t, claimed, []string{"old"})
}

func TestTheOldestWantGoesFirstWhateverItsAction(t *testing.T) {
	var claimed string
	var token int64
	s := NewSlots(1, 0, func(key string, held int64) { claimed, token = claimed+key, held })
	permit := s.Take(0, Request{})
	for age, key := range []string{"d", "c", "b", "a"} {
		s.Want(0, key, Request{Action: []string{"x", "y"}[age%2]}, 1, time.Duration(age))
	}
	for range 4 {
		s.Free(0, permit)
		permit = s.Redeem(0, token, Request{}, 0, 0)
	}
	check.Equal(t, claimed, "abcd")
}

// reentrant is effects that break their contract.
type reentrant struct {
	script
	list *Waitlist[int]
}

func (r *reentrant) Fail(w *Waiter[int], _ Reason) { r.list.Remove(w) }

func TestFailMayNotCallTheWaitlist(t *testing.T) {
	effects := new(reentrant)
	effects.list = NewWaitlist(effects, lease, 0)
	waiter := &Waiter[int]{Eager: true}
	effects.list.Add(0, waiter)
	effects.list.Cancel(waiter)
	defer func() { check.True(t, recover() != nil, "the list let its effects call it") }()
	effects.list.Busy(0, 1)
}
