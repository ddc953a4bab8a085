package models

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools"
)

const serverKey = "the-key-of-the-model-server"

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = os.Setenv("MODEL_KEY", serverKey)
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

// A reply is the answer of a mock server to one request.
type reply struct {
	http.ResponseWriter
	ctx     context.Context
	request gjson.Result
	mock    *mock
}

func (r reply) event(data string) {
	fmt.Fprintf(r, "data: %s\n\n", data)
	r.ResponseWriter.(http.Flusher).Flush()
}

func (r reply) delta(members string) {
	r.event(`{"choices":[{"index":0,"delta":` + members + `,"logprobs":null,"finish_reason":null}],"usage":null}`)
}

func (r reply) say(pieces ...string) {
	for _, piece := range pieces {
		quoted, _ := json.Marshal(piece)
		r.delta(`{"content":` + string(quoted) + `}`)
	}
}

func (r reply) finish(reason string) {
	r.event(`{"choices":[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]}`)
	r.event(`{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":12}}`)
	r.event("[DONE]")
}

// die cuts the connection, and fails every health check from now on.
func (r reply) die() {
	r.mock.down.Store(true)
	panic(http.ErrAbortHandler)
}

type mock struct {
	url  string
	down atomic.Bool
}

func newMock(t *testing.T, answer func(reply)) *mock {
	m := &mock{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.Header.Get("Authorization") != "Bearer "+serverKey:
			w.WriteHeader(http.StatusUnauthorized)
		case m.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path != "/v1/models":
			answer(reply{w, r.Context(), gjson.ParseBytes(body), m})
		}
	}))
	t.Cleanup(server.Close)
	m.url = server.URL + "/v1"
	return m
}

// manifest returns that of a mock, with more settings of the server and more keys.
func (m *mock) manifest(settings, keys string) string {
	return fmt.Sprintf("openai: {url: %q, model: org/llama-3.1, key_env: MODEL_KEY, %s}\n%s", m.url, settings, keys)
}

// A pool is a mesh with workers of manifests, and a gateway.
type pool struct {
	*meshtest.Mesh
	t      *testing.T
	url    string
	client *http.Client
	header http.Header
}

func newPool(t *testing.T) *pool {
	t.Parallel()
	return &pool{Mesh: meshtest.Start(t, meshtest.Config{Lease: 4 * time.Second}), t: t, header: http.Header{}}
}

func folderOf(t *testing.T, manifests map[string]string) string {
	dir := t.TempDir()
	for name, text := range manifests {
		check.OK(t, os.WriteFile(filepath.Join(dir, name+".tool.yml"), []byte(text), 0o600))
	}
	return dir
}

func (p *pool) add(name, manifest string) *meshtest.Worker {
	set, err := tools.Load(check.Context(p.t), tools.Config{Dirs: []string{folderOf(p.t, map[string]string{name: manifest})}})
	check.OK(p.t, err)
	p.t.Cleanup(func() { _ = set.Close() })
	return p.AddWorker(worker.Config{Health: set.Health}, set.Bindings()...)
}

// open starts the gateway, which then knows the workers so far.
func (p *pool) open(cfg gateway.Config) *pool {
	g, err := gateway.New(check.Context(p.t), p.Connect(), cfg)
	check.OK(p.t, err)
	server := httptest.NewServer(g)
	p.t.Cleanup(server.Close)
	p.t.Cleanup(func() { _ = g.Close() })
	p.url, p.client = server.URL+"/v1", server.Client()
	return p
}

// serve returns a pool of one mock, which is the model "llama".
func serve(t *testing.T, answer func(reply)) *pool {
	p := newPool(t)
	p.add("llama", newMock(t, answer).manifest("", ""))
	return p.open(gateway.Config{})
}

// A response is one of the gateway's, whose body has not been read.
type response struct {
	t      *testing.T
	status int
	header http.Header
	body   *bufio.Reader
	close  func() error
}

func (p *pool) send(route, body string) response {
	p.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(check.Context(p.t), method, p.url+path, strings.NewReader(body))
	check.OK(p.t, err)
	request.Header = p.header.Clone()
	got, err := p.client.Do(request)
	check.OK(p.t, err)
	p.t.Cleanup(func() { _ = got.Body.Close() })
	return response{p.t, got.StatusCode, got.Header, bufio.NewReader(got.Body), got.Body.Close}
}

// ask sends a chat request to "llama". more is further members, each after a comma.
func (p *pool) ask(question, more string) response {
	p.t.Helper()
	return p.send("POST /chat/completions", fmt.Sprintf(`{"model":"llama","messages":[{"role":"user","content":%q}]%s}`, question, more))
}

// is reads the rest of the body, and checks it and the status.
func (r response) is(status int, parts ...string) string {
	r.t.Helper()
	body, err := io.ReadAll(r.body)
	check.OK(r.t, err)
	check.True(r.t, r.status == status, "got the status %d, want %d: %s", r.status, status, body)
	check.Contains(r.t, string(body), parts...)
	return string(body)
}

// await reads a stream up to the line that has part.
func (r response) await(part string) (read string) {
	r.t.Helper()
	for !strings.Contains(read, part) {
		line, err := r.body.ReadString('\n')
		read += line
		check.True(r.t, err == nil, "the stream has ended without %s: %s", part, read)
	}
	return read
}

// joined returns one member of all the deltas of a stream.
func joined(stream, member string) (text string) {
	for line := range strings.Lines(stream) {
		text += gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta."+member).Str
	}
	return text
}

const streamed = `,"stream":true,"stream_options":{"include_usage":true}`
