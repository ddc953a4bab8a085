package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

// The calls of the row of steps have stepsEach steps, one after the other.
const durableInFlight, stepsEach = 16, 100

var echoInSteps = mesh.Define[[]byte, []byte]("echo_in_steps", mesh.WithSteps())

func echoThroughSteps(ctx context.Context, data []byte) (_ []byte, err error) {
	for n := 0; n < stepsEach && err == nil; n++ {
		data, err = step.Run(ctx, fmt.Sprint("step", n), func(ctx context.Context) ([]byte, error) { return echo(ctx, data) })
	}
	return data, err
}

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
	return []workload{calls, wait, steps, sleeping()}
}

func (r *rig) durableRuns(inFlight, steps int) (perSecond, milliseconds float64) {
	call := r.durableCall
	if steps > 1 {
		call = func(data []byte) ([]byte, error) {
			id := must(dispatcher.Submit(ctx, r.mesh, echoInSteps, data, dispatcher.SubmitOptions{}))
			return dispatcher.Await(ctx, r.mesh, echoInSteps, id, nil)
		}
	}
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
