package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/worker"
)

type lines struct {
	Lines mesh.Writer[string] `json:"lines"`
}

func (l lines) Put(ctx context.Context, line string) error { return l.Lines.Put(ctx, line) }

var (
	report = mesh.Define[lines, string]("report", mesh.WithSteps())
	square = mesh.Define[int, int]("square")
)

// A ledger counts how often each step has run.
type ledger struct {
	mu   sync.Mutex
	runs map[string]int
}

func (l *ledger) note(name string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runs == nil {
		l.runs = map[string]int{}
	}
	l.runs[name]++
	return l.runs[name]
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Sprint(l.runs)
}

// write is a step that writes its name.
func (l *ledger) write(ctx context.Context, out lines, name string) error {
	_, err := step.Run(ctx, name, func(ctx context.Context) (int, error) { return l.note(name), out.Put(ctx, name) })
	return err
}

func quickMesh(t *testing.T) *meshtest.Mesh {
	return meshtest.Start(t, meshtest.Config{Lease: time.Second})
}

func awaitStatus(t *testing.T, m *meshtest.Mesh, id, what string, is func(dispatcher.Status) bool) (status dispatcher.Status) {
	t.Helper()
	check.Eventually(t, what, func() bool {
		status = statusOf(t, m, id)
		return is(status)
	})
	return status
}

func awaitDormant(t *testing.T, m *meshtest.Mesh, id string) dispatcher.Status {
	t.Helper()
	return awaitStatus(t, m, id, "the call is dormant", func(s dispatcher.Status) bool { return s.Dormant })
}

func awaitReport(t *testing.T, m *meshtest.Mesh, id string) (result string, written []string) {
	t.Helper()
	result, err := dispatcher.Await(check.Context(t), m.Dispatcher(), report, id, lines{into(&written)})
	check.OK(t, err)
	return result, written
}

func stepNames(t *testing.T, m *meshtest.Mesh, id string) (names []string) {
	t.Helper()
	steps, err := m.Dispatcher().Steps(check.Context(t), id)
	check.OK(t, err)
	for _, step := range steps {
		names = append(names, step.Name)
	}
	return names
}

func TestALostWorkerCostsOnlyTheStepThatWasRunning(t *testing.T) {
	t.Parallel()
	var l ledger
	ctx, m, keys := check.Context(t), quickMesh(t), make(chan string, 2)
	handler := report.Bind(func(ctx context.Context, out lines) (string, error) {
		if err := errors.Join(out.Put(ctx, "title"), l.write(ctx, out, "a"), out.Put(ctx, "between"), l.write(ctx, out, "b")); err != nil {
			return "", err
		}
		return step.Run(ctx, "c", func(ctx context.Context) (string, error) {
			run := l.note("c")
			keys <- step.Key(ctx)
			if err := out.Put(ctx, fmt.Sprint("c", run)); run == 1 || err != nil {
				<-ctx.Done()
			}
			return "done", ctx.Err()
		})
	})
	first, id := m.AddWorker(worker.Config{}, handler), submit(t, m, report, lines{})
	var seen []string
	var atVoid dispatcher.Cursor
	for event, err := range m.Dispatcher().Attach(ctx, id, dispatcher.Cursor{}) {
		check.OK(t, err)
		switch event.Kind {
		case dispatcher.EventValue:
			if seen = append(seen, string(event.Chunk.Data)); string(event.Chunk.Data) == "c1" {
				atVoid = event.Cursor
				first.Kill()
				m.AddWorker(worker.Config{}, handler)
			}
		case dispatcher.EventRewind:
			check.Equal(t, event.Attempt, 2)
			seen = seen[:event.Kept["lines"]]
		}
	}
	want := []string{"title", "a", "between", "b", "c2"}
	check.Equal(t, seen, append(want, "done"))
	check.Equal(t, l.String(), "map[a:1 b:1 c:2]")
	check.Equal(t, []string{<-keys, <-keys}, []string{id + "/c", id + "/c"})
	_, written := awaitReport(t, m, id)
	check.Equal(t, written, want)
	for event := range m.Dispatcher().Attach(ctx, id, atVoid) { //nolint:errcheck // an error has no kind
		check.Equal(t, event.Kind, dispatcher.EventRewind)
		break
	}
}

func TestAReaderNoticesNothingOfALossBetweenSteps(t *testing.T) {
	t.Parallel()
	var l ledger
	ctx, m, stuck := check.Context(t), quickMesh(t), make(chan struct{})
	handler := func(first bool) mesh.Binding {
		return report.Bind(func(ctx context.Context, out lines) (string, error) {
			if first { // the later code no longer has this line
				_ = out.Put(ctx, "old")
			}
			if err := l.write(ctx, out, "a"); err != nil || first {
				close(stuck)
				<-ctx.Done()
			}
			return "done", errors.Join(out.Put(ctx, "new"), l.write(ctx, out, "b"))
		})
	}
	first, id := m.AddWorker(worker.Config{}, handler(true)), submit(t, m, report, lines{})
	go func() {
		<-stuck
		first.Kill()
		m.AddWorker(worker.Config{}, handler(false))
	}()
	var written []string
	_, err := dispatcher.Await(ctx, m.Dispatcher(), report, id, lines{into(&written)})
	check.OK(t, err)
	check.Equal(t, written, []string{"old", "a", "new", "b"})
}

func TestACallThatWaitsHoldsNoWorkerAndTakesItsSignalOnce(t *testing.T) {
	t.Parallel()
	type verdict struct {
		OK bool `json:"ok"`
	}
	var l ledger
	ctx, m := check.Context(t), quickMesh(t)
	handler := report.Bind(func(ctx context.Context, out lines) (string, error) {
		defer mesh.FromContext(ctx).Output("lines").Close()
		if err := errors.Join(l.write(ctx, out, "draft"), out.Put(ctx, "well?")); err != nil {
			return "", err
		}
		v, err := step.Wait[verdict](ctx, "approve", step.WithPrompt("Send it?"))
		if err != nil {
			_ = out.Put(context.WithoutCancel(ctx), "no reader sees this")
			return "", err
		}
		note, err := step.Wait[string](ctx, "note")
		return fmt.Sprint(v.OK, " ", note), errors.Join(err, l.write(ctx, out, "send"))
	})
	d, id := m.Dispatcher(), submit(t, m, report, lines{})
	check.OK(t, d.Signal(ctx, id, "note", "early"))
	check.OK(t, d.Signal(ctx, id, "approve", "a misfit, which the wait drops"))
	first := m.AddWorker(worker.Config{}, handler)
	status := awaitDormant(t, m, id)
	check.Equal(t, fmt.Sprint(status.State, len(status.Waits()), status.Waits()[0].Name, status.Waits()[0].Prompt), fmt.Sprint(dispatcher.Waiting, 1, "approve", "Send it?"))
	check.OK(t, first.Drain(ctx))

	check.Fails(t, d.Signal(ctx, id, "approve", map[string]string{"ok": "yes"}), mesh.InvalidArgument, `signal "approve"`)
	check.OK(t, d.Signal(ctx, id, "approve", verdict{true}))
	check.OK(t, d.Signal(ctx, id, "approve", verdict{true}))
	check.Fails(t, d.Signal(ctx, id, "approve", verdict{false}), mesh.AlreadyExists)
	check.Equal(t, len(statusOf(t, m, id).Waits()), 0)
	m.AddWorker(worker.Config{}, handler)
	result, written := awaitReport(t, m, id)
	check.Equal(t, result, "true early")
	check.Equal(t, written, []string{"draft", "well?", "send"})
	check.Equal(t, l.String(), "map[draft:1 send:1]")
	check.Equal(t, statusOf(t, m, id).Attempt, 1)
	check.Equal(t, stepNames(t, m, id), []string{"draft", "approve", "note", "send"})
	check.Fails(t, d.Signal(ctx, id, "other", 1), mesh.FailedPrecondition, "has ended")
	check.Fails(t, d.Signal(ctx, "nobody", "other", 1), mesh.NotFound)
}

func TestNoSignalIsLostWhileACallGoesToRest(t *testing.T) {
	t.Parallel()
	ctx, asked := check.Context(t), make(chan string, 1000)
	m := meshtest.New(t, report.Bind(func(ctx context.Context, _ lines) (string, error) {
		_, err := step.Run(ctx, "ask", func(ctx context.Context) (bool, error) {
			asked <- mesh.FromContext(ctx).ID()
			return true, nil
		})
		if err != nil {
			return "", err
		}
		return step.Wait[string](ctx, "answer")
	}))
	inParallel(t, 60, 6, func(n int) error {
		submit(t, m, report, lines{})
		id := check.Receive(t, asked)
		time.Sleep(time.Duration(n) * time.Millisecond / 2) // to meet each phase of the suspension
		if err := m.Dispatcher().Signal(ctx, id, "answer", id); err != nil {
			return err
		}
		result, _ := awaitReport(t, m, id)
		check.Equal(t, result, id)
		return nil
	})
}

func TestSleepsAndTimeoutsHoldNoSlot(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), quickMesh(t)
	nap := mesh.Define[time.Duration, string]("nap", mesh.WithSteps())
	m.AddWorker(worker.Config{Slots: 1}, nap.Bind(func(ctx context.Context, length time.Duration) (string, error) {
		if err := step.Sleep(ctx, "nap", length); err != nil {
			return "", err
		}
		if _, err := step.Wait[bool](ctx, "late", step.WithTimeout(length)); !errors.Is(err, context.DeadlineExceeded) {
			return "", err
		}
		return step.Wait[string](ctx, "last")
	}))
	began, month, short := time.Now(), submit(t, m, nap, 30*24*time.Hour), submit(t, m, nap, 200*time.Millisecond)
	awaitStatus(t, m, short, "the first wait has timed out", func(s dispatcher.Status) bool { return len(s.Waits()) == 1 && s.Waits()[0].Name == "last" })
	check.True(t, time.Since(began) >= 400*time.Millisecond, "a sleep or a wait has ended early")
	check.Fails(t, m.Dispatcher().Signal(ctx, short, "late", true), mesh.FailedPrecondition, "timeout has passed")
	check.True(t, time.Until(awaitDormant(t, m, month).Until) > 29*24*time.Hour, "the status lacks the end of the sleep")
	status, err := m.Dispatcher().Cancel(ctx, month)
	check.OK(t, err)
	check.Equal(t, status.State, dispatcher.Cancelled)

	id, err := dispatcher.Submit(ctx, m.Dispatcher(), nap, time.Hour, dispatcher.SubmitOptions{Deadline: time.Now().Add(time.Second)})
	check.OK(t, err)
	_, err = dispatcher.Await(ctx, m.Dispatcher(), nap, id, 0)
	check.Fails(t, err, mesh.DeadlineExceeded)
}

func sumOfSquares(ctx context.Context, _ lines) (string, error) {
	var sum atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for n := range 4 {
		group.Go(func() error {
			squared, err := step.Call(ctx, fmt.Sprint("square ", n), square, n)
			sum.Add(int64(squared))
			return err
		})
	}
	err := group.Wait()
	return fmt.Sprint(sum.Load()), err
}

func TestParentsDoNotKeepTheSlotsOfTheirChildren(t *testing.T) {
	t.Parallel()
	var squared atomic.Int64
	ctx, m := check.Context(t), quickMesh(t)
	parents := []string{submit(t, m, report, lines{}), submit(t, m, report, lines{})}
	m.AddWorker(worker.Config{Slots: 2}, report.Bind(sumOfSquares), square.Bind(func(_ context.Context, n int) (int, error) {
		squared.Add(1)
		return n * n, nil
	}))
	for _, id := range parents {
		result, _ := awaitReport(t, m, id)
		check.Equal(t, result, "14")
	}
	check.Equal(t, squared.Load(), 8)
	result, err := report.Invoke(ctx, m, lines{})
	check.OK(t, err)
	check.Equal(t, result, "14")
}

func TestChildrenAreCancelledWithTheirParent(t *testing.T) {
	t.Parallel()
	ctx, m, running := check.Context(t), quickMesh(t), make(chan string, 4)
	m.AddWorker(worker.Config{}, report.Bind(sumOfSquares))
	m.AddWorker(worker.Config{Slots: 2}, square.Bind(func(ctx context.Context, _ int) (int, error) {
		running <- mesh.FromContext(ctx).ID()
		<-ctx.Done()
		return 0, ctx.Err()
	}))
	id := submit(t, m, report, lines{})
	check.Equal(t, statusOf(t, m, check.Receive(t, running)).Parent, id)
	awaitDormant(t, m, id)
	_, err := m.Dispatcher().Cancel(ctx, id)
	check.OK(t, err)
	steps, err := m.Dispatcher().Steps(ctx, id)
	check.OK(t, err)
	check.Equal(t, len(steps), 4)
	for _, step := range steps {
		check.Equal(t, statusOf(t, m, step.Child).State, dispatcher.Cancelled)
	}
}

func TestConcurrentStepsKeepTheirOwnOutput(t *testing.T) {
	t.Parallel()
	var l ledger
	ctx := check.Context(t)
	m := meshtest.New(t, report.Bind(func(ctx context.Context, out lines) (string, error) {
		var group errgroup.Group
		both := make(chan struct{})
		for _, name := range []string{"x", "y"} {
			group.Go(func() error {
				_, err := step.Run(ctx, name, func(ctx context.Context) (int, error) {
					select {
					case both <- struct{}{}:
					case <-both:
					}
					return l.note(name), out.Put(ctx, "in")
				})
				return errors.Join(err, out.Put(ctx, "after"))
			})
		}
		if err := group.Wait(); err != nil {
			return "", err
		}
		result, err := step.Wait[string](ctx, "go")
		return result, errors.Join(err, out.Put(ctx, "end"))
	}))
	id := submit(t, m, report, lines{})
	awaitDormant(t, m, id)
	check.OK(t, m.Dispatcher().Signal(ctx, id, "go", "gone"))
	_, written := awaitReport(t, m, id)
	check.Equal(t, slices.Sorted(slices.Values(written)), []string{"after", "after", "end", "in", "in"})
	check.Equal(t, l.String(), "map[x:1 y:1]")
}

func TestAStepThatComesJustAfterASuspensionStillRuns(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	notified := make(chan struct{})
	m := meshtest.New(t, report.Bind(func(ctx context.Context, _ lines) (string, error) {
		var group errgroup.Group
		group.Go(func() error { return step.Sleep(ctx, "long", time.Hour) })
		if runs.Add(1) == 1 {
			<-ctx.Done()
		}
		_, err := step.Run(ctx, "notify", func(context.Context) (bool, error) {
			close(notified)
			return true, nil
		})
		return "", errors.Join(err, group.Wait())
	}))
	submit(t, m, report, lines{})
	check.Receive(t, notified)
}

func TestARetryRunsOnlyWhatHasFailed(t *testing.T) {
	t.Parallel()
	var l ledger
	ctx := check.Context(t)
	m := meshtest.New(t, square.Bind(func(_ context.Context, n int) (int, error) {
		if l.note("child") == 1 {
			return 0, mesh.Errorf(mesh.Unavailable, "not yet")
		}
		return n * n, nil
	}), report.Bind(func(ctx context.Context, out lines) (string, error) {
		if err := l.write(ctx, out, "a"); err != nil {
			return "", err
		}
		_, err := step.Run(ctx, "flaky", func(ctx context.Context) (bool, error) {
			run := l.note("flaky")
			if err := out.Put(ctx, fmt.Sprint("try ", run)); err != nil || run == 1 {
				return false, errors.New("it broke")
			}
			return true, nil
		})
		if err != nil {
			return "", err
		}
		nine, err := step.Call(ctx, "child", square, 3)
		return fmt.Sprint(nine), err
	}))
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), report, lines{}, dispatcher.SubmitOptions{Retries: 2, Backoff: time.Millisecond})
	check.OK(t, err)
	status := awaitStatus(t, m, id, "the call has finished", func(s dispatcher.Status) bool { return s.State.Final() })
	check.Equal(t, []int{status.Attempt, status.Retried}, []int{3, 2})
	result, written := awaitReport(t, m, id)
	check.Equal(t, append(written, result), []string{"a", "try 2", "9"})
	check.Equal(t, l.String(), "map[a:1 child:2 flaky:2]")
}

func TestTheRulesOfStepsAreTheSameInEveryKindOfCall(t *testing.T) {
	t.Parallel()
	one := func(context.Context) (int, error) { return 1, nil }
	misuse := func(ctx context.Context, how string) (int, error) {
		switch how {
		case "repeat":
			_, _ = step.Run(ctx, "twice", one)
			return step.Run(ctx, "twice", one)
		case "nest":
			return step.Run(ctx, "outer", func(ctx context.Context) (int, error) { return step.Run(ctx, "inner", one) })
		case "large":
			_, err := step.Run(ctx, "large", func(context.Context) (string, error) { return strings.Repeat("x", limit.StepResult), nil })
			return 0, err
		}
		return step.Wait[int](ctx, "answer")
	}
	declared, undeclared := mesh.Define[string, int]("declared", mesh.WithSteps()), mesh.Define[string, int]("undeclared")
	ctx, m, local := check.Context(t), meshtest.New(t, declared.Bind(misuse), undeclared.Bind(misuse)), mesh.NewRegistry()
	check.OK(t, local.Register(declared.Bind(misuse), undeclared.Bind(misuse)))
	for _, c := range []struct {
		contract mesh.Contract[string, int]
		how      string
		code     mesh.Code
		text     string
	}{
		{declared, "repeat", mesh.AlreadyExists, `"twice"`}, {declared, "nest", mesh.FailedPrecondition, "cannot be nested"},
		{declared, "large", mesh.ResourceExhausted, "over the limit"}, {undeclared, "repeat", mesh.FailedPrecondition, "WithSteps"},
	} {
		for _, ex := range []mesh.Executor{local, m, m.Dispatcher().Stored(submit(t, m, c.contract, c.how))} {
			_, err := c.contract.Invoke(ctx, ex, c.how)
			check.Fails(t, err, c.code, c.text)
		}
	}
	_, err := declared.Invoke(ctx, m, "wait")
	check.Fails(t, err, mesh.FailedPrecondition, "submit the call")
}
