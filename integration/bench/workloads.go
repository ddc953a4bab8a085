package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

const idleCalls, tokenStreams, napTime = 10000, 1000, 20 * time.Millisecond

// A callFunc echoes data, and a streamFunc has an order filled.
type (
	callFunc   func(data []byte) ([]byte, error)
	streamFunc func(*tally)
)

func (r *rig) workloads() []workload {
	once, again := calling(echoOnce, r.mesh), calling(echoAgain, r.mesh)
	scaling := workload{name: "scaling", unit: "x linear"}
	for _, workers := range []int{1, 2, 4, 8, 32} {
		scaling.contenders = append(scaling.contenders, contender{fmt.Sprint(workers, " workers"), func() float64 { return r.scaling(workers) }})
	}
	return append([]workload{
		{"calls", "k/s", []contender{{"gRPC", rate(r.grpcCall)}, {"idempotent", rate(again)}, {"at most once", rate(once)}, {"NATS micro", rate(r.microCall)}}},
		{"latency", "µs", []contender{
			{"NATS micro", latency(r.microCall)}, {"idempotent", latency(again)}, {"at most once", latency(once)},
			{"gRPC", latency(r.grpcCall)}, {"durable", latency(r.durableCall)},
		}},
		{"tokens", "M/s", []contender{
			{"gRPC", chunks(r.grpcStream)}, {"bytes", chunks(r.bytesStream)}, {"text", chunks(r.textStream)},
			{"durable", chunks(r.durableStream)}, {"JetStream", chunks(r.jetStream)},
		}},
		{"bulk", "MB/s", []contender{{"gRPC", bulk(r.grpcStream)}, {"actionmesh", bulk(r.bytesStream)}, {"JetStream", bulk(r.jetStream)}}},
		r.directWorkload(),
		r.historyWorkload(),
		{"p99 delay", "ms", []contender{{"gRPC", delay(r.grpcStream, false)}, {"actionmesh", delay(r.bytesStream, false)}}},
		{"p99 beside bulk", "ms", []contender{{"gRPC", delay(r.grpcStream, true)}, {"actionmesh", delay(r.bytesStream, true)}}},
		{"idle call", "KiB", []contender{
			{"caller", r.idleCost(func() float64 { return must(inUse(ctx, none{})) })},
			{"worker", r.idleCost(func() float64 { return must(memory.Invoke(ctx, r.mesh, none{})) })},
		}},
		scaling,
		{"uneven calls", "x ideal", []contender{{"two callers", r.uneven}}},
		{"local call", "µs", []contender{{"typed", localCall}}},
		growth("calls", 10_000, func(n int) { inParallel(n, func(int) { checked(once) }) }),
		growth("chunks", 500_000, func(n int) { r.bytesStream(&tally{order: order{Size: 32, Count: n}}) }),
		growth("actions", 200, func(n int) { r.startListAndCall(poolSize{1, 8, n}) }),
		growth("workers", 30, func(n int) { r.startListAndCall(poolSize{n, 8, 1}) }),
	}, r.steeringWorkloads()...)
}

func calling(contract mesh.Contract[[]byte, []byte], ex mesh.Executor) callFunc {
	return func(data []byte) ([]byte, error) { return contract.Invoke(ctx, ex, data) }
}

func (r *rig) durableCall(data []byte) ([]byte, error) {
	return dispatcher.Await(ctx, r.mesh, echoOnce, must(dispatcher.Submit(ctx, r.mesh, echoOnce, data, dispatcher.SubmitOptions{})), nil)
}

func (t *tally) bytesIn() streamIn[[]byte] {
	return streamIn[[]byte]{t.order, mesh.Each(func(_ context.Context, chunk []byte) error { return t.take(chunk) })}
}

func (r *rig) bytesStream(t *tally) { must(streamBytes.Invoke(ctx, r.mesh, t.bytesIn())) }

func (r *rig) durableStream(t *tally) {
	must(dispatcher.Await(ctx, r.mesh, streamBytes, must(dispatcher.Submit(ctx, r.mesh, streamBytes, t.bytesIn(), dispatcher.SubmitOptions{})), t.bytesIn()))
}

func (r *rig) textStream(t *tally) {
	must(streamText.Invoke(ctx, r.mesh, streamIn[string]{t.order, mesh.Each(func(_ context.Context, chunk string) error { return t.take([]byte(chunk)) })}))
}

var requests atomic.Int64

// checked makes a call of 128 bytes that differ from those of the calls around it.
func checked(call callFunc) {
	request := filler[requests.Add(1)%100_000:][:128]
	if !bytes.Equal(must(call(request)), request) {
		ok(errors.New("an echo has changed"))
	}
}

// perSecond runs do from some goroutines for the length of a measurement.
func perSecond(goroutines int, do func()) float64 {
	var all sync.WaitGroup
	var count atomic.Int64
	var stop atomic.Bool
	for range goroutines {
		all.Go(func() {
			for ; !stop.Load(); count.Add(1) {
				do()
			}
		})
	}
	defer all.Wait()
	defer stop.Store(true)
	time.Sleep(*span / 5) // to warm up
	began, before := time.Now(), count.Load()
	time.Sleep(*span)
	return float64(count.Load()-before) / time.Since(began).Seconds()
}

func inParallel(total int, do func(n int)) {
	var all sync.WaitGroup
	for first := range 64 {
		all.Go(func() {
			for n := first; n < total; n += 64 {
				do(n)
			}
		})
	}
	all.Wait()
}

func rate(call callFunc) func() float64 {
	return func() float64 { return perSecond(64, func() { checked(call) }) / 1000 }
}

func latency(call callFunc) func() float64 {
	return func() float64 {
		var micros []float64
		perSecond(1, func() {
			began := time.Now()
			checked(call)
			micros = append(micros, time.Since(began).Seconds()*1e6)
		})
		return quantile(micros, 0.5)
	}
}

func localCall() float64 {
	call, began := calling(echoOnce, mesh.NewRegistry(echoOnce.Bind(echo))), time.Now()
	const count = 200_000
	for range count {
		checked(call)
	}
	return time.Since(began).Seconds() * 1e6 / count
}

func chunkRate(stream streamFunc, size int) float64 {
	t, began := &tally{order: order{Size: size, Span: *span}}, time.Now()
	stream(t)
	return float64(t.chunks) / time.Since(began).Seconds()
}

func chunks(stream streamFunc) func() float64 {
	return func() float64 { return chunkRate(stream, 32) / 1e6 }
}

func bulk(stream streamFunc) func() float64 {
	return func() float64 { return chunkRate(stream, len(filler)) * float64(len(filler)) / 1e6 }
}

// delay starts the streams evenly over half a second, and counts every token.
func delay(stream streamFunc, besideBulk bool) func() float64 {
	return func() float64 {
		var all sync.WaitGroup
		tallies, began := make([]tally, tokenStreams), time.Now()
		if besideBulk {
			all.Go(func() { stream(&tally{order: order{Size: len(filler), Span: 2**span + time.Second/2}}) })
		}
		for i := range tallies {
			time.Sleep(time.Duration(i)*time.Second/2/tokenStreams - time.Since(began))
			tallies[i].order = order{Size: 32, Every: 20 * time.Millisecond, Count: 1 + int(2**span/(20*time.Millisecond))}
			tallies[i].delays = make([]float64, 0, tallies[i].Count)
			all.Go(func() { stream(&tallies[i]) })
		}
		all.Wait()
		var delays []float64
		for _, t := range tallies {
			delays = append(delays, t.delays...)
		}
		return quantile(delays, 0.99)
	}
}

func (r *rig) idleCost(inUse func() float64) func() float64 {
	return func() float64 {
		time.Sleep(2 * *span) // the worker keeps idle goroutines for two seconds
		before, calls := inUse(), make([]*mesh.Pending[none], idleCalls)
		inParallel(idleCalls, func(n int) {
			calls[n] = idle.Start(ctx, r.mesh, streamIn[string]{Chunks: mesh.Each(func(context.Context, string) error { return nil })})
			ok(calls[n].WaitDispatch(ctx))
		})
		defer inParallel(idleCalls, func(n int) { calls[n].Cancel(); <-calls[n].Done() })
		return (inUse() - before) / idleCalls
	}
}

// scaling keeps twice as many calls in flight as the pool has slots. It returns the share of
// their time for which the slots run handlers, which sleep a little longer than they are asked to.
func (r *rig) scaling(workers int) float64 {
	const slots = 4
	must(resize.Invoke(ctx, r.mesh, poolSize{workers, slots, 1}))
	defer func() { must(resize.Invoke(ctx, r.mesh, poolSize{})) }()
	contract := nap(0)
	var calls, slept atomic.Int64
	rate := perSecond(2*slots*workers, func() {
		slept.Add(int64(must(contract.Invoke(ctx, r.mesh, napTime))))
		calls.Add(1)
	})
	handlerTime := time.Duration(slept.Load() / calls.Load())
	return rate * handlerTime.Seconds() / float64(slots*workers)
}

// uneven has two callers keep three calls each on six workers of one slot. One call in ten
// takes ten times as long. It returns the time over that of the handlers alone.
func (r *rig) uneven() float64 {
	const lanes, short = 6, 5 * time.Millisecond
	must(resize.Invoke(ctx, r.mesh, poolSize{lanes, 1, 1}))
	defer func() { must(resize.Invoke(ctx, r.mesh, poolSize{})) }()
	other := must(transport.Connect(ctx, r.url, transport.Config{}))
	defer other.Close()
	var all sync.WaitGroup
	var handled, waited atomic.Int64
	began, contract := time.Now(), nap(0)
	for lane, caller := range slices.Repeat([]mesh.Executor{r.mesh, must(dispatcher.New(other, dispatcher.Config{}))}, lanes/2) {
		all.Go(func() {
			for n := lane; time.Since(began) < 2**span; n++ {
				length := short
				if n%10 == 0 {
					length *= 10
				}
				asked := time.Now()
				handled.Add(int64(must(contract.Invoke(ctx, caller, length))))
				waited.Add(int64(time.Since(asked)))
			}
		})
	}
	all.Wait()
	return float64(waited.Load()) / float64(handled.Load())
}

// startListAndCall starts a pool, finds all of it, and makes 20 calls for each
// action and worker.
func (r *rig) startListAndCall(size poolSize) {
	service := must(discovery.Start(ctx, r.conn))
	defer service.Close()
	must(resize.Invoke(ctx, r.mesh, size))
	defer func() { must(resize.Invoke(ctx, r.mesh, poolSize{})) }()
	for catalog, err := range service.Watch(ctx) {
		if ok(err); len(catalog.Workers) >= size.Workers+2 && len(catalog.Actions) > size.Actions {
			break
		}
	}
	inParallel(size.Actions*size.Workers, func(n int) {
		contract := nap(n % size.Actions)
		for range 20 {
			must(contract.Invoke(ctx, r.mesh, 0))
		}
	})
}

// growth times some work, and ten times as much.
func growth(what string, size int, work func(size int)) workload {
	w := workload{name: "growth in " + what, unit: "ms"}
	for _, size := range []int{size, 10 * size} {
		w.contenders = append(w.contenders, contender{fmt.Sprint(size), func() float64 {
			began := time.Now()
			work(size)
			return time.Since(began).Seconds() * 1000
		}})
	}
	return w
}
