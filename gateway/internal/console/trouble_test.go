package console_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func TestAMeshInTrouble(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), meshtest.Start(t, meshtest.Config{})
	m.AddWorker(worker.Config{Slots: 1, LiveOnly: true}, samples.Bindings()...)
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url)
	sleep := samples.SleepIn{Duration: "1h"}
	holder := samples.Sleep.Start(ctx, m, sleep)
	check.OK(t, holder.WaitDispatch(ctx))

	b.step("calls that time out in a queue are errors, and a cancel is none", func(t *testing.T, b browser) {
		b.visit("#/calls/" + samples.Tick.Start(ctx, m, samples.TickIn{Count: 1}).ID())
		b.click(".title .cancel")
		b.sees(".title", "cancelled")
		b.visit("#/")
		var id string
		for range 3 {
			short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			call := samples.Upper.Start(short, m, samples.UpperIn{Text: "a"})
			_, err := call.Wait(ctx)
			cancel()
			check.Fails(t, err, mesh.DeadlineExceeded)
			id = call.ID()
		}
		b.sees(".hour", "3 failures and 1 cancelled among 4 calls")
		b.until("$('.totals .errors:not(.idle)') && $('.totals .p99:not(.idle)')")
		b.click(".hour a")
		b.sees("#finished", id, "DEADLINE_EXCEEDED")
		b.click("#finished a.id")
		b.sees("main", "failed", "DEADLINE_EXCEEDED", "Waited for a worker")
		eval[bool](b, "!history.back()")
		b.until("$('[name=state]')?.value == 'failed'")
	})
	b.step("waiting says what for", func(t *testing.T, b browser) {
		stored, err := dispatcher.Submit(ctx, m.Dispatcher(), samples.Upper, samples.UpperIn{Text: "a"}, dispatcher.SubmitOptions{})
		check.OK(t, err)
		b.visit("#/calls/" + stored)
		b.sees("main", "take only live calls")
		b.visit("#/calls/" + hang.Start(ctx, m, hangIn{}, mesh.WaitForWorker()).ID())
		b.sees("main", "No worker serves its action")
	})
	b.step("limits come after filters, and are told", func(t *testing.T, b browser) {
		for range 600 {
			samples.Sleep.Start(ctx, m, sleep)
		}
		needle := samples.Upper.Start(ctx, m, samples.UpperIn{Text: "a"})
		b.visit("#/calls")
		b.sees("#active", "There are more")
		b.sets("[name=action]", "upper")
		b.sees("#active", needle.ID(), "is full")
		for i := range 6 {
			mesh.Define[struct{}, struct{}](fmt.Sprint("absent", i)).Start(ctx, m, struct{}{}, mesh.WaitForWorker())
		}
		b.visit("#/")
		b.click("main > .more")
		b.sees("main", "absent5 has calls that wait", "upper has durable calls that wait")
		_, narrow := serve(t, m, gateway.Config{APIKeys: []gateway.APIKey{{Name: "n", Key: "n", Scopes: []string{"mesh:operator"}, Actions: []string{"upper"}}}})
		_, list := ask(t, narrow, "n", "GET console/api/calls", "")
		check.Contains(t, list, needle.ID())
	})
	b.step("routes and schedules", func(t *testing.T, b browser) {
		check.OK(t, m.Dispatcher().SetRoute(ctx, "chat", map[string]int{"v1": 3, "v2": 1}))
		nightly := mesh.NewAction(hang.Schema())
		check.OK(t, m.Dispatcher().AddSchedule(ctx, "nightly", nightly, dispatcher.ScheduleOptions{Cron: "@daily"}))
		b.visit("#/plans")
		b.sees("main", "75%", "v2", "No worker serves", "nightly", "@daily")
	})
}

func TestWhatIsNotKnownIsSaid(t *testing.T) {
	t.Parallel()
	// The long lease keeps the calls of a killed worker running.
	ctx, m := t.Context(), meshtest.Start(t, meshtest.Config{Lease: time.Minute})
	doomed := m.AddWorker(worker.Config{}, samples.Bindings()...)
	cfg := m.Transport()
	cfg.DisableHistory = true
	link, conn := connectBehindProxy(t, m, cfg)
	_, url := serveOver(t, conn, gateway.Config{})
	b := open(t, url)
	b.sees("main", "Rates, errors and latencies are not known")
	b.sees(".totals .errors", "not known")

	live := samples.Sleep.Start(ctx, m, samples.SleepIn{Duration: "1h"})
	stored, err := dispatcher.Submit(ctx, m.Dispatcher(), samples.Sleep, samples.SleepIn{Duration: "1h"}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	b.visit("#/calls/" + stored)
	b.sees("main", "The caller waits for the handler")
	b.visit("#/calls/" + live.ID())
	b.sees("main", "The caller waits for the handler", "The history is not known")
	link.Cut()
	b.sees(".title", "not known")
	b.sees("#outage", "does not reach the broker")
	link.Mend()
	b.sees(".title", "running")

	doomed.Kill()
	b.sees("main", "Its worker does not answer")
	b.visit("#/calls/" + stored)
	b.sees("main", "Its worker does not answer")
}

func TestWorkersDoNotLeaveBecauseTheGatewayWasCutOff(t *testing.T) {
	t.Parallel()
	const lease = 2 * time.Second
	m := meshtest.Start(t, meshtest.Config{Lease: lease})
	healthy := m.AddWorker(worker.Config{}, samples.Bindings()...)
	link, conn := connectBehindProxy(t, m, m.Transport())
	_, url := serveOver(t, conn, gateway.Config{})
	b := open(t, url)
	b.sees(".lead", "1 worker in")
	link.Cut()
	b.sees("#outage", "does not reach the broker")
	time.Sleep(2 * lease) // the outage has to outlast the worker's announcement
	link.Mend()
	b.until("$('#outage').hidden")
	later := m.AddWorker(worker.Config{}, samples.Bindings()...)
	b.sees(".lead", "2 workers in")
	b.sees(".changes", later.ID())
	check.True(t, !strings.Contains(b.text(".changes"), healthy.ID()), "a healthy worker has come or gone: %s", b.text(".changes"))
}

// connectBehindProxy returns a connection to the broker that the test can cut.
func connectBehindProxy(t *testing.T, m *meshtest.Mesh, cfg transport.Config) (*proxy.Proxy, *transport.Conn) {
	link, err := proxy.Start(strings.TrimPrefix(m.URL(), "nats://"), 0)
	check.OK(t, err)
	t.Cleanup(link.Close)
	conn, err := transport.Connect(t.Context(), "nats://"+link.Addr(), cfg)
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return link, conn
}

func TestAMoveIsOnTheTimelineAndLosingTheLastWorkerIsAnError(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	begun := make(chan bool, 2)
	hold := mesh.Define[struct{}, struct{}]("hold", mesh.Resumable())
	holding := hold.Bind(func(ctx context.Context, none struct{}) (struct{}, error) {
		begun <- true
		<-ctx.Done()
		return none, ctx.Err()
	})
	first := m.AddWorker(worker.Config{}, holding)
	_, url := serve(t, m, gateway.Config{})
	call := hold.Start(ctx, m, struct{}{})
	check.Receive(t, begun)
	second := m.AddWorker(worker.Config{}, holding)
	first.Kill()
	check.Receive(t, begun)
	second.Kill()
	_, err := call.Wait(ctx)
	check.True(t, err != nil, "the call has outlived its workers")
	b := open(t, url)
	b.sees(".hour", "1 failure and 0 cancelled among 1 call")
	b.visit("#/calls/" + call.ID())
	b.sees(".timeline", "On "+first.ID()+", and moved", "On "+second.ID())
	b.sees(".title", "failed")
}
