package records_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/records"
)

func TestVersionsRunApartAndMerge(t *testing.T) {
	b := newBench(t, 1, `- name: vote
  kind: llm
  model_name: m
  json_mode: false
  versions: {param: voter, range: [2, 4]}
  prompt: "${voter}/{{ version.voter }} of {{ version.length }}{% if version.first %} first{% endif %}"
- {name: all, impl: same, version_consumption: {source: vote, pattern: merge}, context_scope: {observe: [vote.*]}}
- {name: chain, impl: same, versions: {range: [1, 5, 9]}, dependencies: ["chain_${i-1}"]}
`, new(chatModel).answering(echo)).run()
	check.Equal(t, b.column("all", "content.all"),
		`{"vote_2":{"raw_response":"2/2 of 3 first"},"vote_3":{"raw_response":"3/3 of 3"},"vote_4":{"raw_response":"4/4 of 3"}}`)
	check.Equal(t, b.column("chain_9", "content.@keys"), `["source","chain_1","chain_5","chain_9"]`)
}

func TestDependenciesFollowFromWhatIsObserved(t *testing.T) {
	b := newBench(t, 1, `- {name: last, impl: same, context_scope: {observe: [a.*, pieces.half, beside.source.n]}}
- {name: a, impl: same}
- {name: pieces, impl: halves, dependencies: a}
- {name: beside, impl: same}
- {name: off, impl: absent, is_operational: false}
`).run()
	check.Equal(t, b.column("last", "content.last.[pieces.half,beside.source.n]"), "[0,0] [1,0]")
	check.Equal(t, b.states(), "completed completed completed completed exit 0")
}

func TestFileLimit(t *testing.T) {
	b := newBench(t, 2, "- {name: a, impl: same, file_limit: 2, record_limit: 1}")
	b.write("in/b.jsonl", `{"n":5}`)
	b.write("in/c.jsonl", `{"n":6}`)
	check.Equal(t, b.run().column("a", "content.source.n"), "0 5")
	check.Equal(t, b.notes("a"), "2:filtered:record_limit 1:filtered:file_limit")
}

func TestChunkConfigIsInheritedKeyByKey(t *testing.T) {
	b := newBench(t, 0, "- {name: a, impl: same, chunk_config: {chunk_size: 4}}")
	b.write("agent_actions.yml", "default_agent_config: {chunk_config: {chunk_size: 99, overlap: 1, split_method: chars}}")
	b.write("in/story.md", "abc\r\ndëf")
	check.Equal(t, b.run().column("a", "[line,content.source.content]"), `[1,"abc\n"] [1,"\ndëf"] [2,"f"]`)
}

func TestOddRowsAreCountedInTheSummary(t *testing.T) {
	b := newBench(t, 0, "- {name: a, impl: same}")
	b.write("in/b.csv", "id,name\n1,Zo\xeb\n2\n3\n")
	refused(t, b.try(), "b.csv:2: ", "--encoding")
	b.config.Encoding = "windows-1252"
	b.run().retry(records.Selection{})
	check.Equal(t, b.column("a", "content.source.name"), `"Zoë" "" ""`)
	check.Contains(t, fmt.Sprint(b.summary.Warnings), "too few cells", " 2 b.csv 3}]")
}

func TestAWorkflowAsWindowsSavesIt(t *testing.T) {
	b := newBench(t, 1, "", new(chatModel).answering(echo))
	for _, encoding := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		for name, text := range map[string]string{
			"agent_actions.yml":  "default_agent_config:\n  model_name: m\n",
			"w.yml":              "actions:\n- name: a\n  json_mode: false\n  prompt: $p.Ask\n  context_scope: {seed: {who: who.json}}\n",
			"p.md":               "{prompt Ask}\nHello\n{{ seed.who }}\n{end_prompt}\n",
			"seed_data/who.json": `"Zoë"`,
		} {
			saved, err := encoding.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			check.OK(t, err)
			b.write(name, saved)
		}
		check.Equal(t, b.run().column("a", "content.a.raw_response"), `"Hello\nZoë"`)
	}
	b.write("p.md", "{prompt Ask}\nZo\xeb\n{end_prompt}")
	_, err := records.Load(filepath.Join(b.dir, "w.yml"))
	refused(t, err, "p.md:2: the text is not UTF-8")
}

func TestMergeKeysCountInSeedsAndSchemas(t *testing.T) {
	b := newBench(t, 1, `
- {name: a, impl: same, context_scope: {observe: [seed.k.both], seed: {k: k.yml}}, schema: &row {seed: object!}}
- {name: b, impl: same, context_scope: {observe: [seed.k.one], seed: {k: k.yml}}, schema: {<<: *row, more: int}}
`)
	b.write("seed_data/k.yml", `{x: &x {p: 1, q: 1}, y: &y {q: 2, r: 2, s: 2}, one: {<<: *x}, both: {r: 3, <<: [*x, *y]}}`)
	check.Equal(t, b.run().column("a", "content.a.seed.k.both"), `{"r":3,"p":1,"q":1,"s":2}`)
	check.Equal(t, b.column("b", "content.b.seed.k.one"), `{"p":1,"q":1}`)
}
