package tools_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type files map[string]string

func (f files) writeTo(t *testing.T, dir string) string {
	for name, text := range f {
		check.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		check.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o777))
	}
	return dir
}

func load(t *testing.T, cfg tools.Config) (*tools.Set, *mesh.Registry) {
	t.Helper()
	set, err := tools.Load(check.Context(t), cfg)
	check.OK(t, err)
	t.Cleanup(func() { _ = set.Close() })
	return set, mesh.NewRegistry(set.Bindings()...)
}

func serve(t *testing.T, f files) *mesh.Registry {
	t.Helper()
	t.Parallel()
	_, registry := load(t, tools.Config{Dirs: []string{f.writeTo(t, t.TempDir())}})
	return registry
}

// start calls an action with inputs given as PORT=VALUE, and ends its inputs.
func start(ctx context.Context, ex mesh.Executor, name string, inputs []string, opts ...mesh.CallOption) (*mesh.Action, error) {
	schema, err := ex.Schema(ctx, name)
	if err != nil {
		return nil, err
	}
	action := mesh.NewAction(schema, opts...)
	for _, port := range schema.Inputs {
		var chunks []mesh.Chunk
		for _, input := range inputs {
			if value, ok := strings.CutPrefix(input, port.Name+"="); ok {
				chunks = append(chunks, mesh.Chunk{Data: []byte(value)})
			}
		}
		if err := action.Input(port.Name).Finalize(ctx, chunks...); err != nil {
			return nil, err
		}
	}
	return action, action.Call(ctx, ex)
}

// finish returns the values of an action's only output, with | between them.
func finish(ctx context.Context, action *mesh.Action) (string, error) {
	var values []string
	for chunk, err := range action.Output(action.Schema().Outputs[0].Name).All(ctx) {
		if err == nil {
			values = append(values, string(chunk.Data))
		}
	}
	return strings.Join(values, "|"), action.Wait(ctx)
}

func call(t *testing.T, ex mesh.Executor, name string, inputs ...string) (string, error) {
	ctx := check.Context(t)
	action, err := start(ctx, ex, name, inputs)
	if err != nil {
		return "", err
	}
	return finish(ctx, action)
}

func result(t *testing.T, ex mesh.Executor, name string, inputs ...string) string {
	t.Helper()
	value, err := call(t, ex, name, inputs...)
	check.OK(t, err)
	return value
}

// A logBook gathers log lines.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *logBook) await(t *testing.T, part string) {
	t.Helper()
	check.Eventually(t, part+" in the log", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return strings.Contains(l.text.String(), part)
	})
}

func constant(name, value string) string {
	return fmt.Sprintf("from agent_actions import udf_tool\n@udf_tool()\ndef %s(data): return %s\n", name, value)
}

func TestDiscovery(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	const fatal = "\nraise SystemExit('this file was run')\n"
	dir := files{
		"deep/er/a.py": constant("Mixed_Case", "[__file__]"),
		"alias.py":     "from agent_actions import udf_tool as tool\n@tool\ndef aliased(data): return 1",
		"_private.py":  constant("private", "1"), "test_a.py": constant("tested", "1"), ".venv/b.py": constant("installed", "1"),
		"helper.py": "'''Not a @udf_tool.'''" + fatal, "broken.py": "import udf_tool (",
		"data.yml": "rates: [1, 2]", "say.yaml": "command: [echo]",
	}.writeTo(t, t.TempDir())
	set, registry := load(t, tools.Config{Dirs: []string{dir, filepath.Join(dir, "deep")}})
	check.Equal(t, registry.Names(), []string{"aliased", "mixed_case", "say"})
	check.Equal(t, result(t, registry, "mixed_case", "data={}"), fmt.Sprintf("[%q]", set.Tools()[1].Path))
}

func TestLoadReportsEveryProblem(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	dir := files{
		"a.py": constant("twice", "1"), "b/c.py": constant("TWICE", "2"),
		"sibling.py": "import absent\n" + constant("s", "1"), "syntax.py": constant("x", "("), "name.py": constant("größe", "1"),
	}.writeTo(t, t.TempDir())
	_, err := tools.Load(t.Context(), tools.Config{Dirs: []string{dir}})
	check.Contains(t, fmt.Sprint(err), "DuplicateFunctionError", "a.py and ", "c.py; rename",
		"sibling.py: UDFLoadError: ModuleNotFoundError", "syntax.py: UDFLoadError: SyntaxError", "name.py: ")
	_, err = tools.Load(t.Context(), tools.Config{Dirs: []string{filepath.Join(dir, "absent")}})
	check.Contains(t, fmt.Sprint(err), "UDFLoadError", "absent")
}

func TestPythonIsNeededOnlyForPythonTools(t *testing.T) {
	cfg := tools.Config{Dirs: []string{files{"say.yml": "command: [echo]", "helper.py": "# no udf_tool"}.writeTo(t, t.TempDir())}, Python: "no-such-python"}
	load(t, cfg)
	files{"a.py": constant("a", "1")}.writeTo(t, cfg.Dirs[0])
	_, err := tools.Load(t.Context(), cfg)
	check.Contains(t, fmt.Sprint(err), "a.py needs Python", "no-such-python")
}

func TestWatchFollowsChanges(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	log, dir := &logBook{}, files{"a.py": constant("a", "1")}.writeTo(t, t.TempDir())
	set, registry := load(t, tools.Config{Dirs: []string{dir}, Log: slog.New(slog.NewTextHandler(log, nil))})
	check.OK(t, set.Watch(registry))
	gives := func(name, want string) {
		check.Eventually(t, name+" gives "+want, func() bool {
			got, _ := call(t, registry, name, "data={}")
			return got == want
		})
	}
	gives("a", "1")
	files{"a.py": constant("a", "2")}.writeTo(t, dir)
	gives("a", "2")
	files{"a.py": constant("a", "(")}.writeTo(t, dir)
	log.await(t, "SyntaxError")
	check.Equal(t, result(t, registry, "a", "data={}"), "2")
	check.OK(t, os.Remove(filepath.Join(dir, "a.py")))
	files{"new/b.py": constant("b", "3")}.writeTo(t, dir)
	gives("b", "3")
	check.Eventually(t, "a is gone", func() bool { return len(registry.Names()) == 1 })
}

func TestFlowsAreServedBesideTheirTools(t *testing.T) {
	registry := serve(t, files{
		"sorted.yml": "command: [sort]\nstdin: {port: lines, type: text}\nstdout: {port: ordered, type: text}",
		"loud.flow":  "flow loud {\n in words: string stream\n out r: string stream\n s = run sorted(lines: words)\n s.ordered | map upper(it) -> r\n}",
	})
	check.Equal(t, result(t, registry, "loud", "words=b", "words=a"), "A|B")
	_, err := tools.Load(t.Context(), tools.Config{Dirs: []string{files{"bad.flow": "flow bad {\n ? }"}.writeTo(t, t.TempDir())}})
	check.Contains(t, fmt.Sprint(err), "bad.flow:2:")
}

func TestFilesThatPowerShellWroteAreRead(t *testing.T) {
	f := files{
		"sorted.yml": "command: [sort]\r\nstdin: {port: lines, type: text}\r\nstdout: {port: ordered, type: text}\r\n",
		"tidy.flow":  "flow tidy {\r\n in words: string stream\r\n out r: string stream\r\n s = run sorted(lines: words)\r\n s.ordered -> r\r\n}\r\n",
	}
	for name, text := range f {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		check.OK(t, err)
		f[name] = wide
	}
	check.Equal(t, result(t, serve(t, f), "tidy", "words=b", "words=a"), "a|b")
}

func TestToolsReadAMovedValueByItsOwnType(t *testing.T) {
	check.Program(t, "python3")
	found := files{
		"py.py":    constant("py", "[data]"),
		"arg.yml":  `{command: [printf, "[%s]", "{{data}}"], inputs: {data: {}}, stdout: {port: result, type: text}}`,
		"text.yml": `{command: [cat], stdin: {port: data, type: text}, stdout: {port: result, type: text}}`,
		"json.yml": `{command: [cat], stdin: {port: data, type: json}, stdout: {port: result, type: text}}`,
	}
	cases := []struct{ tool, from, stage, value, want string }{
		{"py", "string", "", `hi`, `["hi"]`},
		{"py", "string", "", `12`, `["12"]`},
		{"py", "any", "| packb", `{"n":12}`, `[{"n":12}]`},
		{"arg", "any", "", `"hi"`, `[hi]`},
		{"arg", "any", "| packb", `"hi"`, `[hi]`},
		{"arg", "any", "", `12`, `[12]`},
		{"text", "any", "", `"hi"`, `hi`},
		{"text", "any", "", "[1,\n2]", `[1, 2]`},
		{"json", "string", "", `12`, `"12"`},
		{"py", "bytes", "", `12`, `INVALID_ARGUMENT: the input "data" takes JSON or text, not application/octet-stream`},
	}
	for i, c := range cases {
		found[fmt.Sprint(i, ".flow")] = fmt.Sprintf("flow f%d {\nin x: %s\nout r: any\ns = run %s(data: x %s)\ns.result -> r\n}", i, c.from, c.tool, c.stage)
	}
	registry := serve(t, found)
	for i, c := range cases {
		got, err := call(t, registry, fmt.Sprint("f", i), "x="+c.value)
		if err != nil {
			got = err.Error()
		}
		check.Equal(t, got, c.want)
	}
}
