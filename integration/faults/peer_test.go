//go:build unix

package faults

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

const lease = 2 * time.Second

var short = transport.Config{Lease: lease}

func TestAKilledWorkerFailsEveryOpenPortAndTheCommand(t *testing.T) {
	t.Parallel()
	ctx := check.Context(t)
	_, url := process.Broker(t)
	w, _ := process.Worker(t, url)
	command := process.Start(t, "call", "-s", url, "--lease", lease.String(), "tick", "count=100000", "every=5ms")
	a := mesh.NewAction(samples.WordCount.Schema())
	check.OK(t, a.Call(ctx, caller(t, url, short)))
	check.OK(t, a.WaitDispatch(ctx))
	command.Await("3\n")
	w.Kill()
	check.Equal(t, command.Exit(), 1)
	check.Contains(t, command.Err.String(), "UNAVAILABLE: ", "within the lease")
	err := a.Wait(ctx)
	check.Fails(t, err, mesh.Unavailable)
	check.True(t, !mesh.NotStarted(err), "the call had started")
	for _, port := range []string{"progress", "counts"} {
		_, err := a.Output(port).Next(ctx)
		check.Fails(t, err, mesh.Unavailable)
	}
	check.Fails(t, a.Input("lines").Put(ctx, mesh.Text("more")), mesh.Unavailable)
}

type sizeIn struct {
	Data  mesh.Reader[[]byte] `json:"data"`
	Early mesh.Writer[string] `json:"early"`
}

func TestOnlyAnIdempotentCallWithNoOutputMoves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		idempotent, speaks bool
		pieces             int
		moves              bool
	}{
		"idempotent":       {true, false, 40, true},
		"at most once":     {false, false, 40, false},
		"output delivered": {true, true, 40, false},
		"past the replay":  {true, false, limit.Replay/100_000 + 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var opts []mesh.Option
			if c.idempotent {
				opts = append(opts, mesh.Idempotent())
			}
			ctx, size, m := check.Context(t), mesh.Define[sizeIn, int]("size", opts...), meshtest.Start(t, meshtest.Config{Lease: lease})
			var runs atomic.Int64
			doomed := make(chan none)
			handler := size.Bind(func(ctx context.Context, in sizeIn) (total int, _ error) {
				for piece, err := range in.Data.All(ctx) {
					if total += len(piece); err != nil {
						return 0, err
					}
				}
				if runs.Add(1) == 1 {
					if c.speaks {
						_ = in.Early.Put(ctx, "hello")
					} else {
						close(doomed)
					}
					<-ctx.Done()
				}
				return total, nil
			})
			first, pieces := m.AddWorker(worker.Config{}, handler), make([][]byte, c.pieces)
			for i := range pieces {
				pieces[i] = make([]byte, 100_000)
			}
			call := size.Start(ctx, m, sizeIn{mesh.Values(pieces...), mesh.Each(func(context.Context, string) error { close(doomed); return nil })})
			check.Receive(t, doomed)
			m.AddWorker(worker.Config{}, handler)
			first.Kill()
			total, err := call.Wait(ctx)
			if c.moves {
				check.OK(t, err)
				check.Equal(t, total, c.pieces*100_000)
			} else {
				check.Fails(t, err, mesh.Unavailable)
				check.True(t, runs.Load() == 1 && !mesh.NotStarted(err), "%d runs: %#v", runs.Load(), err)
			}
		})
	}
}

func TestCallsPassAFrozenWorkerByAndNeverRunOnIt(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	frozen, frozenID := process.Worker(t, url)
	process.Worker(t, url)
	ctx, d := check.Context(t), caller(t, url, transport.Config{Lease: time.Hour}) // no lease can be what helps
	frozen.Freeze()
	for range 12 {
		out, err := samples.Sleep.Invoke(ctx, d, samples.SleepIn{Duration: "0s"})
		check.OK(t, err)
		check.True(t, out.Worker != frozenID, "a call ran on the frozen worker")
		upper, err := samples.Upper.Invoke(ctx, d, samples.UpperIn{Text: "a"})
		check.OK(t, err)
		check.Equal(t, upper.Result, "A")
	}
	frozen.Signal(syscall.SIGCONT)
	check.Eventually(t, "the woken worker serves again", func() bool {
		out, err := samples.Sleep.Invoke(ctx, d, samples.SleepIn{Duration: "0s"})
		check.OK(t, err)
		return out.Worker == frozenID
	})
}

func TestNothingOfASupersededAttemptReachesTheReader(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: lease})
	say, cable := mesh.Define[mesh.Writer[string], none]("say", mesh.Idempotent()), proxyTo(t, m.URL())
	started, speak, staleEnded := make(chan none), make(chan none), make(chan none)
	serve(t, cable.Addr(), transport.Config{Lease: time.Hour}, say.Bind(func(ctx context.Context, out mesh.Writer[string]) (none, error) {
		defer close(staleEnded)
		close(started)
		<-speak
		for out.Put(ctx, "stale") == nil {
		}
		return none{}, nil
	}))
	var heard []string
	call := say.Start(ctx, m, mesh.Each(func(_ context.Context, word string) error { heard = append(heard, word); return nil }))
	check.Receive(t, started)
	check.OK(t, call.WaitDispatch(ctx))
	cable.Freeze()
	close(speak)
	m.AddWorker(worker.Config{}, say.Bind(func(ctx context.Context, out mesh.Writer[string]) (none, error) {
		cable.Mend()
		return <-staleEnded, out.Put(ctx, "fresh")
	}))
	_, err := call.Wait(ctx)
	check.OK(t, err)
	check.Equal(t, heard, []string{"fresh"})
}

func TestAKilledCallerCancelsItsHandlerAndNestedCalls(t *testing.T) {
	t.Parallel()
	m, inner := meshtest.Start(t, meshtest.Config{Lease: lease}), mesh.Define[none, none]("inner")
	started, ended := make(chan none, 2), make(chan none, 4)
	m.AddWorker(worker.Config{}, inner.Bind(func(ctx context.Context, _ none) (none, error) {
		started <- none{}
		ended <- <-ctx.Done()
		return none{}, nil
	}))
	m.AddWorker(worker.Config{}, mesh.Func("outer", func(ctx context.Context, _ none) (none, error) {
		defer func() { ended <- none{} }()
		return inner.Invoke(ctx, nil, none{})
	}))
	command := process.Start(t, "call", "-s", m.URL(), "outer")
	check.Receive(t, started)
	command.Kill()
	check.Receive(t, ended)
	check.Receive(t, ended)
}

func TestASilentHandlerOutlivesManyLeases(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: lease})
	m.AddWorker(worker.Config{}, samples.Bindings()...)
	_, err := samples.Sleep.Invoke(check.Context(t), m, samples.SleepIn{Duration: (4 * lease).String()})
	check.OK(t, err)
}

func TestAStalledReaderOutlivesManyLeasesInFlatMemory(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	w, _ := process.Worker(t, url, "--lease", lease.String())
	ctx, d := check.Context(t), caller(t, url, short)
	stalled, piece := mesh.NewAction(samples.Echo.Schema()), mesh.Chunk{Data: make([]byte, 256<<10)}
	check.OK(t, stalled.Call(ctx, d))
	var written atomic.Int64
	go func() {
		for ; written.Load() < 800 && stalled.Input("input").Put(ctx, piece) == nil; written.Add(1) {
		}
		stalled.Input("input").Close()
	}()
	beside := converse(t, d)
	_, err := samples.Sleep.Invoke(ctx, d, samples.SleepIn{Duration: (4 * lease).String()}) // past the bound on a stalled link
	check.OK(t, err)
	beside.endsExactly()
	check.True(t, written.Load() < 80, "%d pieces were taken from the writer", written.Load())
	pieces := 0
	for _, err := range stalled.Output("output").All(ctx) {
		check.OK(t, err)
		pieces++
	}
	check.Equal(t, pieces, 800)
	check.True(t, w.PeakMiB() < 128, "the worker held %d MiB", w.PeakMiB())
}

func TestCancelWakesAWriteThatWaitsForCredit(t *testing.T) {
	t.Parallel()
	ctx, flood := check.Context(t), mesh.Define[mesh.Writer[[]byte], none]("flood")
	full, ended := make(chan none), make(chan error)
	a := mesh.NewAction(flood.Schema())
	check.OK(t, a.Call(ctx, meshtest.New(t, flood.Bind(func(ctx context.Context, out mesh.Writer[[]byte]) (_ none, err error) {
		for n := 0; err == nil; n++ {
			if err = out.Put(ctx, make([]byte, limit.BufferBytes)); n == 1 {
				close(full)
			}
		}
		ended <- err
		return none{}, err
	}))))
	check.Receive(t, full)
	a.Cancel()
	check.Fails(t, check.Receive(t, ended), mesh.Canceled)
	check.Fails(t, a.Wait(ctx), mesh.Canceled)
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	var workers []*process.Process
	for range 3 {
		w, _ := process.Worker(t, url)
		workers = append(workers, w)
	}
	ctx, d := check.Context(t), caller(t, url, transport.Config{})
	var load sync.WaitGroup
	var stop atomic.Bool
	var finished atomic.Int64
	defer load.Wait()
	defer stop.Store(true)
	load.Go(func() {
		for n, pace := 0, time.Tick(5*time.Millisecond); !stop.Load(); n++ {
			<-pace
			load.Go(func() {
				defer finished.Add(1)
				if err := mixedCall(ctx, d, n); err != nil {
					t.Errorf("call %d: %v", n, err)
				}
			})
		}
	})
	moreCalls := func() {
		mark := finished.Load() + 100
		check.Eventually(t, "calls finish", func() bool { return finished.Load() > mark })
	}
	for _, w := range workers {
		moreCalls()
		w.Signal(syscall.SIGTERM)
		check.Equal(t, w.Exit(), 0)
		process.Worker(t, url)
	}
	moreCalls()
}

// mixedCall makes an idempotent call, an at-most-once call or a long stream.
func mixedCall(ctx context.Context, ex mesh.Executor, n int) (err error) {
	ticks := 0
	switch n % 10 {
	case 0:
		_, err = samples.Tick.Invoke(ctx, ex, samples.TickIn{Count: 50, Every: "20ms", Ticks: mesh.Each(func(context.Context, int) error { ticks++; return nil })})
		if err == nil && ticks != 50 {
			return fmt.Errorf("got %d ticks", ticks)
		}
	case 1, 2, 3, 4:
		_, err = samples.Upper.Invoke(ctx, ex, samples.UpperIn{Text: "a"})
	default:
		_, err = samples.Sleep.Invoke(ctx, ex, samples.SleepIn{Duration: "1ms"})
	}
	return err
}

// gapInStream returns the time from a fault of a resumable call's worker to the first value of the next.
func gapInStream(b *testing.B, durable bool, fault func(*meshtest.Worker)) time.Duration {
	ctx, talk, speakers := check.Context(b), mesh.Define[mesh.Writer[string], none]("talk", mesh.Resumable()), make(chan string, 1<<16)
	handler := talk.Bind(func(ctx context.Context, out mesh.Writer[string]) (_ none, err error) {
		out.Delivered(ctx)
		for ; err == nil; time.Sleep(20 * time.Millisecond) {
			err = out.Put(ctx, worker.ID(ctx))
		}
		return none{}, err
	})
	m := meshtest.New(b, handler)
	var ex mesh.Executor = m
	if durable {
		id, err := dispatcher.Submit(ctx, m.Dispatcher(), talk, mesh.Writer[string]{}, dispatcher.SubmitOptions{})
		check.OK(b, err)
		ex = m.Dispatcher().Stored(id)
	}
	defer talk.Start(ctx, ex, mesh.Each(func(_ context.Context, id string) error {
		speakers <- id
		return nil
	})).Cancel()
	first := <-speakers
	next := m.AddWorker(worker.Config{}, handler)
	defer next.Close()
	time.Sleep(time.Second) // it has then found the queue
	began := time.Now()
	go fault(m.Workers()[0])
	for <-speakers == first {
	}
	return time.Since(began)
}

// BenchmarkReactions times the reactions to faults that the guarantees state,
// and reports the slowest of each.
func BenchmarkReactions(b *testing.B) {
	slowest := func(b *testing.B, react func() time.Duration) {
		var worst time.Duration
		for b.Loop() {
			worst = max(worst, react())
		}
		b.ReportMetric(worst.Seconds()*1000, "worst-ms")
	}
	wait, started, ended := mesh.Define[none, none]("wait"), make(chan none), make(chan none, 1)
	waiting := wait.Bind(func(ctx context.Context, _ none) (none, error) {
		started <- none{}
		ended <- <-ctx.Done()
		return none{}, nil
	})
	since := func(fault func(), seen <-chan none) time.Duration {
		<-started
		began := time.Now()
		fault()
		<-seen
		return time.Since(began)
	}
	b.Run("cancel", func(b *testing.B) {
		m := meshtest.New(b, waiting)
		slowest(b, func() time.Duration { return since(wait.Start(b.Context(), m, none{}).Cancel, ended) })
	})
	b.Run("killed worker", func(b *testing.B) {
		slowest(b, func() time.Duration {
			m := meshtest.New(b, waiting)
			defer func() { <-ended }()
			return since(m.Workers()[0].Kill, wait.Start(b.Context(), m, none{}).Done())
		})
	})
	for name, fault := range map[string]func(*meshtest.Worker){
		"killed": (*meshtest.Worker).Kill, "drained": func(w *meshtest.Worker) { _ = w.Drain(b.Context()) },
	} {
		for _, durable := range []bool{false, true} {
			b.Run(fmt.Sprintf("stream of a %s worker, durable %v", name, durable), func(b *testing.B) {
				slowest(b, func() time.Duration { return gapInStream(b, durable, fault) })
			})
		}
	}
	b.Run("killed caller", func(b *testing.B) {
		m := meshtest.New(b, waiting)
		slowest(b, func() time.Duration { return since(process.Start(b, "call", "-s", m.URL(), "wait").Kill, ended) })
	})
	b.Run("frozen worker", func(b *testing.B) {
		m := meshtest.New(b, samples.Bindings()...)
		frozen, _ := process.Worker(b, m.URL())
		frozen.Freeze()
		slowest(b, func() time.Duration {
			began := time.Now()
			check.OK(b, mixedCall(b.Context(), m, 5))
			return time.Since(began)
		})
	})
	b.Run("test mesh ready", func(b *testing.B) {
		slowest(b, func() time.Duration {
			began := time.Now()
			meshtest.New(b, waiting)
			return time.Since(began)
		})
	})
}
