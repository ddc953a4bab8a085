package records_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// runFileTool runs three records through "first", and then a file tool, "f",
// that returns the given outputs.
func runFileTool(t *testing.T, count int, first, outputs string) *bench {
	return newBench(t, count, `
- {name: first, impl: `+first+`}
- {name: f, impl: f, granularity: FILE, dependencies: first, schema: {v: integer}}
`, fileTool("f", func([]string) string { return outputs })).run()
}

func allFailed(reason string) string {
	return fmt.Sprintf("1:failed:%s 2:failed:%[1]s 3:failed:%[1]s", reason)
}

func TestSourceIndexRules(t *testing.T) {
	const (
		bad      = `{"v":"text"}`
		missing  = "unprocessed:tool_missing_record"
		consumed = "success:consumed_into_output"
	)
	invalid := allFailed("invalid_source_index")
	for name, c := range map[string]struct{ outputs, parents, notes string }{
		"1 no index":                         {`[{"data":{}}]`, "", invalid},
		"1 no data":                          {`[{"source_index":0}]`, "", invalid},
		"1 data that is no object":           {`[{"source_index":0,"data":[1]}]`, "", invalid},
		"2 an int and a list":                {naming("2", "[0]", "1"), "2 0 1", ""},
		"2 negative":                         {naming("-1"), "", invalid},
		"2 bool":                             {naming("true"), "", invalid},
		"2 float":                            {naming("1.0"), "", invalid},
		"2 string":                           {naming(`"1"`), "", invalid},
		"2 empty list":                       {naming("[]"), "", invalid},
		"2 null in a list":                   {naming("[0,null]"), "", invalid},
		"3 parent past the end":              {naming("0", "3"), "", invalid},
		"3 first element past the end":       {naming("[99999999999999999999,0]"), "", invalid},
		"3 later element past the end":       {naming("[0,7]", "1", "2"), "0 1 2", ""},
		"5 fold":                             {naming("[1,0,2]"), "1", "1:" + consumed + " 3:" + consumed},
		"7 tombstones":                       {naming("1"), "1", "1:" + missing + " 3:" + missing},
		"7 no outputs":                       {`[]`, "", "1:" + missing + " 2:" + missing + " 3:" + missing},
		"7 none beside an aggregate":         {naming("1", "null"), "1 0", ""},
		"8 one input":                        {`[{"source_index":0,"data":{"v":1}},{"source_index":0,"data":` + bad + `},` + naming("1", "2")[1:], "1 2", "1:failed:invalid_output"},
		"8 several inputs":                   {`[{"source_index":[0,1],"data":` + bad + `}]`, "", allFailed("invalid_output")},
		"8 no input":                         {`[{"source_index":null,"data":` + bad + `}]`, "", allFailed("invalid_output")},
		"8 a dropped row has another record": {`[{"source_index":0,"data":` + bad + `},` + naming("[1,0]")[1:], "", allFailed("invalid_output")},
	} {
		t.Run(name, func(t *testing.T) {
			b := runFileTool(t, 3, "same", c.outputs)
			check.Equal(t, b.column("f", "content.source.n"), c.parents)
			check.Equal(t, b.notes("f"), c.notes)
		})
	}
}

func TestRule4OnlyChildKeepsItsIdentity(t *testing.T) {
	b := runFileTool(t, 2, "same", naming("0", "1", "1"))
	in, out := b.rows("first"), b.rows("f")
	check.Equal(t, out[0].SourceGUID, in[0].SourceGUID)
	check.Equal(t, out[0].Lineage, []string{in[0].NodeID, out[0].NodeID})
	check.Equal(t, len(map[string]bool{in[1].SourceGUID: true, out[1].SourceGUID: true, out[2].SourceGUID: true}), 3)
	check.Equal(t, []string{out[2].ParentSourceGUID, out[2].ParentTargetID}, []string{in[1].SourceGUID, in[1].TargetID})
}

func TestRule5FoldingAWholeSplitRestoresTheIdentity(t *testing.T) {
	// Of three split records: all pieces; all, with one named again; two strangers.
	b := runFileTool(t, 4, "halves", naming("[1,0]", "[2,3]", "3", "[4,6]"))
	source, pieces, out := b.rows("source"), b.rows("first"), b.rows("f")
	check.Equal(t, out[0].SourceGUID, source[0].SourceGUID)
	check.Equal(t, out[0].ParentSourceGUID, "")
	check.Equal(t, out[0].FoldedSources, []string{pieces[0].SourceGUID})
	check.Equal(t, out[1].SourceGUID, pieces[2].SourceGUID)
	check.Equal(t, out[3].SourceGUID, pieces[4].SourceGUID)
}

func TestRule6AggregateIsANewRoot(t *testing.T) {
	b := runFileTool(t, 2, "same", naming("null", "null"))
	out := b.rows("f")
	check.True(t, out[0].SourceGUID != out[1].SourceGUID && !strings.Contains(b.text("first.jsonl"), out[0].SourceGUID), "an identity is not new")
	check.Equal(t, []string{out[0].RootTargetID, out[0].ParentTargetID, out[0].AggregatedBy}, []string{out[0].TargetID, "", "f"})
	check.Equal(t, out[0].Lineage, []string{out[0].NodeID})
	check.Equal(t, string(out[0].Content), `{"source":{"n":0},"first":{"source":{"n":0}},"f":{"v":1}}`)
}

func TestAFileFailsAlone(t *testing.T) {
	b := newBench(t, 1, `
- {name: first, impl: same}
- {name: f, impl: f, granularity: file, dependencies: first}
`, fileTool("f", func([]string) string { return naming("1", "0") }))
	b.write("in/b.csv", "n\n7\n8\n")
	b.run()
	check.Equal(t, b.column("f", "content.source.n"), `"8" "7"`)
	check.Equal(t, b.states(), "completed completed_with_failures exit 3")
}

func TestPositionsCountOnlyWhatPassedTheGuard(t *testing.T) {
	b := newBench(t, 4, `
- {name: first, impl: same}
- {name: f, impl: f, granularity: file, dependencies: first, guard: {condition: "source.n IN (0, 2)", on_false: skip}}
`, fileTool("f", func([]string) string { return naming("0", "1") })).run()
	check.Equal(t, b.column("f", "content.source.n"), "0 1 2 3")
	check.Equal(t, b.column("f", "content.f"), `{"v":1} null {"v":1} null`)
}
