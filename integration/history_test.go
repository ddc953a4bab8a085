package integration

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

var refuse = mesh.Define[string, none]("refuse", mesh.WithVersion("v7"))

func serveRefuse() mesh.Binding {
	return refuse.Bind(func(context.Context, string) (none, error) {
		return none{}, mesh.Errorf(mesh.DataLoss, "the disk is gone")
	})
}

// finished waits until the history has count calls that the filter selects.
func finished(t *testing.T, conn *transport.Conn, filter discovery.Filter, count int) (calls []discovery.Call) {
	t.Helper()
	check.Eventually(t, "the history to have the calls", func() bool {
		var err error
		calls, err = discovery.Finished(check.Context(t), conn, filter)
		return err == nil && len(calls) == count
	})
	return calls
}

// unfinished waits until the call with that id is as wanted.
func unfinished(t *testing.T, conn *transport.Conn, id string, wanted func(discovery.Call) bool) {
	t.Helper()
	check.Eventually(t, "the call to be listed as it is", func() bool {
		calls, _, err := discovery.Calls(check.Context(t), conn, id)
		return err == nil && len(calls) == 1 && wanted(calls[0])
	})
}

func TestAFailedCallCanBeFoundAfterwards(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t, serveRefuse())
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	_, err := refuse.Invoke(ctx, m, "a secret", mesh.WithID("mine"), mesh.WithTenant("acme"), mesh.WithHeader("x-otel-traceparent", "00-"+trace+"-00f067aa0ba902b7-01"))
	check.Fails(t, err, mesh.DataLoss)
	var s dispatcher.Status
	check.Eventually(t, "the call to be found", func() bool {
		s, err = m.Dispatcher().Find(ctx, "mine")
		return err == nil
	})
	check.Equal(t, fmt.Sprint(s.Action, s.State, s.Live, s.Tenant, s.Version, s.TraceID, s.Worker), fmt.Sprint("refuse", dispatcher.Failed, true, "acme", "v7", trace, m.Workers()[0].ID()))
	check.Fails(t, s.Err, mesh.DataLoss, "the disk is gone")
	stdout, _, code := process.Run(t, nil, "status", "mine", "-s", m.URL())
	check.Equal(t, code, 0)
	check.Contains(t, stdout, "failed", "DATA_LOSS: the disk is gone", trace, "acme")
	_, err = m.Dispatcher().Find(ctx, "nobodys")
	check.Fails(t, err, mesh.NotFound, "sampled")
}

func TestCallsThatReachNoHandlerAreKept(t *testing.T) {
	t.Parallel()
	ctx, m, g := check.Context(t), meshtest.Start(t, meshtest.Config{}), newGate()
	m.AddWorker(worker.Config{Slots: 1}, wait.Bind(g.handle))
	conn, holder := m.Connect(), wait.Start(ctx, m, none{}, mesh.WithID("holder"))
	check.Receive(t, g.started)
	for range 5 {
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		_, err := wait.Invoke(short, m, none{})
		cancel()
		check.Fails(t, err, mesh.DeadlineExceeded)
	}
	for _, call := range finished(t, conn, discovery.Filter{State: dispatcher.Failed}, 5) {
		check.True(t, call.Worker == "" && call.Ran == 0 && call.Waited > 0 && mesh.NotStarted(call.Err), "the record is %+v", call)
	}

	stdout, _, _ := process.Run(t, nil, "cancel", "holder", "-s", m.URL())
	check.Contains(t, stdout, "cancelled")
	_, err := holder.Wait(ctx)
	check.Fails(t, err, mesh.Canceled, "by its id")
	check.Fails(t, check.Receive(t, g.ended), mesh.Canceled)
	check.Equal(t, finished(t, conn, discovery.Filter{State: dispatcher.Cancelled}, 1)[0].ID, "holder")

	_, _, code := process.Run(t, nil, "call", "absent", "-s", m.URL(), "--id", "typist")
	check.Equal(t, code, 1)
	stdout, _, _ = process.Run(t, nil, "calls", "--since", "10m", "--caller", "typist", "-s", m.URL())
	check.Contains(t, stdout, "absent", "NOT_FOUND")
	check.Equal(t, strings.Count(stdout, "\n"), 2)
	stdout, _, _ = process.Run(t, nil, "top", "-s", m.URL())
	check.Contains(t, stdout, "ERRORS/S", "LATEST FAILURES", "DEADLINE_EXCEEDED", " of 1")
}

func TestAWorkerKeepsTheFailureOfACallerThatDoesNot(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, serveRefuse())
	_, _, code := process.Run(t, nil, "call", "refuse", "input=a", "--no-history", "--id", "forgetful", "-s", m.URL())
	check.Equal(t, code, 1)
	check.Fails(t, finished(t, m.Connect(), discovery.Filter{Caller: "forgetful"}, 1)[0].Err, mesh.DataLoss)
}

func TestFollowPrintsEachCallOnce(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t, serveRefuse())
	_, _ = refuse.Invoke(ctx, m, "", mesh.WithID("before"))
	finished(t, m.Connect(), discovery.Filter{}, 1)
	follow := process.Start(t, "calls", "--follow", "--since", "1h", "--json", "-s", m.URL())
	follow.Await(`"id":"before"`)
	_, _ = refuse.Invoke(ctx, m, "", mesh.WithID("after"))
	follow.Await(`"id":"after"`)
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), refuse, "", dispatcher.SubmitOptions{})
	check.OK(t, err)
	follow.Await(id + `.*"state":"failed","durable":true`)
	follow.Signal(os.Interrupt)
	check.Equal(t, follow.Exit(), 0)
	check.Equal(t, strings.Count(follow.Out.String(), "\n"), 3)
}

func TestAnUnfinishedCallSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	ctx, m, g := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: time.Minute}), newGate()
	conn, waiting := m.Connect(), process.Start(t, "call", "upper", "text=a", "--wait", "-s", m.URL())
	unfinished(t, conn, "", func(c discovery.Call) bool { return c.Action == "upper" && c.Unserved })
	m.AddWorker(worker.Config{}, samples.Bindings()...)
	check.Equal(t, waiting.Exit(), 0)

	w := m.AddWorker(worker.Config{Slots: 1}, wait.Bind(g.handle))
	wait.Start(ctx, m, none{}, mesh.WithID("first"))
	check.Receive(t, g.started)
	second := wait.Start(ctx, m, none{}, mesh.WithID("second"))
	unfinished(t, conn, "second", func(c discovery.Call) bool { return c.Worker == "" && !c.Unserved })
	status, err := m.Dispatcher().Cancel(ctx, "second")
	check.OK(t, err)
	check.Equal(t, status.State, dispatcher.Cancelled)
	_, err = second.Wait(ctx)
	check.Refused(t, err, mesh.Canceled)
	w.Kill()
	unfinished(t, conn, "first", func(c discovery.Call) bool { return c.Worker == w.ID() && c.WorkerSilent })
}

func TestAFilterFindsACallAmongThousandsOfOthers(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	for range 2000 {
		wait.Start(ctx, m, none{}, mesh.WaitForWorker())
	}
	refuse.Start(ctx, m, "", mesh.WaitForWorker(), mesh.WithID("needle"))
	unfinished(t, m.Connect(), "needle", func(discovery.Call) bool { return true })
	stdout, stderr, _ := process.Run(t, nil, "calls", "--action", "refuse", "-s", m.URL())
	check.Contains(t, stdout, "needle", "waiting (no worker)")
	check.Equal(t, stderr, "")
}
