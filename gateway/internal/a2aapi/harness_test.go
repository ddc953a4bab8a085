package a2aapi_test

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/worker"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type none = struct{}

var grantKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func signedGrant(t *testing.T, patterns ...string) string {
	signed, err := agent.Grant{Agent: "clerk", Bucket: "office", Access: agent.Access{Read: patterns}}.Sign(grantKey)
	check.OK(t, err)
	return signed
}

// A fixture is a mesh with the samples, an action that a test steers, and an agent.
type fixture struct {
	*meshtest.Mesh
	t *testing.T
	// steps are the words that relay says. It ends at an empty one.
	steps     chan string
	cancelled chan none
}

type relayIn struct {
	Words mesh.Writer[string] `json:"words"`
}

func (f *fixture) relay(ctx context.Context, in relayIn) (count int, _ error) {
	for ; ; count++ {
		select {
		case word := <-f.steps:
			if word == "" {
				return count, nil
			}
			if err := in.Words.Put(ctx, word); err != nil {
				return 0, err
			}
		case <-ctx.Done():
			f.cancelled <- none{}
			return 0, ctx.Err()
		}
	}
}

type fetchIn struct {
	Paths mesh.Reader[string] `json:"paths"`
	Files mesh.Writer[string] `json:"files"`
	agent.Asking
}

// fetch gives the content of each file, or the code of why it cannot.
func fetch(ctx context.Context, call *agent.Call[none, none], in fetchIn) (none, error) {
	for path, err := range in.Paths.All(ctx) {
		var content []byte
		if err == nil {
			err = call.Workspace.Ask(ctx, "to read "+path, agent.Access{Read: []string{path}})
		}
		if err == nil {
			content, err = call.Workspace.ReadFile(ctx, path)
		}
		if err != nil {
			content = []byte(mesh.CodeOf(err).String())
		}
		if err := in.Files.Put(ctx, string(content)); err != nil {
			return none{}, err
		}
	}
	return none{}, nil
}

func (f *fixture) clerk(name string, patience time.Duration) *agent.Agent[none, none] {
	files := f.Connect().Objects()
	for _, path := range []string{"a", "b"} {
		check.OK(f.t, files.Put(check.Context(f.t), "office", path, strings.NewReader("file "+path)))
	}
	clerk, err := agent.New(agent.Spec[none, none]{
		Name: name, Version: "1.2.0", Description: "Finds files.", ToolsUsed: []string{"grep"}, Egress: []string{"example.com"},
		Workspace: &agent.WorkspaceConfig{Store: files, Keys: []ed25519.PublicKey{grantKey.Public().(ed25519.PublicKey)}, AnswerTimeout: patience},
	})
	check.OK(f.t, err)
	return clerk
}

func newFixture(t *testing.T, more ...mesh.Binding) *fixture {
	f := &fixture{Mesh: meshtest.Start(t, meshtest.Config{}), t: t, steps: make(chan string, 16), cancelled: make(chan none, 16)}
	f.AddWorker(worker.Config{}, slices.Concat(samples.Bindings(), more, []mesh.Binding{
		mesh.Func("relay", f.relay),
		mesh.Func("hidden", f.relay, mesh.InternalOnly()),
		mesh.Func("report", func(ctx context.Context, _ none) (none, error) {
			mesh.ReportProgress(ctx, mesh.Progress{Message: "half way", Done: 1, Total: 2})
			return none{}, mesh.Errorf(mesh.FailedPrecondition, "out of paper")
		}),
		agent.Tool(f.clerk("clerk", 0), mesh.Define[fetchIn, none]("fetch"), fetch),
	})...)
	return f
}

// A client talks to one replica of the gateway.
type client struct {
	t       *testing.T
	gateway *gateway.Gateway
	url     string
	header  []string
}

func (f *fixture) replica(cfg gateway.Config) client {
	g, err := gateway.New(check.Context(f.t), f.Connect(), cfg)
	check.OK(f.t, err)
	server := httptest.NewServer(g)
	f.t.Cleanup(server.Close)
	f.t.Cleanup(func() { _ = g.Close() })
	return client{t: f.t, gateway: g, url: server.URL, header: []string{"A2A-Version", "1.0"}}
}

func (c client) with(header ...string) client {
	c.header = slices.Concat(c.header, header)
	return c
}

func (c client) at(path string) client {
	c.url += path
	return c
}

func (c client) open(method, path, body string) *http.Response {
	request, err := http.NewRequestWithContext(check.Context(c.t), method, c.url+path, strings.NewReader(body))
	check.OK(c.t, err)
	for pair := range slices.Chunk(c.header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	check.OK(c.t, err)
	return response
}

// An answer is JSON that a test looks into.
type answer struct {
	gjson.Result
	t *testing.T
}

// has checks paths and the JSON at each, in turn.
func (a answer) has(pathsAndValues ...string) answer {
	a.t.Helper()
	for pair := range slices.Chunk(pathsAndValues, 2) {
		check.True(a.t, a.Get(pair[0]).Raw == pair[1], "%s is %.300s, want %s, in %.2000s", pair[0], a.Get(pair[0]).Raw, pair[1], a.Raw)
	}
	return a
}

func (a answer) fails(code int, part string) {
	a.t.Helper()
	check.Contains(a.t, a.has("error.code", fmt.Sprint(code)).Get("error.message").Str, part)
}

func (c client) do(method, path, body string) (answer, int) {
	response := c.open(method, path, body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check.OK(c.t, err)
	return answer{gjson.ParseBytes(text), c.t}, response.StatusCode
}

func (c client) card() (answer, int) { return c.do(http.MethodGet, "/.well-known/agent-card.json", "") }

func envelope(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

func (c client) call(method, params string) answer {
	a, _ := c.do(http.MethodPost, "/a2a", envelope(method, params))
	return a
}

// stream returns what reads the next event, which is empty after the last.
func (c client) stream(method, params string) (next func() answer, leave func()) {
	response := c.open(http.MethodPost, "/a2a", envelope(method, params))
	leave = func() { _ = response.Body.Close() }
	c.t.Cleanup(leave)
	lines := bufio.NewScanner(response.Body)
	return func() answer {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return answer{gjson.Parse(data), c.t}
			}
		}
		check.OK(c.t, lines.Err())
		return answer{t: c.t}
	}, leave
}

// message returns the parameters of a send. more are further fields of the message.
func message(skill, parts string, more ...string) string {
	if skill != "" {
		more = append(more, fmt.Sprintf(`"metadata":{"skill":%q}`, skill))
	}
	return `{"message":{` + strings.Join(append(more, `"messageId":"m","role":"ROLE_USER","parts":[`+parts+`]`), ",") + `}}`
}

func (c client) send(skill, parts string, more ...string) answer {
	return c.call("SendMessage", message(skill, parts, more...))
}

// start returns the parameters that name the new task.
func (c client) start(skill, parts string, more ...string) string {
	started := c.call("SendMessage", `{"configuration":{"returnImmediately":true},`+message(skill, parts, more...)[1:])
	return named(started.has(state, `"TASK_STATE_SUBMITTED"`))
}

func named(first answer) string { return `{"id":` + first.Get("result.task.id").Raw + `}` }

// The paths that tests look at most.
const (
	state      = "result.task.status.state"
	newState   = "result.statusUpdate.status.state"
	firstParts = "result.task.artifacts.0.parts"
	newText    = "result.artifactUpdate.artifact.parts.0.text"
)
