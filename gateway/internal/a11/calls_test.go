package a11_test

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type emitIn struct {
	// What is "status" or "huge" for a value that A11 cannot carry, or "missing".
	What   string                  `json:"what"`
	Chunks mesh.Writer[mesh.Chunk] `json:"chunks"`
}

func emit(ctx context.Context, in emitIn) (none, error) {
	if err := in.Chunks.Put(ctx, mesh.Text("first")); err != nil {
		return none{}, err
	}
	switch in.What {
	case "status":
		return none{}, in.Chunks.Put(ctx, mesh.Chunk{Type: a11wire.TypeStatus, Data: a11wire.EncodeStatus(nil)})
	case "huge":
		return none{}, in.Chunks.Put(ctx, mesh.Chunk{Data: make([]byte, a11wire.MaxMessage)})
	}
	return none{}, mesh.Errorf(mesh.NotFound, "the second is missing")
}

type greetIn struct {
	Name     string `json:"name"`
	Greeting string `json:"greeting" default:"Hello"`
	Secret   string `json:"secret"`
}

var greet = mesh.Func("greet", func(_ context.Context, in greetIn) (string, error) {
	return in.Greeting + " " + in.Name + in.Secret, nil
}, mesh.WithAutofill("secret", "!"))

func ports(pairs ...string) (ports []a11wire.Port) {
	for _, pair := range pairs {
		name, node, _ := strings.Cut(pair, "=")
		ports = append(ports, a11wire.Port{Name: name, Node: node})
	}
	return ports
}

func TestCalls(t *testing.T) {
	t.Parallel()
	url, _ := serve(t, gateway.Config{}, append(samples.Bindings(), greet, mesh.Func("emit", emit), mesh.Func("ends-", emit))...)
	run := func(name string, test func(t *testing.T, c *client)) {
		t.Run(name, func(t *testing.T) {
			c := dial(t, url)
			test(t, c)
			// Whatever became of that call, the connection serves on, and closes cleanly.
			check.OK(t, c.run(action("last", "__ping"), only("last#input", mesh.TypeText, "hi")))
			check.Equal(t, c.node("last#output").texts(), []string{"hi"})
			c.halfClose()
			check.OK(t, c.ended())
		})
	}
	run("ports go by the nodes in the call, and in the order of their numbers", func(t *testing.T, c *client) {
		c.send(text("in", 2, "c"))
		c.begin(a11wire.Action{ID: "a", Name: "echo", Inputs: ports("input=in"), Outputs: ports("output=out")}, a11wire.NullFinal("in", 3), text("in", 1, ""))
		c.send(text("in", 0, "a"), a11wire.CloseMarker("in"))
		check.OK(t, c.wait("a"))
		check.Equal(t, c.node("out").texts(), []string{"a", "", "c"})
	})
	run("a burst is paced", func(t *testing.T, c *client) {
		c.begin(action("a", "echo"))
		for seq := range 300 { // one at a time, so that none can be merged
			c.send(text("a#input", uint32(seq), strconv.Itoa(seq)))
			c.until(func() bool { return len(c.node("a#output").values) > seq })
		}
		check.True(t, c.messages >= 300 && c.longestRun <= 64, "%d of %d messages came with no ping", c.longestRun, c.messages)
		c.send(a11wire.CloseMarker("a#input"))
		check.OK(t, c.wait("a"))
	})
	run("a burst is merged", func(t *testing.T, c *client) {
		check.OK(t, c.run(action("a", "tick"), only("a#count", mesh.TypeJSON, "10000"), only("a#every", mesh.TypeText, "0s")))
		check.Equal(t, len(c.node("a#ticks").values), 10000)
		check.True(t, c.messages < 10000 && c.longestRun <= 64, "%d of %d messages came with no ping", c.longestRun, c.messages)
		check.True(t, c.mostFragments <= 4096, "%d fragments came with no ping", c.mostFragments)
	})
	run("a close marker does not overtake a value in pieces", func(t *testing.T, c *client) {
		large := piece("a#input", 0, "image/png", bytes.Repeat([]byte("x"), 100_000))
		c.begin(action("a", "echo"))
		first := true
		for packet := range a11wire.Packets((&a11wire.Message{Fragments: []a11wire.Fragment{large}}).Encode(), 1000) {
			if check.OK(t, c.socket.Write(c.ctx, websocket.MessageBinary, packet)); first {
				c.send(a11wire.CloseMarker("a#input"))
			}
			first = false
		}
		check.OK(t, c.wait("a"))
		check.Equal(t, c.node("a#output").values, []a11wire.Chunk{large.Chunk})
	})
	run("an optional input that the client does not know is empty", func(t *testing.T, c *client) {
		check.OK(t, c.run(a11wire.Action{ID: "a", Name: "greet", Inputs: ports("name=n", "secret=s")}, only("n", mesh.TypeText, "Ada"), a11wire.CloseMarker("s")))
		check.Equal(t, c.node("a#output").texts(), []string{"Hello Ada!"})
	})
	run("refusals end every node", func(t *testing.T, c *client) {
		for i, refused := range []struct {
			call a11wire.Action
			code mesh.Code
			part string
		}{
			{a11wire.Action{Name: "uper"}, mesh.NotFound, `"upper"`},
			{a11wire.Action{Name: "upper", Inputs: ports("txt=x")}, mesh.FailedPrecondition, `no input "txt"`},
			{a11wire.Action{Name: "upper", Inputs: ports("text=x", "text=y")}, mesh.InvalidArgument, "listed twice"},
			{a11wire.Action{Name: "greet", Inputs: ports("name=x", "greeting=x")}, mesh.Unimplemented, "another port"},
			{a11wire.Action{Name: "greet"}, mesh.FailedPrecondition, "autofilled"},
			{action("", "upper", "x-a11-deadline", "soon"), mesh.InvalidArgument, "x-a11-deadline"},
			{action("", "upper", "x-a11-deadline", "1"), mesh.DeadlineExceeded, ""},
			{action("", "__authorize__"), mesh.FailedPrecondition, "trusts no keys"},
		} {
			id := fmt.Sprint("a", i)
			refused.call.ID = id
			if refused.call.Name == "upper" || refused.call.Name == "uper" {
				refused.call.Outputs = ports("result=" + id + "#result")
			}
			check.Fails(t, c.run(refused.call, only(id+"#secret", mesh.TypeText, "?")), refused.code, refused.part)
			check.Fails(t, c.statuses[id+"#__dispatch_status__"], refused.code)
			for _, port := range append(refused.call.Outputs, ports("log="+id+"#__log__")...) {
				check.Equal(t, c.node(port.Node).End, a11wire.Aborted)
				check.True(t, c.node(port.Node).Status.Code != mesh.NotFound, "a reader would take %s for empty", port.Node)
			}
		}
	})
	run("input for a call that is over is dropped", func(t *testing.T, c *client) {
		for i := range 1100 {
			id := fmt.Sprint("a", i)
			check.Fails(t, c.run(action(id, "nope")), mesh.NotFound)
			c.send(text(id+"#text", 0, "late"))
		}
	})
	run("a broken input fails only its call", func(t *testing.T, c *client) {
		check.Fails(t, c.run(action("a", "sha256"), text("a#data", 0, "x"), text("a#data", 0, "x")), mesh.InvalidArgument, "repeated")
		check.Fails(t, c.run(action("b", "sha256"), text("b#data", 1, "x"), a11wire.CloseMarker("b#data")), mesh.DataLoss, "without its fragment 0")
		check.Fails(t, c.run(action("c", "sha256"), text("c#data", 0, "x"), a11wire.StatusFragment("c#data", mesh.Errorf(mesh.DataLoss, "bad disk"))), mesh.DataLoss, "bad disk")
		check.Fails(t, c.run(action("d", "upper"), text("d#text", 0, "x"), text("d#text", 1, "y")), mesh.FailedPrecondition, "one value")
		check.Fails(t, c.run(action("e", "tick"), only("e#count", mesh.TypeJSON, `"x"`), a11wire.CloseMarker("e#every")), mesh.InvalidArgument, "count")
	})
	run("a cut stream never looks complete", func(t *testing.T, c *client) {
		cases := map[string][2]mesh.Code{"missing": {mesh.NotFound, mesh.Aborted}, "status": {mesh.FailedPrecondition, mesh.FailedPrecondition}}
		if !testing.Short() {
			cases["huge"] = [2]mesh.Code{mesh.ResourceExhausted, mesh.ResourceExhausted}
		}
		for what, codes := range cases {
			check.Fails(t, c.run(action(what, "emit"), only(what+"#what", mesh.TypeText, what)), codes[0])
			check.Equal(t, c.node(what+"#chunks").texts(), []string{"first"})
			check.Fails(t, c.node(what+"#chunks").Status, codes[1])
		}
	})
	run("the describing actions", func(t *testing.T, c *client) {
		check.OK(t, c.run(action("a", "__get_schema__"), only("a#action", mesh.TypeText, "greet")))
		check.Contains(t, c.node("a#schema").texts()[0], `"autofilled":true`)
		check.Fails(t, c.run(action("b", "__get_schema__"), only("b#action", mesh.TypeText, "nope")), mesh.NotFound)
		check.Fails(t, c.node("b#schema").Status, mesh.Aborted, "NOT_FOUND")
		check.Fails(t, c.run(action("c", "__get_schema__"), only("c#action", mesh.TypeText, "")), mesh.InvalidArgument)
		check.Fails(t, c.run(action("d", "__list_actions__"), only("d#request", mesh.TypeJSON, `["("]`)), mesh.InvalidArgument, "pattern")
		check.Fails(t, c.run(action("f", "__list_actions__"), only("f#request", mesh.TypeJSON, `["`+strings.Repeat("a{999}", 20)+`"]`)), mesh.InvalidArgument, "over the limit")
		check.Equal(t, c.list("e", `{"names":["e.*","__p.*"],"include_reserved":true}`), []string{"__ping", "echo", "emit"})
	})
}

// list returns the names that __list_actions__ gives.
func (c *client) list(id, request string, header ...string) (names []string) {
	check.OK(c.t, c.run(action(id, "__list_actions__", header...), only(id+"#request", mesh.TypeJSON, request)))
	var document mesh.Document
	check.OK(c.t, document.UnmarshalJSON(c.node(id + "#actions").values[0].Data))
	for _, listed := range document.Actions {
		names = append(names, listed.Schema.Name)
	}
	return names
}
