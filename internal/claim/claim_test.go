package claim

import (
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A script notes a line's effects. Offers have the ref 1, and wants 2.
type script struct {
	wants  int
	failed []Reason
}

func (*script) Offer(*Ticket[int]) int64               { return 1 }
func (s *script) Want(int64, int, time.Duration) int64 { s.wants++; return 2 }
func (*script) Forget(int64)                           {}
func (s *script) Fail(_ *Ticket[int], reason Reason)   { s.failed = append(s.failed, reason) }

func TestHowSoonAHopelessCallFails(t *testing.T) {
	for name, c := range map[string]struct {
		answer        func(l *Line[int], now time.Duration, ref int64)
		calm, longest time.Duration
		want          []Reason
	}{
		"nobody listens":    {(*Line[int]).NoResponders, 0, 250 * time.Millisecond, []Reason{NoWorker}},
		"after a reconnect": {(*Line[int]).NoResponders, lease, lease + time.Second, []Reason{NoWorker}},
		"nobody fits":       {(*Line[int]).Refused, 0, 1100 * time.Millisecond, []Reason{Unfit}},
		"all are dead":      {func(*Line[int], time.Duration, int64) {}, 0, lease + 250*time.Millisecond, []Reason{Silence}},
		"all are busy":      {(*Line[int]).Busy, 0, 2 * time.Minute, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var s script
			var now time.Duration
			l := NewLine(&s, lease, c.calm)
			l.Add(now, &Ticket[int]{})
			for answered := 0; s.failed == nil && now < time.Minute; now += step {
				if c.answer(l, now, 1); s.wants > answered {
					answered = s.wants
					c.answer(l, now, 2)
				}
				l.Tick(now)
			}
			check.Equal(t, s.failed, c.want)
			check.True(t, now >= c.calm && now <= c.longest, "it took %v", now)
		})
	}
}

func TestASilentOfferBecomesAWantWithinAQuarterSecond(t *testing.T) {
	var s script
	l, ticket := NewLine(&s, lease, 0), &Ticket[int]{AtOnce: true}
	l.Add(0, ticket)
	l.Tick(250 * time.Millisecond)
	check.Equal(t, s.wants, 1)
	check.Equal(t, l.Claimed(time.Second, 2), ticket)
	check.True(t, ticket.Doubt && l.Started(1) == nil, "the first worker may have started, and must be cancelled")
}

func TestTheOldestWantGetsAFreedSlot(t *testing.T) {
	var claimed []string
	s := NewSlots(1, func(key string, _ int64) { claimed = append(claimed, key) })
	seat := s.Take(Request{})
	s.Want(0, "young", Request{}, 1, time.Second)
	s.Want(0, "old", Request{}, 1, time.Minute)
	s.Free(0, seat)
	check.Equal(t, claimed, []string{"old"})
}

func TestLiveAndDurableCallsTakeTurns(t *testing.T) {
	var order string
	var token int64
	s := NewSlots(1, func(key string, held int64) { order, token = order+key, held })
	s.Want(0, "L", Request{}, 100, time.Hour)
	s.Want(0, "D", Request{Durable: true}, 100, 0)
	for range 5 {
		s.Free(0, s.Redeem(0, token, Request{}, 100, 0))
	}
	check.Equal(t, order, "LDLDLD")
}

func TestALateStartGoesBeforeANewerClaim(t *testing.T) {
	s := NewSlots(1, func(string, int64) {})
	s.Want(0, "far", Request{}, 5, 0)
	s.Tick(holdTime)
	s.Want(holdTime, "far", Request{}, 5, 0)
	check.True(t, s.Redeem(holdTime, 1, Request{}, 4, 0) != nil, "the late start got no slot")
	check.True(t, s.Redeem(holdTime, 2, Request{}, 4, 0) == nil, "one slot was given twice")
}

func TestASlotIsLentToOneDescendantAtATime(t *testing.T) {
	s := NewSlots(1, func(string, int64) {})
	parent, child := s.Take(Request{}), Request{Ancestors: []string{"root"}}
	s.Run(parent, "root")
	s.Drain()
	lent := s.Take(child)
	check.True(t, lent != nil && s.Take(child) == nil && s.Take(Request{}) == nil, "one child, and no stranger, gets the slot")
	s.Free(0, parent)
	check.Equal(t, s.Used(), 1)
	s.Free(0, lent)
	check.Equal(t, s.Used(), 0)
}
