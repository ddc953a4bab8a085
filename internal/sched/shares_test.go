package sched

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A load is one caller's calls of one kind, in a pool with no network.
type load struct {
	Request
	length time.Duration // the mean
	// every is the time between its calls, or 0 if it always has thousands waiting.
	every       time.Duration
	from, until time.Duration

	arrivals []time.Duration // of the calls that wait
	waits    []time.Duration
	slotTime time.Duration
}

func (l *load) waiting(now time.Duration) int {
	if l.every == 0 && now >= l.from && (l.until == 0 || now < l.until) {
		return 10000
	}
	return len(l.arrivals)
}

type job struct {
	load   *load
	slots  *Slots[*load]
	permit *Permit
	token  int64
	end    time.Duration
}

// simulate runs loads on workers, and counts slot time from a moment on.
func simulate(seed uint64, workers, size, reserved int, countFrom, length time.Duration, loads ...*load) {
	const step = time.Millisecond
	random := rand.New(rand.NewPCG(seed, 0))
	var claims, running []job
	pool := make([]*Slots[*load], workers)
	for i := range pool {
		pool[i] = NewSlots(size, reserved, func(l *load, token int64) { claims = append(claims, job{load: l, slots: pool[i], token: token}) })
	}
	for now := step; now < length; now += step {
		for _, l := range loads {
			arrives := l.every > 0 && now > l.from && random.Int64N(int64(l.every/step)) == 0
			if arrives {
				l.arrivals = append(l.arrivals, now)
			}
			for i := 0; i < workers && l.waiting(now) > 0 && (arrives || now%renewal == step); i++ {
				pool[i].Want(now, l, l.Request, l.waiting(now), 0)
			}
		}
		running = slices.DeleteFunc(running, func(j job) bool {
			if now >= countFrom {
				j.load.slotTime += step
			}
			if now >= j.end {
				j.slots.Free(now, j.permit)
			}
			return now >= j.end
		})
		for ; len(claims) > 0; claims = claims[1:] {
			j, l := claims[0], claims[0].load
			if l.waiting(now) == 0 {
				j.slots.Release(now, j.token)
				continue
			}
			if l.every > 0 {
				l.waits, l.arrivals = append(l.waits, now-l.arrivals[0]), l.arrivals[1:]
			}
			j.permit = j.slots.Redeem(now, j.token, l.Request, l.waiting(now), 0)
			j.end = now + l.length/2 + time.Duration(random.Int64N(int64(l.length)))
			j.slots.Run(now, j.permit, "call")
			running = append(running, j)
		}
		for i := 0; i < workers && now%(50*step) == 0; i++ {
			pool[i].Tick(now)
		}
	}
}

func tenant(name string, weight int) Request {
	return Request{Share: steer.Share{Tenant: name, Weight: weight}}
}

func checkShares(t *testing.T, loads []*load, want ...float64) {
	t.Helper()
	var sum time.Duration
	for _, l := range loads {
		sum += l.slotTime
	}
	for i, l := range loads {
		share := float64(l.slotTime) / float64(sum)
		check.True(t, math.Abs(share/want[i]-1) < 0.05, "load %d has %.3f of the slot time, want %.3f", i, share, want[i])
	}
}

func p95(waits []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(waits))[len(waits)*95/100]
}

var layouts = []struct{ workers, slots int }{{1, 1}, {8, 1}, {2, 16}}

func TestTenantsShareSlotTimeByWeightWhateverTheirCallsTake(t *testing.T) {
	for seed, pool := range layouts {
		loads := []*load{
			{Request: tenant("a", 1), length: 400 * time.Millisecond},
			{Request: tenant("b", 2), length: 10 * time.Millisecond},
			{Request: tenant("c", 4), length: 60 * time.Millisecond},
		}
		simulate(uint64(seed), pool.workers, pool.slots, 0, 0, time.Minute, loads...)
		checkShares(t, loads, 1./7, 2./7, 4./7)
	}
}

func TestATenantGainsNothingByMoreCallers(t *testing.T) {
	loads := []*load{{Request: tenant("a", 1)}, {Request: tenant("b", 1)}, {Request: tenant("b", 1)}, {Request: tenant("b", 1)}}
	for _, l := range loads {
		l.length = 20 * time.Millisecond
	}
	simulate(1, 2, 4, 0, 0, 20*time.Second, loads...)
	loads[1].slotTime += loads[2].slotTime + loads[3].slotTime
	checkShares(t, loads[:2], 0.5, 0.5)
}

func TestIdlenessEarnsNoCreditAndUsingItNoDebt(t *testing.T) {
	early := &load{Request: tenant("early", 1), length: 20 * time.Millisecond}
	late := &load{Request: tenant("late", 1), length: 20 * time.Millisecond, from: 30 * time.Second}
	simulate(1, 2, 4, 0, 31*time.Second, 36*time.Second, early, late)
	checkShares(t, []*load{early, late}, 0.5, 0.5)
	check.True(t, early.slotTime+late.slotTime > 8*5*time.Second*99/100, "slots were idle")
}

func TestAQuietTenantWaitsForOneSlotBesideANoisyOne(t *testing.T) {
	const length = 50 * time.Millisecond
	for seed, pool := range layouts {
		quiet := &load{Request: tenant("quiet", 1), length: length, every: 20 * length}
		simulate(uint64(seed), pool.workers, pool.slots, 0, 0, 2*time.Minute, quiet, &load{Request: tenant("noisy", 1), length: length})
		check.True(t, p95(quiet.waits) < length*3/2, "%+v: its p95 wait is %v", pool, p95(quiet.waits))
	}
}

func TestAReservedSlotIsAlwaysFreeForAnUrgentCall(t *testing.T) {
	urgent := &load{Request: Request{Share: steer.Share{Priority: 1}}, length: 2 * time.Millisecond, every: time.Second}
	batch := &load{Request: Request{Share: steer.Share{Priority: 5}}, length: 10 * time.Second}
	simulate(1, 1, 4, 1, 0, time.Minute, urgent, batch)
	check.Equal(t, p95(urgent.waits), 0)
	check.Equal(t, batch.slotTime.Round(time.Second), 3*time.Minute)
}

func TestUsingOneActionCostsATenantNoTurnAtACappedOne(t *testing.T) {
	gpu := func(name string) *load {
		return &load{Request: Request{Action: "gpu", Cap: 1, Share: steer.Share{Tenant: name}}, length: 20 * time.Millisecond}
	}
	a, b, light := gpu("a"), gpu("b"), &load{Request: Request{Action: "light", Share: steer.Share{Tenant: "b"}}, length: 5 * time.Millisecond}
	simulate(1, 1, 51, 0, 0, 10*time.Second, a, b, light)
	checkShares(t, []*load{a, b, light}, 0.5/51, 0.5/51, 50./51)
}

func TestTheMostUrgentWantGetsAFreedSlotWhateverItsKindOrAge(t *testing.T) {
	var order string
	var token int64
	s := NewSlots(1, 0, func(key string, held int64) { order, token = order+key, held })
	permit := s.Take(0, Request{})
	for _, priority := range []int{5, 0, 2, 4, 1} {
		s.Want(0, fmt.Sprint(priority), Request{Kind: Kind(priority % 2), Share: steer.Share{Priority: priority}}, 1, time.Duration(priority))
	}
	for range 5 {
		s.Free(0, permit)
		permit = s.Redeem(0, token, Request{}, 0, 0)
	}
	check.Equal(t, order, "12045")
}
