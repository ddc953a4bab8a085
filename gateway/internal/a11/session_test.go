package a11_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type holdIn struct {
	Data mesh.Reader[[]byte] `json:"data"`
}

// A holder's action reads nothing, and runs until it is released or cancelled.
type holder struct{ started, cancelled, release chan none }

func newHolder() *holder {
	return &holder{make(chan none, 512), make(chan none, 512), make(chan none)}
}

func (h *holder) binding() mesh.Binding {
	return mesh.Func("hold", func(ctx context.Context, _ holdIn) (string, error) {
		h.started <- none{}
		select {
		case <-h.release:
			return "released", nil
		case <-ctx.Done():
			h.cancelled <- none{}
			return "", ctx.Err()
		}
	})
}

func TestAHandlerStopsWhenItsClientGoes(t *testing.T) {
	t.Parallel()
	h := newHolder()
	url, _ := serve(t, gateway.Config{}, h.binding())
	for name, leave := range map[string]func(*client){
		"cancel": func(c *client) { c.begin(action("x", "__cancel__", "__action", "a")) },
		"abort": func(c *client) {
			check.OK(t, c.write(&a11wire.Message{Headers: map[string]string{"x-a11-abort-status": string(a11wire.EncodeStatus(context.Canceled))}}))
		},
		"lost socket": func(c *client) { _ = c.socket.CloseNow() },
		"lost socket after a half-close": func(c *client) {
			c.halfClose()
			_ = c.socket.CloseNow()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, url)
			c.begin(action("a", "hold"))
			check.Receive(t, h.started)
			leave(c)
			check.Receive(t, h.cancelled)
		})
	}
}

func TestAHalfCloseWaitsForCallsAndCutsOpenInputs(t *testing.T) {
	t.Parallel()
	h := newHolder()
	url, _ := serve(t, gateway.Config{}, append(samples.Bindings(), h.binding())...)
	c := dial(t, url)
	c.begin(action("a", "hold"))
	c.begin(action("b", "sha256"), text("b#data", 0, "half"))
	c.halfClose()
	check.Fails(t, c.wait("b"), mesh.Aborted, `before it ended the input "data"`)
	close(h.release)
	check.OK(t, c.ended())
	check.OK(t, c.wait("a"))
	check.Equal(t, c.node("a#output").texts(), []string{"released"})
}

func TestTheLastRefusalBeforeACloseKeepsItsStatus(t *testing.T) {
	t.Parallel()
	url, _ := serve(t, gateway.Config{}, samples.Bindings()...)
	for range 50 {
		c := dial(t, url)
		c.begin(action("a", "tick"), only("a#count", mesh.TypeJSON, `"x"`))
		c.halfClose()
		check.Fails(t, c.wait("a"), mesh.InvalidArgument)
		check.OK(t, c.ended())
	}
}

func TestWhatIsNotA11EndsTheSessionAfterItsCalls(t *testing.T) {
	t.Parallel()
	h := newHolder()
	url, _ := serve(t, gateway.Config{}, h.binding())
	raw := func(kind websocket.MessageType, data string) func(*client) {
		return func(c *client) { check.OK(t, c.socket.Write(c.ctx, kind, []byte(data))) }
	}
	for part, send := range map[string]func(*client){
		"only binary":               raw(websocket.MessageText, "hello"),
		"no valid trailer":          raw(websocket.MessageBinary, ""),
		"the version is 2":          raw(websocket.MessageBinary, "\x02\x90\x90\x80"+strings.Repeat("\x00", 9)),
		"want an integer":           raw(websocket.MessageBinary, strings.Repeat("\x00", 9)),
		"needs the header __action": func(c *client) { c.begin(action("x", "__cancel__")) },
		"is too long":               func(c *client) { c.begin(action(strings.Repeat("x", 250), "hold")) },
		"before its call is over the limit": func(c *client) {
			for i := range limit.A11EarlyNodes + 1 {
				c.send(text(fmt.Sprint("n", i), 0, ""))
			}
		},
	} {
		c := dial(t, url)
		c.begin(action("a", "hold"))
		check.Receive(t, h.started)
		send(c)
		check.Contains(t, fmt.Sprint(c.wait("a")), part)
		check.Contains(t, fmt.Sprint(c.ended()), part)
		check.Receive(t, h.cancelled)
	}
}

func TestADrainFinishesCallsAndACloseFailsThem(t *testing.T) {
	t.Parallel()
	h := newHolder()
	url, g := serve(t, gateway.Config{}, append(samples.Bindings(), h.binding())...)
	c := dial(t, url)
	c.begin(action("a", "echo"))
	c.begin(action("b", "hold"))
	check.Receive(t, h.started)
	ctx, giveUp := context.WithCancel(c.ctx)
	defer giveUp()
	drained := make(chan error, 1)
	go func() { drained <- g.Drain(ctx) }()
	check.Eventually(t, "the drain", func() bool { return g.Ready(ctx) != nil })
	check.Fails(t, c.run(action("c", "hold")), mesh.Unavailable, "shutting down")
	c.send(only("a#input", mesh.TypeText, "still"))
	check.OK(t, c.wait("a"))
	giveUp()
	check.Fails(t, c.wait("b"), mesh.Unavailable, "shut down")
	check.Fails(t, c.ended(), mesh.Unavailable)
	check.Equal(t, check.Receive(t, drained), context.Canceled)
}

func TestIdleAndFrozenClientsAreDropped(t *testing.T) {
	t.Parallel()
	h := newHolder()
	url, g := serve(t, gateway.Config{IdleTimeout: 2 * time.Second}, h.binding())
	check.OK(t, g.Ready(check.Context(t)))
	dial(t, url).begin(action("a", "hold")) // it reads nothing, and so answers no ping
	check.OK(t, dial(t, url).ended())
	check.Receive(t, h.cancelled)
}

func TestOpenCallsAreBounded(t *testing.T) {
	t.Parallel()
	url, _ := serve(t, gateway.Config{MaxRequests: limit.A11Calls + 3})
	first, second := dial(t, url), dial(t, url)
	for i := range limit.A11Calls {
		first.begin(action(fmt.Sprint("a", i), "__ping"))
	}
	check.Fails(t, first.run(action("b", "__ping")), mesh.ResourceExhausted, "the connection has 256 calls open")
	second.begin(action("a", "__ping"))
	check.Fails(t, second.run(action("b", "__ping")), mesh.ResourceExhausted, "the gateway has 259 requests open")
	second.until(func() bool { return second.has("a#__dispatch_status__") })
	second.view = newView(t)
	check.Fails(t, second.run(action("a", "__ping")), mesh.AlreadyExists)
}

func flood(c *client, node string, mebibytes int) {
	data := make([]byte, 1<<20)
	for seq := range uint32(mebibytes) {
		if c.write(&a11wire.Message{Fragments: []a11wire.Fragment{piece(node, seq, mesh.TypeBytes, data)}}) != nil {
			return
		}
	}
	_ = c.write(&a11wire.Message{Fragments: []a11wire.Fragment{a11wire.CloseMarker(node)}})
}

func TestUnreadInputIsBounded(t *testing.T) {
	if t.Parallel(); testing.Short() {
		t.Skip("it sends hundreds of megabytes")
	}
	h := newHolder()
	url, _ := serve(t, gateway.Config{}, append(samples.Bindings(), h.binding())...)
	const size = 2 * limit.A11Input >> 20
	t.Run("a handler that reads slows the client, although no pong can be seen", func(t *testing.T) {
		c := dial(t, url)
		c.begin(action("a", "echo"))
		go flood(c, "a#input", size)
		check.OK(t, c.wait("a"))
		check.Equal(t, len(c.node("a#output").values), size)
	})
	t.Run("one that does not loses its call", func(t *testing.T) {
		c := dial(t, url)
		c.begin(action("a", "hold"))
		flood(c, "a#data", size)
		check.Fails(t, c.wait("a"), mesh.ResourceExhausted, `input "data" is not being read`)
		check.OK(t, c.run(action("b", "upper"), only("b#text", mesh.TypeText, "x")))
	})
}
