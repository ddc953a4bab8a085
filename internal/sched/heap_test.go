package sched

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestTheHeapAlwaysHasTheLowestKeyFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var h minHeap[int]
	nodes, keys := make([]node[int], 50), map[int]int64{}
	for range 20000 {
		i := random.IntN(len(nodes))
		nodes[i].value = i
		if random.IntN(3) == 0 {
			h.remove(&nodes[i])
			delete(keys, i)
		} else {
			keys[i] = random.Int64N(100)
			h.set(&nodes[i], keys[i])
		}
		check.Equal(t, len(h), len(keys))
		if len(h) > 0 {
			check.Equal(t, keys[h.first()], slices.Min(slices.Collect(maps.Values(keys))))
		}
	}
}
