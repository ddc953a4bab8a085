package flow_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestPortsGiveTimesAndDurations(t *testing.T) {
	const declarations = "struct Job {\nname: string\nwait: duration\nnext: Job\n}\n" +
		"flow main {\nin d: duration\nin ds: duration stream\nin a: time\nin b: time\nin ts: time[]\nin job: Job\nout r: any\n"
	for _, e := range []struct{ source, inputs, want string }{
		{`d > 30s`, `{"d":"1h"}`, `true`},
		{`text(d)`, `{"d":90}`, `"1m30s"`},
		{`ds | sum`, `{"ds":["1h","30m"]}`, `"1h30m"`},
		{`b - a`, `{"a":"2024-01-01","b":"2024-01-02T02:00:00+01:00"}`, `"25h"`},
		{`a + 1h`, `{"a":"2024-01-01"}`, `"2024-01-01T01:00:00Z"`},
		{`ts[1] - ts[0]`, `{"ts":["1970-01-01",60]}`, `"1m"`},
		{`[job.next.wait > 30s, job.name, keys(job.next)]`, `{"job":{"name":"60s","next":{"wait":"1h"}}}`, `[true,"60s",["wait"]]`},
		{`d`, `{"d":"90s"}`, `"90s"`}, // only moved
		{`d | mime "application/json"`, `{"d":"soon"}`, `"soon"`},
	} {
		got, err := invoke(t, declarations+e.source+" -> r\n}", e.inputs)
		check.OK(t, err)
		sameJSON(t, got, `{"r":`+e.want+`}`)
	}
	for inputs, want := range map[string]string{
		`{"d":"soon"}`:        `port "d" of flow "main": "soon" is not a duration`,
		`{"a":"2024-13-01"}`:  `port "a" of flow "main": "2024-13-01" is not a time`,
		`{"job":{"wait":""}}`: `port "job" of flow "main": field "wait": "" is not a duration`,
	} {
		_, err := invoke(t, declarations+"[d, a, job] -> r\n}", inputs)
		check.Fails(t, err, mesh.InvalidArgument, want)
	}
}

func TestTimesAreAlikeThroughRunAndCall(t *testing.T) {
	for _, start := range []string{`run later(t: "2024-01-01")`, `run later(t: time("2024-01-01"))`, `call later(t: "2024-01-01")`, `call later(t: time("2024-01-01"))`} {
		program, err := flow.Compile("test.flow", []byte("flow later {\nin t: time\nout r: time\nt + 1h -> r\n}\n"+
			"flow main {\nout r: any\nx = "+start+"\nx.r + 1h -> r\n}"))
		check.OK(t, err)
		main, err := program.Flow("main")
		check.OK(t, err)
		var got json.RawMessage
		check.OK(t, main.Invoke(check.Context(t), mesh.NewRegistry(program.Bindings()...), nil, &got))
		sameJSON(t, got, `{"r":"2024-01-01T02:00:00Z"}`)
	}
}

func TestATaggedValueTravelsWithItsTag(t *testing.T) {
	program, err := flow.Compile("t", []byte(`flow main {
		out said: string
		e = run type_of(input: a11.sdk.Interaction{role: "user", content: [to_chunk("hi", "text/plain")]})
		e.output -> said
	}`))
	check.OK(t, err)
	main, err := program.Flow("")
	check.OK(t, err)
	typeOf := mesh.Func("type_of", func(_ context.Context, in mesh.Chunk) (string, error) { return in.Type + " " + string(in.Data), nil })
	var out struct{ Said string }
	check.OK(t, main.Invoke(check.Context(t), mesh.NewRegistry(typeOf), nil, &out))
	check.Equal(t, out.Said, `application/json;type=a11.sdk.Interaction {"role":"user","content":[{"data":"aGk=","metadata":{"mimetype":"text/plain"}}]}`)
}
