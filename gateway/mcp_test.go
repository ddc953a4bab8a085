package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	currentRevision  = "2026-07-28"
	previousRevision = "2025-11-25"
	png              = "\x89PNG\r\n\x1a\n"
	wav              = "RIFF\x00\x00\x00\x00WAVE"
)

// A model is the SDK's client.
type model struct {
	*mcp.ClientSession
	t        *testing.T
	changed  chan none
	progress chan *mcp.ProgressNotificationParams
}

func connect(t *testing.T, transport mcp.Transport, revision string) *model {
	t.Helper()
	m := &model{t: t, changed: make(chan none, 16), progress: make(chan *mcp.ProgressNotificationParams, 16)}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { m.changed <- none{} },
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { m.progress <- r.Params },
	})
	var err error
	m.ClientSession, err = client.Connect(check.Context(t), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	check.OK(t, err)
	t.Cleanup(func() { _ = m.Close() })
	check.Equal(t, m.InitializeResult().ProtocolVersion, revision)
	return m
}

func (s *site) overHTTP(query string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: s.url + "/mcp" + query, HTTPClient: &http.Client{Transport: s}, MaxRetries: -1}
}

func (s *site) overStdio(cfg gateway.MCPConfig) mcp.Transport {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	conn, served := s.mesh.Connect(), make(chan error)
	go func() {
		err := gateway.ServeMCP(check.Context(s.t), conn, in, out, cfg)
		_, _ = in.Close(), out.Close()
		served <- err
	}()
	s.t.Cleanup(func() { check.OK(s.t, check.Receive(s.t, served)) })
	return &mcp.IOTransport{Reader: replies, Writer: requests}
}

func (s *site) model(query string) *model {
	s.t.Helper()
	return connect(s.t, s.overHTTP(query), currentRevision)
}

// eachModel runs test with a client of each revision on each transport.
func (s *site) eachModel(test func(t *testing.T, m *model)) {
	for _, revision := range []string{currentRevision, previousRevision} {
		for _, transport := range []string{"http", "stdio"} {
			s.t.Run(transport+" "+revision, func(t *testing.T) {
				inner := *s
				if inner.t = t; transport == "http" {
					test(t, connect(t, inner.overHTTP(""), revision))
				} else {
					test(t, connect(t, inner.overStdio(gateway.MCPConfig{}), revision))
				}
			})
		}
	}
}

func (m *model) tools() map[string]*mcp.Tool {
	m.t.Helper()
	tools := map[string]*mcp.Tool{}
	for tool, err := range m.Tools(check.Context(m.t), nil) {
		check.OK(m.t, err)
		tools[tool.Name] = tool
	}
	return tools
}

func (m *model) toolNames() (names []string) {
	for name := range m.tools() {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (m *model) try(name, arguments string, meta mcp.Meta) (*mcp.CallToolResult, error) {
	return m.CallTool(check.Context(m.t), &mcp.CallToolParams{Name: name, Arguments: decode[any](m.t, arguments), Meta: meta})
}

func (m *model) call(name, arguments string) *mcp.CallToolResult {
	m.t.Helper()
	result, err := m.try(name, arguments, nil)
	check.OK(m.t, err)
	return result
}

// structured returns the structured content of a call that succeeds.
func (m *model) structured(name, arguments string) string {
	m.t.Helper()
	result := m.call(name, arguments)
	check.True(m.t, !result.IsError, "%s fails: %s", name, jsonOf(m.t, result))
	return jsonOf(m.t, result.StructuredContent)
}

// failure returns the text of a call that fails.
func (m *model) failure(name, arguments string) string {
	m.t.Helper()
	result := m.call(name, arguments)
	check.True(m.t, result.IsError && result.StructuredContent == nil, "%s does not fail: %s", name, jsonOf(m.t, result))
	return result.Content[0].(*mcp.TextContent).Text
}

func (m *model) lacks(name string, meta mcp.Meta) {
	m.t.Helper()
	_, err := m.try(name, "{}", meta)
	var refusal *jsonrpc.Error
	check.True(m.t, errors.As(err, &refusal) && refusal.Code == jsonrpc.CodeInvalidParams, "calling %s gives %v", name, err)
}

func TestActionsAreTools(t *testing.T) {
	wipe := constant("wipe", "done", mesh.WithTitle("Wipe"), mesh.Destructive(true), mesh.OpenWorld(false), mesh.WithJSONField("output", "$"))
	s := open(t, gateway.Config{}, search, breaks, wipe, constant("hidden", "", mesh.InternalOnly()))
	s.eachModel(func(t *testing.T, m *model) {
		tools := m.tools()
		check.Golden(t, "testdata/mcp-tools.jsonl", jsonOf(t, tools["find"])+"\n"+jsonOf(t, tools["wipe"])+"\n")
		check.Equal(t, m.toolNames(), []string{"breaks", "echo", "find", "sha256", "sleep", "tick", "upper", "wipe", "wordcount"})
		check.Equal(t, m.structured("find", `{"query":"q"}`), `{"found":["q","10","filled"]}`)
		check.Equal(t, jsonOf(t, m.call("tick", `{"count":2,"every":"0s"}`).Content), `[{"type":"text","text":"{\"ticks\":[1,2]}"}]`)
		check.Equal(t, m.structured("wipe", `{}`), `{"result":"done"}`)
		check.Equal(t, jsonOf(t, m.call("wipe", `{}`).Content), `[{"type":"text","text":"done"}]`)
		check.Contains(t, m.failure("find", `{"query":"q","secret":""}`), "INVALID_ARGUMENT: ", `no input "secret"`)
		check.Contains(t, m.failure("breaks", `{}`), "DATA_LOSS: the disk")
		check.Contains(t, jsonOf(t, m.call("find", `{}`).Meta["actionmesh/error"]), `"not_started":true`)
		m.lacks("hidden", nil)
		m.lacks("search", nil)
	})
}

func TestAWholeResultIsWrappedUnlessItIsAnObject(t *testing.T) {
	type out struct {
		Page  page  `json:"page"`
		Maybe *page `json:"maybe"`
	}
	whole := func(port string) mesh.Binding {
		return mesh.Func(port, func(context.Context, none) (out, error) { return out{Page: page{Size: 1}}, nil }, mesh.WithJSONField(port, "$"))
	}
	m := open(t, gateway.Config{}, whole("page"), whole("maybe")).model("")
	check.Equal(t, m.structured("page", "{}"), `{"size":1}`)
	check.Contains(t, jsonOf(t, m.tools()["page"].OutputSchema), `"required":["size"]`)
	check.Equal(t, m.structured("maybe", "{}"), `{}`)
	check.Contains(t, jsonOf(t, m.tools()["maybe"].OutputSchema), `"properties":{"result":`)
}

func TestImagesAndAudioAreContent(t *testing.T) {
	type in struct {
		Frames mesh.Writer[[]byte] `json:"frames" mime:"image/png"`
		Speech mesh.Writer[[]byte] `json:"speech" mime:"audio/wav"`
	}
	s := open(t, gateway.Config{}, mesh.Func("film", func(ctx context.Context, in in) (int, error) {
		return 2, errors.Join(
			in.Frames.Put(ctx, []byte(png+"one")), in.Frames.Put(ctx, []byte(png+"t")), in.Frames.Put(ctx, []byte("wo")),
			in.Speech.Put(ctx, []byte(wav)), in.Speech.Put(ctx, []byte("samples")))
	}))
	m := s.model("")
	check.Equal(t, m.call("film", "{}").Content, []mcp.Content{
		&mcp.TextContent{Text: `{"output":2}`},
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte(png + "one")},
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte(png + "two")},
		&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte(wav + "samples")},
	})
	check.True(t, !strings.Contains(jsonOf(t, m.tools()["film"].OutputSchema), "frames"), "an image is in the output schema")
	check.Contains(t, join(t, s.mesh, gateway.Config{MaxResult: 100}).model("").failure("film", "{}"), "RESOURCE_EXHAUSTED", "100 bytes")
}

func TestProgressAndLogsArriveLiveAndRise(t *testing.T) {
	release := make(chan none, 1)
	s := open(t, gateway.Config{}, mesh.Func("work", func(ctx context.Context, _ none) (none, error) {
		mesh.ReportProgress(ctx, mesh.Progress{Done: 5, Total: 10, Message: "half"})
		mesh.Logger(ctx).Info("a record")
		mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 10, Message: "back"})
		<-release
		return none{}, nil
	}))
	s.eachModel(func(t *testing.T, m *model) {
		results := make(chan *mcp.CallToolResult, 1)
		go func() {
			result, _ := m.try("work", "{}", mcp.Meta{"progressToken": "p"})
			results <- result
		}()
		var reports string
		for range 3 {
			p := check.Receive(t, m.progress)
			reports += fmt.Sprintf("%v %.3f/%v %s; ", p.ProgressToken, p.Progress, p.Total, p.Message)
		}
		release <- none{}
		check.Equal(t, reports, "p 5.000/10 half; p 5.001/10 a record; p 5.002/10 back; ")
		check.Contains(t, jsonOf(t, check.Receive(t, results).Meta["actionmesh/log"]), `"message":"a record"`)
	})
}

func TestACancelledToolCallCancelsItsHandler(t *testing.T) {
	g := newGate()
	open(t, gateway.Config{}, g.bind()).eachModel(func(t *testing.T, m *model) {
		ctx, cancel := context.WithCancel(check.Context(t))
		go m.CallTool(ctx, &mcp.CallToolParams{Name: "gate"}) //nolint:errcheck // it is cancelled
		check.Receive(t, g.entered)
		cancel()
		check.Receive(t, g.cancelled)
		check.Equal(t, m.structured("upper", `{"text":"on"}`), `{"result":"ON"}`)
	})
}

// inSession returns the site for a client of the previous revision.
func (s *site) inSession(id string) *site {
	return s.with("Content-Type", "application/json").with("Accept", "application/json, text/event-stream").
		with("Mcp-Protocol-Version", previousRevision).with("Mcp-Session-Id", id)
}

const (
	callGate   = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"gate"}}`
	cancelGate = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`
)

func TestACancellationCanOvertakeItsRequest(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind()).inSession("one")
	g.release <- none{}
	s.do("POST /mcp", cancelGate).is(202)
	check.Equal(t, s.do("POST /mcp", callGate).is(200).body, "")
	check.Equal(t, len(g.entered), 0)
	s.inSession("two").do("POST /mcp", callGate).is(200, "through")
}

func TestClosingStandardInputCancelsAHandler(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind())
	for _, revision := range []string{currentRevision, previousRevision} {
		stdio := s.overStdio(gateway.MCPConfig{})
		go connect(t, stdio, revision).try("gate", "{}", nil) //nolint:errcheck // it is cut off
		check.Receive(t, g.entered)
		check.OK(t, stdio.(*mcp.IOTransport).Writer.Close())
		check.Receive(t, g.cancelled)
	}
}

func TestAnOlderClientCancelsThroughAnyReplica(t *testing.T) {
	g, cfg := newGate(), gateway.Config{APIKeys: keys}
	first := open(t, cfg, g.bind()).inSession("one").as("ann-key")
	second := join(t, first.mesh, cfg).inSession("one").as("ann-key")
	for i, end := range []func(hangUp func()){
		func(func()) { second.do("POST /mcp", cancelGate).is(202) },
		func(func()) { second.do("DELETE /mcp", "").is(204) },
		func(hangUp func()) { hangUp() },
	} {
		first, second = first.inSession(fmt.Sprint(i)), second.inSession(fmt.Sprint(i))
		hangUp := first.background("POST /mcp", callGate)
		check.Receive(t, g.entered)
		end(hangUp)
		check.Receive(t, g.cancelled)
	}

	answers := make(chan answer, 1)
	go func() { answers <- first.do("POST /mcp", callGate) }()
	check.Receive(t, g.entered)
	first.as("bob-key").do("POST /mcp", cancelGate).is(202)
	first.as("bob-key").do("DELETE /mcp", "").is(204)
	first.inSession("two").do("POST /mcp", cancelGate).is(202)
	g.release <- none{}
	check.Receive(t, answers).is(200, "through")
}

func TestClientsHearThatToolsHaveChanged(t *testing.T) {
	s := open(t, gateway.Config{})
	registry, count := s.mesh.Workers()[0].Registry, 0
	s.eachModel(func(t *testing.T, m *model) {
		m.tools()
		// The SDK's client does not say when it has begun to listen.
		for heard := false; !heard; count++ {
			check.True(t, count < 60, "no change is announced")
			check.OK(t, registry.Register(constant(fmt.Sprint("late", count), "")))
			select {
			case <-m.changed:
				heard = true
			case <-time.After(time.Second):
			}
		}
		check.Eventually(t, "the tool is listed", func() bool { return m.tools()[fmt.Sprint("late", count-1)] != nil })
	})
}

func TestFiltersHideToolsAndKeepThemFromBeingCalled(t *testing.T) {
	const allowed = "x-a11-allowed-llm-actions"
	s := open(t, gateway.Config{}, search, seesHeaders)
	for _, m := range []*model{
		s.model("?tag=sample&include=s*,upper,find&exclude=sleep"),
		s.with(allowed, `sha\d+, upper, tic`).model(""),
		connect(t, s.overStdio(gateway.MCPConfig{Tags: []string{"sample"}, Include: []string{"s*", "upper", "find"}, Exclude: []string{"sleep"}}), currentRevision),
		connect(t, s.overStdio(gateway.MCPConfig{Headers: map[string]string{allowed: "sha256,upper"}}), previousRevision),
	} {
		check.Equal(t, m.toolNames(), []string{"sha256", "upper"})
		m.lacks("sleep", mcp.Meta{allowed: ".*"})
		m.lacks("upper", mcp.Meta{allowed: "sha256"})
	}
	check.Equal(t, s.with(allowed, "").model("").toolNames(), nil)
	s.inSession("").do("POST /mcp?exlude=sleep", callGate).is(400, `"exlude" is unknown`)
	s.inSession("").do("POST /mcp?background=[", callGate).is(400, "malformed")

	result, err := s.with(allowed, "headers,s.*").with("X-Locale", "set").model("").try("headers", "{}", mcp.Meta{
		allowed: "headers,sleep,upper", "x-a11-undeclared": "x", "to.a11/headers": map[string]string{"X-Tenant": "acme", "x-locale": "asked", "x-other": "x"},
	})
	check.OK(t, err)
	check.Equal(t, result.Content[0].(*mcp.TextContent).Text, `{"x-a11-allowed-llm-actions":"headers,sleep","x-locale":"set","x-tenant":"acme"}`)
}

func TestABackgroundToolStartsATask(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind(mesh.WithTags("background")), breaks)
	m, elsewhere := s.model("?background=break*"), join(t, s.mesh, gateway.Config{}).model("")
	check.Equal(t, s.model("?include=upper").toolNames(), []string{"upper"})
	check.Equal(t, s.model("?include=gate").toolNames(), []string{"gate", "task_cancel", "task_result", "task_status"})
	start := func(name string) string {
		return fmt.Sprintf(`{"task_id":%q`, decode[map[string]string](t, m.structured(name, "{}"))["task_id"])
	}

	task := start("gate")
	check.Receive(t, g.entered)
	check.Contains(t, elsewhere.structured("task_status", task+"}"), `"state":"running"`)
	check.Contains(t, elsewhere.structured("task_result", task+`,"wait_seconds":0.01}`), `"state":"running"`)
	g.release <- none{}
	check.Equal(t, elsewhere.structured("task_result", task+"}"), `{"output":"through","steps":[1,2]}`)
	check.Equal(t, m.structured("task_result", task+`,"wait_seconds":0}`), `{"output":"through","steps":[1,2]}`)

	task = start("gate")
	check.Receive(t, g.entered)
	check.Contains(t, elsewhere.structured("task_cancel", task+"}"), `"state":"cancelled"`)
	check.Receive(t, g.cancelled)
	check.Contains(t, m.failure("task_result", start("breaks")+"}"), "DATA_LOSS")
	check.Contains(t, m.failure("task_result", `{"task_id":"unknown"}`), "NOT_FOUND")
	check.Contains(t, m.failure("task_result", task+`,"wait_seconds":301}`), "wait_seconds")
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	s := open(t, gateway.Config{}).inSession("")
	s.do("POST /mcp", "{").is(400, "-32700")
	s.do("POST /mcp", "["+callGate+"]").is(400, "-32600")
	s.do("GET /mcp", "").is(405, "POST")
	s.do("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`).is(400)
	s.do("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":null}`).is(200, `"error"`)
	s.do("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"upper","arguments":[1]}}`).is(200, "must be a JSON object", `"isError":true`)
}

func TestToolsHaveSchemasThatEveryModelTakes(t *testing.T) {
	type search struct {
		Words []string `json:"words"`
		Limit *int     `json:"limit,omitempty"`
		Hint  any      `json:"hint,omitempty"`
	}
	s := open(t, gateway.Config{}, mesh.Func("search", func(_ context.Context, in search) (int, error) { return len(in.Words), nil }))
	m := s.model("/") // with the slash that some clients add
	schema := jsonOf(t, m.tools()["search"].InputSchema)
	check.Contains(t, schema, `"words":{"items":{"type":"string"},"type":"array"}`, `"hint":{"anyOf":[{"type":"object"}`)
	check.True(t, !strings.Contains(schema, `"type":[`), "there is a list of types in %s", schema)
	check.Equal(t, m.structured("search", `{"words":null,"limit":null}`), `{"output":0}`)
}
