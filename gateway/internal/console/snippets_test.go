package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

const program = `package main
import ("context"; "fmt"; "os"; "github.com/actionmesh/actionmesh/dispatcher"; "github.com/actionmesh/actionmesh/mesh"; "github.com/actionmesh/actionmesh/transport")
func main() {
	ctx := context.Background()
	conn, _ := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	defer conn.Close()
	d, _ := dispatcher.New(conn, dispatcher.Config{})
	%s
}`

// The example of "quoting" comes from its schema, and must reach it as text.
const tricky = "@it's `id` $(id) \"a\"\\"

func TestSnippetsRun(t *testing.T) {
	t.Parallel()
	quoting := mesh.Bind(&mesh.Schema{
		Name:    "quoting",
		Inputs:  []mesh.Port{{Name: "2nd-try", Type: mesh.TypeText, Unary: true, Required: true, JSONSchema: fmt.Appendf(nil, `{"examples":[%q]}`, tricky)}},
		Outputs: []mesh.Port{{Name: "verdict", Type: mesh.TypeText, Unary: true}},
	}, func(ctx context.Context, a *mesh.Action) error {
		chunk, err := a.Input("2nd-try").Consume(ctx)
		if err != nil || string(chunk.Data) != tricky {
			return fmt.Errorf("got %q: %w", chunk.Data, err)
		}
		return a.Output("verdict").Finalize(ctx, mesh.Text("intact"))
	})
	m, dir := meshtest.New(t, append(samples.Bindings(), generate.Bind(answer), render.Bind(draw), quoting)...), t.TempDir()
	_, url := serve(t, m, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ada", Key: "key"}}})
	check.OK(t, os.WriteFile(filepath.Join(dir, "FILE"), []byte("hello"), 0o600))
	run := func(in, program string, args ...string) string {
		p := process.Other(t, check.Program(t, program), args...)
		p.Dir, p.Env = in, append(p.Env, "NATS_URL="+m.URL(), "KEY=key", "PATH="+filepath.Dir(process.Binary(t))+":"+os.Getenv("PATH"))
		check.True(t, p.Begin().Exit() == 0, "%v:\n%s%s", args, p.Out, p.Err)
		return p.Out.String()
	}
	check.Program(t, "curl")
	var statements string
	for action, want := range map[string]string{
		"upper": "HELLO", "echo": "hello", "wordcount": `"words":1`, "sha256": "2cf24dba", "tick": "1", "generate": `"tokens":1`, "render": "archive", "quoting": "intact",
	} {
		_, snippets := ask(t, url, "key", "GET console/api/snippets/"+action, "")
		for _, kind := range []string{"command", "curl"} {
			check.Contains(t, run(dir, "sh", "-c", gjson.Get(snippets, kind).Str), want)
		}
		statements += fmt.Sprintf("{\n%s\nif err != nil { panic(err) }\nfmt.Println(out)\n}\n", gjson.Get(snippets, "go").Str)
	}
	source := filepath.Join(dir, "main.go")
	check.OK(t, os.WriteFile(source, fmt.Appendf(nil, program, statements), 0o600))
	check.Contains(t, run(check.Root(), "go", "run", source), "{HELLO}", "2cf24dba", "{intact}")
}
