package steer

import (
	"fmt"
	"hash/fnv"
	"math"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// Hash is the same in every process and release, so that all callers agree.
func Hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return mix(h.Sum64())
}

// mix is the finalizer of SplitMix64. FNV alone spreads similar keys badly.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Score is rendezvous hashing: a key belongs to the candidate with the highest
// score. When a candidate comes or goes, only its own keys move. Both are hashes.
func Score(key, candidate uint64) uint64 { return mix(key ^ candidate) }

// A Route splits the calls of an action between its versions, by weight.
type Route map[string]int

// maxRouteWeight lets weights be percentages, or finer.
const maxRouteWeight = 1_000_000

// Check returns what is wrong with the route, or nil.
func (r Route) Check() error {
	total := 0
	for version, weight := range r {
		if err := checkKey("version", version); err != nil {
			return err
		}
		if version == "" || weight < 0 || weight > maxRouteWeight {
			return fmt.Errorf("a route needs the name of each version, and a weight from 0 to %d", maxRouteWeight)
		}
		total += weight
	}
	if total == 0 || len(r) > limit.RouteVersions {
		return fmt.Errorf("a route needs 1 to %d versions, and a weight above 0 for one of them", limit.RouteVersions)
	}
	return nil
}

// Pick returns the version for the hash of a key, among those that are served, or
// "" if none is. A change of weights moves no more keys than it must.
func (r Route) Pick(key uint64, served func(version string) bool) (picked string) {
	best := 0.0
	for version, weight := range r {
		uniform := (float64(Score(key, Hash(version))>>12) + 0.5) / (1 << 52)
		if score := float64(weight) / -math.Log(uniform); score > best && served(version) {
			picked, best = version, score
		}
	}
	return picked
}
