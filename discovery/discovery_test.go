package discovery_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func hold(name string, opts ...mesh.Option) mesh.Binding {
	return mesh.Func(name, func(ctx context.Context, _ struct{}) (struct{}, error) {
		<-ctx.Done()
		return struct{}{}, nil
	}, opts...)
}

// summary gives each action's workers, slots and running calls.
func summary(c *discovery.Catalog) (text string) {
	for _, action := range c.Actions {
		text += fmt.Sprintf("%s:%d/%d/%d ", action.Schema.Name, action.Workers, action.Slots, action.Running)
	}
	return text
}

// await watches from a new peer until the catalogue has the summary.
func await(t *testing.T, m *meshtest.Mesh, want string) *discovery.Catalog {
	t.Helper()
	var last string
	for catalog, err := range discovery.Watch(check.Context(t), m.Connect()) {
		check.True(t, err == nil, "the catalogue is %q, not %q: %v", last, want, err)
		if last = summary(catalog); last == want {
			return catalog
		}
	}
	return nil
}

func TestTheCatalogueFollowsWorkersAndTheirLoad(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	await(t, m, "")
	first := m.AddWorker(worker.Config{Slots: 2}, hold("a"))
	second := m.AddWorker(worker.Config{Slots: 3}, hold("a"), hold("b"))
	call := mesh.NewAction(hold("b").Schema())
	check.OK(t, call.Call(t.Context(), m))
	catalog := await(t, m, "a:2/5/0 b:1/3/1 ")
	for _, w := range catalog.Workers {
		if w.ID == second.ID() {
			check.Equal(t, w, discovery.Worker{ID: w.ID, Home: "local", Slots: 3, Running: 1, Actions: []string{"a", "b"}, Steers: true, JobHome: "main"})
		}
	}
	second.Kill()
	await(t, m, "a:1/2/0 ")
	check.OK(t, first.Registry.Register(hold("c")))
	first.Registry.Unregister("a")
	await(t, m, "c:1/2/0 ")
	_, err := m.Schema(t.Context(), "c")
	check.OK(t, err)
	_, err = m.Schema(t.Context(), "a")
	check.Refused(t, err, mesh.NotFound)
	check.OK(t, first.Close())
	await(t, m, "")
}

func TestADeadWorkerExpires(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	m.AddWorker(worker.Config{}, hold("a")).Kill()
	for catalog, err := range m.Discovery().Watch(check.Context(t)) {
		if check.OK(t, err); len(catalog.Workers) == 0 {
			break
		}
	}
}

func TestAWorkerThatAnswersLateIsInTheFirstCatalogue(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	slow, err := proxy.Start(strings.TrimPrefix(m.URL(), "nats://"), 0)
	check.OK(t, err)
	defer slow.Close()
	conn, err := transport.Connect(ctx, slow.Addr(), m.Transport())
	check.OK(t, err)
	defer conn.Close()
	_, err = worker.Start(ctx, conn, mesh.NewRegistry(hold("a")), worker.Config{Slots: 1})
	check.OK(t, err)

	slow.Freeze()
	watcher, surveys := m.Connect(), 0
	_, err = connection.Bus(watcher).NATS.Subscribe(connection.Bus(watcher).Namespace.Survey(), func(*nats.Msg) {
		if surveys++; surveys == 8 {
			slow.Mend()
		}
	})
	check.OK(t, err)
	for catalog, err := range discovery.Watch(ctx, watcher) {
		check.OK(t, err)
		check.Equal(t, summary(catalog), "a:1/1/0 ")
		break
	}
}

func TestWorkersThatDisagreeAreFlagged(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, hold("a"), hold("b"))
	odd := m.AddWorker(worker.Config{}, hold("a", mesh.WithScopes("admin")), hold("b", mesh.WithDescription("Reworded.")))
	m.AddWorker(worker.Config{}, hold("a", mesh.WithVersion("2"), mesh.Idempotent()))
	m.AddWorker(worker.Config{}, hold("a"))
	catalog, err := discovery.Get(t.Context(), m.Connect())
	check.OK(t, err)
	a, b := catalog.Actions[0], catalog.Actions[1]
	check.Equal(t, []int{len(a.Conflicts), len(a.Conflicts[0].Workers), len(b.Conflicts)}, []int{2, 2, 0})
	check.Equal(t, a.Schema.Version, "")
	check.Equal(t, a.Conflicts[1].Workers, []string{odd.ID()})
	check.Equal(t, a.Differences, []string{"the scopes"})
	check.Equal(t, []int{len(a.Variants), len(b.Variants)}, []int{3, 2})
}

func TestReplicasRefillAndCallsNeedNone(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t, hold("a"))
	listed := func() int {
		out, err := mesh.ListActions.Invoke(ctx, m, mesh.ListRequest{})
		check.OK(t, err)
		return len(out.Document.Actions)
	}
	replica, err := discovery.Start(ctx, m.Connect())
	check.OK(t, err)
	for range 10 {
		check.Equal(t, listed(), 1)
	}
	check.OK(t, m.Discovery().Close())
	check.Equal(t, listed(), 1)
	check.OK(t, replica.Close())

	_, err = mesh.ListActions.Invoke(ctx, m, mesh.ListRequest{})
	check.Refused(t, err, mesh.NotFound) // a worker does not answer for the mesh
	own, err := mesh.ListActions.Invoke(ctx, m.Dispatcher().Worker(m.Workers()[0].ID()), mesh.ListRequest{})
	check.OK(t, err)
	check.Equal(t, len(own.Document.Actions), 1)
	catalog, err := discovery.Get(ctx, m.Connect())
	check.OK(t, err)
	call := mesh.NewAction(catalog.Actions[0].Schema)
	check.OK(t, call.Call(ctx, m))
	check.OK(t, call.WaitDispatch(ctx))
}

func TestWatchEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	conn := meshtest.New(t).Connect()
	var last error
	for _, last = range discovery.Watch(check.Context(t), conn) {
		check.OK(t, conn.Close())
	}
	check.Fails(t, last, mesh.Unavailable)
}

func TestTheCatalogueHasRatesAndLatency(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	fail := mesh.Define[struct{}, struct{}]("fail", mesh.WithTimeout(5*time.Millisecond))
	m.AddWorker(worker.Config{}, mesh.Bind(fail.Schema(), hold("fail").Handler()))
	check.Eventually(t, "the catalogue shows the failures", func() bool {
		_, _ = fail.Invoke(ctx, m, struct{}{})
		catalog, err := m.Discovery().Catalog(ctx)
		check.OK(t, err)
		a := catalog.Actions[0]
		return a.Rate >= 5 && a.ErrorRate == a.Rate && a.Latency >= 5*time.Millisecond
	})
}

func TestAStuckCallShowsWhoWaitsForWhom(t *testing.T) {
	type ports struct {
		In  mesh.Reader[string] `json:"in"`
		Out mesh.Writer[[]byte] `json:"out"`
	}
	t.Parallel()
	ctx, stuck := check.Context(t), mesh.Define[ports, struct{}]("stuck")
	m := meshtest.New(t, stuck.Bind(func(ctx context.Context, in ports) (_ struct{}, err error) {
		_ = mesh.NewAction(hold("absent").Schema(), mesh.WithID("child"), mesh.WaitForWorker()).Call(ctx, nil)
		for err == nil {
			err = in.Out.Put(ctx, make([]byte, 1<<20))
		}
		return struct{}{}, err
	}))
	a, conn := mesh.NewAction(stuck.Schema(), mesh.WithID("root")), m.Connect()
	check.OK(t, a.Input("in").Finalize(ctx, mesh.Text("four")))
	check.OK(t, a.Call(ctx, m))
	wantPorts := []discovery.PortActivity{{Name: "in", Values: 1, Bytes: 4, Ended: true}, {Name: "out", Output: true, Values: 3, Bytes: 3 << 20, WaitsFor: "caller"}}
	var calls []discovery.Call
	check.Eventually(t, "the call shows as stuck", func() bool {
		var err error
		calls, _, err = discovery.Calls(ctx, conn, "root")
		check.OK(t, err)
		return len(calls) == 2 && slices.Equal(calls[0].Ports, wantPorts)
	})
	root, child := calls[0], calls[1]
	check.Equal(t, []string{root.ID, root.Worker, child.ID, child.Parent, child.Caller, child.Worker}, []string{"root", m.Workers()[0].ID(), "child", "root", root.Worker, ""})
	check.True(t, root.Ran > 0 && child.Waited > 0 && child.Ran == 0, "got %+v", calls)
}
