package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A model is a table that looks at every call.
type model map[string]Change

func (m model) page(q Query) (page []uint64) {
	for _, c := range m {
		if q.Selects(c) && (q.Before == 0 || c.Sequence < q.Before) {
			page = append(page, c.Sequence)
		}
	}
	slices.SortFunc(page, func(a, b uint64) int { return cmp.Compare(b, a) })
	return page[:min(len(page), q.Limit)]
}

func (m model) expire(before time.Time) {
	var gone func(c Change) bool
	gone = func(c Change) bool {
		if parent, stored := m[c.Parent]; stored {
			return c.Final && gone(parent)
		}
		return c.Final && c.Time.Before(before)
	}
	for _, c := range slices.DeleteFunc(slices.Collect(maps.Values(m)), func(c Change) bool { return !gone(c) }) {
		delete(m, c.ID)
	}
}

func TestATableListsWhatAScanDoes(t *testing.T) {
	for seed := range uint64(20) {
		random, table, want := rand.New(rand.NewPCG(seed, 0)), New(), model{}
		pick := func(among ...string) string { return among[random.IntN(len(among))] }
		for sequence := uint64(1); sequence < 1500; sequence++ {
			n := random.IntN(300)
			c := Change{ID: fmt.Sprint(n), Owner: pick("", "ann", "bob"), Sequence: sequence, Time: time.Unix(int64(sequence), 0)}
			c.Action, c.State = pick("a", "ab", "b"), pick("waiting", "running", "failed", "succeeded")
			c.Final = c.State == "failed" || c.State == "succeeded"
			c.NeedsSignal = !c.Final && random.IntN(3) == 0
			if n >= 10 && n%2 == 0 {
				c.Parent = fmt.Sprint(n / 10)
			}
			table.Apply(c)
			want[c.ID] = c

			// A store loses its calls by one rule or by the other.
			if old := max(sequence, 200) - 200; sequence%7 == 0 && seed%2 == 0 {
				table.Expire(time.Unix(int64(old), 0))
				want.expire(time.Unix(int64(old), 0))
			} else if sequence%7 == 0 {
				table.Trim(old)
				maps.DeleteFunc(want, func(_ string, c Change) bool { return c.Sequence < old })
			}

			q := Query{
				Owner: pick("", "", "ann", "eve"), Parent: pick("", "", "", "2", "12"), Action: pick("", "", "a"), State: pick("", "", "waiting", "failed"),
				NeedsSignal: random.IntN(5) == 0, Before: random.Uint64N(2) * random.Uint64N(sequence), Limit: random.IntN(40),
			}
			if random.IntN(4) == 0 {
				q.Except = []string{"ab"}
			}
			got := table.Page(q)
			check.True(t, slices.Equal(got, want.page(q)), "seed %d, change %d, %+v: got %v, want %v", seed, sequence, q, got, want.page(q))
		}
		table.Trim(1500)
		check.Equal(t, len(table.byID)+len(table.indexes), 0)
	}
}

// BenchmarkMemory has 100 owners and 10 actions, and three records for each call.
func BenchmarkMemory(b *testing.B) {
	const calls = 500_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before, table := heap(), New()
		for n := range 3 * calls {
			kind := Kind{Action: fmt.Sprint(n / 300 % 10), State: []string{"waiting", "running", "succeeded"}[n%3]}
			table.Apply(Change{ID: fmt.Sprint(n / 3), Owner: fmt.Sprint(n / 3 % 100), Kind: kind, Sequence: uint64(n + 1)})
		}
		b.ReportMetric((heap()-before)/calls, "B/call")
		runtime.KeepAlive(table)
	}
}
