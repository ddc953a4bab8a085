package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// Random operations never leave a permit idle while a want could use it, and
// leave nothing behind in the indexes.
func TestNoPermitIdlesWhileAWantCouldUseIt(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tokens []int64
		var running []*Permit
		var now time.Duration
		size := 1 + random.IntN(4)
		s := NewSlots(size, random.IntN(size), func(_ int, token int64) { tokens = append(tokens, token) })
		id := func() string { return fmt.Sprint(random.IntN(4)) }
		request := func() Request {
			r := Request{Action: id(), Kind: Kind(random.IntN(int(kinds)))}
			r.Share = steer.Share{Priority: random.IntN(6), Tenant: id(), Weight: random.IntN(3)}
			if seed%2 == 1 && r.Kind != Builtin {
				// A capped call that may borrow waits for its next renewal, so these have no ancestors.
				r.Cap, _ = strconv.Atoi(r.Action)
				return r
			}
			for range random.IntN(3) {
				r.Ancestors = append(r.Ancestors, id())
			}
			return r
		}
		wanted := make([]Request, 8)
		for key := range wanted {
			wanted[key] = request()
		}
		run := func(p *Permit) {
			if p != nil {
				running = append(running, p)
				s.Run(now, p, id())
			}
		}
		for range 300 {
			switch n := random.IntN(9); {
			case n == 0:
				run(s.Take(now, request()))
			case n == 1:
				key := random.IntN(len(wanted))
				s.Want(now, key, wanted[key], random.IntN(3), time.Duration(random.IntN(1000)))
			case n == 2 && len(tokens) > 0:
				run(s.Redeem(now, tokens[random.IntN(len(tokens))], request(), random.IntN(3), 0))
			case n == 3 && len(tokens) > 0:
				s.Release(now, tokens[len(tokens)-1])
			case n == 4 && len(running) > 0:
				i := random.IntN(len(running))
				s.Free(now, running[i])
				running = slices.Delete(running, i, i+1)
			case n == 5:
				if i := slices.IndexFunc(running, (*Permit).Borrowed); i >= 0 {
					s.Yield(now, running[i])
				}
			case n == 6 && seed%2 == 1 && len(running) > 0:
				s.Park(now, running[random.IntN(len(running))], random.IntN(2) == 0)
			case n == 7 && len(running) > 0:
				s.Unpark(now, running[random.IntN(len(running))])
			default:
				now += 100 * time.Millisecond
				s.Tick(now)
			}
			// Only a parked call that goes on may pass the size.
			check.True(t, s.permits.used <= size || seed%2 == 1, "seed %d: %d slots are used", seed, s.permits.used)
			for action, count := range s.permits.capped {
				check.True(t, fmt.Sprint(count) <= action || action >= fmt.Sprint(size), "seed %d: %d calls run under a cap of %s", seed, count, action)
			}
			for _, w := range s.wants {
				check.True(t, !w.ready() || !s.permits.available(&w.Request), "seed %d: want %d waits beside a permit", seed, w.key)
				check.Equal(t, w.inAccount.queued(), w.ready())
			}
		}
		for _, p := range running {
			s.Free(now, p)
		}
		for len(s.holds) > 0 {
			now += holdTime
			s.Tick(now)
		}
		for _, w := range s.wants {
			s.drop(w)
		}
		s.Tick(now)
		left := []int{s.Used(), s.permits.durable, s.permits.urgent, s.permits.builtins, len(s.permits.running), len(s.permits.capped), len(s.index.queues), len(s.index.byAncestor)}
		check.Equal(t, left, make([]int, len(left)))
	}
}

// BenchmarkGrant measures a whole turn of one slot: it is freed, claimed for the
// oldest want, and redeemed, after which that want is the youngest.
func BenchmarkGrant(b *testing.B) {
	for _, size := range []struct{ wants, actions, tenants int }{{10, 1, 1}, {16000, 1, 1}, {16000, 2000, 1}, {16000, 1, 10000}} {
		b.Run(fmt.Sprintf("wants=%d/actions=%d/tenants=%d", size.wants, size.actions, size.tenants), func(b *testing.B) {
			var token int64
			var now time.Duration
			s := NewSlots(1, 0, func(_ int, held int64) { token = held })
			permit := s.Take(now, Request{})
			for key := range size.wants {
				now++
				s.Want(now, key, Request{Action: fmt.Sprint(key % size.actions), Share: steer.Share{Tenant: fmt.Sprint(key % size.tenants)}}, 2, 0)
			}
			for b.Loop() {
				now++
				s.Free(now, permit)
				permit = s.Redeem(now, token, Request{}, 2, 0)
			}
		})
	}
}
