package budget

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const (
	mib      = 1 << 20
	patience = time.Minute
)

func holding(t *testing.T, b *Budget, caller string, size int64) *Account {
	t.Helper()
	a := b.Open(caller)
	check.OK(t, a.Reserve(t.Context(), size, 0))
	return a
}

// waiting returns the outcome of a step, which must not have one yet.
func waiting(t *testing.T, acquire func(context.Context, int64, int64) error, size int64) <-chan error {
	t.Helper()
	outcome := make(chan error, 1)
	go func() { outcome <- acquire(t.Context(), size, 0) }()
	synctest.Wait()
	check.True(t, len(outcome) == 0, "a step of %d bytes did not wait", size)
	return outcome
}

func TestASmallRequestPassesASpentBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16*mib, patience)
		holding(t, b, "ann", 100*mib) // alone, it may be over the budget
		small := holding(t, b, "ann", limit.GatewaySmall)
		check.Equal(t, <-waiting(t, small.Reserve, 1), ErrFull)
	})
}

func TestACallerLeavesRoomForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16*mib, patience)
		for range 3 {
			holding(t, b, "ann", 4*mib)
		}
		waiting(t, b.Open("ann").Reserve, 4*mib)
		holding(t, b, "ann", mib/2)
		holding(t, b, "bob", 3*mib)
	})
}

func TestTheCallerThatHoldsLessGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16*mib, patience)
		holding(t, b, "ann", 2*mib)
		large := holding(t, b, "ann", 9*mib)
		ann, bob := waiting(t, b.Open("ann").Reserve, 9*mib), waiting(t, b.Open("bob").Reserve, 9*mib)
		large.Close()
		check.OK(t, <-bob)
		check.Equal(t, <-ann, ErrFull)
	})
}

func TestARequestWaitsForAsLongAsItsQueueMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(16*mib, patience)
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() {
				defer holding(t, b, "ann", 10*mib).Close()
				time.Sleep(patience / 2)
			})
		}
		requests.Wait()
	})
}

func TestDataThatIsInMemoryCannotWaitInAnyAmount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, start := New(16*mib, patience), time.Now()
		first := holding(t, b, "ann", 10*mib)
		second := waiting(t, b.Open("ann").Keep, 10*mib)
		check.Equal(t, b.Open("ann").Keep(t.Context(), 10*mib, 0), ErrFull)
		check.Equal(t, time.Since(start), 0)
		first.Close()
		check.OK(t, <-second)
	})
}

func TestAStalledClientIsDroppedOnlyForOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, dropped := New(16*mib, patience), make(chan struct{}, 1)
		stalled := holding(t, b, "ann", 10*mib)
		done := stalled.AwaitClient(func() { dropped <- struct{}{} })
		time.Sleep(10 * limit.GatewayStall)
		check.Equal(t, len(dropped), 0)
		next := waiting(t, b.Open("bob").Reserve, 10*mib)
		<-dropped
		done()
		stalled.Close()
		check.OK(t, <-next)
	})
}

func TestRequestsThatGrowInStepsAllFinishWithinTheBudget(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const size, count = 16 * mib, 40
			b := New(size, patience)
			var held atomic.Int64
			var requests sync.WaitGroup
			for i := range uint64(count) {
				requests.Go(func() {
					random := rand.New(rand.NewPCG(seed, i))
					a, total := b.Open(string(rune('a'+i%3))), 1+random.Int64N(10*mib)
					defer a.Close()
					defer held.Add(-total)
					for rest := total; rest > 0; {
						step := min(rest, 1+random.Int64N(2*mib))
						rest -= step
						check.OK(t, a.Reserve(t.Context(), step, rest))
						check.True(t, held.Add(step) <= size+count*limit.GatewaySmall, "seed %d goes over the budget", seed)
						time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
					}
				})
			}
			requests.Wait()
			check.Equal(t, []int{int(b.used), len(b.byCaller), len(b.waiting)}, []int{0, 0, 0})
		})
	}
}
