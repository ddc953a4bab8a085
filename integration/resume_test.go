package integration

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

type recital struct {
	Words  mesh.Reader[string] `json:"words"`
	Spoken mesh.Writer[string] `json:"spoken"`
	Counts mesh.Writer[int]    `json:"counts"`
}

var recite = mesh.Define[recital, string]("recite", mesh.Resumable())

// reciter writes the next words and their numbers, as many as it may, and then waits to be
// stopped. It returns its worker's id.
func reciter(most int) mesh.Binding {
	return recite.Bind(func(ctx context.Context, in recital) (string, error) {
		spoken, err := drain(in.Spoken.Delivered(ctx))
		if err != nil {
			return "", err
		}
		counts, err := drain(in.Counts.Delivered(ctx))
		if err != nil {
			return "", err
		}
		n := 0
		for word, err := range in.Words.All(ctx) {
			if n-len(spoken) == most {
				<-ctx.Done()
				_ = in.Spoken.Put(context.WithoutCancel(ctx), "last words")
				mesh.FromContext(ctx).Output("spoken").Close()
				return "", ctx.Err()
			}
			if n >= len(spoken) && err == nil {
				err = in.Spoken.Put(ctx, word)
			}
			if n >= len(counts) && err == nil {
				err = in.Counts.Put(ctx, n)
			}
			if n++; err != nil {
				return "", err
			}
		}
		return worker.ID(ctx), nil
	})
}

// A listener makes a call of recite, live or durable.
type listener struct {
	words  []string
	heard  chan string
	counts []int
	log    bytes.Buffer
	call   *mesh.Pending[string]
}

func listen(t *testing.T, m *meshtest.Mesh, durable bool, words int) *listener {
	l := &listener{heard: make(chan string, words+1)}
	for n := range words {
		l.words = append(l.words, fmt.Sprint("word ", n))
	}
	in := recital{Counts: into(&l.counts), Spoken: mesh.Each(func(_ context.Context, word string) error {
		l.heard <- word
		return nil
	})}
	var ex mesh.Executor = m
	if durable {
		in.Words = mesh.Values(l.words...)
		ex = m.Dispatcher().Stored(submit(t, m, recite, in))
	} else {
		// An input that stays open for a while does not ride with the call.
		reader, writer := mesh.Pipe[string]()
		in.Words = reader
		go func() {
			for _, word := range l.words {
				_ = writer.Put(t.Context(), word)
			}
			_ = writer.Finalize(t.Context())
		}()
	}
	l.call = recite.Start(check.Context(t), ex, in, mesh.WithLog(slog.NewTextHandler(&l.log, nil)))
	return l
}

func (l *listener) hears(t *testing.T, from, to int) {
	t.Helper()
	for _, word := range l.words[from:to] {
		check.Equal(t, check.Receive(t, l.heard), word)
	}
}

func (l *listener) endsAt(t *testing.T, w *meshtest.Worker) {
	t.Helper()
	id, err := l.call.Wait(check.Context(t))
	check.OK(t, err)
	check.Equal(t, id, w.ID())
	check.Equal(t, len(l.heard), 0)
	check.Equal(t, len(l.counts), len(l.words))
	check.True(t, slices.IsSorted(l.counts) && len(slices.Compact(l.counts)) == len(l.words), "the counts are %v", l.counts)
	check.Contains(t, l.log.String(), "the call has moved")
}

// withLongLease runs with a lease that outlasts the test, so nothing moves by waiting for it.
func withLongLease(t *testing.T, test func(t *testing.T, m *meshtest.Mesh, durable bool)) {
	t.Parallel()
	for name, durable := range map[string]bool{"live": false, "durable": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, meshtest.Start(t, meshtest.Config{Lease: time.Hour}), durable)
		})
	}
}

func TestAStreamOutlivesOneWorkerAfterAnother(t *testing.T) {
	withLongLease(t, func(t *testing.T, m *meshtest.Mesh, durable bool) {
		w := m.AddWorker(worker.Config{}, reciter(2000))
		l := listen(t, m, durable, 9000)
		for move := range 4 {
			l.hears(t, 2000*move, 2000*(move+1))
			w.Kill()
			w = m.AddWorker(worker.Config{}, reciter(2000))
		}
		l.hears(t, 8000, 9000)
		l.endsAt(t, w)
	})
}

func TestADrainHandsAStreamOverOnceAnotherWorkerHasASlot(t *testing.T) {
	withLongLease(t, func(t *testing.T, m *meshtest.Mesh, durable bool) {
		first := m.AddWorker(worker.Config{}, reciter(3))
		l := listen(t, m, durable, 9)
		l.hears(t, 0, 3)
		drained := make(chan error)
		go func() { drained <- first.Drain(check.Context(t)) }()
		second := m.AddWorker(worker.Config{}, reciter(3))
		l.hears(t, 3, 6)
		check.OK(t, check.Receive(t, drained))

		// A worker that is closed sends nothing that its handler makes of that.
		third := m.AddWorker(worker.Config{}, reciter(9))
		check.OK(t, second.Close())
		l.hears(t, 6, 9)
		l.endsAt(t, third)
	})
}

func TestADrainWithNoOtherWorkerLetsAStreamFinish(t *testing.T) {
	withLongLease(t, func(t *testing.T, m *meshtest.Mesh, durable bool) {
		ctx, release := check.Context(t), make(chan none)
		w := m.AddWorker(worker.Config{}, recite.Bind(func(ctx context.Context, in recital) (string, error) {
			_ = in.Spoken.Put(ctx, "word 0")
			<-release
			return "done", in.Spoken.Put(ctx, "word 1")
		}))
		l := listen(t, m, durable, 2)
		l.hears(t, 0, 1)
		go func() {
			for w.Ready(ctx) == nil {
				time.Sleep(time.Millisecond)
			}
			close(release)
		}()
		check.OK(t, w.Drain(ctx))
		l.hears(t, 1, 2)
		_, err := l.call.Wait(ctx)
		check.OK(t, err)
	})
}

func TestAnIdempotentCallMovesWithoutWaitingForItsLease(t *testing.T) {
	withLongLease(t, func(t *testing.T, m *meshtest.Mesh, durable bool) {
		ctx, again, started := check.Context(t), mesh.Define[none, int]("again", mesh.Idempotent()), make(chan none, 2)
		handler := again.Bind(func(ctx context.Context, _ none) (int, error) {
			attempt := mesh.FromContext(ctx).Attempt()
			if started <- (none{}); attempt == 1 {
				<-ctx.Done()
			}
			return attempt, ctx.Err()
		})
		first := m.AddWorker(worker.Config{}, handler)
		var ex mesh.Executor = m
		if durable {
			ex = m.Dispatcher().Stored(submit(t, m, again, none{}))
		}
		call := again.Start(ctx, ex, none{})
		check.Receive(t, started)
		check.OK(t, call.WaitDispatch(ctx))
		m.AddWorker(worker.Config{}, handler)
		first.Kill()
		attempt, err := call.Wait(ctx)
		check.OK(t, err)
		check.Equal(t, attempt, 2)
	})
}

func TestAHandlerThatIgnoresWhatWasDeliveredCannotGlue(t *testing.T) {
	withLongLease(t, func(t *testing.T, m *meshtest.Mesh, durable bool) {
		first := m.AddWorker(worker.Config{}, reciter(1))
		l := listen(t, m, durable, 2)
		l.hears(t, 0, 1)
		m.AddWorker(worker.Config{}, recite.Bind(func(ctx context.Context, in recital) (string, error) { return "", in.Spoken.Put(ctx, "word 0") }))
		check.OK(t, first.Close())
		_, err := l.call.Wait(check.Context(t))
		check.Fails(t, err, mesh.FailedPrecondition, "must read what was delivered")
		check.Equal(t, len(l.heard), 0)
	})
}

func TestAMovedCallGoesToTheFrontOfTheLine(t *testing.T) {
	t.Parallel()
	ctx, m, order, release := check.Context(t), meshtest.Start(t, meshtest.Config{}), make(chan int, 8), make(chan none)
	turn := mesh.Define[int, none]("turn", mesh.Resumable())
	handler := turn.Bind(func(ctx context.Context, n int) (none, error) {
		order <- n
		select {
		case <-release:
		case <-ctx.Done():
		}
		return none{}, ctx.Err()
	})
	first := m.AddWorker(worker.Config{Slots: 1}, handler)
	turn.Start(ctx, m, 0)
	check.Receive(t, order)
	m.AddWorker(worker.Config{Slots: 1}, handler)
	other := otherProcess(t, m)
	for range 4 {
		turn.Start(ctx, other, 1)
	}
	check.Receive(t, order)
	waiting := func(calls int) func() bool {
		return func() bool {
			all, _, _ := discovery.Calls(ctx, m.Connect(), "")
			return len(slices.DeleteFunc(all, func(c discovery.Call) bool { return c.Worker != "" })) == calls
		}
	}
	check.Eventually(t, "three calls wait", waiting(3))
	check.OK(t, first.Close())
	check.Eventually(t, "the moved call waits too", waiting(4))
	release <- none{}
	check.Equal(t, check.Receive(t, order), 0)
	close(release)
}

func TestACallThatCannotMoveSaysWhy(t *testing.T) {
	t.Parallel()
	flood := mesh.Define[struct {
		Size int                 `json:"size"`
		Out  mesh.Writer[[]byte] `json:"out"`
	}, none]("flood", mesh.Resumable())
	for reason, size := range map[string]int{"bytes that a caller keeps": limit.Delivered + 1, "out of attempts": 0} {
		ctx, m, started := check.Context(t), quickMesh(t), make(chan string, 8)
		a := mesh.NewAction(flood.Schema())
		check.OK(t, a.Input("size").Finalize(ctx, mesh.Chunk{Data: fmt.Append(nil, size)}))
		for range limit.Attempts + 1 {
			m.AddWorker(worker.Config{}, mesh.Bind(flood.Schema(), func(ctx context.Context, a *mesh.Action) error {
				if size > 0 {
					_ = a.Output("out").Put(ctx, mesh.Chunk{Data: make([]byte, size)})
				}
				started <- worker.ID(ctx)
				<-ctx.Done()
				return ctx.Err()
			}))
		}
		check.OK(t, a.Call(ctx, m))
		if size > 0 {
			_, err := a.Output("out").Next(ctx)
			check.OK(t, err)
		}
		for range map[bool]int{true: 1, false: limit.Attempts}[size > 0] {
			id := check.Receive(t, started)
			m.Workers()[slices.IndexFunc(m.Workers(), func(w *meshtest.Worker) bool { return w.ID() == id })].Kill()
		}
		check.Fails(t, a.Wait(ctx), mesh.Unavailable, "cannot move", reason)
	}
}

func TestADurableStreamThatWaitsForItsNextWorkerIsReadWhole(t *testing.T) {
	t.Parallel()
	m := quickMesh(t)
	first := m.AddWorker(worker.Config{}, reciter(1))
	id := submit(t, m, recite, recital{Words: mesh.Values("a", "b")})
	values := func() (all []string) {
		for event, err := range m.Dispatcher().History(check.Context(t), id, dispatcher.Cursor{}) {
			if check.OK(t, err); event.Kind == dispatcher.EventValue && event.Port == "spoken" {
				all = append(all, string(event.Chunk.Data))
			}
		}
		return all
	}
	check.Eventually(t, "the first word is stored", func() bool { return len(values()) == 1 })
	first.Kill()
	awaitStatus(t, m, id, "the call waits", func(s dispatcher.Status) bool { return s.State == dispatcher.Waiting })
	check.Equal(t, values(), []string{"a"})
	m.AddWorker(worker.Config{}, reciter(9))
	awaitStatus(t, m, id, "the call has succeeded", func(s dispatcher.Status) bool { return s.State == dispatcher.Succeeded })
	check.Equal(t, values(), []string{"a", "b"})
}
