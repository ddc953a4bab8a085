package flow_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// An example is part of a flow, the values of xs, and what comes of them: the
// values of r, or the start of the error.
type example struct{ text, xs, want string }

const helpers = `
struct Point {
  x: integer required 0..9
  tag: string matching "^(?!no)" default "ok"
  wait: duration ..1m one of ["1s", 2m]
  next: Point
  sets: list unique
}
flow echo {
  in v: any stream
  out same: any stream
  v -> same
}
flow bad {
  out some: any stream
  w = try 1 -> some
  fail not_found "gone" after w
}
flow stuck {
  out ticks: any stream
  [1, 2] | flatten | pace 1h -> ticks
}
flow borrow {
  in target: string
  n = node(target)
  "lent" -> n
  drain n
}`

func inMain(body string) string {
	return "flow main {\nin xs: any stream\nout r: any stream\n" + body + "\n}" + helpers
}

func (e example) run(t *testing.T, body string) {
	t.Run(fmt.Sprintf("%.60s", e.text), func(t *testing.T) { e.check(t, body) })
}

func (e example) check(t *testing.T, body string) {
	got, err := invoke(t, inMain(body), `{"xs":[`+e.xs+`]}`)
	if code, isError := strings.CutPrefix(e.want, "!"); isError {
		check.True(t, err != nil && strings.HasPrefix(err.Error(), code), "got %s, %v; want %s", got, err, code)
		return
	}
	check.OK(t, err)
	sameJSON(t, got, `{"r":[`+e.want+`]}`)
}

func covers[T any](t *testing.T, table map[string]T, examples []example, suffix string) {
	for name := range table {
		found := false
		for _, e := range examples {
			found = found || strings.HasPrefix(e.text+" ", name+suffix)
		}
		check.True(t, found, "%q has no test", name)
	}
}

func TestFunctions(t *testing.T) {
	examples := []example{
		{`text(10000000000000000.0), text(0.00001), text(90s + 1us), text(1500us), text({"k": [1s, "😀\n"]})`, ``,
			`"1e+16", "1e-05", "1m30s", "1ms500us", "{\"k\": [\"1s\", \"\\ud83d\\ude00\\n\"]}"`},
		{`number(" 12 "), number("1.5"), number("x"), number([1, 2]), number(2s), number(true), number(null)`, ``, `12, 1.5, 0, 2, 2, 1, 0`},
		{`bool(0s), bool({}), bool("0"), bool(0.0)`, ``, `true, false, true, false`},
		{`duration("-1m 5"), duration("inf"), duration(0.5), duration("forever") + 1s`, ``, `"-1m5s", "forever", "500ms", "forever"`},
		{`time("2031-03-04 05:06:07.5+01:00"), time(0), time("2031-03-04") + 1h, time(60) - time(0)`, ``,
			`"2031-03-04T04:06:07.500000Z", "1970-01-01T00:00:00Z", "2031-03-04T01:00:00Z", "1m"`},
		{`len({"a": 1}), len("ñ"), len(null)`, ``, `1, 1, 0`},
		{`lower("ÀB"), LOWER("C")`, ``, `"Àb", "c"`},
		{`upper("ñz{")`, ``, `"ñZ{"`},
		{`trim("\t a \r\n")`, ``, `"a"`},
		{`keys({b: 1, a: 2}), keys([1])`, ``, `["a", "b"], []`},
		{`values({b: 1, a: 2}), values([3]), values(1)`, ``, `[2, 1], [3], []`},
		{`get({a: 0}, "a", 5), get([1], 3, "d"), get()`, ``, `0, "d", null`},
		{`default("", 1), default([], 1), default(0, 1), default(false, 1)`, ``, `1, 1, 0, false`},
		{`join([1, [2]], "+")`, ``, `"1+[2]"`},
		{`split("a,,b", ","), split(" a  b ", "")`, ``, `["a", "", "b"], ["a", "b"]`},
		{`merge({a: 1, b: 1}, 7, {b: 2})`, ``, `{"a": 1, "b": 2}`},
		{`contains([1], 1.0), contains({a: 1}, "a"), contains("a12", 1), contains(12, 1)`, ``, `true, true, true, false`},
		{`starts-with("abc", ["x", "ab"]), starts-with("abc", "b")`, ``, `true, false`},
		{`ends-with("abc", "bc"), ends-with("abc", [])`, ``, `true, false`},
		{`replace("a.b.", ".", "--")`, ``, `"a--b--"`},
		{`slice("héllo", 1, -2), text(slice("abc" as bytes, -1)), slice([1, 2], 0, null)`, ``, `"él", "c", [1, 2]`},
		{`b64encode("a")`, ``, `"YQ=="`},
		{`b64urlencode("a")`, ``, `"YQ"`},
		{`b64decode("Pz8_")`, ``, `!INVALID_ARGUMENT: "Pz8_" is not base64`},
		{`b64urldecode("Pz8_") as text, b64urldecode("YQ==") as text`, ``, `"???", "a"`},
		{`now() > time("2020-01-01")`, ``, `true`},
		{`seconds("1m30s")`, ``, `90`},
		{`to_chunk("hi", "text/plain") as text, to_chunk("hi") as text`, ``, `"hi", "\"hi\""`},
		{`from_chunk(to_chunk({a: [1, 2.5, null, "x", true]}, "application/x-msgpack"))`, ``, `{"a": [1, 2.5, null, "x", true]}`},
		{`strformat("%2$s %s %% %q %s %s", "a", "b"), strformat("%e %g %#x %o %5.1s|", 1.5, 1234567, 255, 8, "xy")`, ``,
			`"b a % %q b %s", "1.500000e+00 1.23457e+06 0xff 10     x|"`},
		{`strformat("%(%Y/%m/%d)s %1$(epoch)d %(s)s", time(86400), "x")`, ``, `"1970/01/02 86400 x"`},
		{`strformat("%99999999d", 1)`, ``, `!RESOURCE_EXHAUSTED`},
		{`match("{a:int}5", "125"), match("{a:word}x {b:rest}", "axbx c\nd"), match("{a}\n{b:json}", "p \n  [1]")`, ``,
			`null, {"a": "axb", "b": "c\nd"}, {"a": "p", "b": [1]}`},
		{`match("in {d:duration} at {t:time}", "in 90s at 2030-01-02"), match("{:line}!", "a!b!")`, ``,
			`{"d": "1m30s", "t": "2030-01-02T00:00:00Z"}, ["a!b"]`},
		{`match("no holes", "x")`, ``, `!INVALID_ARGUMENT`},
		{`"b" > "a", "10" < "9", 10 < "9", 1s < 2s, 2 in [1, 2], 1 != 1.0, "a" "b"`, ``, `true, true, false, true, true, false, "ab"`},
		{`...[1], ...null, ...2, {...{a: 1}, ...5, a: 2}`, ``, `1, 2, {"a": 2}`},
		{`1 - time(0)`, ``, `!INVALID_ARGUMENT`},
		{`1 as a11.sdk.Audio`, ``, `!INVALID_ARGUMENT: the type a11.sdk.Audio is made from a record`},
		{`a11.sdk.Interaction{role: "user"}.role`, ``, `"user"`},
		{`Point{x: 1, wait: 1, next: {x: "2"}}`, ``, `{"x": 1, "tag": "ok", "wait": "1s", "next": {"x": 2, "tag": "ok"}}`},
		{`Point{x: 1, tag: "nope"}`, ``, `!INVALID_ARGUMENT: Point.tag is "nope", which does not match`},
		{`Point{x: 1, wait: 2m}`, ``, `!INVALID_ARGUMENT: Point.wait is "2m", which is outside ..1m`},
		{`Point{x: 1, sets: [[1], [1.0]]}`, ``, `!INVALID_ARGUMENT: Point.sets`},
	}
	covers(t, builtin.Functions, examples, "(")
	for _, e := range examples {
		e.run(t, "["+e.text+"] | flatten -> r")
	}
}

func TestStages(t *testing.T) {
	examples := []example{
		{`map it + 1`, `1, 2`, `2, 3`},
		{`map it + 1 parallel 3`, `1, 2, 3, 4, 5, 6, 7`, `2, 3, 4, 5, 6, 7, 8`},
		{`map it + 1 parallel 3 unordered | sort`, `1, 2, 3, 4, 5`, `2, 3, 4, 5, 6`},
		{`map b64decode(it) parallel 2`, `"YQ", "*", "YQ"`, `!INVALID_ARGUMENT`},
		{`try map text(b64decode(it)) parallel 2`, `"YQ", "*", "Yg"`, `"a", "b"`},
		{`map it - (xs | avg)`, `1, 3`, `-1, 1`},
		{`where it`, `0, 1, "", null, "a"`, `1, "a"`},
		{`first 0`, `1`, ``},
		{`last 2`, `1, 2, 3`, `2, 3`},
		{`last 0`, `1`, ``},
		{`drop 2`, `1, 2, 3`, `3`},
		{`truncate 1`, `"ñb", [1, 2], {"z": 1, "a": 2}, 55`, `"ñ", [1], {"z": 1}, 55`},
		{`chunk 1`, `"ña"`, `"ñ", "a"`},
		{`chunk 0`, ``, `!INVALID_ARGUMENT`},
		{`map it as bytes | chunk 2 | map len(it)`, `"aña"`, `2, 2`},
		{`batch 2`, `1, 2, 3, 4`, `[1, 2], [3, 4]`},
		{`window 2`, `1, 2, 3`, `[1, 2], [2, 3]`},
		{`window 0`, `1`, `!INVALID_ARGUMENT`},
		{`group it > 1`, `1, 2`, `[1, 2]`},
		{`flatten`, `[1, [2]], 3, []`, `1, [2], 3`},
		{`distinct`, `1, "1", 1.0`, `1, 1`},
		{`sort desc`, `1, 3, 2`, `3, 2, 1`},
		{`then xs`, `1, 2`, `1, 2, 1, 2`},
		{`match "{n:int}" | map it.n`, `"a1", "b", 22`, `1, 22`},
		{`mime "APPLICATION/*"`, `1`, `1`},
		{`map to_chunk(it, "text/csv") | mime "text/*"`, `"a,b"`, `"a,b"`},
		{`text`, `1.0, null`, `"1.0", ""`},
		{`strformat "%03d"`, `7`, `"007"`},
		{`json`, `"[1]", "[", 2`, `[1], "[", 2`},
		{`packb | packb | map it.a`, `{"a": 300}`, `300`},
		{`scan 0 as a, a + it`, `1, 2`, `1, 3`},
		{`timeout 1h`, `1`, `1`},
		{`pace 1h | timeout 5ms`, `1, 2`, `!DEADLINE_EXCEEDED`},
		{`pace 1ms`, `1, 2`, `1, 2`},
		{`log`, `1`, `1`},
		{`logf "%s"`, `1`, `1`},
		{`collect`, `1, "a"`, `[1, "a"]`},
		{`count`, `null, null`, `2`},
		{`join ", "`, `"", 1`, `", 1"`},
		{`sum duration(it)`, `1, 2`, `"3s"`},
		{`avg duration(it)`, `1, 2`, `"1s500ms"`},
		{`min`, `"1", 1, 2`, `"1"`},
		{`max len(it)`, `"ab", "c"`, `2`},
		{`fold "" as s, strformat("%s%s", it, s)`, `1, 2`, `"21"`},
		{`try sum time(it)`, `1, 2`, `!INVALID_ARGUMENT`},
	}
	covers(t, stage.Table, examples, " ")
	for _, e := range examples {
		e.run(t, "xs | "+e.text+" -> r")
	}
}

func TestStatements(t *testing.T) {
	for _, e := range []example{
		{`{"a": 1} -> r`, ``, `{"a": 1}`},
		{`interleave(xs, 9, (xs | first 1)) | sort -> r`, `1, 2`, `1, 1, 2, 9`},
		{"p = try xs | map b64decode(it) | text -> r\np.code -> r after p", `"YQ", "*"`, `"a", "INVALID_ARGUMENT"`},
		{"run echo(v: xs)\necho.same -> r", `1`, `1`},
		{"e = run echo(v: 90s)\ne.same | map it + 1s -> r", ``, `"1m31s"`},
		{"b = try run bad()\nb.some then b.status.message then status b.number -> r", ``, `1, "gone", 5`},
		{"s = try run stuck() timeout 5ms\nstatus s.code -> r", ``, `"DEADLINE_EXCEEDED"`},
		{"s = run stuck()\nif true { cancel s }", ``, `!CANCELLED`},
		{"s = run stuck()\nrun bad()", ``, `!NOT_FOUND: gone`},
		{"t = try {\nrun stuck()\nrun bad()\n}\nt.code -> r", ``, `"NOT_FOUND"`},
		{"a = try run bad()\nb = try run echo()\nw = wait all of a, b\n1 -> r after w", ``, `1`},
		{"a = try run bad()\nb = run echo()\nwait all of a, b", ``, `!NOT_FOUND`},
		{"a = try run stuck()\nb = run echo()\nlet n = wait first of a, b\nif n { cancel a }\nn -> r", ``, `1`},
		{"e = run echo(v: xs)\nwait e.same -> r", `1`, `{"ok": true, "code": "OK", "number": 0, "message": ""}`},
		{"e = run echo(v: xs)\nskip 1 e.same\nskip e, (same) of e, (same of e), xs | first 1\ne.same -> r", `1, 2`, `2`},
		{"nodes m\nnodes k {\nn = node() in m\ne = run echo(v: xs) via k tee id \"one\"\n}\ne.same -> n\nn -> r", `1`, `1`},
		{"n = node()\nb = run borrow(target: n.id)\ndrain n after b\nn -> r", ``, `"lent"`},
		{"a = node(\"x\")\nb = node({id: \"x\"})\nxs -> a\nb then b.id -> r", `1`, `1, "x"`},
		{`n = node("")`, ``, `!INVALID_ARGUMENT`},
		{`n = node("flow-node-ELSEWHERE")`, ``, `!UNIMPLEMENTED`},
		{"n = node()\nif true { abort n aborted \"no\" }\nstatus n -> r", ``, `{"ok": false, "code": "ABORTED", "number": 10, "message": "no"}`},
		{"n = node()\nb = { if true { abort n } }\n1 -> r after b, n", ``, `!INTERNAL: main failed.`},
		{"let a, b = xs\nlet c, d = xs | drop 1\n[a, b, c, d] -> r", `{"b": 1}, [2, 3]`, `[null, 1, 2, 3]`},
		{"let unused = b64decode(\"*\")\n1 -> r", ``, `1`},
		{"bad = node()\nlet v = xs | try map b64decode(it) into bad\nbad | count -> r", `"*"`, `1`},
		{`for a, b in zip(xs, (xs | drop 1)) { [index, a, b] -> r }`, `5, 6`, `[0, 5, 6], [1, 6, null]`},
		{`for x in xs parallel 2 { if x { fail "bad" } else { run stuck() } }`, `0, 1`, `!INTERNAL: bad`},
		{"repeat max 2 { index -> r }", ``, `0, 1`},
		{"repeat s = 5 {\ns <- xs | drop 9\nwhile s\n[s] -> r\n}", ``, `[5], [null]`},
		{"repeat {\ne = run echo(v: index)\nuntil e.same == 1\ne.same -> r\n}", ``, `0, 1`},
		{"repeat max 3 { [xs] -> r }", `1, 2`, `[1], [2], [null]`},
		{`if xs { fail {code: "data-loss", message: "m"} }`, `1`, `!DATA_LOSS: m`},
		{`if xs { fail {} }`, `1`, `!UNKNOWN: main failed.`},
		{`if xs { fail xs }`, `1, 7`, `!PERMISSION_DENIED`},
		{`run nowhere()`, ``, `!NOT_FOUND`},
		{`try run nowhere()`, ``, `!NOT_FOUND`},
		{`run main()`, ``, `!RESOURCE_EXHAUSTED: the flow "main" runs deeper`},
		{"a = run main()\nb = run main()", ``, `!RESOURCE_EXHAUSTED`},
		{`repeat s = [] max 999 { s <- [s] }`, ``, `!RESOURCE_EXHAUSTED: a value is nested deeper`},
		{`repeat s = [] max 99 { s <- [s, s] }`, ``, `!RESOURCE_EXHAUSTED: a value is over`},
	} {
		e.run(t, e.text)
	}
}

func TestLogs(t *testing.T) {
	var logged strings.Builder
	handler := slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug})
	_, err := invoke(t, inMain(`
		p = try xs | log | log debug it + 1 | logf warning "saw %s" | try map b64decode("*") -> r
		log error "done" after p
		logf critical "%d and %d" 1, 2 after p`), `{"xs":[7]}`, mesh.WithLog(handler))
	check.OK(t, err)
	check.Contains(t, logged.String(), "level=INFO msg=7", "level=DEBUG msg=8", `level=WARN msg="saw 7"`,
		`level=WARN msg="a stage dropped a value: INVALID_ARGUMENT`, "level=ERROR msg=done", `level=ERROR+4 msg="1 and 2"`)
}

func TestPortsAreDescribedAndOutputsNotChecked(t *testing.T) {
	source := `flow main {
		describe "Does" " things."
		in p: Point required "A point."
		header "X-Tier" default "basic"
		header "x.n" default 5
		out n: integer
		out many: integer
		out text: string
		"one" -> n
		p.x then x_n -> many
		X_Tier then 1 -> text
	}` + helpers
	schema := compiled(t, source).Schema()
	check.Equal(t, schema.Description+schema.Inputs[0].Description, "Does things.A point.")
	check.Contains(t, string(schema.Inputs[0].JSONSchema), `"required":["x"]`, `"maximum":9`, `"$ref":"#/$defs/Point"`)
	got, err := invoke(t, source, `{"p":{"x":1}}`)
	check.OK(t, err)
	sameJSON(t, got, `{"n": "one", "many": [1, 5], "text": "basic1"}`)
	for _, inputs := range []string{`{}`, `{"p":{"x":10}}`, `{"q":1}`, `[]`} {
		_, err = invoke(t, source, inputs)
		check.Fails(t, err, mesh.InvalidArgument)
	}
}
