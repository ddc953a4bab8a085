package gateway_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type none = struct{}

// A site is a gateway on loopback, as one client sees it.
type site struct {
	t         *testing.T
	mesh      *meshtest.Mesh
	gateway   *gateway.Gateway
	url       string
	transport http.RoundTripper
	header    http.Header
}

// open starts a gateway on a new mesh, which has the samples and bindings.
func open(t *testing.T, cfg gateway.Config, bindings ...mesh.Binding) *site {
	t.Helper()
	t.Parallel()
	return join(t, meshtest.New(t, append(samples.Bindings(), bindings...)...), cfg)
}

// join starts one more gateway on m.
func join(t *testing.T, m *meshtest.Mesh, cfg gateway.Config) *site {
	t.Helper()
	g, err := gateway.New(check.Context(t), m.Connect(), cfg)
	check.OK(t, err)
	s := (&site{t: t, mesh: m, gateway: g, header: http.Header{}}).behind(httptest.NewServer(g))
	t.Cleanup(func() { _ = g.Close() })
	return s
}

// behind returns the site for a client of server, which closes with the test.
func (s *site) behind(server *httptest.Server) *site {
	s.t.Cleanup(server.Close)
	other := *s
	other.url, other.transport = server.URL, server.Client().Transport
	return &other
}

// with returns the site for a client that also sends a header.
func (s *site) with(name, value string) *site {
	other := *s
	other.header = s.header.Clone()
	other.header.Set(name, value)
	return &other
}

func (s *site) as(credential string) *site { return s.with("Authorization", "Bearer "+credential) }

// RoundTrip adds the client's headers.
func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range s.header {
		r.Header[name] = values
	}
	if host := s.header.Get("Host"); host != "" {
		r.Host = host
	}
	return s.transport.RoundTrip(r)
}

// send takes a route such as "GET /actions".
func (s *site) send(ctx context.Context, route string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	if err != nil {
		return nil, err
	}
	return s.RoundTrip(r)
}

// begin returns an answer whose body has not been read.
func (s *site) begin(route string, body io.Reader) (int, http.Header, io.ReadCloser) {
	s.t.Helper()
	response, err := s.send(check.Context(s.t), route, body)
	check.OK(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, response.Header, response.Body
}

// background sends a request whose answer does not matter, and returns what hangs up.
func (s *site) background(route, body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(check.Context(s.t))
	go func() {
		if response, err := s.send(ctx, route, strings.NewReader(body)); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}()
	return cancel
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (s *site) do(route, body string) answer {
	s.t.Helper()
	return s.upload(route, strings.NewReader(body))
}

func (s *site) upload(route string, body io.Reader) answer {
	s.t.Helper()
	status, header, from := s.begin(route, body)
	text, err := io.ReadAll(from)
	check.OK(s.t, err)
	return answer{s.t, status, header, string(text)}
}

// is ends the test unless the answer has the status, and every part in its body,
// where \" counts as ".
func (a answer) is(status int, parts ...string) answer {
	a.t.Helper()
	check.True(a.t, a.status == status, "got the status %d, want %d: %.2000s", a.status, status, a.body)
	check.Contains(a.t, strings.ReplaceAll(a.body, `\"`, `"`), parts...)
	return a
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check.OK(t, json.Unmarshal([]byte(text), &value))
	return value
}

func jsonOf(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	check.OK(t, err)
	return string(text)
}

// result returns the JSON of a call that has succeeded.
func (a answer) result() string {
	a.t.Helper()
	return string(decode[struct{ Result json.RawMessage }](a.t, a.is(http.StatusOK).body).Result)
}

func (s *site) invoke(name, arguments string) answer {
	s.t.Helper()
	return s.do("POST /invoke/"+name, `{"arguments":`+arguments+`}`)
}

func (s *site) submit(name, arguments string) (id string) {
	s.t.Helper()
	return decode[struct{ ID string }](s.t, s.do("POST /submit/"+name, `{"arguments":`+arguments+`}`).is(http.StatusAccepted).body).ID
}

// A stream reads server-sent events.
type stream struct {
	t      *testing.T
	body   io.ReadCloser
	lines  *bufio.Reader
	lastID string
}

func (s *site) events(route, body string) *stream {
	s.t.Helper()
	status, header, from := s.with("Accept", "application/json, text/event-stream").begin(route, strings.NewReader(body))
	check.Equal(s.t, status, http.StatusOK)
	check.Equal(s.t, header.Get("Content-Type"), "text/event-stream")
	return &stream{t: s.t, body: from, lines: bufio.NewReader(from)}
}

// next returns the data of the next event, or "" at the end.
func (s *stream) next() string {
	s.t.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		if err == io.EOF {
			return ""
		}
		check.OK(s.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "id":
			s.lastID = value
		case "data":
			return value
		}
	}
}

// until skips to the event that has part.
func (s *stream) until(part string) string {
	s.t.Helper()
	for {
		event := s.next()
		if check.True(s.t, event != "", "the stream ended with no %s", part); strings.Contains(event, part) {
			return event
		}
	}
}

func (s *stream) rest() (events []string) {
	s.t.Helper()
	for event := s.next(); event != ""; event = s.next() {
		events = append(events, event)
	}
	return events
}

// A gate is an action that writes 1, waits to be released, and writes 2.
type gate struct{ entered, cancelled, release chan none }

type gateIn struct {
	Steps mesh.Writer[int] `json:"steps"`
}

func newGate() *gate { return &gate{make(chan none, 16), make(chan none, 16), make(chan none, 16)} }

func (g *gate) bind(opts ...mesh.Option) mesh.Binding {
	return mesh.Func("gate", func(ctx context.Context, in gateIn) (string, error) {
		_ = in.Steps.Put(ctx, 1) // it fails only with ctx
		g.entered <- none{}
		select {
		case <-g.release:
			return "through", in.Steps.Put(ctx, 2)
		case <-ctx.Done():
			g.cancelled <- none{}
			return "", ctx.Err()
		}
	}, opts...)
}

type lines struct {
	Lines mesh.Writer[string] `json:"lines"`
}

// breaks writes a line, and then fails.
var breaks = mesh.Func("breaks", func(ctx context.Context, in lines) (none, error) {
	if err := in.Lines.Put(ctx, "first"); err != nil {
		return none{}, err
	}
	return none{}, mesh.Errorf(mesh.DataLoss, "the disk\r\nis gone")
})

// seesHeaders returns the headers of its call. It declares two.
var seesHeaders = mesh.Func("headers", func(ctx context.Context, _ none) (map[string]string, error) {
	return mesh.FromContext(ctx).Headers(), nil
}, mesh.WithJSONField("output", "$"), mesh.WithDeclaredHeader(mesh.Header{Name: "x-tenant"}), mesh.WithDeclaredHeader(mesh.Header{Name: "x-locale"}))

func constant(name, value string, opts ...mesh.Option) mesh.Binding {
	return mesh.Func(name, func(context.Context, none) (string, error) { return value, nil }, opts...)
}
