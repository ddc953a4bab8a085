package dispatcher

import (
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/peer"
)

const (
	// vacancyTime is how long the end of a call vouches for its worker. A start cannot be
	// taken back, so this is about as long as a claim takes to be answered.
	vacancyTime = 2 * time.Millisecond
	// A pool is brisk from this many calls in a tick, and crowded for crowdedTime after a
	// worker was full. In any other, each call picks its worker anew.
	briskCalls  = 32
	crowdedTime = time.Second
	// One call in offerEvery is offered all the same, which finds the workers that have joined.
	offerEvery = 16
)

// A vacancy is a slot that a call of this caller has just left. The next call that runs at
// most once may start there with no claim, which saves it a round trip. The worker hands
// it back if the slot has gone to another.
type vacancy struct {
	remote *peer.Remote
	worker int64
	at     time.Duration
}

// vacancies are those of a pool, the oldest first.
type vacancies struct {
	free []vacancy
	// taken counts the calls that could have had one, and crowdedUntil is when the pool stops being crowded.
	taken        int
	crowdedUntil time.Duration
}

func (v *vacancies) add(slot vacancy) {
	v.expire(slot.at)
	v.free = append(v.free, slot)
}

func (v *vacancies) expire(now time.Duration) {
	if len(v.free) > 0 && now-v.free[0].at > vacancyTime {
		v.free = slices.DeleteFunc(v.free, func(slot vacancy) bool { return now-slot.at > vacancyTime })
	}
}

// take returns a vacancy for a call, if it is to have one. calls counts those of the last tick.
func (v *vacancies) take(now time.Duration, calls int) (vacancy, bool) {
	v.taken++
	v.expire(now)
	if len(v.free) == 0 || v.taken%offerEvery == 0 || calls < briskCalls && now >= v.crowdedUntil {
		return vacancy{}, false
	}
	slot := v.free[0]
	v.free = slices.Delete(v.free, 0, 1)
	return slot, true
}

func (v *vacancies) noteFullWorker(now time.Duration) { v.crowdedUntil = now + crowdedTime }
