package guard

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

var record = object.Parse(`{"source":{"n":85,"cell":"9","id":9007199254740993,"name":"Zoë O'Neil","tags":["a",2],"none":null,"ok":"TRUE","First Name":"Zoë","p":{"q":-1.5}},"my-step":{"n":1},"gone":null}`)

func TestConditions(t *testing.T) {
	for want, conditions := range map[string][]string{
		"true": {
			`source.n >= 85 AND source.n < 85.5`, `source.n == 1 or source.n == 85 and not source.none`, `n == 1`, `my-step.n != 2`,
			`source.cell < 10`, `source.cell == 9`, `source.ok == true`, `source.id > 9007199254740992`, `source.P.q BETWEEN -2 AND -1`,
			`source.name LIKE "zo_ %"`, `source.name CONTAINS 'O\'N'`, `source.tags CONTAINS 2`, `"a" IN source.tags`, `source.n NOT IN [1, "b"]`,
			`source["First Name"] == "Zoë"`, `"Zoë" == source['first name']`, `source["p"].q == source.p["q"]`,
			`source.none IS NULL`, `source.absent IS NULL`, `gone.x is null`, `source.n IS NOT NULL`, `not (source.absent > 1)`,
			`len(source.name) == 10`, `int(source.p.q) == -1`, `abs(float("-2")) == 2`, `str(source.n) == "85"`, `max(1, source.n) == min([90, 85])`,
		},
		"false": {
			`source.absent == 1`, `source.absent != 1`, `source.absent NOT IN (1)`, `len(source.absent) < 1`, `source.absent`,
			`source.name LIKE "Zo."`, `source.id == 9007199254740992`, `source.n NOT BETWEEN 1 AND 85`, `source.none == ""`,
		},
		"error": {`source.name > 1`, `len(source.n) > 1`, `int("x") == 1`, `source.none > 1`},
	} {
		for _, text := range conditions {
			condition, err := Parse(text)
			check.True(t, err == nil, "%s: %v", text, err)
			holds, err := condition.Holds(record)
			got := fmt.Sprint(holds)
			if err != nil {
				got = "error"
			}
			check.True(t, got == want, "%s is %s, want %s (%v)", text, got, want, err)
		}
	}
}

func TestSyntaxErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		``: "ends where a value", `a.x = 1`: "such as ==", `a.x == "b`: "no closing quote", `a.x IN [b]`: "b needs quotes",
		`a.First Name == 1`: `a["First Name"]`, `a[x]`: "name in quotes", `a["x"`: "where ] should be",
		`(a.x`: "where ) should be", `size(a.x)`: "not one of the functions", `len()`: "cannot take 0", strings.Repeat("(", 20000): "over the limit",
	} {
		_, err := Parse(text)
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestNegationInvertsWhateverParses(t *testing.T) {
	words := strings.Fields(`source.n source.name source.tags gone.x 1 "a" null ( ) [ ] , == < and or not in is like between contains len max int`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 1, 5).Draw(t, "words"), " ")
		plain, err := Parse(text)
		if err != nil {
			return
		}
		negated, err := Parse("not (" + text + ")")
		if err != nil {
			t.Fatal(err)
		}
		a, errA := plain.Holds(record)
		b, errB := negated.Holds(record)
		if (errA == nil) != (errB == nil) || errA == nil && a == b {
			t.Fatalf("%v, %v; negated %v, %v", a, errA, b, errB)
		}
	})
}

func init() { _ = flag.Set("rapid.seed", "1") }
