package flow_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestRefusedStatements(t *testing.T) {
	for body, want := range map[string]string{
		`1 -1 -> r`:                                     `put a space after "-"`,
		`5x -> r`:                                       "not a number or a duration",
		`"open -> r`:                                    "no closing",
		"\"\xff\" -> r":                                 "not UTF-8",
		`99999999999999999999 -> r`:                     "64 bits",
		`x = 5`:                                         "let x =",
		`in a: stream string`:                           "comes after the type",
		`in a: list[int, int]`:                          "at most 1",
		`out xs: int`:                                   "declared twice",
		`in ñ: int`:                                     "must be 1 to 128",
		`header "a b"`:                                  "must be 1 to 128",
		`header "h" default xs`:                         "must be a constant",
		`xz -> r`:                                       `did you mean "xs"`,
		`uper(1) -> r`:                                  `did you mean "upper"`,
		`xs | frist 1 -> r`:                             `did you mean "first"`,
		`n = node() in m`:                               "unknown node map",
		`if 1 { log loud "x" }`:                         "unknown log level",
		`if 1 { fail not_fund }`:                        `did you mean "not_found"`,
		`let xs = 1`:                                    "already in use",
		"e = run echo()\ne -> r":                        "is a call",
		"nodes m\nm -> r":                               "node map",
		`1 -> xs`:                                       "cannot be written",
		"let v = 1\nstatus v -> r":                      "has no status",
		"let v = 1\n1 -> r after v":                     "has no status",
		`if 1 { cancel xs }`:                            "not a call",
		`it -> r`:                                       "not in one",
		`xs | map (it | count) -> r`:                    "source of a pipeline",
		`[zip(xs)] -> r`:                                "larger expression",
		"e = run echo()\n[wait first of e] -> r":        "larger expression",
		`zip() -> r`:                                    "at least one",
		`xs[len(1)] -> r`:                               "must be a constant",
		`xs | fold xs as a, a -> r`:                     "must be a constant",
		`log "x"`:                                       "would run at once",
		`until 1`:                                       "directly in the body",
		"repeat {\nuntil 1\nwhile 1\n}":                 "takes one",
		`for x in xs parallel 2 { until x }`:            "parallel loop",
		`for x in xs parallel 5000 { }`:                 "limit of 1024",
		`for x in xs { x <- 1 }`:                        `"<-" must stand`,
		`repeat s = 1 max 1 { t <- 1 }`:                 `carries "s"`,
		"repeat s = 1 max 1 {\ns <- 1\ns <- 2\n}":       "carried twice",
		`advance xs`:                                    "can advance",
		`skip 0 xs`:                                     "positive integer",
		"let v = 1\nskip 1 v":                           "port or a node",
		`p = try 1 -> r, r`:                             "one destination",
		"e = run echo()\nwait all of e -> r":            "has no value",
		"e = run echo()\nw = wait all of e\nw -> r":     "has no value",
		`wait first of xs`:                              "takes calls",
		`xs | map it into r -> r`:                       `has "try"`,
		`run echo(w: 1)`:                                `no input "w"`,
		`Point{x: 1, y: 2} -> r`:                        "unknown Point field",
		`Point{x: "1"} -> r`:                            "this is a string",
		"in p: Point\n[p.next.z] -> r":                  "unknown Point field",
		`xs | match "{a}" | map it.b -> r`:              "unknown capture",
		`match("{a}", 1).b -> r`:                        "unknown capture",
		strings.Repeat("(", 200):                        "deeper than the limit of 128",
		strings.Repeat("1 + ", limits.Terms) + "1 -> r": "more terms than the limit",
		strings.Repeat("#", flow.MaxSource):             "over the limit of 1 MiB",
		"}\nstruct B { b: bytes }\nflow f {\nin b: B\nskip b | json": "holds bytes",
		"}\nflow main {": "declared twice",
	} {
		_, err := flow.Compile("f", []byte(inMain(body)))
		check.True(t, err != nil, "%.80q compiles", body)
		check.Contains(t, diagnostics(t, err)[0].Message, want)
	}
}

func TestRefusedStructs(t *testing.T) {
	for field, want := range map[string]string{
		"a: int\na: int": "declared twice", "a: int unique": "applies to a list", `a: int matching "x"`: "applies to a string",
		`a: text matching "("`: "parsing", "a: int ..": "needs a bound", "a: int 2..1": "reversed", "a: text -1..": "negative",
		"a: bool 0..1": "does not apply", "a: int one of []": "at least one", `a: int one of ["x"]`: "this is a string",
		"a: text default 1": "this is an integer", "}\nstruct text {": "built-in type", "}\nstruct S {": "declared twice",
	} {
		_, err := flow.Compile("f", []byte("struct S {\n"+field+"\n}"))
		check.Contains(t, diagnostics(t, err)[0].Message, want)
	}
	_, err := flow.Compile("f", []byte("# nothing\n"))
	check.Contains(t, err.Error(), "f:1:1: the source declares nothing")
}

func TestEveryMistakeIsReportedOnce(t *testing.T) {
	_, err := flow.Compile("f.flow", []byte("flow f {\n\tout r: strng\n\te = run (\n\te.x -> r\n\t\"ñ\" | nope\n\t\t-> r\n\tif y { 1 -> }\n}"))
	var places []string
	for _, d := range diagnostics(t, err) {
		places = append(places, fmt.Sprint(d.Line, ":", d.Column))
	}
	check.Equal(t, places, []string{"2:9", "3:10", "5:8", "7:5", "7:14"})
	check.Equal(t, diagnostics(t, err)[0].Excerpt, "\tout r: strng\n\t       ^")
}

func TestCheckAgainstActions(t *testing.T) {
	actions, err := mesh.NewRegistry(samples.Bindings()...).Describe(mesh.Filter{})
	check.OK(t, err)
	program, err := flow.Compile("f", []byte(inMain("call uper()\nu = call upper(text: 1)\nu.reslt -> r\ncall upper()\nwait u.text")))
	check.OK(t, err)
	check.Equal(t, program.Check(actions).Error(), `f:4:6: unknown action "uper"; did you mean "upper"?
f:6:3: "upper" has no output "reslt"; did you mean "result"?
f:7:6: "upper" requires the input "text"`)
}

func TestGraphKeepsTextAsText(t *testing.T) {
	graph := compiled(t, inMain(`e = run echo(v: xs)
		if e.status.ok { "\"]); click <script>" -> r } else { e.same -> r }`)).Mermaid()
	check.Contains(t, graph, "flowchart LR\n", `s1[["run echo"]]`, `c1 -->|"v"| s1`, `subgraph s3["if e.status.ok"]`, `s1 -.->|"status"| s3`, "#60;script#62;")
	check.True(t, !strings.Contains(graph, `"]);`), "a label is not escaped:\n%s", graph)
}

func TestReferenceStatesTheLimits(t *testing.T) {
	reference, err := os.ReadFile("../docs/reference/flow.md")
	check.OK(t, err)
	text := strings.ReplaceAll(string(reference), ",0", "0")
	for _, count := range []int{limits.Nesting, limits.Terms, limits.Errors, limits.Parallel, limits.Recursion, limits.Steps, limits.Depth, limits.Width, limits.PatternParts} {
		check.Contains(t, text, fmt.Sprintf("| %d |", count))
	}
	for _, size := range []int{limits.Source, limits.Value, limits.Retained, limits.MaxWindow} {
		check.Contains(t, text, fmt.Sprintf("| %d MiB |", size>>20))
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range conformanceCases(f) {
		f.Add(c.Source)
	}
	f.Add(helpers)
	f.Fuzz(func(t *testing.T, source string) {
		program, err := flow.Compile("f", []byte(source))
		if err != nil {
			first := diagnostics(t, err)[0]
			check.True(t, first.Line >= 1 && first.Column >= 1 && first.Message != "", "a diagnostic is incomplete: %+v", first)
			return
		}
		check.OK(t, mesh.NewRegistry().Register(program.Bindings()...))
		if chosen, err := program.Flow(""); err == nil {
			check.Contains(t, chosen.Mermaid(), "flowchart")
		}
	})
}
