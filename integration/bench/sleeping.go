package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

// brokerMemory is the subject on which a broker's process answers as [inUse] does.
const brokerMemory = "bench.memory"

var (
	sleepers = flag.Int("sleepers", 100_000, "how many calls the row of sleeping calls has")
	sleep    = mesh.Define[none, none]("sleep", mesh.WithSteps())
)

func sleepForADay(ctx context.Context, _ none) (none, error) {
	return none{}, step.Sleep(ctx, "day", 24*time.Hour)
}

// sleeping measures once, whatever the rounds, on processes of its own.
func sleeping() workload {
	var seconds, slots, workerBefore, workerAfter, brokerBefore, brokerAfter float64
	measure := sync.OnceFunc(func() {
		r := newRig()
		defer r.close()
		workerBefore, brokerBefore = r.mebibytes()
		ids, began := make([]string, *sleepers), time.Now()
		inParallel(*sleepers, func(n int) { ids[n] = must(dispatcher.Submit(ctx, r.mesh, sleep, none{}, dispatcher.SubmitOptions{})) })
		r.awaitNoDemand()
		seconds = time.Since(began).Seconds()
		r.checkAsleep(ids)
		time.Sleep(12 * time.Second) // the broker caches what was written for ten
		for _, w := range must(discovery.Get(ctx, r.conn)).Workers {
			slots += float64(w.Running)
		}
		workerAfter, brokerAfter = r.mebibytes()
	})
	figure := func(name string, value *float64) contender {
		return contender{name, func() float64 {
			measure()
			return *value
		}}
	}
	return workload{name: "sleeping calls", contenders: []contender{
		figure("seconds until all sleep", &seconds), figure("slots in use", &slots),
		figure("worker MiB before", &workerBefore), figure("worker MiB after", &workerAfter),
		figure("broker MiB before", &brokerBefore), figure("broker MiB after", &brokerAfter),
	}}
}

func (r *rig) mebibytes() (worker, broker float64) {
	answer := must(r.nats.Request(brokerMemory, nil, time.Minute))
	return must(memory.Invoke(ctx, r.mesh, none{})) / 1024, must(strconv.ParseFloat(string(answer.Data), 64)) / 1024
}

// awaitNoDemand returns once no queue of sleep has a ticket that waits or runs.
func (r *rig) awaitNoDemand() {
	for unfinished := 1; unfinished > 0; time.Sleep(100 * time.Millisecond) {
		unfinished = 0
		for _, state := range must(connection.Jobs(r.conn).Queues(ctx)) {
			if q, holdsCalls := job.ParseQueue(state.Name); holdsCalls && q.Action == sleep.Name() {
				unfinished += int(state.NumPending) + state.NumAckPending
			}
		}
	}
}

// checkAsleep reads the status of every hundredth call.
func (r *rig) checkAsleep(ids []string) {
	for n := 0; n < len(ids); n += 100 {
		if status := must(r.mesh.Status(ctx, ids[n])); !status.Dormant {
			ok(fmt.Errorf("call %s is %s, and does not sleep", status.ID, status.State))
		}
	}
}
