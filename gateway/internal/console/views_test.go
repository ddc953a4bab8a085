package console_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func TestOverviewFollowsTheMesh(t *testing.T) {
	t.Parallel()
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	broker := dev.Await(`mesh is ready at (\S+);`)
	b := open(t, dev.Await(`console is at (http://\S+/)`))
	b.sees(".lead", "1 worker in 1 home", "6 actions")

	doomed, id := process.Worker(t, broker, "--lease", "2s", "--home", "edge")
	b.sees(".home", "edge", id)
	doomed.Kill()
	b.sees(".changes", id+" joined edge", id+" was lost from edge")
	drained, id := process.Worker(t, broker, "--home", "edge")
	b.sees(".changes", id+" joined edge")
	drained.Signal(os.Interrupt)
	b.sees(".changes", id+" stopped cleanly in edge")
	b.sees(".lead", "1 worker in 1 home")

	process.Run(t, nil, "call", "-s", broker, "sleep", "duration=soon")
	b.until("$('tbody .errors:not(.idle)')")
	check.Equal(t, b.text("tbody a"), "sleep")
	process.Run(t, nil, "submit", "-s", broker, "unserved")
	b.sees("main", "unserved has calls that wait, and no worker")

	dev.Kill()
	b.sees("#outage", "out of date", "does not answer")
}

func TestEmptyMeshAndConflict(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{})
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url+"#/actions")
	b.sees("main", "No actions yet")
	b.visit("#/calls")
	b.sees("main", "No live call", "No durable call")
	b.visit("#/")
	b.sees("main", "No worker has joined")
	old := m.AddWorker(worker.Config{}, generate.Bind(answer))
	m.AddWorker(worker.Config{}, generate.Bind(answer, mesh.WithTimeout(time.Hour)))
	b.sees("main [role=status]", "generate has 2 schemas", old.ID(), "They differ in the timeout.")
}

func TestTheConsoleSaysWhatACallWaitsBehindAndWhyAWorkerIsIdle(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{})
	m.AddWorker(worker.Config{Health: func(context.Context) error { return errors.New("<b>no GPU</b>") }}, samples.Bindings()...)
	_, url := serve(t, m, gateway.Config{})
	start := func(opts ...mesh.CallOption) string {
		return samples.Upper.Start(t.Context(), m, samples.UpperIn{Text: "a"}, append(opts, mesh.WaitForWorker())...).ID()
	}
	start(mesh.WithPriority(1), mesh.WithTenant("<i>acme</i>"))
	start(mesh.WithPriority(5), mesh.WithTenant("batch"))
	id := start(mesh.PinVersion("v2"))
	b := open(t, url)
	b.sees("main", "unhealthy", "<b>no GPU</b>", "Queues", "<i>acme</i>", "batch")
	b.visit("#/calls/" + id)
	b.sees("main", "It waits behind", "<i>acme</i>", "v2")
	check.True(t, !strings.Contains(b.text("main"), "batch"), "a call of a lower priority is shown as ahead")
}

func manyActions(count int) (bindings []mesh.Binding) {
	for i := range count {
		bindings = append(bindings, mesh.Define[generateIn, generateOut](fmt.Sprintf("tool_%04d", i), mesh.WithTags(fmt.Sprint("team-", i%5))).Bind(answer))
	}
	return bindings
}

func TestCatalogueByKeyboard(t *testing.T) {
	t.Parallel()
	_, url := serve(t, meshtest.New(t, manyActions(2000)...), gateway.Config{})
	b := open(t, url+"#/actions")
	b.sees(".lead", "2,000 actions")
	check.True(t, eval[int](b, "document.querySelectorAll('*').length") < 1000, "the page grows with the catalogue")
	b.do(chromedp.Focus(chromedp.CSS("[type=search]")), chromedp.KeyEvent("TOOL_123"))
	b.sees(".lead", "10 of 2,000")
	b.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	b.sees(".lead", "2 of 2,000")
	b.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, 5) + kb.Enter))
	b.sees("h1", "tool_1230")
	b.types("[name=prompt]", "typed")
	b.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	b.sees("[data-port=tokens]", "typed")
	eval[bool](b, "!history.back()")
	b.sees(".lead", "2 of 2,000")
}

// outer is a call that is stuck behind its child.
var outer = mesh.Define[struct{}, struct{}]("outer")

func TestFindingAStuckCall(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 3 * time.Second})
	busy := m.AddWorker(worker.Config{Slots: 2}, samples.Bindings()...)
	m.AddWorker(worker.Config{}, outer.Bind(func(ctx context.Context, none struct{}) (struct{}, error) {
		_, err := samples.Sleep.Invoke(ctx, nil, samples.SleepIn{Duration: "1h"})
		return none, err
	}))
	stored, err := dispatcher.Submit(ctx, m.Dispatcher(), samples.Upper, samples.UpperIn{Text: "kept"}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	_, err = dispatcher.Await(ctx, m.Dispatcher(), samples.Upper, stored, samples.UpperIn{})
	check.OK(t, err)
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url+"#/calls")

	starved := mesh.NewAction(samples.SHA256.Schema())
	check.OK(t, starved.Call(ctx, m))
	check.OK(t, starved.Input("data").Put(ctx, mesh.Chunk{Type: mesh.TypeBytes, Data: make([]byte, 1500)}))
	parent := outer.Start(ctx, m, struct{}{})
	b.sees("main", starved.ID(), parent.ID(), "sleep", stored)
	waiting := samples.Upper.Start(ctx, m, samples.UpperIn{Text: "later"})

	b.types("[name=id]", starved.ID()+kb.Enter)
	b.sees("main", `The handler waits for the caller to write “data”`, busy.ID(), "1.5 kB", "waits for the caller")
	b.visit("#/calls/" + waiting.ID())
	b.sees("main", "It waits for a worker. Every worker of its action is full.")
	b.visit("#/calls/" + parent.ID())
	b.sees("main", "The caller waits for the handler", "Child sleep")
	b.click(".timeline a")
	b.sees(".facts", "sleep", parent.ID())

	t.Run("the terminal says the same", func(t *testing.T) {
		says := func(args ...string) string {
			stdout, stderr, code := process.Run(t, nil, append(args, "-s", m.URL())...)
			check.True(t, code == 0, "%s", stderr)
			return stdout
		}
		check.Contains(t, says("calls"), starved.ID(), waiting.ID(), "waiting", stored)
		check.Contains(t, says("status", waiting.ID()), "Every worker of its action is full.")
		check.Contains(t, says("status", starved.ID()), busy.ID(), "1500", "waits for the caller")
		check.Contains(t, says("status", parent.ID(), "--json"), `"sleep"`, `"parent": "`+parent.ID())
	})

	parent.Cancel()
	b.sees(".title", "cancelled")
	b.visit("#/calls/" + stored)
	b.sees("[data-port=result]", "KEPT")
	b.sees(".facts", "durable", "Attempt")
	b.visit("#/calls/nothing")
	b.sees("main", "There is no such call")
}

func TestSigningIn(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, samples.Bindings()...)
	_, url := serve(t, m, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ada", Key: "right", Actions: []string{"upper"}}, {Name: "bob", Key: "bob", Actions: []string{"tick"}}}})
	b := open(t, url)
	b.types("[name=credential]", "wrong"+kb.Enter)
	b.sees(".sign-in", "UNAUTHENTICATED")
	b.types("[name=credential]", "right"+kb.Enter)
	b.sees(".lead", "1 action")
	b.runs("upper", "text", "quiet")
	b.sees("[data-port=result]", "QUIET")
	b.visit("#/calls")
	b.sees("main", "your own calls")
	b.sees("#finished", "upper", "key:ada")
	b.sees("#sign-out", "ada")

	b.visit("#/")
	hers := m.AddWorker(worker.Config{}, samples.Bindings()[0])
	b.sees(".changes", hers.ID())
	eval[bool](b, "!sessionStorage.setItem('actionmesh.credential', 'revoked')")
	b.types("[name=credential]", "bob"+kb.Enter)
	b.sees("main", "tick", "among 0 calls")
	check.True(t, !strings.Contains(eval[string](b, "$('main').textContent"), hers.ID()), "the last user's workers are shown")
	b.click("#sign-out")
	b.do(chromedp.WaitVisible(chromedp.CSS(".sign-in")))
}
