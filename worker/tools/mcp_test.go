package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// outputsOf calls an action, and returns its values as "PORT TYPE DATA", one on each line.
func outputsOf(t *testing.T, ex mesh.Executor, name string, inputs ...string) (values string, _ error) {
	action, err := start(check.Context(t), ex, name, inputs)
	if err != nil {
		return "", err
	}
	status := action.Wait(check.Context(t))
	for _, port := range action.Schema().Outputs {
		for chunk, err := range action.Output(port.Name).All(t.Context()) {
			if err == nil {
				values += fmt.Sprintf("%s %s %s\n", port.Name, chunk.Type, chunk.Data)
			}
		}
	}
	return values, status
}

func gives(t *testing.T, ex mesh.Executor, name string, inputs []string, parts ...string) string {
	t.Helper()
	values, err := outputsOf(t, ex, name, inputs...)
	check.OK(t, err)
	check.Contains(t, values, parts...)
	return values
}

func TestTheReferenceMCPServer(t *testing.T) {
	node, clients := check.NodeClients(t)
	server := check.Program(t, filepath.Join(clients, "node_modules", ".bin", "mcp-server-everything"))
	t.Setenv("GIVEN", "to the server")
	t.Setenv("MODEL_KEY", "not for the server")
	dir := files{"all.tool.yml": fmt.Sprintf(`mcp: {command: [sh, -c, 'echo $$ >pid; exec "$@"', sh, %q, %q], pass_env: [GIVEN], env: {SET: here}}`, node, server)}.writeTo(t, t.TempDir())
	_, registry := load(t, tools.Config{Dirs: []string{dir}})

	sum, err := registry.Schema(t.Context(), "get-sum")
	check.OK(t, err)
	check.True(t, sum.ReadOnly && sum.Idempotent && sum.Title != "" && sum.Inputs[0].Required && sum.Inputs[0].Description != "", "%+v", sum)
	gives(t, registry, "get-sum", []string{"a=1", "b=2"}, "text text/plain The sum of 1 and 2 is 3.")
	_, err = outputsOf(t, registry, "get-sum", `a="one"`, "b=2")
	check.Fails(t, err, mesh.InvalidArgument)
	gives(t, registry, "get-structured-content", []string{`location="Chicago"`}, `result application/json {"conditions":`)
	gives(t, registry, "get-tiny-image", nil, "images image/png \x89PNG")
	gives(t, registry, "get-resource-links", []string{"count=2"}, "resources application/json", `"resource_link"`)
	environment := gives(t, registry, "get-env", nil, "to the server", `"SET": "here"`)
	check.True(t, !strings.Contains(environment, "MODEL_KEY"), "the server has the worker's keys")

	reports := make(chan mesh.Progress, 1000)
	long, err := start(check.Context(t), registry, "trigger-long-running-operation", []string{"duration=100", "steps=1000"},
		mesh.WithProgress(func(report mesh.Progress) { reports <- report }))
	check.OK(t, err)
	check.Equal(t, check.Receive(t, reports).Total, 1000)
	gives(t, registry, "echo", []string{"message=meanwhile"}, "Echo: meanwhile")

	text, err := os.ReadFile(filepath.Join(dir, "pid"))
	check.OK(t, err)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	process, err := os.FindProcess(pid)
	check.OK(t, err)
	check.OK(t, process.Kill())
	check.Fails(t, long.Wait(check.Context(t)), mesh.Unavailable, "the MCP server all has not answered", "Starting default")
	gives(t, registry, "echo", []string{"message=again"}, "Echo: again")
}

// An mcpMock is an MCP server over HTTP that lists two tools on a page.
type mcpMock struct {
	*mcp.Server
	handler atomic.Pointer[mcp.StreamableHTTPHandler]
	http    *httptest.Server
}

const mcpKey = "the-key-of-the-mcp-server"

func newMCPMock(t *testing.T, stateless bool) *mcpMock {
	t.Setenv("MCP_KEY", mcpKey)
	m := &mcpMock{Server: mcp.NewServer(&mcp.Implementation{Name: "mock"}, &mcp.ServerOptions{PageSize: 2})}
	m.forget(stateless)
	m.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+mcpKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		m.handler.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		for session := range m.Sessions() {
			_ = session.Close()
		}
		m.http.Close()
	})
	return m
}

// forget loses the sessions, as a restart does.
func (m *mcpMock) forget(stateless bool) {
	options := &mcp.StreamableHTTPOptions{Stateless: stateless, PropagateRequestCancellation: true}
	m.handler.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return m.Server }, options))
}

// addEcho adds a tool that answers with its arguments.
func (m *mcpMock) addEcho(name, schema string) {
	m.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: r.Params.Arguments}, nil
	})
}

func (m *mcpMock) load(t *testing.T) (*tools.Set, *mesh.Registry) {
	return load(t, tools.Config{Dirs: []string{files{
		"mock.tool.yml": fmt.Sprintf("mcp: {url: %q, key_env: MCP_KEY}\nprefix: m_", m.http.URL), "m_taken.yml": "command: [echo]",
	}.writeTo(t, t.TempDir())}})
}

const noArguments = `{"type":"object"}`

func TestMCPSchemasBecomePorts(t *testing.T) {
	m := newMCPMock(t, false)
	m.addEcho("files.read", `{"type":"object","properties":{"path":{"type":"string"},"size":{"type":"integer"}},"required":["path"]}`)
	m.addEcho("defined", `{"type":"object","properties":{"at":{"$ref":"#/$defs/point"}},"$defs":{"point":{"type":"array"}}}`)
	m.addEcho("namesake", `{"type":"object","properties":{"text":{"type":"string"},"result":{"type":"integer"}}}`)
	m.addEcho("odd", `{"type":"object","properties":{"$filter":{"type":"string"}}}`)
	m.addEcho("open", `{"type":"object","additionalProperties":{"type":"integer"}}`)
	m.addEcho("unchecked", `{"type":"object","properties":{"x":{"$ref":"#/nowhere"}}}`)
	_, registry := m.load(t)
	gives(t, registry, "m_files_read", []string{`path="a"`, "size=9007199254740993"}, `{"path":"\"a\"","size":9007199254740993}`)
	gives(t, registry, "m_defined", []string{"at=[1]"}, `{"at":[1]}`)
	_, err := outputsOf(t, registry, "m_defined", "at=1")
	check.Fails(t, err, mesh.InvalidArgument, "array")
	gives(t, registry, "m_namesake", []string{"text=a", "result=1"}, `{"result":1,"text":"a"}`)
	gives(t, registry, "m_odd", []string{`arguments={"$filter":"x"}`}, `{"$filter":"x"}`)
	gives(t, registry, "m_open", []string{`arguments={"any":1}`}, `{"any":1}`)
	gives(t, registry, "m_unchecked", []string{"x=1"}, `{"x":1}`)
}

func TestAnMCPServerOverHTTP(t *testing.T) {
	for name, stateless := range map[string]bool{"with sessions": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			m := newMCPMock(t, stateless)
			began, cancelled := make(chan struct{}), make(chan struct{})
			mcp.AddTool(m.Server, &mcp.Tool{Name: "wait"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
				close(began)
				<-ctx.Done()
				close(cancelled)
				return nil, nil, ctx.Err()
			})
			mcp.AddTool(m.Server, &mcp.Tool{Name: "fail"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return nil, nil, errors.New("no luck with " + mcpKey)
			})
			m.addEcho("old", noArguments)
			set, registry := m.load(t)
			set.Follow(registry)

			_, err := outputsOf(t, registry, "m_fail")
			check.Fails(t, err, mesh.Unknown, "no luck with [key]")
			waiting, err := start(check.Context(t), registry, "m_wait", nil)
			check.OK(t, err)
			check.Receive(t, began)
			waiting.Cancel()
			check.Receive(t, cancelled)

			m.addEcho("taken", noArguments)
			m.addEcho("new", noArguments)
			m.RemoveTools("old")
			check.Eventually(t, "the list has changed", func() bool {
				return slices.Equal(registry.Names(), []string{"m_fail", "m_new", "m_taken", "m_wait"})
			})
			gives(t, registry, "m_taken", nil, "stdout")

			m.forget(stateless)
			gives(t, registry, "m_new", nil, "result")
			_ = m.http.Listener.Close()
			m.http.CloseClientConnections()
			_, err = outputsOf(t, registry, "m_new")
			check.Fails(t, err, mesh.Unavailable)
		})
	}
}

func TestAnMCPAnswerInPlainJSONIsBounded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(make([]byte, limit.Value+1))
	}))
	defer server.Close()
	dir := files{"huge.tool.yml": fmt.Sprintf("mcp: {url: %q}", server.URL)}.writeTo(t, t.TempDir())
	_, err := tools.Load(check.Context(t), tools.Config{Dirs: []string{dir}})
	check.Contains(t, fmt.Sprint(err), "over the limit of 64 MiB")
}
