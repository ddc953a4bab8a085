package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/worker"
)

func TestOnlyErrorsThatMayPassAreRetried(t *testing.T) {
	t.Parallel()
	ctx, fail := check.Context(t), mesh.Define[mesh.Code, int]("fail")
	m := meshtest.New(t, fail.Bind(func(ctx context.Context, code mesh.Code) (int, error) {
		return 0, mesh.Errorf(code, "attempt %d", mesh.FromContext(ctx).Attempt())
	}))
	for code, last := range map[mesh.Code]string{mesh.Unknown: "attempt 3", mesh.Unavailable: "attempt 3", mesh.InvalidArgument: "attempt 1", mesh.NotFound: "attempt 1"} {
		began := time.Now()
		id, err := dispatcher.Submit(ctx, m.Dispatcher(), fail, code, dispatcher.SubmitOptions{Retries: 2, Backoff: 30 * time.Millisecond})
		check.OK(t, err)
		_, err = dispatcher.Await(ctx, m.Dispatcher(), fail, id, 0)
		check.Fails(t, err, code, last)
		check.True(t, last == "attempt 1" || time.Since(began) >= 90*time.Millisecond, "the backoff has not doubled")
	}
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), fail, mesh.Internal, dispatcher.SubmitOptions{Retries: 1, Backoff: time.Hour})
	check.OK(t, err)
	check.Fails(t, awaitDormant(t, m, id).Setback, mesh.Internal, "attempt 1")
	_, err = dispatcher.Submit(ctx, m.Dispatcher(), fail, mesh.Internal, dispatcher.SubmitOptions{Retries: -1})
	check.Refused(t, err, mesh.InvalidArgument, "retries")
}

func TestADelayedCallIsDemandOnlyOnceItIsDue(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), quickMesh(t)
	waiting := func() (calls int) {
		queues, err := discovery.Queues(ctx, m.Connect())
		check.OK(t, err)
		for _, queue := range queues {
			calls += queue.Waiting
		}
		return calls
	}
	_, err := dispatcher.Submit(ctx, m.Dispatcher(), square, 1, dispatcher.SubmitOptions{NotBefore: time.Now().Add(time.Hour)})
	check.OK(t, err)
	check.Equal(t, waiting(), 0)
	start := time.Now().Add(300 * time.Millisecond)
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), square, 2, dispatcher.SubmitOptions{NotBefore: start})
	check.OK(t, err)
	check.Eventually(t, "the call that is due is demand", func() bool { return waiting() == 1 })
	m.AddWorker(worker.Config{}, square.Bind(func(_ context.Context, n int) (int, error) {
		if time.Now().Before(start) {
			return 0, errors.New("too early")
		}
		return n * n, nil
	}))
	four, err := dispatcher.Await(ctx, m.Dispatcher(), square, id, 0)
	check.OK(t, err)
	check.Equal(t, four, 4)
}

func addSchedule(t *testing.T, m *meshtest.Mesh, name string, n int, opts dispatcher.ScheduleOptions) error {
	a := mesh.NewAction(square.Schema())
	check.OK(t, a.Input(square.Schema().Inputs[0].Name).Finalize(t.Context(), mesh.Chunk{Data: fmt.Append(nil, n)}))
	return m.Dispatcher().AddSchedule(check.Context(t), name, a, opts)
}

func scheduleNamed(t *testing.T, m *meshtest.Mesh, name string) dispatcher.Schedule {
	schedules, err := m.Dispatcher().Schedules(check.Context(t))
	check.OK(t, err)
	at := slices.IndexFunc(schedules, func(s dispatcher.Schedule) bool { return s.Name == name })
	check.True(t, at >= 0, "there is no schedule %q", name)
	return schedules[at]
}

func TestAScheduleMakesOneCallForEachTick(t *testing.T) {
	t.Parallel()
	ctx, m, ticks := check.Context(t), quickMesh(t), make(chan string, 100)
	var blocked atomic.Int64
	handler := square.Bind(func(ctx context.Context, n int) (int, error) {
		if n == 0 {
			blocked.Add(1)
			<-ctx.Done()
			return 0, ctx.Err()
		}
		tick, _ := mesh.FromContext(ctx).Header("x-actionmesh-tick")
		ticks <- tick
		return n * n, nil
	})
	for range 3 {
		m.AddWorker(worker.Config{}, handler)
	}
	everySecond := dispatcher.ScheduleOptions{Cron: "* * * * * *", Zone: "Asia/Kathmandu"}
	check.OK(t, addSchedule(t, m, "often", 3, everySecond))
	check.OK(t, addSchedule(t, m, "often", 3, everySecond))
	check.Fails(t, addSchedule(t, m, "often", 4, everySecond), mesh.AlreadyExists)
	check.Fails(t, addSchedule(t, m, "never", 4, dispatcher.ScheduleOptions{Cron: "0 0 30 2 *"}), mesh.InvalidArgument, "no tick")
	check.OK(t, addSchedule(t, m, "slow", 0, dispatcher.ScheduleOptions{Cron: "@every 1s", SkipOverlap: true}))
	check.Eventually(t, "both have ticked", func() bool { return scheduleNamed(t, m, "often").Made >= 3 && scheduleNamed(t, m, "slow").Skipped >= 2 })
	check.Equal(t, blocked.Load(), 1)

	check.OK(t, m.Dispatcher().PauseSchedule(ctx, "often"))
	paused := scheduleNamed(t, m, "often")
	check.True(t, paused.Paused && paused.Next.IsZero(), "a paused schedule has a next tick")
	var got, want []string
	for n := range paused.Made {
		got, want = append(got, check.Receive(t, ticks)), append(want, paused.Last.Add(-time.Duration(n)*time.Second).UTC().Format(time.RFC3339))
	}
	check.Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	nine, err := dispatcher.Await(ctx, m.Dispatcher(), square, paused.LastCall, 0)
	check.OK(t, err)
	check.Equal(t, fmt.Sprint(nine, statusOf(t, m, paused.LastCall).Group), "9schedule:often")

	check.OK(t, m.Dispatcher().ResumeSchedule(ctx, "often"))
	check.Eventually(t, "it ticks again", func() bool { return scheduleNamed(t, m, "often").Made > paused.Made })
	check.OK(t, m.Dispatcher().RemoveSchedule(ctx, "often"))
	check.Fails(t, m.Dispatcher().PauseSchedule(ctx, "often"), mesh.NotFound)
}

func TestTheCommandLineDelaysSignalsAndSchedules(t *testing.T) {
	t.Parallel()
	m := quickMesh(t)
	m.AddWorker(worker.Config{}, report.Bind(func(ctx context.Context, _ lines) (string, error) {
		return step.Wait[string](ctx, "name", step.WithPrompt("Who?"))
	}))
	run := func(code int, args ...string) string {
		t.Helper()
		stdout, stderr, got := process.Run(t, nil, append(args, "-s", m.URL(), "--lease", "1s")...)
		check.True(t, got == code, "%q: exit %d: %s", args, got, stderr)
		return strings.TrimSpace([]string{stdout, stderr, stderr}[code])
	}
	id := run(0, "submit", "report", "--after", "50ms")
	awaitStatus(t, m, id, "the call asks", func(s dispatcher.Status) bool { return len(s.Waits()) > 0 })
	check.Contains(t, run(0, "status", id), "actionmesh signal "+id+` "name"`, "Who?")
	run(0, "signal", id, "name", "007")
	check.Contains(t, run(0, "attach", id, "--json"), `"output":"007"`)
	check.Contains(t, run(0, "attach", id, "--events"), `"event":"step"`)
	check.Contains(t, run(0, "status", run(0, "submit", "report", "--at", "2130-01-01 10:00")), "wakes at 2130-01-01 10:00:00")
	check.Contains(t, run(2, "submit", "report", "--at", "01/02/2130"), "year first")

	check.Contains(t, run(0, "schedule", "add", "nightly", "30 2 * * MON-FRI", "report", "--tz", "Europe/Paris"), "02:30:00")
	check.Contains(t, run(2, "schedule", "add", "other", "30 2 * *", "report"), "not a cron expression")
	check.Contains(t, run(2, "schedule", "add", "other", "@daily", "report", "--tz", "Paris"), "not a time zone")
	run(0, "schedule", "pause", "nightly")
	check.Contains(t, run(0, "schedule", "list"), "nightly", "paused")
	run(0, "schedule", "remove", "nightly")
	check.Equal(t, run(0, "schedule", "list", "--json"), "[]")
}

func TestAKeyStandsForValuesHoweverTheyAreSpelled(t *testing.T) {
	t.Parallel()
	type order struct {
		Text  string         `json:"text"`
		Count int            `json:"count"`
		Where map[string]int `json:"where"`
	}
	place := mesh.Define[order, none]("place")
	for _, served := range []bool{false, true} {
		ctx, m := check.Context(t), quickMesh(t)
		if served {
			m.AddWorker(worker.Config{}, place.Bind(func(context.Context, order) (none, error) { return none{}, nil }))
		}
		typed := func(args ...string) string {
			stdout, stderr, _ := process.Run(t, nil, append([]string{"submit", "place", "--key", "k", "-s", m.URL(), "--lease", "1s"}, args...)...)
			return cmp.Or(strings.TrimSpace(stdout), stderr)
		}
		id := typed("text=a", "count=2", `where={"x":1,"y":2}`)
		check.Equal(t, typed("--input", `{"where": {"y": 2.0, "x": 1}, "count": 2, "text": "a"}`), id)
		fromGo, err := dispatcher.Submit(ctx, m.Dispatcher(), place, order{"a", 2, map[string]int{"y": 2, "x": 1}}, dispatcher.SubmitOptions{Key: "k"})
		check.OK(t, err)
		check.Equal(t, fromGo, id)
		check.Contains(t, typed("text=b", "count=2", `where={"x":1,"y":2}`), "ALREADY_EXISTS")
		check.Contains(t, typed("text=a", "count=2", `where={"x":1}`), "ALREADY_EXISTS")
	}
}
