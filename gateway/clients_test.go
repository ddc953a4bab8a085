package gateway_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

// fixtures are the tools that the MCP conformance scenarios ask for.
func fixtures() []mesh.Binding {
	type (
		image struct {
			Image []byte `json:"image" mime:"image/png"`
		}
		audio struct {
			Audio []byte `json:"audio" mime:"audio/wav"`
		}
		person struct {
			Name    string            `json:"name,omitempty"`
			Address map[string]string `json:"address,omitempty"`
		}
	)
	described := mesh.WithDescription("A fixture.")
	return []mesh.Binding{
		constant("test_simple_text", "Some text.", described, mesh.WithJSONField("output", "$")),
		mesh.Func("test_error_handling", func(context.Context, none) (none, error) { return none{}, mesh.Errorf(mesh.Internal, "as asked") }, described),
		mesh.Func("test_image_content", func(context.Context, none) (image, error) { return image{[]byte(png)}, nil }, described),
		mesh.Func("test_audio_content", func(context.Context, none) (audio, error) { return audio{[]byte(wav)}, nil }, described),
		mesh.Func("test_tool_with_progress", func(ctx context.Context, _ none) (none, error) {
			for _, done := range []float64{0, 50, 100} {
				mesh.ReportProgress(ctx, mesh.Progress{Done: done, Total: 100})
			}
			return none{}, nil
		}, described),
		mesh.Func("json_schema_2020_12_tool", func(context.Context, person) (none, error) { return none{}, nil }, described,
			mesh.WithJSONSchema("address", `{
				"$schema": "https://json-schema.org/draft/2020-12/schema", "$ref": "#/$defs/address",
				"$defs": {"address": {"type": "object", "properties": {"street": {"type": "string"}, "city": {"type": "string"}}}}}`)),
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs other programs")
	}
}

func succeeds(t *testing.T, p *process.Process) string {
	t.Helper()
	check.True(t, p.Exit() == 0, "%v fails:\n%s\n%s", p.Args, p.Out, p.Err)
	return p.Out.String()
}

func TestMCPConformance(t *testing.T) {
	check.Long(t, "it starts Node for each scenario")
	node, dir := check.NodeClients(t)
	s := open(t, gateway.Config{}, fixtures()...)
	for _, scenario := range []string{
		"server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection", "tools-call-simple-text",
		"tools-call-error", "tools-call-image", "tools-call-audio", "tools-call-with-progress", "json-schema-2020-12",
	} {
		t.Run(scenario, func(t *testing.T) {
			suite := process.Other(t, node, filepath.Join(dir, "node_modules", ".bin", "conformance"), "server", "--url", s.url+"/mcp", "--scenario", scenario)
			suite.Dir = t.TempDir()
			report := succeeds(t, suite.Begin())
			check.Contains(t, report, "0 failed, 0 warnings")
			check.True(t, !strings.Contains(report, "Passed: 0/"), "nothing was checked:\n%s", report)
		})
	}
}

func TestTheTypeScriptMCPClient(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	script := check.NodeScript(t, "testdata/mcp-client.mjs")
	for name, arguments := range map[string]func(*site) []string{
		"http": func(s *site) []string { return []string{s.url + "/mcp?background=tick", "ann-key"} },
		"stdio": func(s *site) []string {
			return []string{process.Binary(s.t), "mcp", "-s", s.mesh.URL(), "--background", "tick"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			cancelled := make(chan none)
			s := open(t, gateway.Config{APIKeys: keys}, append(fixtures(), mesh.Func("stuck", func(ctx context.Context, _ none) (none, error) {
				mesh.ReportProgress(ctx, mesh.Progress{Message: "begun"})
				<-ctx.Done()
				close(cancelled)
				return none{}, ctx.Err()
			}))...)
			client := process.Other(t, script[0], append([]string{script[1], name}, arguments(s)...)...).Begin()
			client.Await("listening")
			check.Receive(t, cancelled)
			check.OK(t, s.mesh.Workers()[0].Registry.Register(constant("late", "")))
			succeeds(t, client)
		})
	}
}

func TestCurl(t *testing.T) {
	program := check.Program(t, "curl")
	s := open(t, gateway.Config{APIKeys: keys}, breaks)
	curl := func(path string, args ...string) *process.Process {
		return process.Other(t, program, append([]string{"-q", "-sS", "--noproxy", "*", "--oauth2-bearer", "ann-key", s.url + path}, args...)...).Begin()
	}
	file, data := filepath.Join(t.TempDir(), "data"), noise(8<<20)
	check.OK(t, os.WriteFile(file, data, 0o600))
	digest := fmt.Sprintf("%x", sha256.Sum256(data))

	check.Contains(t, succeeds(t, curl("/invoke/upper", "-d", `{"arguments":{"text":"héllo"}}`)), `"result":{"result":"HÉLLO"}`)
	check.Contains(t, succeeds(t, curl("/invoke/sha256?upload=data", "--data-binary", "@"+file)), digest)
	check.Contains(t, succeeds(t, curl("/invoke/sha256?upload=data", "-X", "POST", "-T", file, "-H", "Accept: text/event-stream")), digest, "[DONE]")
	check.True(t, succeeds(t, curl("/invoke/echo?upload=input&download=output", "-X", "POST", "-T", file)) == string(data), "the bytes came back changed")
	id := decode[struct{ ID string }](t, succeeds(t, curl("/submit/tick?arg.count=2&arg.every=0s", "-X", "POST"))).ID
	check.Contains(t, succeeds(t, curl("/calls/"+id+"/events", "-N")), `"value":2`, "[DONE]")
	const partialFile = 18
	check.Equal(t, curl("/invoke/breaks?download=lines", "-X", "POST").Exit(), partialFile)
}
