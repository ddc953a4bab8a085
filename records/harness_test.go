package records_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type raw = json.RawMessage

// A bench is a folder with a workflow and its input, and the tools for them.
type bench struct {
	*testing.T
	dir      string
	registry *mesh.Registry
	config   records.Config
	summary  *records.Summary
}

// newBench has the records {"n":0} to {"n":count-1}, and the tools "same",
// which returns what it sees, and "halves", which splits a record in two.
func newBench(t *testing.T, count int, actions string, tools ...mesh.Binding) *bench {
	t.Parallel()
	b := &bench{T: t, dir: t.TempDir(), registry: mesh.NewRegistry(append(tools,
		tool("same", func(seen gjson.Result) (string, error) { return seen.Raw, nil }),
		tool("halves", func(gjson.Result) (string, error) { return `[{"half":0},{"half":1}]`, nil }))...)}
	var input strings.Builder
	for n := range count {
		fmt.Fprintf(&input, "{\"n\":%d}\n", n)
	}
	b.write("in/a.jsonl", input.String())
	b.write("w.yml", "defaults: {kind: tool}\nactions:\n"+actions)
	b.config = records.Config{Input: filepath.Join(b.dir, "in"), Out: filepath.Join(b.dir, "out")}
	return b
}

func tool(name string, fn func(seen gjson.Result) (string, error)) mesh.Binding {
	return records.Tool(name, func(_ context.Context, seen raw) (raw, error) {
		row, err := fn(gjson.ParseBytes(seen))
		return raw(row), err
	})
}

// fileTool returns the outputs that fn lists in JSON, with no check on its side.
func fileTool(name string, fn func(items []string) string) mesh.Binding {
	type in struct {
		Items   mesh.Reader[raw] `json:"items"`
		Outputs mesh.Writer[raw] `json:"outputs"`
	}
	return mesh.Func(name, func(ctx context.Context, in in) (none struct{}, err error) {
		var items []string
		for item, err := range in.Items.All(ctx) {
			if err != nil {
				return none, err
			}
			items = append(items, string(item))
		}
		for _, output := range gjson.Parse(fn(items)).Array() {
			if err := in.Outputs.Put(ctx, raw(output.Raw)); err != nil {
				return none, err
			}
		}
		return none, nil
	})
}

// naming returns outputs with the given source indexes, each with good data.
func naming(indexes ...string) string {
	for i, index := range indexes {
		indexes[i] = `{"source_index":` + index + `,"data":{"v":1}}`
	}
	return "[" + strings.Join(indexes, ",") + "]"
}

func (b *bench) write(name, text string) {
	path := filepath.Join(b.dir, name)
	check.OK(b, os.MkdirAll(filepath.Dir(path), 0o777))
	check.OK(b, os.WriteFile(path, []byte(text), 0o666))
}

func (b *bench) load() *records.Workflow {
	b.Helper()
	w, err := records.Load(filepath.Join(b.dir, "w.yml"))
	check.OK(b, err)
	return w
}

func (b *bench) try() (err error) {
	b.summary, err = b.load().Run(check.Context(b), b.registry, b.config)
	return err
}

func (b *bench) run() *bench {
	b.Helper()
	check.OK(b, b.try())
	return b
}

func (b *bench) retry(only records.Selection) {
	b.Helper()
	var err error
	b.summary, err = b.load().Retry(check.Context(b), b.registry, b.config, only)
	check.OK(b, err)
}

func (b *bench) text(name string) string {
	b.Helper()
	text, err := os.ReadFile(filepath.Join(b.config.Out, name))
	check.OK(b, err)
	return string(text)
}

func (b *bench) rows(action string) (rows []records.Envelope) {
	for line := range strings.Lines(b.text(action + ".jsonl")) {
		var row records.Envelope
		check.OK(b, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

// column returns the JSON at a path in each row of an action, space-separated.
func (b *bench) column(action, path string) string {
	var values []string
	for line := range strings.Lines(b.text(action + ".jsonl")) {
		values = append(values, gjson.Get(line, path).Raw)
	}
	return strings.Join(values, " ")
}

// notes returns an action's notes, each as LINE:STATUS:REASON.
func (b *bench) notes(action string) string {
	var notes []string
	for line := range strings.Lines(b.text(action + ".status.jsonl")) {
		notes = append(notes, fmt.Sprint(gjson.Get(line, "line"), ":", gjson.Get(line, "status"), ":", gjson.Get(line, "reason")))
	}
	return strings.Join(notes, " ")
}

func (b *bench) states() string {
	var states []string
	for _, action := range b.summary.Actions {
		states = append(states, string(action.State))
	}
	return fmt.Sprint(strings.Join(states, " "), " exit ", b.summary.ExitCode())
}

func refused(t testing.TB, err error, parts ...string) {
	t.Helper()
	check.True(t, err != nil, "no error, want one with %q", parts)
	check.Contains(t, err.Error(), parts...)
}
