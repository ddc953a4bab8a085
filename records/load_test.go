package records_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/records"
)

func TestLoadReportsEveryProblemWithItsLine(t *testing.T) {
	lines := [][2]string{
		{`{name: ask, kind: llm}`, "ask needs a prompt"},
		{`{name: source, impl: same}`, `"source" is reserved`},
		{`{name: ../up, impl: same}`, "needs a name"},
		{`{name: ASK, impl: same}`, `two actions are named "ASK"`},
		{`{name: a}`, "a needs an impl"},
		{`{name: b, impl: same, dependencies: [asc]}`, `"asc", which is not an action; did you mean`},
		{`{name: c, impl: same, dependencies: c}`, "cycle: c -> c"},
		{`{name: d, impl: same, granularity: file}`, "needs a dependency"},
		{`{name: e, impl: same, granularity: line}`, "one of record, file"},
		{`{name: f, impl: same, context_scope: {observe: [ee.x]}}`, `f cannot read "ee"`},
		{`{name: g, impl: same, context_scope: {drop: [x]}}`, "namespace.field"},
		{`{name: h, impl: same, context_scope: {seed: {k: "$file:no.json"}}}`, "no.json"},
		{`{name: i, impl: same, guard: {condition: source.x == yes}}`, "needs quotes"},
		{`{name: j, impl: same, guard: {condition: sorce.x > 1}}`, `did you mean "source"`},
		{`{name: k, impl: same, schema: {v: text}}`, `"text" is not one of the types`},
		{`{name: l, impl: same, schema: absent}`, "no file absent.yml"},
		{`{name: m, impl: same, retry: {max_attempts: 11}}`, "from 1 to 10"},
		{`{name: n, impl: same, Dependencies: a}`, `did you mean "dependencies"`},
		{`{name: o, impl: same, versions: {range: [2, 1]}}`, "a range of 1 to 100"},
		{`{name: p, impl: same, timeout: soon}`, "a duration"},
		{`{name: q, kind: llm, prompt: "{% if %}"}`, "the prompt: "},
		{`{name: r, kind: llm, prompt: $absent.Ask}`, "no file absent.md"},
		{`{name: s, kind: llm, prompt: hi, granularity: file}`, "one record at a time"},
		{`{name: t, kind: robot}`, "not tool, llm or hitl"},
		{`{name: u, impl: same, dependencies: off}`, "off, which has is_operational: false"},
		{`{name: v, impl: same, file_limit: 0}`, "at least 1"},
		{`{name: w, impl: same, chunk_config: {chunk_size: 50}}`, "need the same chunk_config"},
	}
	actions := ""
	for _, line := range lines {
		actions += "- " + line[0] + "\n"
	}
	actions += "- {name: off, is_operational: false}\n"
	path := filepath.Join(newBench(t, 0, actions).dir, "w.yml")
	_, err := records.Load(path)
	refused(t, err)
	problems := strings.Split(err.Error(), "\n")
	check.True(t, len(problems) == len(lines), "%v", err)
	for i, line := range lines {
		check.Contains(t, problems[i], path+":"+strconv.Itoa(i+3)+":", line[1])
	}
}

func TestARepeatedKeyMustAgree(t *testing.T) {
	b := newBench(t, 0, "- name: a\n  impl: same\n  impl: same\n")
	b.load()
	b.write("w.yml", "actions:\n- name: a\n  impl: same\n  impl: other\n")
	_, err := records.Load(filepath.Join(b.dir, "w.yml"))
	refused(t, err, `w.yml:4: mapping key "impl" already defined`)
}

func TestImplsAreCheckedBeforeAnythingRuns(t *testing.T) {
	b := newBench(t, 1, `- {name: a, impl: same}
- {name: b, impl: halfs}
- {name: c, impl: f}
- {name: d, impl: upper, granularity: file, dependencies: a}
- {name: e, impl: upper, context_scope: {observe: [source.n]}}
`, append(samples.Bindings(), fileTool("f", nil))...)
	refused(t, b.try(), `w.yml:4:19: FunctionNotFoundError`, `did you mean "halves"`,
		"w.yml:5:19: f is a file tool", "w.yml:6:19: upper is not a file tool", `w.yml:7:19: upper needs the input "text"`)
	_, err := os.Stat(b.config.Out)
	check.True(t, os.IsNotExist(err), "the run folder was made")
}
