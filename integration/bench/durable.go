package main

import (
	"slices"
	"sync"
	"time"
)

// The calls of the row of steps have stepsEach steps, one after the other.
const durableInFlight, stepsEach = 16, 100

// A runsFunc keeps durable calls of some steps in flight, each from its submission to its
// result. It returns their rate and their median time.
type runsFunc func(inFlight, steps int) (perSecond, milliseconds float64)

func (r *rig) durableWorkloads() []workload {
	calls, wait, steps := workload{name: "durable calls", unit: "/s"}, workload{name: "durable latency", unit: "ms"}, workload{name: "durable steps", unit: "/s"}
	add := func(name string, runs runsFunc) {
		calls.contenders = append(calls.contenders, contender{name, func() float64 {
			rate, _ := runs(durableInFlight, 1)
			return rate
		}})
		wait.contenders = append(wait.contenders, contender{name, func() float64 {
			_, milliseconds := runs(1, 1)
			return milliseconds
		}})
		steps.contenders = append(steps.contenders, contender{name, func() float64 {
			rate, _ := runs(durableInFlight, stepsEach)
			return rate * stepsEach
		}})
	}
	if *temporalPeers != "" {
		temporal := r.temporalRuns()
		add("Temporal, local activities", temporal("local"))
		add("Temporal, activities", temporal("activity"))
	}
	add("actionmesh", r.durableRuns)
	return []workload{calls, wait, steps}
}

func (r *rig) durableRuns(inFlight, steps int) (perSecond, milliseconds float64) {
	call := r.durableCall
	var all sync.WaitGroup
	times, began := make([][]float64, inFlight), time.Now()
	for i := range times {
		all.Go(func() {
			for len(times[i]) == 0 || time.Since(began) < *span {
				start := time.Now()
				checked(call)
				times[i] = append(times[i], time.Since(start).Seconds()*1000)
			}
		})
	}
	all.Wait()
	each := slices.Concat(times...)
	return float64(len(each)) / time.Since(began).Seconds(), quantile(each, 0.5)
}
