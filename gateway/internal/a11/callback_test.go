package a11_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func serveFlows(t *testing.T, cfg gateway.Config) string {
	m := meshtest.Start(t, meshtest.Config{})
	m.AddWorker(worker.Config{}, append(samples.Bindings(), flow.MetaActions(flow.MetaConfig{Mesh: m.Dispatcher(), CallBack: true})...)...)
	url, _ := serveOn(t, m, cfg)
	return url
}

func TestA11sClientForPython(t *testing.T) {
	t.Parallel()
	python := filepath.Join(check.Tools(), "a11", "bin", "python")
	if _, err := os.Stat(python); err != nil {
		check.Lacks(t, "Python with a11-kit", err)
	}
	client := process.Other(t, python, "testdata/client.py", strings.Replace(serveFlows(t, gateway.Config{}), "http", "ws", 1)).Begin()
	check.True(t, client.Exit() == 0, "%s%s", client.Out, client.Err)
	check.Golden(t, "testdata/client.txt", client.Out.String())
}

// sendFlow calls flow_run with the mesh's own ports, as the call "f".
func (c *client) sendFlow(body string, header ...string) {
	call := action("f", "flow_run", header...)
	call.Inputs, call.Outputs = []a11wire.Port{{Name: "source", Node: "f#source"}}, []a11wire.Port{{Name: "outputs", Node: "f#outputs"}}
	c.begin(call, only("f#source", mesh.TypeText, "flow main {\nout r: string\n"+body+"\n}"))
}

// asked returns the next call that the gateway makes of the client, which must have that name.
func (c *client) asked(name string) (next a11wire.Action) {
	c.t.Helper()
	c.until(func() bool { return len(c.actions) > 0 })
	next, c.actions = c.actions[0], c.actions[1:]
	check.Equal(c.t, next.Name, name)
	return next
}

// askedToServe describes the action "mine", and returns the call of it.
func (c *client) askedToServe() a11wire.Action {
	c.t.Helper()
	id := c.asked("__get_schema__").ID
	c.send(only(id+"#schema", mesh.TypeJSON, `{"format":"a11.actions/v1","actions":[{"name":"mine","runnable":true,"outputs":[{"name":"said","type":"text/plain"}]}]}`),
		a11wire.StatusFragment(id+"#__status__", nil))
	return c.asked("mine")
}

func TestAFlowCallsItsClient(t *testing.T) {
	t.Parallel()
	url := serveFlows(t, gateway.Config{APIKeys: []gateway.APIKey{
		{Name: "ada", Key: "ada", Headers: map[string]string{"x-a11-secret": "for workers"}},
		{Name: "plain", Key: "plain", Actions: []string{"flow_run", "upper", "mine"}},
	}})
	const body = `m = call mine() with "x-tier": "gold"` + "\nm.said -> r"
	begin := func(t *testing.T) (*client, a11wire.Action) {
		c := dial(t, url, "Authorization", "Bearer ada")
		c.sendFlow(body)
		return c, c.askedToServe()
	}

	t.Run("and hides what the gateway has added", func(t *testing.T) {
		c, call := begin(t)
		check.Equal(t, call.Headers["x-tier"], "gold")
		for name := range call.Headers {
			check.True(t, !strings.HasPrefix(name, "x-a11-") || name == "x-a11-deadline", "the client gets the header %s", name)
		}
		c.send(only(call.ID+"#said", mesh.TypeText, "here"), a11wire.StatusFragment(call.ID+"#__status__", nil))
		check.OK(t, c.wait("f"))
		check.Equal(t, c.node("f#outputs").texts(), []string{`{"r":"here"}`})
	})
	t.Run("the status may overtake the values", func(t *testing.T) {
		c, call := begin(t)
		c.send(a11wire.StatusFragment(call.ID+"#__status__", nil))
		c.send(only(call.ID+"#said", mesh.TypeText, "late"))
		check.OK(t, c.wait("f"))
		check.Equal(t, c.node("f#outputs").texts(), []string{`{"r":"late"}`})
	})
	t.Run("an output that never ends is lost", func(t *testing.T) {
		t.Parallel()
		c, call := begin(t)
		c.send(text(call.ID+"#said", 0, "half"), a11wire.StatusFragment(call.ID+"#__status__", nil))
		check.Fails(t, c.wait("f"), mesh.DataLoss, `without ending its output "said"`)
	})
	t.Run("an output that was cut does not look complete", func(t *testing.T) {
		c, call := begin(t)
		c.send(text(call.ID+"#said", 0, "half"), a11wire.StatusFragment(call.ID+"#__status__", mesh.Errorf(mesh.DataLoss, "the disk is gone")))
		check.Fails(t, c.wait("f"), mesh.DataLoss, "the disk is gone")
	})
	t.Run("a client that closes its side fails the call", func(t *testing.T) {
		c, _ := begin(t)
		c.halfClose()
		check.Fails(t, c.wait("f"), mesh.Unavailable, "has closed its side")
		check.OK(t, c.ended())
	})
	t.Run("cancelling the flow cancels the call", func(t *testing.T) {
		c, call := begin(t)
		c.begin(action("x", "__cancel__", "__action", "f"))
		check.Equal(t, c.asked("__cancel__").Headers["__action"], call.ID)
	})
	t.Run("a client that leaves holds nothing", func(t *testing.T) {
		c, _ := begin(t)
		check.OK(t, c.socket.CloseNow()) // closing the gateway waits for the session, and TestMain looks for leaks
	})
	t.Run("a client is not asked for what the mesh has", func(t *testing.T) {
		for _, key := range []string{"ada", "plain"} {
			c := dial(t, url, "Authorization", "Bearer "+key)
			c.sendFlow(`u = call upper(text: "a")` + "\nu.result -> r")
			check.OK(t, c.wait("f"))
			check.Equal(t, c.node("f#outputs").texts(), []string{`{"r":"A"}`})
			check.Equal(t, len(c.actions), 0)
		}
	})
	t.Run("only if its credential allows it", func(t *testing.T) {
		c := dial(t, url, "Authorization", "Bearer plain")
		c.sendFlow(body)
		check.Fails(t, c.wait("f"), mesh.NotFound, "mine")
	})
}
