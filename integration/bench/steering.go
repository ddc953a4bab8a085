package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// The handlers of these workloads only sleep, so their workers run in the caller's
// process, each with a connection of its own.
const (
	stageCallers = 3
	manyTenants  = 10_000
)

func (r *rig) steeringWorkloads() []workload {
	both := func(measure func(s *stage) float64) []contender {
		return []contender{{"live", r.staged(false, measure)}, {"durable", r.staged(true, measure)}}
	}
	ahead := func(noisy, quiet mesh.CallOption) func(*stage) float64 {
		return func(s *stage) float64 { return s.waitBehind(noisy, quiet) }
	}
	turns := func(slots int, keyed, inMillis bool) func() float64 {
		return r.staged(false, func(s *stage) float64 { return s.followUps(slots, keyed, inMillis) })
	}
	var next atomic.Int64
	tenants := func(data []byte) ([]byte, error) {
		return echoAgain.Invoke(ctx, r.mesh, data, mesh.WithTenant(tenantNames()[next.Add(1)%manyTenants]))
	}
	return []workload{
		{"steering: urgent p95", "handlers", both(ahead(mesh.WithPriority(5), mesh.WithPriority(1)))},
		{"steering: quiet p95", "handlers", both(ahead(mesh.WithTenant("noisy"), mesh.WithTenant("quiet")))},
		{"steering: weights", "% off", both((*stage).weights)},
		{"steering: tenants", "k/s", []contender{{"none", rate(calling(echoAgain, r.mesh))}, {"10,000", rate(tenants)}}},
		{"steering: affinity", "% found", []contender{
			{"no key", turns(4, false, false)}, {"4 slots", turns(4, true, false)}, {"1 slot", turns(1, true, false)},
		}},
		{"steering: cached turn", "ms", []contender{{"no key", turns(4, false, true)}, {"affinity", turns(4, true, true)}}},
		{"steering: keys moved", "%", []contender{{"8th worker", r.staged(false, (*stage).keysMoved)}}},
		{"steering: route", "% to v2", both((*stage).routeShare)},
		{"steering: new route", "s", []contender{{"in effect", r.staged(false, (*stage).routeDelay)}}},
		{"steering: capped", "ms", []contender{
			{"alone", r.staged(false, func(s *stage) float64 { return s.besideCapped(0) })},
			{"beside 1,000", r.staged(false, func(s *stage) float64 { return s.besideCapped(1000) })},
		}},
	}
}

var tenantNames = sync.OnceValue(func() (names []string) {
	for n := range manyTenants {
		names = append(names, fmt.Sprint("tenant-", n))
	}
	return names
})

// A stage is a mesh of its own, with several callers.
type stage struct {
	url, namespace string
	durable        bool
	ctx            context.Context // ends with the measurement
	callers        []*dispatcher.Dispatcher
	conns          []*transport.Conn
}

// A visit is what a handler says of its call.
type visit struct {
	Worker, Version string
	Began           time.Time
}

var (
	stages atomic.Int64
	work   = mesh.Define[time.Duration, visit]("work")
)

func (r *rig) staged(durable bool, measure func(*stage) float64) func() float64 {
	return func() float64 {
		s := &stage{url: r.url, namespace: fmt.Sprint("stage", stages.Add(1)), durable: durable}
		var end context.CancelFunc
		s.ctx, end = context.WithCancel(ctx)
		for range stageCallers {
			s.callers = append(s.callers, must(dispatcher.New(s.connect(), dispatcher.Config{})))
		}
		figure := measure(s)
		end()
		for _, conn := range s.conns {
			ok(conn.Close())
		}
		return figure
	}
}

func (s *stage) connect() *transport.Conn {
	conn := must(transport.Connect(ctx, s.url, transport.Config{Namespace: s.namespace, StreamBytes: 16 << 20}))
	s.conns = append(s.conns, conn)
	return conn
}

func (s *stage) caller() *dispatcher.Dispatcher { return s.callers[rand.IntN(stageCallers)] }

// serve adds workers. lengthOf, if not nil, says how long each call really takes.
func (s *stage) serve(workers, slots int, version string, lengthOf func(context.Context, time.Duration) time.Duration, more ...mesh.Binding) {
	binding := work.Bind(func(ctx context.Context, length time.Duration) (visit, error) {
		began := time.Now()
		if lengthOf != nil {
			length = lengthOf(ctx, length)
		}
		time.Sleep(length)
		return visit{worker.ID(ctx), version, began}, nil
	}, mesh.WithVersion(version))
	for range workers {
		must(worker.Start(ctx, s.connect(), mesh.NewRegistry(append(more, binding)...), worker.Config{Slots: slots}))
	}
}

func (s *stage) call(length time.Duration, opts ...mesh.CallOption) visit {
	d := s.caller()
	if s.durable {
		return must(dispatcher.Await(ctx, d, work, must(dispatcher.Submit(ctx, d, work, length, dispatcher.SubmitOptions{}, opts...)), 0))
	}
	return must(work.Invoke(ctx, d, length, opts...))
}

// queue leaves calls waiting, 10,000 for each second of a measurement.
func (s *stage) queue(share float64, length time.Duration, opts ...mesh.CallOption) {
	opts = append(opts, mesh.WaitForWorker())
	inParallel(int(share*10_000*min(span.Seconds(), 1)), func(int) {
		if s.durable {
			must(dispatcher.Submit(ctx, s.caller(), work, length, dispatcher.SubmitOptions{}, opts...))
		} else {
			work.Start(s.ctx, s.caller(), length, opts...)
		}
	})
}

// uneven returns a length from half of mean to one and a half.
func uneven(_ context.Context, mean time.Duration) time.Duration { return mean/2 + rand.N(mean) }

// waitBehind returns the p95 wait of single calls beside a backlog, on 8 slots.
func (s *stage) waitBehind(noisy, quiet mesh.CallOption) float64 {
	s.queue(1, napTime, noisy)
	s.serve(4, 2, "", uneven)
	s.call(napTime, quiet)
	var waits []float64
	for began := time.Now(); len(waits) == 0 || time.Since(began) < 2**span; {
		sent := time.Now()
		waits = append(waits, float64(s.call(napTime, quiet).Began.Sub(sent))/float64(napTime))
	}
	return quantile(waits, 0.95)
}

// weights returns how far the worst of three tenants is from its share of slot time.
func (s *stage) weights() (worst float64) {
	weights := map[string]int{"one": 1, "two": 2, "four": 4}
	lengths := map[string]time.Duration{"one": 4 * napTime, "two": napTime, "four": 2 * napTime}
	used := map[string]*atomic.Int64{}
	for tenant, weight := range weights {
		used[tenant] = new(atomic.Int64)
		s.queue(0.2, lengths[tenant], mesh.WithTenant(tenant), mesh.WithWeight(weight))
	}
	s.serve(4, 2, "", func(ctx context.Context, mean time.Duration) time.Duration {
		length := uneven(ctx, mean)
		used[mesh.FromContext(ctx).Tenant()].Add(int64(length))
		return length
	})
	time.Sleep(*span / 2)
	for _, sum := range used {
		sum.Store(1)
	}
	time.Sleep(4 * *span)
	total := used["one"].Load() + used["two"].Load() + used["four"].Load()
	for tenant, weight := range weights {
		worst = max(worst, 100*math.Abs(float64(used[tenant].Load())/float64(total)/(float64(weight)/7)-1))
	}
	return worst
}

// followUps sends the turns of many conversations at random, at 70% of what 8 workers
// can take. It returns how many find the worker that had their first turn or, with
// inMillis, their mean time where a worker takes a quarter as long for a conversation
// that it has cached.
func (s *stage) followUps(slots int, keyed, inMillis bool) float64 {
	const workers, conversations = 8, 2000
	var cache sync.Map // the worker of each conversation's last turn
	s.serve(workers, slots, "", func(ctx context.Context, length time.Duration) time.Duration {
		key, _ := mesh.FromContext(ctx).Header("conversation")
		if last, _ := cache.Swap(key, worker.ID(ctx)); inMillis && last == worker.ID(ctx) {
			length /= 4
		}
		return length
	})
	turn := func(conversation int, length time.Duration) visit {
		opts := []mesh.CallOption{mesh.WithHeader("conversation", fmt.Sprint(conversation))}
		if keyed {
			opts = append(opts, mesh.WithAffinity(fmt.Sprint(conversation)))
		}
		return s.call(length, opts...)
	}
	homes := make([]string, max(int(conversations*min(span.Seconds(), 1)), 1))
	for n := range homes {
		homes[n] = turn(n, 0).Worker
	}
	var all sync.WaitGroup
	var count, found, micros atomic.Int64
	gap := float64(napTime) / (0.7 * float64(workers*slots))
	for began, due := time.Now(), time.Duration(0); due < 3**span; due += time.Duration(rand.ExpFloat64() * gap) {
		time.Sleep(due - time.Since(began))
		all.Go(func() {
			n, sent := rand.IntN(len(homes)), time.Now()
			if turn(n, uneven(ctx, napTime)).Worker == homes[n] {
				found.Add(1)
			}
			micros.Add(time.Since(sent).Microseconds())
			count.Add(1)
		})
	}
	all.Wait()
	if inMillis {
		return float64(micros.Load()) / float64(count.Load()) / 1000
	}
	return 100 * float64(found.Load()) / float64(count.Load())
}

func (s *stage) keysMoved() float64 {
	s.serve(7, 256, "", nil)
	homes := make([]string, max(int(4000*min(span.Seconds(), 1)), 100))
	inParallel(len(homes), func(n int) { homes[n] = s.call(0, mesh.WithAffinity(fmt.Sprint(n))).Worker })
	s.serve(1, 256, "", nil)
	time.Sleep(1200 * time.Millisecond) // for a roll call
	var moved atomic.Int64
	inParallel(len(homes), func(n int) {
		if s.call(0, mesh.WithAffinity(fmt.Sprint(n))).Worker != homes[n] {
			moved.Add(1)
		}
	})
	return 100 * float64(moved.Load()) / float64(len(homes))
}

// routeShare routes a tenth to v2, which has three workers of four.
func (s *stage) routeShare() float64 {
	ok(s.caller().SetRoute(ctx, "work", map[string]int{"v1": 90, "v2": 10}))
	s.serve(1, 256, "v1", nil)
	s.serve(3, 256, "v2", nil)
	calls := max(int(3000*min(span.Seconds(), 1)), 200)
	var second atomic.Int64
	inParallel(calls, func(int) {
		if s.call(0).Version == "v2" {
			second.Add(1)
		}
	})
	return 100 * float64(second.Load()) / float64(calls)
}

// routeDelay returns how long after a change the last call went to the old version.
func (s *stage) routeDelay() float64 {
	ok(s.caller().SetRoute(ctx, "work", map[string]int{"v1": 1}))
	s.serve(2, 256, "v1", nil)
	s.serve(2, 256, "v2", nil)
	perSecond(1, func() { s.call(0) })
	changed := time.Now()
	ok(s.caller().SetRoute(ctx, "work", map[string]int{"v2": 1}))
	last := time.Now()
	for inARow := 0; inARow < 100; inARow++ {
		if s.call(0).Version == "v1" {
			last, inARow = time.Now(), 0
		}
	}
	return last.Sub(changed).Seconds()
}

// besideCapped returns the p95 time of empty calls, while others wait for an action
// that has one of the worker's slots.
func (s *stage) besideCapped(waiting int) float64 {
	heavy := nap(0)
	s.serve(1, 51, "", nil, heavy.Bind(func(_ context.Context, length time.Duration) (time.Duration, error) {
		time.Sleep(length)
		return length, nil
	}, mesh.WithSlots(1)))
	for range waiting {
		heavy.Start(s.ctx, s.caller(), napTime)
	}
	var millis []float64
	perSecond(1, func() {
		began := time.Now()
		s.call(0)
		millis = append(millis, time.Since(began).Seconds()*1000)
	})
	return quantile(millis, 0.95)
}
