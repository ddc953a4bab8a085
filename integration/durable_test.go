package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func submit[In, Out any](t testing.TB, m *meshtest.Mesh, contract mesh.Contract[In, Out], in In, opts ...mesh.CallOption) string {
	t.Helper()
	id, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), contract, in, dispatcher.SubmitOptions{}, opts...)
	check.OK(t, err)
	return id
}

func statusOf(t *testing.T, m *meshtest.Mesh, id string) dispatcher.Status {
	t.Helper()
	status, err := m.Dispatcher().Status(check.Context(t), id)
	check.OK(t, err)
	return status
}

func otherProcess(t *testing.T, m *meshtest.Mesh) *dispatcher.Dispatcher {
	d, err := dispatcher.New(m.Connect(), dispatcher.Config{})
	check.OK(t, err)
	return d
}

func TestADurableCallWaitsForAWorkerAndKeepsItsResult(t *testing.T) {
	type twoStreams struct {
		Tenant string              `header:"x-tenant"`
		First  mesh.Reader[[]byte] `json:"first"`
		Second mesh.Reader[[]byte] `json:"second"`
		Copy   mesh.Writer[[]byte] `json:"copy"`
	}
	t.Parallel()
	ctx, m, join := check.Context(t), meshtest.Start(t, meshtest.Config{MaxPayload: 64 << 10}), mesh.Define[twoStreams, string]("join")
	first, second, tenant := [][]byte{randomBytes(3 << 20), {}}, [][]byte{{1}, randomBytes(900_000)}, strings.Repeat("t", 100<<10)
	id := submit(t, m, join, twoStreams{Tenant: tenant, First: mesh.Values(first...), Second: mesh.Values(second...)})
	check.Equal(t, statusOf(t, m, id).State, dispatcher.Waiting)
	w := m.AddWorker(worker.Config{}, join.Bind(func(ctx context.Context, in twoStreams) (string, error) {
		mesh.Logger(ctx).Info("joining")
		if _, err := copyStream(ctx, relay[[]byte]{in.Second, in.Copy}); err != nil {
			return "", err
		}
		_, err := copyStream(ctx, relay[[]byte]{in.First, in.Copy})
		return in.Tenant + mesh.FromContext(ctx).ID(), err
	}))
	for range 2 {
		var got [][]byte
		var log bytes.Buffer
		out, err := dispatcher.Await(ctx, otherProcess(t, m), join, id, twoStreams{Copy: into(&got)}, mesh.WithLog(slog.NewTextHandler(&log, nil)))
		check.OK(t, err)
		check.Equal(t, out, tenant+id)
		check.Equal(t, got, slices.Concat(second, first))
		check.Contains(t, log.String(), "msg=joining")
	}
	status := statusOf(t, m, id)
	check.Equal(t, fmt.Sprint(status.State, status.Attempt, status.Worker, status.Err), fmt.Sprint(dispatcher.Succeeded, 1, w.ID(), nil))
	_, err := dispatcher.Await(ctx, m.Dispatcher(), wait, id, none{})
	check.Fails(t, err, mesh.FailedPrecondition, `is of the action "join"`)
}

func TestAReaderResumesFromAnyCursor(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t, produce.Bind(countTo(1000, mesh.Errorf(mesh.OutOfRange, "enough"))))
	id := submit(t, m, produce, mesh.Writer[int]{})
	var saved string
	for _, stopAt := range []int{1, 300, 301, 999, 1000, 0} {
		cursor, err := dispatcher.ParseCursor(saved)
		check.OK(t, err)
		var got []int
		for event, err := range otherProcess(t, m).Attach(ctx, id, cursor) {
			check.Equal(t, event.Schema.Name, "produce")
			if saved = event.Cursor.String(); event.Kind == dispatcher.EventFinish {
				check.Fails(t, err, mesh.OutOfRange, "enough")
			} else if event.Kind == dispatcher.EventValue {
				var n int
				check.OK(t, event.Chunk.Decode(&n))
				if got = append(got, n); n == stopAt {
					break
				}
			}
		}
		check.Equal(t, len(got), map[int]int{1: 1, 300: 299, 301: 1, 999: 698, 1000: 1}[stopAt])
	}
	check.Fails(t, statusOf(t, m, id).Err, mesh.OutOfRange, "enough")
	_, err := dispatcher.ParseCursor("300")
	check.Fails(t, err, mesh.InvalidArgument)
}

func TestAKeyGivesOneCall(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	ctx, count := check.Context(t), mesh.Define[mesh.Reader[int], int]("count")
	m := meshtest.New(t, count.Bind(func(ctx context.Context, in mesh.Reader[int]) (int, error) {
		runs.Add(1)
		values, err := drain(in.All(ctx))
		return len(values), err
	}))
	keyed, ids := dispatcher.SubmitOptions{Key: "order 7 > *"}, make([]string, 9)
	submitters := []*dispatcher.Dispatcher{m.Dispatcher(), otherProcess(t, m)}
	again := func(n int) (err error) {
		ids[n], err = dispatcher.Submit(ctx, submitters[n%2], count, mesh.Values(make([]int, 30000)...), keyed)
		return err
	}
	inParallel(t, 8, 8, again)
	out, err := dispatcher.Await(ctx, m.Dispatcher(), count, ids[0], mesh.Reader[int]{})
	check.OK(t, err)
	check.OK(t, again(8))
	check.Equal(t, []int{out, len(slices.Compact(ids)), int(runs.Load())}, []int{30000, 1, 1})
	_, err = dispatcher.Submit(ctx, m.Dispatcher(), count, mesh.Values(make([]int, 30001)...), keyed)
	check.Fails(t, err, mesh.AlreadyExists, ids[0], "other inputs")
	keyed.Owner = "bob"
	other, err := dispatcher.Submit(ctx, m.Dispatcher(), count, mesh.Values(1), keyed)
	check.OK(t, err)
	check.True(t, other != ids[0], "the keys of two owners have met")
}

func TestAFailedInputStoresNoCall(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t)
	reader, writer := mesh.Pipe[int]()
	check.OK(t, writer.Put(ctx, 1))
	writer.Abort(errFlaky)
	_, err := dispatcher.Submit(ctx, m.Dispatcher(), copyInts, relay[int]{In: reader}, dispatcher.SubmitOptions{})
	check.Fails(t, err, mesh.Unavailable, "flaky")
	calls, err := m.Dispatcher().List(ctx, dispatcher.ListFilter{})
	check.OK(t, err)
	check.Equal(t, len(calls), 0)
}

func TestADurableCallCanBeCancelledOrPassItsDeadline(t *testing.T) {
	t.Parallel()
	ctx, m, g := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second}), newGate()
	d := m.Dispatcher()
	withDeadline := func(in time.Duration) string {
		id, err := dispatcher.Submit(ctx, d, wait, none{}, dispatcher.SubmitOptions{Deadline: time.Now().Add(in)})
		check.OK(t, err)
		return id
	}
	cancelled, unseen := submit(t, m, wait, none{}), withDeadline(0)
	status, err := d.Cancel(ctx, cancelled)
	check.OK(t, err)
	check.Refused(t, status.Err, mesh.Canceled)
	_, err = dispatcher.Await(ctx, d, wait, withDeadline(100*time.Millisecond), none{})
	check.Refused(t, err, mesh.DeadlineExceeded, "while the call waited")

	m.AddWorker(worker.Config{Slots: 1}, wait.Bind(g.handle))
	running := submit(t, m, wait, none{})
	check.Receive(t, g.started)
	check.Refused(t, statusOf(t, m, unseen).Err, mesh.DeadlineExceeded)
	status, err = d.Cancel(ctx, running)
	check.OK(t, err)
	check.True(t, status.State == dispatcher.Cancelled && !mesh.NotStarted(status.Err), "got %+v", status)
	check.Equal(t, check.Receive(t, g.ended), context.Canceled)
	check.Equal(t, len(g.started), 0)
	_, err = dispatcher.Await(ctx, d, wait, withDeadline(300*time.Millisecond), none{})
	check.Fails(t, err, mesh.DeadlineExceeded)

	calls, err := d.List(ctx, dispatcher.ListFilter{State: dispatcher.Cancelled})
	check.OK(t, err)
	check.Equal(t, []string{calls[0].ID, calls[1].ID, fmt.Sprint(len(calls))}, []string{running, cancelled, "2"})
	_, err = d.Cancel(ctx, "unknown")
	check.Fails(t, err, mesh.NotFound, "unknown", "the call has expired")
	_, err = dispatcher.Await(ctx, d, wait, "a.*", none{})
	check.Fails(t, err, mesh.InvalidArgument)
}

func TestDemandIsRightWithAndWithoutWorkers(t *testing.T) {
	t.Parallel()
	ctx, m, g := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second}), newGate()
	demandIs := func(want discovery.Demand) {
		t.Helper()
		want.Action = "wait"
		check.Eventually(t, fmt.Sprintf("the demand is %+v", want), func() bool {
			all, err := m.Discovery().Demand(ctx)
			check.OK(t, err)
			return slices.Equal(all, []discovery.Demand{want})
		})
	}
	for range 3 {
		submit(t, m, wait, none{})
		wait.Start(ctx, m, none{}, mesh.WaitForWorker())
	}
	_, err := m.Dispatcher().Cancel(ctx, submit(t, m, wait, none{}))
	check.OK(t, err)
	demandIs(discovery.Demand{LiveWaiting: 3, DurableWaiting: 3})
	m.AddWorker(worker.Config{Slots: 1, LiveOnly: true}, wait.Bind(g.handle))
	demandIs(discovery.Demand{LiveWaiting: 2, LiveRunning: 1, DurableWaiting: 3})
	m.AddWorker(worker.Config{Slots: 8}, wait.Bind(g.handle))
	demandIs(discovery.Demand{LiveRunning: 3, DurableRunning: 3})
	close(g.open)
	demandIs(discovery.Demand{})
}

func TestLiveAndDurableCallsShareTheSlots(t *testing.T) {
	t.Parallel()
	ctx, m, work := check.Context(t), meshtest.Start(t, meshtest.Config{}), mesh.Define[string, none]("work")
	const each = 40
	for range each {
		submit(t, m, work, "D")
	}
	started := make(chan string)
	m.AddWorker(worker.Config{Slots: 1}, work.Bind(func(_ context.Context, kind string) (none, error) {
		started <- kind
		return none{}, nil
	}))
	for range each {
		work.Start(ctx, m, "L")
	}
	check.Eventually(t, "both kinds wait", func() bool {
		all, err := m.Discovery().Demand(ctx)
		return err == nil && all[0].LiveWaiting >= each-1 && all[0].DurableWaiting >= each-1
	})
	var order string
	for range 2 * each {
		order += check.Receive(t, started)
	}
	durable := strings.Count(order[:each], "D")
	check.True(t, durable >= each/4 && durable <= 3*each/4, "the calls ran in the order %s", order)
}

func TestADrainHandsAnIdempotentDurableCallOn(t *testing.T) {
	t.Parallel()
	ctx, g, again := check.Context(t), newGate(), mesh.Define[none, none]("again", mesh.Idempotent())
	m := meshtest.New(t, again.Bind(g.handle), wait.Bind(g.handle))
	moves, fails := submit(t, m, again, none{}), submit(t, m, wait, none{})
	check.Receive(t, g.started)
	check.Receive(t, g.started)
	check.OK(t, m.Workers()[0].Close())
	check.Equal(t, statusOf(t, m, moves).State, dispatcher.Waiting)
	check.Fails(t, statusOf(t, m, fails).Err, mesh.Unavailable, "was closed")
	m.AddWorker(worker.Config{}, again.Bind(identity))
	_, err := dispatcher.Await(ctx, m.Dispatcher(), again, moves, none{})
	check.OK(t, err)
	check.Equal(t, statusOf(t, m, moves).Attempt, 2)
}

func TestTheCommandLineSubmitsUntypedAndAttaches(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	run := func(code int, args ...string) string {
		t.Helper()
		stdout, stderr, got := process.Run(t, nil, append(args, "-s", m.URL(), "--lease", "1s")...)
		check.True(t, got == code, "%q: exit %d: %s", args, got, stderr)
		return strings.TrimSpace([]string{stdout, stderr, stderr}[code])
	}
	words := []string{"submit", "wordcount", "lines=@" + fileWith(t, strings.Repeat("two words\r\n", 50000)), "lines=three more words", "--key", "k"}
	counted, ticks := run(0, words...), run(0, "submit", "tick", "count=3", "--input", `{"every":"0s"}`)
	badValue, badPort, dropped := run(0, "submit", "tick", "count=many"), run(0, "submit", "upper", "txet=a"), run(0, "submit", "upper", "text=a")
	check.Contains(t, run(0, "status", counted), "wordcount", "waiting")
	check.Contains(t, run(0, "cancel", dropped), "cancelled")

	m.AddWorker(worker.Config{}, samples.Bindings()...)
	check.Contains(t, run(0, "attach", counted, "--json"), `"counts":{"lines":50001,"words":100003}`)
	check.Equal(t, run(0, words...), counted)
	check.Contains(t, run(1, append(words, "lines=other")...), "ALREADY_EXISTS")
	check.Equal(t, run(0, "attach", ticks), "1\n2\n3")
	var second struct{ Cursor string }
	check.OK(t, json.Unmarshal([]byte(strings.Split(run(0, "attach", ticks, "--events"), "\n")[2]), &second))
	check.Equal(t, run(0, "attach", ticks, "--from", second.Cursor), "3")
	check.Contains(t, run(1, "attach", badValue), "INVALID_ARGUMENT", `"many" is not a JSON integer`)
	check.Contains(t, run(1, "attach", badPort), "FAILED_PRECONDITION", `did you mean "text"`)
	check.Contains(t, run(2, "submit", "upper", "txet=a"), `did you mean "text"`)
	check.Contains(t, run(0, "calls", "--state", "failed"), badValue, badPort)
	check.Equal(t, run(0, "attach", run(0, "resubmit", dropped), "-o", "result=-"), "A")
	check.Contains(t, run(0, "status", dropped, "--json"), `"code": "CANCELLED"`, `"not_started": true`)
	check.Contains(t, run(1, "attach", "nothing"), "NOT_FOUND")
}

func TestASubmitterThatGivesUpLeavesNoCallStranded(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, wait.Bind(identity))
	submit(t, m, wait, none{})
	for i := range 200 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
		_, _ = dispatcher.Submit(ctx, m.Dispatcher(), wait, none{}, dispatcher.SubmitOptions{})
		cancel()
	}
	check.Eventually(t, "no call waits", func() bool {
		waiting, err := m.Dispatcher().List(check.Context(t), dispatcher.ListFilter{State: dispatcher.Waiting})
		return err == nil && len(waiting) == 0
	})
}

func TestAReaderQueuesACallThatHasNoTicket(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	id := submit(t, m, wait, none{})
	js := connection.Bus(m.Connect()).JetStream("")
	queues, err := js.Stream(ctx, "am_queue_main")
	check.OK(t, err)
	check.OK(t, queues.Purge(ctx))
	m.AddWorker(worker.Config{}, wait.Bind(identity))
	_, err = dispatcher.Await(ctx, m.Dispatcher(), wait, id, none{})
	check.OK(t, err)
}

func TestADeadlineEndsADurableCallWhoseWorkerIsLost(t *testing.T) {
	t.Parallel()
	g, m := newGate(), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	w := m.AddWorker(worker.Config{}, wait.Bind(g.handle))
	id, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), wait, none{}, dispatcher.SubmitOptions{Deadline: time.Now().Add(4 * time.Second)})
	check.OK(t, err)
	check.Receive(t, g.started)
	w.Kill()
	check.Eventually(t, "the call ends", func() bool { return statusOf(t, m, id).State.Final() })
	check.Fails(t, statusOf(t, m, id).Err, mesh.DeadlineExceeded, "was lost")
}

func TestADurableHandlerThatIgnoresItsContextKeepsItsSlot(t *testing.T) {
	t.Parallel()
	ctx, g, m := check.Context(t), newGate(), meshtest.Start(t, meshtest.Config{})
	m.AddWorker(worker.Config{Slots: 1}, wait.Bind(func(ctx context.Context, _ none) (none, error) { return g.handle(context.WithoutCancel(ctx), none{}) }))
	id := submit(t, m, wait, none{})
	check.Receive(t, g.started)
	_, err := m.Dispatcher().Cancel(ctx, id)
	check.OK(t, err)
	impatient, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = wait.Invoke(impatient, m, none{})
	check.Refused(t, err, mesh.DeadlineExceeded)
	close(g.open)
	_, err = wait.Invoke(ctx, m, none{})
	check.OK(t, err)
}
