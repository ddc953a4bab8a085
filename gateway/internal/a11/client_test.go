package a11_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type none = struct{}

// serve returns the address of the door of a new mesh.
func serve(t *testing.T, cfg gateway.Config, bindings ...mesh.Binding) (string, *gateway.Gateway) {
	return serveOn(t, meshtest.New(t, bindings...), cfg)
}

func serveOn(t *testing.T, m *meshtest.Mesh, cfg gateway.Config) (string, *gateway.Gateway) {
	g, err := gateway.New(check.Context(t), m.Connect(), cfg)
	check.OK(t, err)
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = g.Close() })
	return server.URL + "/a11", g
}

// A node is what a client has had of one stream.
type node struct {
	a11wire.Node
	values []a11wire.Chunk
	// finalValue says that the last value was the final fragment.
	finalValue bool
}

func (n *node) texts() (texts []string) {
	for _, value := range n.values {
		texts = append(texts, string(value.Data))
	}
	return texts
}

// A view is what one side of a connection has received. It is as strict as A11's
// own client: whatever would abort that fails the test.
type view struct {
	t                   *testing.T
	packets             a11wire.Assembler
	nodes               map[string]*node
	statuses            map[string]error // by node
	trailers            map[string]string
	actions             []a11wire.Action
	messages, fragments int
}

func newView(t *testing.T) *view {
	return &view{t: t, nodes: map[string]*node{}, statuses: map[string]error{}}
}

func (v *view) node(id string) *node {
	if v.nodes[id] == nil {
		v.nodes[id] = &node{}
	}
	return v.nodes[id]
}

func (v *view) has(statusNode string) bool {
	_, has := v.statuses[statusNode]
	return has
}

func (v *view) add(packet []byte) {
	data, err := v.packets.Add(packet)
	if check.OK(v.t, err); data == nil {
		return
	}
	m, err := a11wire.Decode(data)
	check.OK(v.t, err)
	check.True(v.t, v.trailers == nil, "a message follows the last")
	if v.messages++; m.Terminal() {
		v.trailers = m.Headers
	}
	v.actions = append(v.actions, m.Actions...)
	for _, f := range m.Fragments {
		v.fragments++
		v.apply(&f)
	}
}

func (v *view) apply(f *a11wire.Fragment) {
	call, port, _ := strings.Cut(f.Node, "#")
	isStatus := strings.HasSuffix(port, "_status__")
	if isStatus && f.Chunk.Kind() == a11wire.Marker {
		return
	}
	check.True(v.t, !v.has(call+"#__status__") && !v.has(f.Node), "%s follows a status", f.Node)
	if isStatus {
		v.statuses[f.Node] = statusIn(v.t, string(f.Chunk.Data))
		return
	}
	check.True(v.t, f.Chunk.Type != "", "a chunk of %s has no media type", f.Node)
	n := v.node(f.Node)
	values, err := n.Add(f)
	check.OK(v.t, err)
	n.values, n.finalValue = append(n.values, values...), n.finalValue || len(values) > 0 && !f.Continued
}

func statusIn(t *testing.T, record string) error {
	status, err := a11wire.DecodeStatus([]byte(record))
	if check.OK(t, err); status == nil {
		return nil
	}
	return status
}

type client struct {
	*view
	ctx    context.Context
	socket *websocket.Conn
	sent   uint64
	// longestRun is the most messages that have come with no ping between.
	longestRun, pinged int
	// mostFragments is the same for fragments.
	mostFragments, pingedFragments int
}

// handshake returns the HTTP status, and the client if that is 101.
func handshake(t *testing.T, url string, header ...string) (*client, int) {
	c := &client{view: newView(t), ctx: check.Context(t)}
	options := &websocket.DialOptions{HTTPHeader: http.Header{}, OnPingReceived: func(context.Context, []byte) bool {
		c.pinged, c.pingedFragments = c.messages, c.fragments
		return true
	}}
	for pair := range slices.Chunk(header, 2) {
		options.HTTPHeader.Set(pair[0], pair[1])
	}
	socket, response, err := websocket.Dial(c.ctx, url, options) //nolint:bodyclose // the library does
	check.True(t, response != nil, "%v", err)
	if c.socket = socket; err == nil {
		socket.SetReadLimit(a11wire.MaxPacket)
		t.Cleanup(func() { _ = socket.CloseNow() })
	}
	return c, response.StatusCode
}

func dial(t *testing.T, url string, header ...string) *client {
	c, status := handshake(t, url, header...)
	check.Equal(t, status, http.StatusSwitchingProtocols)
	return c
}

func (c *client) write(m *a11wire.Message) error {
	c.sent++
	for packet := range a11wire.Packets(m.Encode(), c.sent) {
		if err := c.socket.Write(c.ctx, websocket.MessageBinary, packet); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) send(fragments ...a11wire.Fragment) {
	check.OK(c.t, c.write(&a11wire.Message{Fragments: fragments}))
}

func (c *client) begin(action a11wire.Action, fragments ...a11wire.Fragment) {
	check.OK(c.t, c.write(&a11wire.Message{Actions: []a11wire.Action{action}, Fragments: fragments}))
}

func (c *client) halfClose() {
	check.OK(c.t, c.write(&a11wire.Message{Headers: map[string]string{"x-a11-session-status": string(a11wire.EncodeStatus(nil))}}))
}

func (c *client) until(done func() bool) {
	for c.t.Helper(); !done(); {
		_, packet, err := c.socket.Read(c.ctx)
		check.OK(c.t, err)
		c.add(packet)
		c.longestRun = max(c.longestRun, c.messages-c.pinged)
		c.mostFragments = max(c.mostFragments, c.fragments-c.pingedFragments)
	}
}

// wait returns the status of a call.
func (c *client) wait(id string) error {
	c.t.Helper()
	c.until(func() bool { return c.has(id + "#__status__") })
	return c.statuses[id+"#__status__"]
}

// ended returns the status of the session, once the socket has closed in good order.
func (c *client) ended() error {
	c.t.Helper()
	c.until(func() bool { return c.trailers != nil })
	_, _, err := c.socket.Read(c.ctx)
	check.Equal(c.t, websocket.CloseStatus(err), websocket.StatusNormalClosure)
	status := statusIn(c.t, c.trailers["x-a11-session-status"])
	if abort, aborts := c.trailers["x-a11-abort-status"]; aborts || status != nil {
		check.Equal(c.t, statusIn(c.t, abort).Error(), "ABORTED: Session has aborted its streams")
	}
	return status
}

// run makes a call, and returns its status.
func (c *client) run(action a11wire.Action, fragments ...a11wire.Fragment) error {
	c.t.Helper()
	c.begin(action, fragments...)
	return c.wait(action.ID)
}

// action is a call that lists no ports, with headers as names and values.
func action(id, name string, header ...string) a11wire.Action {
	a := a11wire.Action{ID: id, Name: name, Headers: map[string]string{}}
	for pair := range slices.Chunk(header, 2) {
		a.Headers[pair[0]] = pair[1]
	}
	return a
}

func piece(node string, seq uint32, mediaType string, data []byte) a11wire.Fragment {
	return a11wire.Fragment{Node: node, Seq: &seq, Continued: true, Chunk: a11wire.Chunk{Type: mediaType, Data: data}}
}

func text(node string, seq uint32, value string) a11wire.Fragment {
	return piece(node, seq, mesh.TypeText, []byte(value))
}

func only(node, mediaType, value string) a11wire.Fragment {
	f := piece(node, 0, mediaType, []byte(value))
	f.Continued = false
	return f
}
