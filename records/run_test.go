package records_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

func TestIdentityAndLineage(t *testing.T) {
	b := newBench(t, 0, "- {name: a, impl: SAME}\n- {name: b, impl: halves, dependencies: [a]}\n")
	b.write("in/a.jsonl", strings.Repeat(`{"id":12345678901234567890,"source_guid":"mine"}`+"\n", 2))
	source, a, pieces := b.run().rows("source"), b.rows("a"), b.rows("b")
	check.True(t, source[0].SourceGUID != source[1].SourceGUID, "equal rows share an identity")
	check.Equal(t, []string{a[1].SourceGUID, a[1].ParentTargetID, a[1].RootTargetID}, []string{source[1].SourceGUID, source[1].TargetID, source[1].TargetID})
	check.Equal(t, []string{pieces[3].ParentSourceGUID, pieces[3].ParentTargetID}, []string{source[1].SourceGUID, a[1].TargetID})
	check.Equal(t, pieces[3].Lineage, []string{"a_" + a[1].TargetID, "b_" + pieces[3].TargetID + "_1"})
	check.Contains(t, string(pieces[3].Content), `"a":{"source":{"id":12345678901234567890,`, `"b":{"half":1}`)
}

func TestRecordsRunInParallelAndComeOutInOrder(t *testing.T) {
	turns := make([]chan struct{}, 9) // each record waits for the one after it
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[8])
	b := newBench(t, 8, "- {name: a, impl: backward}\n", tool("backward", func(seen gjson.Result) (string, error) {
		n := seen.Get("source.n").Int()
		<-turns[n+1]
		close(turns[n])
		return `{}`, nil
	}))
	var progress []int
	b.config.Progress = func(_ string, done, total int) { progress = append(progress, total-done) }
	check.Equal(t, b.run().column("a", "content.source.n"), "0 1 2 3 4 5 6 7")
	check.Equal(t, progress, []int{8, 7, 6, 5, 4, 3, 2, 1, 0})
}

func TestContextScope(t *testing.T) {
	const record = `{"ID":1,"p":{"q":2,"r":3},"x":4}`
	for scope, want := range map[string][2]string{ // as a record tool and a file tool see it
		`observe: [source.id, source.p.q]`:                          {`{"source":{"id":1,"p":{"q":2}}}`, `{"id":1,"p.q":2}`},
		`observe: [source.*], drop: [source.id, source.p.r]`:        {`{"source":{"p":{"q":2},"x":4}}`, `{"p":{"q":2},"x":4}`},
		`observe: [a.*, source.x], drop: [a.*]`:                     {`{"source":{"x":4}}`, `{"x":4}`},
		`observe: [source.*], passthrough: [source.ID, source.p]`:   {`{"source":{"x":4}}`, `{"x":4}`},
		`observe: ["source.y?", {field: source.z, default: [1.0]}]`: {`{"source":{"y":null,"z":[1.0]}}`, `{"y":null,"z":[1.0]}`},
		`observe: [source.x, a.x]`:                                  {`{"source":{"x":4},"a":{"x":5}}`, `{"source.x":4,"a.x":5}`},
		`observe: [source.x, a.*]`:                                  {`{"source":{"x":4},"a":{"x":5,"y":6}}`, `{"x":4,"a.x":5,"y":6}`},
		`observe: [a.*, seed.*], seed: {k: "$file:k.json"}`:         {`{"a":{"x":5,"y":6},"seed":{"k":[7]}}`, `{"a.x":5,"a.y":6,"seed.k":[7]}`},
	} {
		t.Run(scope, func(t *testing.T) {
			b := newBench(t, 0, `
- {name: a, impl: a}
- {name: r, impl: same, dependencies: a, context_scope: {`+scope+`}}
- {name: f, impl: f, dependencies: a, granularity: file, context_scope: {`+scope+`}}
`, tool("a", func(gjson.Result) (string, error) { return `{"x":5,"y":6}`, nil }),
				fileTool("f", func(items []string) string { return `[{"source_index":0,"data":` + items[0] + `}]` }))
			b.write("in/a.jsonl", record)
			b.write("seed_data/k.json", "\ufeff[ 7 ]")
			check.Equal(t, [2]string{b.run().column("r", "content.r"), b.column("f", "content.f")}, want)
			check.Equal(t, b.column("r", "content.source"), record)
		})
	}
}

func TestStatuses(t *testing.T) {
	flaky := tool("odd", func(seen gjson.Result) (string, error) {
		if seen.Get("source.n").Int() == 1 {
			return "", errors.New("one")
		}
		return `{}`, nil
	})
	for keys, want := range map[string]struct{ states, notes, next string }{
		`impl: odd`: {"completed_with_failures completed exit 3", "2:failed:tool_error", "2:unprocessed:upstream_failed"},
		`impl: same, context_scope: {observe: [source.m]}`: {
			"failed skipped exit 1", "1:failed:missing_field 2:failed:missing_field", "1:unprocessed:upstream_failed 2:unprocessed:upstream_failed"},
		`impl: same, guard: "source.n > 0"`:                      {"completed completed exit 0", "1:filtered:guard_filter", ""},
		`impl: same, guard: "source.n > 9"`:                      {"skipped skipped exit 0", "1:filtered:guard_filter 2:filtered:guard_filter", ""},
		`impl: odd, guard: {condition: n == 0, on_false: skip}`:  {"completed completed exit 0", "2:skipped:guard_skip", ""},
		`impl: same, guard: {condition: n == 0, on_false: warn}`: {"completed completed exit 0", "2:success:guard_warn", ""},
		`impl: same, guard: {condition: n == 0 or len(n) > 0}`:   {"completed completed exit 0", "2:success:guard_error", ""},
		`impl: same, guard: {condition: n == 0 or len(n) > 0, passthrough_on_error: false}`: {
			"completed_with_failures completed exit 3", "2:failed:guard_error", "2:unprocessed:upstream_failed"},
		`impl: same, record_limit: 1`: {"completed completed exit 0", "2:filtered:record_limit", ""},
	} {
		t.Run(keys, func(t *testing.T) {
			b := newBench(t, 2, "- {name: a, "+keys+"}\n- {name: b, impl: same, dependencies: a}\n", flaky).run()
			check.Equal(t, []string{b.states(), b.notes("a"), b.notes("b")}, []string{want.states, want.notes, want.next})
		})
	}
}

func TestSchemaForms(t *testing.T) {
	for _, schema := range []string{
		`{v: int!, w: "array[string]"}`, `row`, `row.json`,
		`{fields: [{id: v, type: integer, required: true}, {id: w, type: array, items: {type: string}}]}`,
		`{type: array, items: {type: object, properties: {v: {type: integer}, w: {items: {type: string}}}, required: [v]}}`,
	} {
		t.Run(schema, func(t *testing.T) {
			b := newBench(t, 0, "- {name: a, impl: bare, schema: "+schema+"}\n",
				tool("bare", func(seen gjson.Result) (string, error) { return seen.Get("source").Raw, nil }))
			b.write("schema/deep/row.json", `{"properties":{"v":{"type":"integer"},"w":{"items":{"type":"string"}}},"required":["v"]}`)
			b.write("in/a.jsonl", `{"v":1,"w":["a"]}`+"\n{}\n"+`{"v":"1"}`+"\n"+`{"v":1,"extra":1}`+"\n"+`{"v":1,"w":[1]}`)
			check.Equal(t, b.run().notes("a"), "2:failed:invalid_output 3:failed:invalid_output 4:failed:invalid_output 5:failed:invalid_output")
			check.Contains(t, b.text("a.status.jsonl"), "extra")
		})
	}
}

func TestOnlyTransientErrorsGetMoreAttempts(t *testing.T) {
	var calls [3]atomic.Int32
	b := newBench(t, 3, `
- {name: a, impl: net, retry: {max_attempts: 2}}
- {name: b, impl: down, retry: {max_attempts: 2, on_exhausted: raise}}
- {name: c, impl: same, dependencies: b}
`, tool("net", func(seen gjson.Result) (string, error) {
		n := seen.Get("source.n").Int()
		if calls[n].Add(1) == 2 && n == 0 {
			return `{}`, nil
		}
		return "", mesh.Errorf([]mesh.Code{mesh.Unavailable, mesh.ResourceExhausted, mesh.Internal}[n], "no")
	}), tool("down", func(seen gjson.Result) (string, error) {
		if seen.Get("source.n").Int() == 1 {
			return "", mesh.Errorf(mesh.Unavailable, "down")
		}
		return `{}`, nil
	})).run()
	check.Equal(t, []int32{calls[0].Load(), calls[1].Load(), calls[2].Load()}, []int32{2, 2, 1})
	check.Equal(t, b.notes("a"), "2:exhausted:tool_error 3:failed:tool_error")
	check.Equal(t, b.states(), "completed_with_failures failed skipped exit 1")
	check.Equal(t, b.text("b.jsonl"), "")
}

func TestAnyActionCanBeAStep(t *testing.T) {
	b := newBench(t, 0, `
- {name: up, impl: upper}
- {name: count, impl: tick, context_scope: {observe: [source.count, {field: source.every, default: 1ms}]}}
- {name: words, impl: wordcount, context_scope: {observe: [source.lines]}}
`, samples.Bindings()...)
	b.write("in/a.jsonl", `{"text":"hi","count":"2","lines":["a b","c"]}`)
	check.Equal(t, b.run().column("up", "content.up"), `{"result":"HI"}`)
	check.Equal(t, b.column("count", "content.count"), `{"ticks":[1,2]}`)
	check.Equal(t, b.column("words", "content.words.counts"), `{"lines":2,"words":3}`)
}

func TestFanIn(t *testing.T) {
	const branches = `
- {name: whole, impl: same}
- {name: split, impl: halves}
- {name: other, impl: halves}
- {name: after, impl: same, dependencies: split}
- {name: some, impl: same, guard: source.n == 1}
- {name: turned, impl: turn, granularity: file, dependencies: whole}
- {name: folded, impl: fold, granularity: file, dependencies: whole}
- {name: sum, impl: sum, granularity: file, dependencies: whole}
- {name: report, impl: same, dependencies: sum}
`
	for dependencies, want := range map[string]struct{ rows, notes, problem string }{
		"whole, turned":      {rows: "0 1"},
		"whole, split":       {rows: "0 0 1 1"},
		"split, after, some": {rows: "1 1", notes: "1:unprocessed:missing_in_branch 1:unprocessed:missing_in_branch"},
		"folded, whole":      {rows: "0", notes: "2:unprocessed:missing_in_branch"},
		"sum, report":        {rows: "0"},
		"after, other":       {problem: "split and other each split the same record"},
		"split, report":      {problem: "the aggregate of sum cannot be merged with split"},
	} {
		t.Run(dependencies, func(t *testing.T) {
			b := newBench(t, 2, branches+"- {name: join, impl: same, dependencies: ["+dependencies+"]}\n",
				fileTool("turn", func([]string) string { return naming("1", "0") }),
				fileTool("fold", func([]string) string { return naming("[0,1]") }),
				fileTool("sum", func([]string) string { return naming("null") })).run()
			check.Equal(t, []string{b.column("join", "content.join.source.n"), b.notes("join")}, []string{want.rows, want.notes})
			problem := b.summary.Actions[len(b.summary.Actions)-1].Error
			check.True(t, strings.Contains(problem, want.problem) && (problem == "") == (want.problem == ""), "the action's error is %q", problem)
			for _, row := range b.rows("join") {
				for name := range strings.SplitSeq(dependencies, ", ") {
					check.True(t, gjson.GetBytes(row.Content, "join."+name).IsObject(), "%s is not in %s", name, row.Content)
					check.Contains(t, strings.Join(row.Lineage, " "), name+"_")
				}
			}
		})
	}
}

// A callLog records which records the tools got.
type callLog struct {
	sync.Mutex
	calls map[string]int
}

func (l *callLog) add(format string, args ...any) {
	l.Lock()
	defer l.Unlock()
	l.calls[fmt.Sprintf(format, args...)]++
}

func TestRetryRunsFailuresAndWhatTheyChange(t *testing.T) {
	log, broken := &callLog{calls: map[string]int{}}, true
	b := newBench(t, 3, `
- {name: a, impl: a}
- {name: f, impl: f, granularity: file, dependencies: a}
- {name: z, impl: z, dependencies: f}
`, tool("a", func(seen gjson.Result) (string, error) {
		if log.add("a%s", seen.Get("source.n")); broken && seen.Get("source.n").Int() > 0 {
			return "", errors.New("broken")
		}
		return `{}`, nil
	}), fileTool("f", func(items []string) string {
		log.add("f of %d", len(items))
		return naming([]string{"0", "1", "2"}[:len(items)]...)
	}), tool("z", func(seen gjson.Result) (string, error) {
		log.add("z%s", seen.Get("source.n"))
		return `{}`, nil
	})).run()
	before := b.text("z.jsonl")
	broken = false
	check.Equal(t, b.run().summary.ExitCode(), 3) // running again is not retrying
	b.retry(records.Selection{From: "f"})
	b.retry(records.Selection{Record: b.rows("source")[2].SourceGUID})
	check.Equal(t, b.column("z", "content.source.n"), "0 2")
	check.OK(t, os.RemoveAll(b.config.Input))
	b.retry(records.Selection{})
	check.Equal(t, b.states(), "completed completed completed exit 0")
	check.Equal(t, b.column("z", "content.source.n")+b.notes("z"), "0 1 2")
	check.True(t, strings.HasPrefix(b.text("z.jsonl"), before), "the row that had succeeded has changed")
	check.Equal(t, log.calls, map[string]int{"a0": 1, "a1": 2, "a2": 2, "f of 1": 1, "f of 2": 1, "f of 3": 1, "z0": 1, "z1": 1, "z2": 1})
}

func TestRetryGivesAFileToolItsWholeFile(t *testing.T) {
	var sizes []int
	b := newBench(t, 2, "- {name: a, impl: same}\n- {name: f, impl: f, granularity: file, dependencies: a, schema: {v: integer}}\n",
		fileTool("f", func(items []string) string {
			if sizes = append(sizes, len(items)); len(sizes) == 1 {
				return `[{"source_index":1,"data":{"v":"x"}},` + naming("0")[1:]
			}
			return naming("0", "1")
		})).run()
	kept := b.rows("f")[0]
	b.retry(records.Selection{})
	b.retry(records.Selection{})
	check.Equal(t, sizes, []int{2, 2})
	check.Equal(t, b.rows("f")[0], kept)
}

func TestAStoppedRunGoesOn(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	log := &callLog{calls: map[string]int{}}
	b := newBench(t, 4, "- {name: a, impl: a}\n", tool("a", func(seen gjson.Result) (string, error) {
		if log.add("%s", seen.Get("source.n")); seen.Get("source.n").Int() == 2 {
			stop()
		}
		return `{"a": "<\u00e9>" }`, nil
	}))
	b.config.Parallel = 1
	_, err := b.load().Run(ctx, b.registry, b.config)
	check.True(t, errors.Is(err, context.Canceled), "got %v", err)
	b.write("out/.journal/a.jsonl", b.text(".journal/a.jsonl")+`{"key":"torn`)
	resumed := b.run().text("a.jsonl")
	check.Equal(t, log.calls, map[string]int{"0": 1, "1": 1, "2": 2, "3": 1})
	check.Equal(t, b.run().summary.Actions[0].Reused, 4)
	b.config.Fresh = true
	check.Equal(t, b.run().text("a.jsonl"), resumed)
	check.Equal(t, log.calls["0"], 2)
}

func TestALostToolStopsTheRunAndFailsNoRecord(t *testing.T) {
	b := newBench(t, 2, "- {name: a, impl: same, retry: {enabled: false}}\n")
	b.config.Progress = func(string, int, int) { b.registry.Unregister("same") }
	refused(t, b.try(), "the run stopped in a", "NOT_FOUND")
	check.Equal(t, b.text(".journal/a.jsonl"), "")
}

func TestTheFolderIsProtected(t *testing.T) {
	b := newBench(t, 1, "- {name: a, impl: same}\n")
	b.write("out/a.jsonl", "mine")
	refused(t, b.try(), "would overwrite", "a.jsonl")
	check.OK(t, os.Remove(filepath.Join(b.config.Out, "a.jsonl")))

	second := b.config
	b.config.Progress = func(string, int, int) {
		_, err := b.load().Run(t.Context(), b.registry, second)
		if err == nil || !strings.Contains(err.Error(), "another run is using") {
			t.Errorf("a second run at the same time: %v", err)
		}
	}
	rows := b.run().text("a.jsonl")
	b.write("in/b.json", "[{},\n3]")
	refused(t, b.try(), "b.json:2: a record is an object")
	check.Equal(t, b.text("a.jsonl"), rows)
	b.config.Input = filepath.Join(b.config.Input, "a.jsonl")
	refused(t, b.try(), "holds a run of w", "--fresh")
	b.write("out/run.json", `{"format":2,"actions":7}`)
	refused(t, b.try(), "has the format 2")
}

// Run folders of format 1 must stay usable, so this one is never regenerated.
func TestFormat1IsStillRead(t *testing.T) {
	b := newBench(t, 0, "")
	check.OK(t, os.RemoveAll(b.dir))
	check.OK(t, os.CopyFS(b.dir, os.DirFS("testdata/format1")))
	check.OK(t, b.registry.Register(fileTool("f", func([]string) string { return `[]` })))
	want := b.text("f.jsonl")
	check.Equal(t, b.run().text("f.jsonl"), want)
	check.Equal(t, []int{b.summary.Actions[0].Reused, b.summary.Actions[1].Reused}, []int{1, 2})
}

func TestInsertedRowsLeaveTheOthersTheirIDs(t *testing.T) {
	b := newBench(t, 0, "- {name: a, impl: same}")
	const rows = "{\"n\":1}\n{\"n\":2}\n{\"n\":1}\n"
	b.write("in/a.jsonl", rows)
	before := strings.Fields(b.run().column("a", "source_guid"))
	check.True(t, before[0] != before[2], "equal rows share %s", before[0])
	b.write("in/a.jsonl", "{\"n\":0}\n"+rows)
	check.Equal(t, strings.Fields(b.run().column("a", "source_guid"))[1:], before)
	check.Equal(t, b.column("a", "line"), "1 2 3 4")
	check.Equal(t, b.summary.Actions[0].Reused, 3)
}

func TestLineageFollowsSplitsAndFolds(t *testing.T) {
	b := newBench(t, 3, `
- {name: a, impl: halves}
- {name: f, impl: f, granularity: file, dependencies: a}
- {name: z, impl: same, dependencies: f}
`, fileTool("f", func([]string) string { return naming("[0,2]", "4") })).run()
	shape := func(record string) (text string) {
		stages, err := records.Lineage(b.config.Out, record)
		check.OK(t, err)
		for _, stage := range stages {
			text += fmt.Sprintf("%s:%d+%d ", stage.Action, len(stage.Rows), len(stage.Notes))
		}
		return text
	}
	check.Equal(t, shape("in/a.jsonl:2"), "source:1+0 a:2+0 f:1+2 z:1+1 ")
	check.Equal(t, shape(b.rows("z")[0].TargetID), "source:2+0 a:2+0 f:1+0 z:1+0 ")
	_, err := records.Lineage(b.config.Out, "a.jsonl:9")
	refused(t, err, "has no record")
}
