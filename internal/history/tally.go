package history

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// Durations are counted in bins, of which binsPerDoubling make a factor of two. So a
// percentile is off by at most 4.4%.
const binsPerDoubling = 8

// A Tally counts the calls that have ended in some span of time.
type Tally struct {
	Calls     int64 `json:"calls,omitempty"`
	Failed    int64 `json:"failed,omitempty"`
	Cancelled int64 `json:"cancelled,omitempty"`
	// Unrecorded counts the failures for which their peer had no room.
	Unrecorded int64 `json:"unrecorded,omitempty"`
	// Waiting adds up the time that live calls have spent waiting within the span.
	Waiting time.Duration `json:"waiting,omitempty"`
	// Bins are sorted pairs of a bin and its count, for the times from call to result.
	Bins [][2]uint32 `json:"bins,omitempty"`
}

func (t *Tally) count(code mesh.Code, took time.Duration) {
	t.Calls++
	if code == mesh.Canceled {
		t.Cancelled++
	} else if code != mesh.OK {
		t.Failed++
	}
	micros := max(float64(took)/float64(time.Microsecond), 1)
	t.addToBin(uint32(binsPerDoubling*math.Log2(micros)), 1)
}

func (t *Tally) addToBin(bin, count uint32) {
	at, found := slices.BinarySearchFunc(t.Bins, bin, func(pair [2]uint32, bin uint32) int { return cmp.Compare(pair[0], bin) })
	if !found {
		t.Bins = slices.Insert(t.Bins, at, [2]uint32{bin, 0})
	}
	t.Bins[at][1] += count
}

func (t *Tally) add(other *Tally) {
	t.Calls += other.Calls
	t.Failed += other.Failed
	t.Cancelled += other.Cancelled
	t.Unrecorded += other.Unrecorded
	t.Waiting += other.Waiting
	for _, pair := range other.Bins {
		t.addToBin(min(pair[0], 48*binsPerDoubling), pair[1])
	}
}

// Quantile returns the time within which that share of the calls has ended, or 0 if there are none.
func (t *Tally) Quantile(share float64) time.Duration {
	rank := int64(math.Ceil(share * float64(t.Calls)))
	for _, pair := range t.Bins {
		if rank -= int64(pair[1]); rank <= 0 {
			return time.Duration(math.Exp2((float64(pair[0])+0.5)/binsPerDoubling) * float64(time.Microsecond))
		}
	}
	return 0
}
