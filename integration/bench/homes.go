package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// brokerTime is the subject on which a broker says how much processor time it has used.
const brokerTime = "bench.broker.time"

// brokerWorkloads measure the broker's processor time for each call. On a machine whose
// cores all parts share, that says more of what a home can carry than a rate does.
func (r *rig) brokerWorkloads() []workload {
	homes := workload{name: "broker time for a short stream", unit: "µs"}
	for _, count := range []int{1, 2, 4} {
		homes.contenders = append(homes.contenders, contender{fmt.Sprint(count, " homes"), func() float64 { return r.shortStreams(count) }})
	}
	return []workload{homes, {"broker time for a call", "µs", []contender{
		{"live", func() float64 { return r.brokerMicros(64, func() { checked(calling(echoAgain, r.mesh)) }) }},
		{"durable", func() float64 { return r.brokerMicros(16, func() { checked(r.durableCall) }) }},
	}}}
}

func (r *rig) brokerMicros(goroutines int, call func()) float64 {
	used := func() float64 {
		return must(strconv.ParseFloat(string(must(r.nats.Request(brokerTime, nil, time.Minute)).Data), 64))
	}
	var calls atomic.Int64
	before := used()
	perSecond(goroutines, func() {
		call()
		calls.Add(1)
	})
	return (used() - before) / float64(calls.Load())
}

// shortStreams has eight pairs of peers, each with one call of three tokens at a time.
func (r *rig) shortStreams(homes int) float64 {
	const pairs = 8
	free := make(chan func(), pairs)
	for n := range pairs {
		cfg, contract := transport.Config{Home: fmt.Sprint("home", n%homes), StreamBytes: 64 << 20}, mesh.Define[streamIn[[]byte], none](fmt.Sprint("short", n))
		serving, asking := must(transport.Connect(ctx, r.url, cfg)), must(transport.Connect(ctx, r.url, cfg))
		defer serving.Close()
		defer asking.Close()
		must(worker.Start(ctx, serving, mesh.NewRegistry(contract.Bind(func(ctx context.Context, in streamIn[[]byte]) (none, error) {
			return none{}, in.Order.produce(ctx, func(chunk []byte) error { return in.Chunks.Put(ctx, chunk) })
		})), worker.Config{}))
		d := must(dispatcher.New(asking, dispatcher.Config{}))
		free <- func() { must(contract.Invoke(ctx, d, (&tally{order: order{Size: 32, Count: 3}}).bytesIn())) }
	}
	return r.brokerMicros(pairs, func() {
		call := <-free
		call()
		free <- call
	})
}
