package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// recordsIn runs `actionmesh records` in dir, and returns all that it prints.
func recordsIn(t *testing.T, dir string, wantExit int, args ...string) string {
	t.Helper()
	p := process.Command(t, append([]string{"records"}, args...)...)
	p.Dir = dir
	exit := p.Begin().Exit()
	check.True(t, exit == wantExit, "%v ended with %d, want %d:\n%s%s", args, exit, wantExit, p.Out, p.Err)
	return p.Out.String() + p.Err.String()
}

// recordColumn returns the JSON at a path in each line of a file.
func recordColumn(t *testing.T, file, path string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	check.OK(t, err)
	var values []string
	for line := range strings.Lines(string(text)) {
		values = append(values, gjson.Get(line, path).Raw)
	}
	return strings.Join(values, " ")
}

func TestRecordsExample(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	dir, out := filepath.Join(check.Root(), "examples", "records"), t.TempDir()
	check.Contains(t, recordsIn(t, dir, 0, "run", "reviews.yml", "--embedded", "--input", "reviews.csv", "--out", out), "4 records read")
	check.Equal(t, recordColumn(t, filepath.Join(out, "totals.jsonl"), "content.totals"), `{"sentences":4,"praise":3}`)
	check.Contains(t, recordsIn(t, dir, 0, "lineage", "reviews.csv:3", "--out", out), `"id":"002"`, "one of 2 pieces", "tool_missing_record")
}

// The examples of agent-actions' manual run as they are printed there, in a
// project folder of its layout.
func TestRecordsRunThePublishedExamples(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	manual, err := os.ReadFile(check.Shared(t, "seeds/003_1f50f229e3da9f18.txt"))
	check.OK(t, err)
	files := map[string]string{
		"agent_actions.yml": `tool_path: ["tools"]`,
		"tools/up.py":       "from agent_actions import udf_tool\n@udf_tool\ndef up(data): return data['source']",
		"agent_workflow/w/agent_io/staging/a.json": `[{"text":"a","fact":"x","score":1,"syllabus_alignment_score":90},{"text":"b","fact":"x","score":2,"syllabus_alignment_score":9}]`,
	}
	for i, block := range regexp.MustCompile(`\nPY\n\n((?:(?:from |@|def | ).*\n|\n)+)`).FindAllStringSubmatch(string(manual), -1) {
		if !strings.HasPrefix(block[1], "from ") { // fragments leave out the import
			block[1] = "from agent_actions import udf_tool\n" + block[1]
		}
		files[fmt.Sprintf("tools/example%d.py", i)] = block[1]
	}
	steps := []struct{ impl, granularity, path, want string }{
		{"process_text", "record", "result", `"A" "B"`},
		{"simple_transform", "record", "processed", "true true"},
		{"filter_questions_by_score", "record", "question_status", `"KEEP" "FILTER"`},
		{"safe_function", "record", "result", "1 2"},
		{"augment_data", "record", "new_field", `"computed_value" "computed_value"`},
		{"run_dedup", "file", "text", `"a"`},
		{"dedup_tool", "file", "text", `"a"`},
		{"aggregate_tool", "file", "summary", `"Total: 3"`},
	}
	workflow := "name: w\nactions:\n- {name: upstream_action, kind: tool, impl: up}\n"
	for _, step := range steps {
		workflow += fmt.Sprintf("- {name: %s, kind: tool, impl: %[1]s, granularity: %s, dependencies: upstream_action}\n", step.impl, step.granularity)
	}
	files["agent_workflow/w/agent_config/w.yml"] = workflow
	dir := folderOf(t, files)
	recordsIn(t, dir, 0, "run", "w", "--embedded", "--out", "out")
	for _, step := range steps {
		check.Equal(t, recordColumn(t, filepath.Join(dir, "out", step.impl+".jsonl"), "content."+step.impl+"."+step.path), step.want)
	}
}

// The tool notes each call, and then waits or fails if a file tells it to.
const notingTools = `
import os, time
from agent_actions import udf_tool
here = os.path.dirname(__file__)

@udf_tool
def note(data):
    n = data["source"]["n"]
    with open(here + "/calls", "a") as calls: calls.write(n + " ")
    while os.path.exists(f"{here}/wait{n}"): time.sleep(0.01)
    assert not os.path.exists(f"{here}/fail{n}"), "told to fail"
    return {"n": n}

@udf_tool
def backward(items): return items[::-1]
`

func TestRecordsResumeAfterAKillAndRetry(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	dir := folderOf(t, map[string]string{
		"tools/a.py": notingTools, "tools/wait0": "", "tools/fail2": "", "in.csv": "n\n0\n1\n2\n3\n",
		"w.yml": "actions:\n- {name: a, kind: tool, impl: Note}\n- {name: b, kind: tool, impl: backward, granularity: file, dependencies: a}",
	})
	_, url := process.Broker(t)
	process.Worker(t, url, "--tools", filepath.Join(dir, "tools"))
	run := []string{"run", "w.yml", "-s", url, "--input", "in.csv", "--out", "out"}
	count := func(name, part string) int {
		text, _ := os.ReadFile(filepath.Join(dir, name)) // it may not be there yet
		return strings.Count(string(text), part)
	}

	killed := process.Command(t, append([]string{"records"}, run...)...)
	killed.Dir = dir
	killed.Begin()
	check.Eventually(t, "all records but the first are done", func() bool { return count("out/.journal/a.jsonl", "\n") == 3 && count("tools/calls", "0") == 1 })
	killed.Kill()
	check.OK(t, os.Remove(filepath.Join(dir, "tools", "wait0")))
	check.Contains(t, recordsIn(t, dir, 3, run...), "completed_with_failures", "3 results came from an earlier run", "in.csv:4: UNKNOWN: AssertionError: told to fail",
		"`actionmesh records retry --out out --server "+url+"` runs")
	check.Contains(t, recordColumn(t, filepath.Join(dir, "out", "a.status.jsonl"), "error"), "Traceback")

	check.OK(t, os.Remove(filepath.Join(dir, "tools", "fail2")))
	check.Contains(t, recordsIn(t, dir, 0, "retry", "-s", url, "--out", "out", "--dry-run"), "in.csv:4")
	recordsIn(t, dir, 0, "retry", "-s", url, "--out", "out")
	check.Equal(t, recordColumn(t, filepath.Join(dir, "out", "b.jsonl"), "content.b.n"), `"3" "2" "1" "0"`)
	check.Equal(t, []int{count("tools/calls", "0"), count("tools/calls", "1"), count("tools/calls", "2"), count("tools/calls", "3")}, []int{2, 1, 2, 1})
}

func TestRecordsFindAWorkflowFromASubfolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(folderOf(t, map[string]string{
		"agent_actions.yml":                           "{}",
		"agent_workflow/w/agent_config/w.yml":         "actions:\n- {name: a, kind: tool, impl: upper, context_scope: {observe: [source.text]}}",
		"agent_workflow/w/agent_io/staging/a.csv":     "Fruit list\ntext\npear\n",
		"agent_workflow/w/agent_io/staging/README.md": "Put the input here.",
	}), "agent_workflow")
	check.Contains(t, recordsIn(t, dir, 0, "run", "w", "--embedded", "--out", "out", "--header-line", "2"), "1 record read")
	check.Equal(t, recordColumn(t, filepath.Join(dir, "out", "a.jsonl"), "content.source.text"), `"pear"`)
	check.Contains(t, recordsIn(t, dir, 0, "retry", "--all", "--embedded", "--out", "out"), "1 result came from an earlier run")
	recordsIn(t, dir, 2, "retry", "--all", "--from", "a", "--embedded", "--out", "out")
	check.Contains(t, recordsIn(t, dir, 1, "check", "v", "--embedded"), "v.yml in this folder or above it")
}

func TestRecordsExitCodes(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, map[string]string{
		"in.csv": "title\nx\n", "w.yml": "actions:\n- {name: a, kind: tool, impl: upper}", "llm.yml": "actions:\n- name: ask\n  prompt: hi",
	})
	run := func(exit int, workflow string, more ...string) string {
		return recordsIn(t, dir, exit, append([]string{"run", workflow, "--embedded", "--input", "in.csv", "--out", "out"}, more...)...)
	}
	check.Contains(t, run(1, "llm.yml"), "llm.yml:2:3: ask has no model_name", "--model")
	check.Contains(t, run(1, "w.yml"), `upper needs the input "text"`)
	check.Contains(t, run(2, "w.yml", "--parallel", "0"), "--parallel is from 1")
}

// The model is a real OpenAI endpoint behind a manifest, and the check is in Python.
func TestRecordsAskAModelAndAPerson(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body) // the health check has none
		answer := `{"mood":"meh"}`
		if strings.Contains(gjson.GetBytes(request, "messages.3.content").Str, "Say happy or unhappy.") {
			answer = `{"mood":"happy"}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%q},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", answer)
	}))
	t.Cleanup(server.Close)
	dir := folderOf(t, map[string]string{
		"tools/smol.tool.yml": fmt.Sprintf("openai: {url: %q, model: org/smol-1.5}", server.URL),
		"tools/checks.py": "from agent_actions import reprompt_validation\n@reprompt_validation('Say happy or unhappy.')\n" +
			"def known_mood(answer): return answer['mood'] in ('happy', 'unhappy')\n",
		"in.txt": "Works well.",
		"w.yml": `actions:
- {name: mood, model_name: org/smol-1.5, prompt: "How does the writer feel?", reprompt: {validation: known_mood}}
- {name: approve, kind: hitl, hitl: {instructions: "Is that so?"}, context_scope: {observe: [mood.mood]}}`,
	})
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--tools", filepath.Join(dir, "tools"))
	url := dev.Await(`ready at (nats://[\d.:]+);`)
	run := []string{"run", "w.yml", "--input", "in.txt", "--out", "out"}
	check.Contains(t, recordsIn(t, dir, 2, append(run, "--embedded")...), "has a human step")

	// The question outlasts the run that asked it.
	first := process.Command(t, slices.Concat([]string{"records"}, run, []string{"-s", url})...)
	first.Dir = dir
	first.Begin()
	var id, status string
	check.Eventually(t, "the question", func() bool {
		_, advice, _ := strings.Cut(first.Err.String(), "actionmesh signal ")
		id, _, _ = strings.Cut(advice, " ")
		status, _, _ = process.Run(t, nil, "status", id, "-s", url)
		return strings.Contains(status, "waits for a signal")
	})
	check.Contains(t, status, "Is that so?", "happy")
	first.Kill()
	_, refusal, _ := process.Run(t, nil, "signal", id, "review", `{"approved":false}`, "-s", url)
	check.Contains(t, refusal, "INVALID_ARGUMENT", "comment")
	_, refusal, exit := process.Run(t, nil, "signal", id, "review", `{"approved":false,"comment":"Too short."}`, "-s", url)
	check.True(t, exit == 0, "%s", refusal)
	recordsIn(t, dir, 0, append(run, "-s", url)...)
	check.Equal(t, recordColumn(t, filepath.Join(dir, "out", "approve.jsonl"), "content.[source.content,mood.mood,approve.hitl_status,approve.user_comment]"),
		`["Works well.","happy","rejected","Too short."]`)
}
