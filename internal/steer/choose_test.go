package steer

import (
	"fmt"
	"math"
	"testing"
)

const keys = 20000

func all(string) bool { return true }

// Every release must hash alike, or callers of two would split a key between workers.
func TestTheHashIsPinned(t *testing.T) {
	if got := Score(Hash("conversation"), Hash("worker")); got != 0xdd71fb8b1db43d84 {
		t.Fatalf("the score is %#x", got)
	}
}

func TestOnlyTheKeysOfAWorkerThatJoinsMove(t *testing.T) {
	owner := func(key, workers int) (best int) {
		score := func(worker int) uint64 {
			return Score(Hash(fmt.Sprint("key", key)), Hash(fmt.Sprint("worker", worker)))
		}
		for worker := range workers {
			if score(worker) > score(best) {
				best = worker
			}
		}
		return best
	}
	moved := 0
	for key := range keys {
		if before, after := owner(key, 7), owner(key, 8); after == 7 {
			moved++
		} else if before != after {
			t.Fatalf("key %d went from worker %d to %d", key, before, after)
		}
	}
	if math.Abs(float64(moved)/keys-1./8) > 0.01 {
		t.Fatalf("%d of %d keys have moved", moved, keys)
	}
}

func TestARouteKeepsItsSharesAndMovesKeysOneWay(t *testing.T) {
	var before, after float64
	for key := range keys {
		hash := Hash(fmt.Sprint(key))
		first, second := Route{"v1": 90, "v2": 10, "off": 0}.Pick(hash, all), Route{"v1": 70, "v2": 30}.Pick(hash, all)
		if first == "off" || first == "v2" && second != "v2" {
			t.Fatalf("key %d went from %s to %s", key, first, second)
		}
		if first == "v2" {
			before++
		}
		if second == "v2" {
			after++
		}
	}
	if math.Abs(before/keys-0.1) > 0.01 || math.Abs(after/keys-0.3) > 0.01 {
		t.Fatalf("v2 got %v and then %v of %d keys", before, after, keys)
	}
}
