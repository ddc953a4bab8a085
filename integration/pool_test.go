package integration

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// inParallel calls do with 0 to total-1, from the given number of goroutines.
func inParallel(t *testing.T, goroutines, total int, do func(n int) error) {
	t.Helper()
	var all sync.WaitGroup
	var next atomic.Int64
	for range goroutines {
		all.Go(func() {
			for n := int(next.Add(1)); n <= total && !t.Failed(); n = int(next.Add(1)) {
				if err := do(n - 1); err != nil {
					t.Errorf("call %d: %v", n, err)
				}
			}
		})
	}
	if all.Wait(); t.Failed() {
		t.FailNow()
	}
}

// eitherWay runs test for an at-most-once action and for an idempotent one.
func eitherWay(t *testing.T, test func(t *testing.T, opts ...mesh.Option)) {
	t.Parallel()
	t.Run("at most once", func(t *testing.T) { test(t) })
	t.Run("idempotent", func(t *testing.T) { test(t, mesh.Idempotent()) })
}

func TestNoCallWaitsBehindABusyWorker(t *testing.T) {
	eitherWay(t, func(t *testing.T, opts ...mesh.Option) {
		ctx, m, held := check.Context(t), meshtest.Start(t, meshtest.Config{}), make(chan string)
		work := mesh.Define[bool, string]("work", opts...)
		for range 4 {
			m.AddWorker(worker.Config{Slots: 1}, work.Bind(func(ctx context.Context, hold bool) (string, error) {
				if hold {
					held <- worker.ID(ctx)
					<-ctx.Done()
				}
				return worker.ID(ctx), nil
			}))
		}
		work.Start(ctx, m, true)
		busy := check.Receive(t, held)
		inParallel(t, 100, 100, func(int) error {
			id, err := work.Invoke(ctx, m, false)
			if id == busy {
				return fmt.Errorf("it ran on the held worker")
			}
			return err
		})
	})
}

func TestSlotsBoundWhatRunsAndEachCallRunsOnce(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	var runs [2000]atomic.Int64
	work := mesh.Define[int, int]("work")
	for range 3 {
		var running atomic.Int64
		m.AddWorker(worker.Config{Slots: 2}, work.Bind(func(_ context.Context, n int) (int, error) {
			defer running.Add(-1)
			if running.Add(1) > 2 || runs[n].Add(1) > 1 {
				return 0, fmt.Errorf("call %d is over the slots, or doubled", n)
			}
			return n, nil
		}))
	}
	other, err := dispatcher.New(m.Connect(), dispatcher.Config{})
	check.OK(t, err)
	inParallel(t, 50, len(runs), func(n int) error {
		got, err := work.Invoke(ctx, []mesh.Executor{m, other}[n%2], n)
		if err == nil && got != n {
			return fmt.Errorf("got the result of call %d", got)
		}
		return err
	})
}

func TestACallCanWaitForAWorker(t *testing.T) {
	eitherWay(t, func(t *testing.T, opts ...mesh.Option) {
		ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
		late := mesh.Define[int, int]("late", opts...)
		patient := late.Start(ctx, m, 7, mesh.WaitForWorker())
		_, err := late.Invoke(ctx, m, 7)
		check.Refused(t, err, mesh.NotFound, `no worker serves the action "late"`)
		m.AddWorker(worker.Config{}, late.Bind(identity))
		got, err := patient.Wait(ctx)
		check.OK(t, err)
		check.Equal(t, got, 7)
	})
}

func TestAWaitingCallThatIsGivenUpNeverStarts(t *testing.T) {
	eitherWay(t, func(t *testing.T, opts ...mesh.Option) {
		ctx, m, g := check.Context(t), meshtest.Start(t, meshtest.Config{}), newGate()
		wait := mesh.Define[none, none]("wait", opts...)
		m.AddWorker(worker.Config{Slots: 1}, wait.Bind(g.handle))
		holder := wait.Start(ctx, m, none{})
		check.Receive(t, g.started)
		cancelled := wait.Start(ctx, m, none{})
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := wait.Invoke(short, m, none{})
		check.Refused(t, err, mesh.DeadlineExceeded, `all workers of "wait" were busy`)
		cancelled.Cancel()
		check.Refused(t, cancelled.WaitDispatch(ctx), mesh.Canceled)
		close(g.open)
		_, err = holder.Wait(ctx)
		check.OK(t, err)
		_, err = wait.Invoke(ctx, m, none{})
		check.OK(t, err)
		check.Equal(t, len(g.started), 1)
	})
}

func TestWaitingCallsAreBounded(t *testing.T) {
	t.Parallel()
	ctx := check.Context(t)
	d, err := dispatcher.New(meshtest.New(t).Connect(), dispatcher.Config{MaxWaiting: 2, WaitForWorker: true})
	check.OK(t, err)
	results := make(chan error)
	for range 3 {
		go func() {
			_, err := wait.Invoke(ctx, d, none{})
			results <- err
		}()
	}
	check.Refused(t, check.Receive(t, results), mesh.ResourceExhausted, "2 calls are waiting")
	check.OK(t, d.Close())
	for range 2 {
		check.Refused(t, check.Receive(t, results), mesh.Unavailable, "closed")
	}
}

func TestDrainFinishesRunningCallsAndTakesNoMore(t *testing.T) {
	t.Parallel()
	ctx, g := check.Context(t), newGate()
	who := mesh.Define[none, string]("who")
	whoAmI := who.Bind(func(ctx context.Context, _ none) (string, error) { return worker.ID(ctx), nil })
	m := meshtest.New(t, wait.Bind(g.handle), whoAmI)
	old, running := m.Workers()[0], wait.Start(ctx, m, none{})
	check.Receive(t, g.started)
	fresh, drained := m.AddWorker(worker.Config{}, whoAmI), make(chan error)
	go func() { drained <- old.Drain(ctx) }()
	check.Eventually(t, "the worker stops being ready", func() bool { return old.Ready(ctx) != nil })
	for range 30 {
		id, err := who.Invoke(ctx, m, none{})
		check.OK(t, err)
		check.Equal(t, id, fresh.ID())
	}
	close(g.open)
	check.OK(t, check.Receive(t, drained))
	_, err := running.Wait(ctx)
	check.OK(t, err)
}

func TestAnEndlessCallEndsAtTheDrainDeadline(t *testing.T) {
	t.Parallel()
	ctx, g := check.Context(t), newGate()
	m := meshtest.New(t, wait.Bind(g.handle))
	endless := wait.Start(ctx, m, none{})
	check.Receive(t, g.started)
	deadline, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	check.Fails(t, m.Workers()[0].Drain(deadline), mesh.DeadlineExceeded)
	_, err := endless.Wait(ctx)
	check.Fails(t, err, mesh.Unavailable, "drain deadline")
	check.True(t, !mesh.NotStarted(err), "the call had started")
}

func TestACallGoesToAWorkerThatHasItsPorts(t *testing.T) {
	type v1 struct {
		Text string `json:"text"`
	}
	type v2 struct {
		Text string `json:"text"`
		Lang string `json:"lang,omitempty"`
	}
	eitherWay(t, func(t *testing.T, opts ...mesh.Option) {
		ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
		for range 3 {
			m.AddWorker(worker.Config{}, mesh.Func("say", func(context.Context, v1) (string, error) { return "old", nil }, opts...))
		}
		say := mesh.Define[v2, string]("say", opts...)
		m.AddWorker(worker.Config{Slots: 1}, say.Bind(func(context.Context, v2) (string, error) { return "new", nil }))
		var byOld atomic.Int64
		inParallel(t, 8, 200, func(n int) error {
			got, err := say.Invoke(ctx, m, v2{"hi", []string{"", "fr"}[n%2]})
			if got == "old" && byOld.Add(1) > 0 && n%2 == 1 {
				return fmt.Errorf("an old worker dropped the language")
			}
			return err
		})
		check.True(t, byOld.Load() > 0, "the old workers got none of the calls that they can serve")
	})
}

func TestAWorkersHealthIsPartOfItsReadiness(t *testing.T) {
	t.Parallel()
	w := meshtest.Start(t, meshtest.Config{}).AddWorker(worker.Config{Health: func(context.Context) error { return errFlaky }})
	check.Fails(t, w.Ready(t.Context()), mesh.Unavailable, "flaky")
}

func TestCallsLeaveNothingOnTheBroker(t *testing.T) {
	type fourIn struct {
		Text  string           `json:"text"`
		Items mesh.Reader[int] `json:"items"`
		Echo  mesh.Writer[int] `json:"echo"`
	}
	t.Parallel()
	ctx, four := check.Context(t), mesh.Define[fourIn, string]("four")
	m := meshtest.New(t, four.Bind(func(ctx context.Context, in fourIn) (string, error) {
		_, err := copyStream(ctx, relay[int]{in.Items, in.Echo})
		return in.Text, err
	}))
	inParallel(t, 64, 10000, func(n int) error {
		var got []int
		text, err := four.Invoke(ctx, m, fourIn{fmt.Sprint(n), mesh.Values(n, n), into(&got)})
		if err == nil && (text != fmt.Sprint(n) || len(got) != 2 || got[1] != n) {
			return fmt.Errorf("got %q and %v", text, got)
		}
		return err
	})
	nc, err := nats.Connect(m.URL())
	check.OK(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	check.OK(t, err)
	check.Eventually(t, "the mailboxes are empty", func() bool {
		account, err := js.AccountInfo(ctx)
		check.OK(t, err)
		check.Equal(t, account.Consumers, 2) // the caller and the worker
		return account.Memory == 0
	})
}

// BenchmarkUnevenCalls reports the time of 600 calls, a tenth of them twenty
// times as long, on 8 one-slot workers, as a multiple of the ideal time.
func BenchmarkUnevenCalls(b *testing.B) {
	m, nap := meshtest.Start(b, meshtest.Config{}), mesh.Define[time.Duration, none]("nap")
	for range 8 {
		m.AddWorker(worker.Config{Slots: 1}, nap.Bind(func(_ context.Context, length time.Duration) (none, error) {
			time.Sleep(length)
			return none{}, nil
		}))
	}
	var ideal time.Duration
	for b.Loop() {
		var calls []*mesh.Pending[none]
		for i := range 600 {
			length := 10 * time.Millisecond
			if i%10 == 0 {
				length *= 20
			}
			calls, ideal = append(calls, nap.Start(b.Context(), m, length)), ideal+length/8
		}
		for _, call := range calls {
			_, err := call.Wait(b.Context())
			check.OK(b, err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(ideal), "x-ideal")
}

func BenchmarkStructCall(b *testing.B) {
	type query struct {
		Text, Model   string
		Number, Limit int32
		Exact         bool
	}
	echo, in := mesh.Define[query, query]("echo", mesh.Idempotent()), query{"some text", "a model", 1000, 256, true}
	m := meshtest.New(b, echo.Bind(identity))
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := echo.Invoke(context.Background(), m, in); err != nil {
				b.Error(err)
			}
		}
	})
}

// BenchmarkCall is for profiles of allocations: caller, broker and worker share
// one process. integration/bench has the real figures.
func BenchmarkCall(b *testing.B) {
	echo, data := mesh.Define[[]byte, []byte]("echo", mesh.Idempotent()), make([]byte, 128)
	m := meshtest.New(b, echo.Bind(identity))
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := echo.Invoke(context.Background(), m, data); err != nil {
				b.Error(err)
			}
		}
	})
}

func TestBriskCallsThatRunOnceStillSpreadAndFindANewWorker(t *testing.T) {
	t.Parallel()
	ctx, m, which := check.Context(t), meshtest.Start(t, meshtest.Config{}), mesh.Define[int, int]("which")
	var runs sync.Map
	var served [4]atomic.Int64
	join := func(number int) {
		m.AddWorker(worker.Config{Slots: 2}, which.Bind(func(_ context.Context, call int) (int, error) {
			if _, twice := runs.LoadOrStore(call, true); twice {
				return 0, errors.New("the call has run twice")
			}
			served[number].Add(1)
			return number, nil
		}))
	}
	for round := range 2 {
		join(2 * round)
		join(2*round + 1)
		inParallel(t, 4, 3000, func(n int) error {
			_, err := which.Invoke(ctx, m, 3000*round+n)
			return err
		})
	}
	for number := range served {
		check.True(t, served[number].Load() > 150, "worker %d has served %d of 6,000 calls", number, served[number].Load())
	}
}
