package integration

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/policy"
	"github.com/actionmesh/actionmesh/worker"
)

// A turnstile is an action whose calls say that they have started, and end when let go.
type turnstile struct {
	t       *testing.T
	m       *meshtest.Mesh
	started chan string
	release chan none
}

var turn = mesh.Define[string, string]("turn")

func newTurnstile(t *testing.T) *turnstile {
	t.Parallel()
	return &turnstile{t, meshtest.Start(t, meshtest.Config{}), make(chan string, 1<<16), make(chan none)}
}

func (s *turnstile) binding(opts ...mesh.Option) mesh.Binding {
	return turn.Bind(func(ctx context.Context, label string) (string, error) {
		s.started <- label
		select {
		case <-s.release:
		case <-ctx.Done():
		}
		return worker.ID(ctx), nil
	}, opts...)
}

func (s *turnstile) call(durable bool, label string, opts ...mesh.CallOption) {
	if durable {
		_, err := dispatcher.Submit(check.Context(s.t), s.m.Dispatcher(), turn, label, dispatcher.SubmitOptions{}, opts...)
		check.OK(s.t, err)
	} else {
		turn.Start(s.t.Context(), s.m, label, opts...)
	}
}

// next lets one call end, and returns the label of the one that starts.
func (s *turnstile) next() string {
	s.release <- none{}
	return check.Receive(s.t, s.started)
}

// awaitWaiting returns once so many calls wait, and their workers know of them.
func (s *turnstile) awaitWaiting(count int) {
	check.Eventually(s.t, "the calls wait", func() bool {
		demand, err := s.m.Discovery().Demand(s.t.Context())
		return err == nil && slices.ContainsFunc(demand, func(d discovery.Demand) bool { return d.LiveWaiting+d.DurableWaiting == count })
	})
}

func liveAndDurable(t *testing.T, test func(t *testing.T, durable bool)) {
	t.Parallel()
	t.Run("live", func(t *testing.T) { test(t, false) })
	t.Run("durable", func(t *testing.T) { test(t, true) })
}

func (s *turnstile) callMany(durable bool, count int, label string, opts ...mesh.CallOption) {
	for range count {
		s.call(durable, label, opts...)
	}
}

func TestAnUrgentCallAndAQuietTenantGoBeforeABacklog(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		s := newTurnstile(t)
		s.m.AddWorker(worker.Config{Slots: 1}, s.binding())
		s.callMany(durable, 300, "noisy", mesh.WithTenant("noisy"))
		check.Receive(t, s.started)
		s.call(durable, "batch", mesh.WithPriority(5))
		s.call(durable, "quiet", mesh.WithTenant("quiet"))
		s.call(durable, "urgent", mesh.WithPriority(1), mesh.WithTenant("noisy"))
		s.awaitWaiting(302)
		// A worker hears of a new durable queue a moment after its first call is stored.
		var order []string
		for !slices.Contains(order, "quiet") || !slices.Contains(order, "urgent") {
			order = append(order, s.next())
		}
		if durable {
			check.True(t, len(order) < 150 && !slices.Contains(order, "batch"), "the order is %v", order)
		} else {
			check.Equal(t, order, []string{"urgent", "quiet"})
		}
	})
}

func TestAReservedSlotTakesOnlyUrgentCalls(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		s := newTurnstile(t)
		s.m.AddWorker(worker.Config{Slots: 2, ReservedSlots: 1}, s.binding())
		s.callMany(durable, 5, "plain", mesh.WithPriority(2))
		check.Receive(t, s.started)
		s.awaitWaiting(4)
		s.call(durable, "urgent", mesh.WithPriority(1))
		check.Equal(t, check.Receive(t, s.started), "urgent")
	})
}

func TestTenantsPastThoseWithAQueueOfTheirOwnTakeTurns(t *testing.T) {
	s := newTurnstile(t)
	s.m.AddWorker(worker.Config{Slots: 1}, s.binding())
	s.call(false, "first")
	check.Receive(t, s.started)
	for n := range limit.Tenants {
		s.callMany(false, 2, "own", mesh.WithTenant(fmt.Sprint(n)))
	}
	s.awaitWaiting(2 * limit.Tenants)
	s.callMany(false, 500, "noisy", mesh.WithTenant("noisy"))
	s.awaitWaiting(2*limit.Tenants + 500)
	s.call(false, "quiet", mesh.WithTenant("quiet"))
	s.awaitWaiting(2*limit.Tenants + 501)
	noisy := 0
	for label := s.next(); label != "quiet"; label = s.next() {
		if label == "noisy" {
			noisy++
		}
	}
	check.True(t, noisy <= 1, "%d calls of the noisy tenant went first", noisy)
}

func TestATenantThatFillsADispatcherShutsOutNoOther(t *testing.T) {
	s := newTurnstile(t)
	d, err := dispatcher.New(s.m.Connect(), dispatcher.Config{MaxWaiting: 64, WaitForWorker: true})
	check.OK(t, err)
	for range 64 {
		turn.Start(t.Context(), d, "noisy", mesh.WithTenant("noisy"))
	}
	s.awaitWaiting(64)
	_, err = turn.Invoke(check.Context(t), d, "noisy", mesh.WithTenant("noisy"))
	check.Refused(t, err, mesh.ResourceExhausted)
	turn.Start(t.Context(), d, "quiet", mesh.WithTenant("quiet"))
	s.awaitWaiting(65)
}

func TestACallThatWaitsInALimitKeepsNoOtherOut(t *testing.T) {
	t.Parallel()
	t.Run("by tenant", func(t *testing.T) {
		s := newTurnstile(t)
		s.m.AddWorker(worker.Config{Slots: 2}, s.binding(mesh.WithInterceptors(policy.LimitBy("x-user", 1))))
		s.callMany(false, 50, "noisy", mesh.WithHeader("x-user", "noisy"))
		check.Receive(t, s.started)
		s.call(false, "quiet", mesh.WithHeader("x-user", "quiet"))
		check.Equal(t, check.Receive(t, s.started), "quiet")
	})
	t.Run("of an action", func(t *testing.T) {
		s := newTurnstile(t)
		s.m.AddWorker(worker.Config{Slots: 2}, s.binding(mesh.WithInterceptors(policy.Limit(1))), whereabouts(""))
		s.callMany(false, 50, "heavy")
		check.Receive(t, s.started)
		s.awaitWaiting(48) // one waits in the limit, and the rest with their caller
		_, err := where.Invoke(check.Context(t), s.m, none{})
		check.OK(t, err)
		for range 49 {
			s.next()
		}
	})
}

// A spot is where a call ran, and what it knew of its steering.
type spot struct {
	Worker, Version, Tenant string
	Priority                int
}

var where = mesh.Define[none, spot]("where", mesh.Idempotent())

func whereabouts(version string) mesh.Binding {
	return where.Bind(func(ctx context.Context, _ none) (spot, error) {
		a := mesh.FromContext(ctx)
		return spot{worker.ID(ctx), version, a.Tenant(), a.Priority()}, nil
	}, mesh.WithVersion(version))
}

func locate(t *testing.T, d *dispatcher.Dispatcher, durable bool, opts ...mesh.CallOption) spot {
	t.Helper()
	ctx, ex := check.Context(t), mesh.Executor(d)
	if durable {
		id, err := dispatcher.Submit(ctx, d, where, none{}, dispatcher.SubmitOptions{}, opts...)
		check.OK(t, err)
		ex = d.Stored(id)
	}
	got, err := where.Invoke(ctx, ex, none{}, opts...)
	check.OK(t, err)
	return got
}

func newCaller(t *testing.T, m *meshtest.Mesh) *dispatcher.Dispatcher {
	d, err := dispatcher.New(m.Connect(), dispatcher.Config{})
	check.OK(t, err)
	return d
}

func TestNestedCallsInheritPriorityAndTenant(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		t.Parallel()
		outer := mesh.Define[none, spot]("outer")
		m := meshtest.New(t, outer.Bind(func(ctx context.Context, _ none) (spot, error) { return where.Invoke(ctx, nil, none{}) }))
		m.AddWorker(worker.Config{}, whereabouts(""))
		ctx, ex, opts := check.Context(t), mesh.Executor(m), []mesh.CallOption{mesh.WithPriority(2), mesh.WithTenant("acme")}
		if durable {
			id, err := dispatcher.Submit(ctx, m.Dispatcher(), outer, none{}, dispatcher.SubmitOptions{}, opts...)
			check.OK(t, err)
			ex = m.Dispatcher().Stored(id)
		}
		got, err := outer.Invoke(ctx, ex, none{}, opts...)
		check.OK(t, err)
		check.True(t, got.Priority == 2 && got.Tenant == "acme", "the child has %+v", got)
	})
}

func TestBadSteeringIsRefused(t *testing.T) {
	t.Parallel()
	registry := mesh.NewRegistry(whereabouts("v1"))
	for part, opt := range map[string]mesh.CallOption{
		"priority": mesh.WithPriority(6), "weight": mesh.WithWeight(-1), "tenant": mesh.WithTenant("a\nb"),
		"affinity": mesh.WithAffinity(strings.Repeat("k", limit.SteeringKey+1)),
	} {
		_, err := where.Invoke(t.Context(), registry, none{}, opt)
		check.Refused(t, err, mesh.InvalidArgument, part)
	}
	_, err := where.Invoke(t.Context(), registry, none{}, mesh.PinVersion("v2"))
	check.Refused(t, err, mesh.NotFound, `pinned to "v2"`)
}

// mostly repeats a trial until nearly all of it holds. On a busy machine, a worker
// may be slow to answer one roll call, or one offer.
func mostly(t *testing.T, what string, count int, holds func(n int) bool) {
	check.Eventually(t, what, func() bool {
		good := 0
		for n := range count {
			if holds(n) {
				good++
			}
		}
		return good >= count*95/100
	})
}

func TestAKeyFindsItsWorkerFromAnyCaller(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		t.Parallel()
		m := meshtest.Start(t, meshtest.Config{})
		for range 4 {
			m.AddWorker(worker.Config{}, whereabouts(""))
		}
		first, second, owners := m.Dispatcher(), newCaller(t, m), make([]string, 40)
		key := func(n int) mesh.CallOption { return mesh.WithAffinity(fmt.Sprint("chat-", n)) }
		mostly(t, "two callers agree", len(owners), func(n int) bool {
			owners[n] = locate(t, first, false, key(n)).Worker
			return locate(t, second, durable, key(n)).Worker == owners[n]
		})
		check.True(t, len(slices.Compact(slices.Sorted(slices.Values(owners)))) > 1, "one worker has every key")

		gone := m.Workers()[0]
		check.OK(t, gone.Drain(check.Context(t)))
		mostly(t, "the other keys stay", len(owners), func(n int) bool {
			return locate(t, second, durable, key(n)).Worker == owners[n] || owners[n] == gone.ID()
		})
	})
}

func TestAHotKeySpillsOver(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		s := newTurnstile(t)
		for range 3 {
			s.m.AddWorker(worker.Config{Slots: 1}, s.binding())
		}
		s.callMany(durable, 3, "hot", mesh.WithAffinity("hot"))
		for range 3 {
			check.Receive(t, s.started)
		}
	})
}

func TestAPinnedCallRunsOnlyOnItsVersion(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		t.Parallel()
		m := meshtest.Start(t, meshtest.Config{})
		for _, version := range []string{"v1", "v1", "v1", "v 2.0/β"} {
			m.AddWorker(worker.Config{}, whereabouts(version))
		}
		for range 20 {
			check.Equal(t, locate(t, m.Dispatcher(), durable, mesh.PinVersion("v 2.0/β")).Version, "v 2.0/β")
		}
		if !durable {
			_, err := where.Invoke(check.Context(t), m, none{}, mesh.PinVersion("v3"))
			check.Refused(t, err, mesh.NotFound, `no worker serves version "v3" of the action "where"`)
		}
		var waited sync.WaitGroup
		defer waited.Wait()
		waited.Go(func() { m.AddWorker(worker.Config{}, whereabouts("v3")) })
		check.Equal(t, locate(t, m.Dispatcher(), durable, mesh.PinVersion("v3"), mesh.WaitForWorker()).Version, "v3")
	})
}

func TestARouteSplitsCallsWhateverTheNumbersOfWorkers(t *testing.T) {
	liveAndDurable(t, func(t *testing.T, durable bool) {
		t.Parallel()
		ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
		check.OK(t, m.Dispatcher().SetRoute(ctx, "where", map[string]int{"v1": 100, "v2": 0}))
		v1 := m.AddWorker(worker.Config{}, whereabouts("v1"))
		for range 3 {
			m.AddWorker(worker.Config{}, whereabouts("v2"))
		}
		d := newCaller(t, m)
		// Keys make the shares the same in each run.
		share := func(want float64) func() bool {
			return func() bool {
				const calls = 100
				got := 0.0
				for n := range calls {
					if locate(t, d, durable, mesh.WithAffinity(fmt.Sprint(n))).Version == "v2" {
						got++
					}
				}
				return math.Abs(got/calls-want) < 0.07
			}
		}
		mostly(t, "the stored route holds for calls with no key", 40, func(int) bool { return locate(t, d, durable).Version == "v1" })
		check.Equal(t, locate(t, d, durable, mesh.PinVersion("v2")).Version, "v2")

		check.OK(t, m.Dispatcher().SetRoute(ctx, "where", map[string]int{"v1": 80, "v2": 20}))
		check.Eventually(t, "v2 gets a fifth", share(0.2))
		routes, err := d.Routes(ctx)
		check.OK(t, err)
		check.Equal(t, routes, map[string]map[string]int{"where": {"v1": 80, "v2": 20}})

		v1.Kill()
		check.True(t, share(1)(), "v2 does not take the share of v1")

		m.AddWorker(worker.Config{}, whereabouts("v3"))
		check.OK(t, m.Dispatcher().SetRoute(ctx, "where", nil))
		check.Eventually(t, "any version serves", func() bool { return locate(t, d, durable).Version == "v3" })
		check.Fails(t, d.SetRoute(ctx, "where", map[string]int{"v1": 0}), mesh.InvalidArgument, "above 0")
	})
}

func TestTheCommandLineSteersAndShowsWhatACallWaitsBehind(t *testing.T) {
	s := newTurnstile(t)
	s.m.AddWorker(worker.Config{Slots: 1}, s.binding())
	s.m.AddWorker(worker.Config{}, whereabouts("v1"))
	s.m.AddWorker(worker.Config{}, whereabouts("v2"))
	run := func(args ...string) string {
		stdout, stderr, _ := process.Run(t, nil, append(args, "-s", s.m.URL())...)
		return strings.Join(strings.Fields(stdout+stderr), " ")
	}
	check.Contains(t, run("call", "where", "--json", "--priority=2", "--tenant=acme", "--action-version=v2", "--affinity=k"), `"v2"`, `"acme"`)
	check.Contains(t, run("call", "where", "--priority=9"), "the priority is 9")
	check.Contains(t, run("route", "where", "v1=3", "v9=1"), "where v1 75% 1 where v9 25% 0")
	check.Contains(t, run("call", "where", "--json"), `"v1"`)
	check.Contains(t, run("route", "where", "v1"), "is not VERSION=WEIGHT")
	check.Contains(t, run("route", "where", "--clear"), "no route")

	s.callMany(false, 4, "urgent", mesh.WithPriority(1), mesh.WithTenant("acme"))
	check.Receive(t, s.started)
	s.call(false, "batch", mesh.WithPriority(5), mesh.WithTenant("batch"))
	id := run("submit", "turn", "input=mine", "--priority=2")
	s.awaitWaiting(5)
	check.Eventually(t, "status shows the queues", func() bool {
		return strings.HasSuffix(run("status", id), "PRIORITY TENANT VERSION 3 live 1 acme 1 durable 2")
	})

	discovery := process.Start(t, "discovery", "-s", s.m.URL(), "--http", "127.0.0.1:0")
	site := discovery.Await(`(http://\S+)\n`)
	for n := range 100 {
		s.call(false, "many", mesh.WithTenant(fmt.Sprint(n)))
	}
	check.Eventually(t, "the metric has bounded labels", func() bool {
		_, metrics := get(t, site+"/metrics")
		check.True(t, strings.Count(metrics, "actionmesh_waiting{") <= 8+10, "the metric has too many series")
		return strings.Contains(metrics, `actionmesh_priority="1",actionmesh_tenant="acme",actionmesh_version=""} 3`) && strings.Contains(metrics, "(others)")
	})
}
