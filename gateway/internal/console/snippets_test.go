package console_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// The example of "quoting" comes from its schema, and must reach it as text.
const tricky = "@it's `id` $(id) \"a\"\\"

func TestSnippetsRun(t *testing.T) {
	check.Long(t, "it compiles and runs snippets in four languages")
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
	check.Program(t, "python3")
	examples, err := tools.Load(t.Context(), tools.Config{Dirs: []string{filepath.Join(check.Root(), "examples", "tools")}})
	check.OK(t, err)
	t.Cleanup(func() { _ = examples.Close() })
	m := meshtest.New(t, slices.Concat(samples.Bindings(), examples.Bindings(), []mesh.Binding{generate.Bind(answer), render.Bind(draw), quoting, hinted})...)
	_, url := serve(t, m, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ada", Key: "key"}}})
	check.Program(t, "curl")
	python, sdk, dir := process.SDKPython(t), process.TypeScript(t), t.TempDir()
	check.OK(t, os.WriteFile(filepath.Join(dir, "my file"), []byte("a b\nc\n"), 0o600))
	check.OK(t, os.Mkdir(filepath.Join(dir, "node_modules"), 0o700))
	check.OK(t, os.Symlink(sdk, filepath.Join(dir, "node_modules", "actionmesh")))
	run := func(t *testing.T, in, program string, args ...string) string {
		p := process.Other(t, program, args...)
		p.Dir, p.Env = in, append(p.Env, "NATS_URL="+m.URL(), "KEY=key", "PATH="+filepath.Dir(process.Binary(t))+":"+os.Getenv("PATH"),
			"PYTHONPATH="+filepath.Join(check.Root(), "sdk", "python", "src"))
		check.True(t, p.Begin().Exit() == 0, "%v:\n%s%s", args, p.Out, p.Err)
		return p.Out.String()
	}
	// Each snippet prints what its call returns. To link Go only once, each of its programs is a package of one.
	const typed = `{"values":{"prompt":["it's \"你\""],"options":["{\"seed\":9007199254740993,\"terse\":true}"]}}`
	var scripts, modules, packages, mains, wanted []string
	overlay := map[string]string{}
	addGoFile := func(name, source string) {
		path := filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		check.OK(t, os.WriteFile(path, []byte(source), 0o600))
		overlay[filepath.Join(check.Root(), "pasted", name)] = path
	}
	for i, c := range []struct{ action, form, want string }{
		{"upper", `{"values":{"text":["typed"]}}`, "TYPED"}, {"echo", "", ""}, {"sleep", "", m.Workers()[0].ID()}, {"tick", "", ""}, {"quoting", "", "intact"},
		{"sha256", "", "2cf24dba"}, {"sha256", `{"files":{"data":"my file"}}`, fmt.Sprintf("%x", sha256.Sum256([]byte("a b\nc\n")))},
		{"wordcount", `{"files":{"lines":"my file"}}`, "words"}, {"generate", typed, "seed"}, {"hinted", "", "title"},
		{"slug", "", "slug"}, {"grep", "", "hello"},
		{"render", `{"headers":{"x-tenant":"acme"},"durable":true}`, ""},
	} {
		_, snippets := ask(t, url, "key", "POST console/api/snippets/"+c.action, c.form)
		check.Contains(t, run(t, dir, "sh", "-c", gjson.Get(snippets, "command").Str), c.want)
		answer := run(t, dir, "sh", "-c", gjson.Get(snippets, "curl").Str+" --fail-with-body")
		check.True(t, strings.Contains(answer, c.want) && !strings.Contains(answer, `"error"`), "curl for %s gets %s", c.action, answer)
		wanted = append(wanted, c.want)
		scripts = append(scripts, fmt.Sprintf("exec(%s, {})", gjson.Get(snippets, "python").Raw))
		check.OK(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".mjs")), []byte(gjson.Get(snippets, "typescript").Str), 0o600))
		modules = append(modules, fmt.Sprintf("await import('./%d.mjs')", i))
		addGoFile(fmt.Sprintf("p%d/main.go", i), strings.Replace(gjson.Get(snippets, "go").Str, "package main", fmt.Sprint("package p", i), 1)+"\nvar Main = main\n")
		packages = append(packages, fmt.Sprintf(`"github.com/actionmesh/actionmesh/pasted/p%d"`, i))
		mains = append(mains, fmt.Sprintf("p%d.Main()", i))
	}
	check.Contains(t, run(t, dir, python, "-c", strings.Join(scripts, "\n")), append(wanted, "9007199254740993", "你")...)
	check.Contains(t, run(t, dir, "node", "--input-type=module", "-e", strings.Join(modules, "\n")), append(wanted, "9007199254740993", "你")...)
	addGoFile("main.go", fmt.Sprintf("package main\nimport (%s)\nfunc main() { %s }", strings.Join(packages, ";"), strings.Join(mains, ";")))
	replacements, _ := json.Marshal(map[string]any{"Replace": overlay})
	check.OK(t, os.WriteFile(filepath.Join(dir, "overlay.json"), replacements, 0o600))
	program := filepath.Join(dir, "pasted")
	run(t, check.Root(), check.Program(t, "go"), "build", "-ldflags=-s -w", "-overlay", filepath.Join(dir, "overlay.json"), "-o", program, "./pasted")
	check.Contains(t, run(t, dir, program), append(wanted, "你")...)
}
