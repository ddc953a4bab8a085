package gateway_test

import (
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestAFlowIsExposedLikeAnyAction(t *testing.T) {
	program, err := flow.Compile("shout.flow", []byte(`
		flow shout {
		  describe "Shouts each line."
		  in  lines: string stream
		  out loud:  string stream
		  for line in lines {
		    u = call upper(text: line)
		    u.result -> loud
		  }
		}`))
	check.OK(t, err)
	s := open(t, gateway.Config{}, program.Bindings()...)
	const arguments, want = `{"lines":["a","b"]}`, `{"loud":["A","B"]}`
	s.do("GET /openapi.json", "").is(200, `"/invoke/shout"`, "Shouts each line.")
	s.do("GET /tools?include=shout", "").is(200, `"strict":true`)
	s.invoke("shout", `{"lines":[1]}`).is(400, `"lines"`)
	check.Equal(t, s.invoke("shout", arguments).result(), want)
	check.Equal(t, s.do("GET /calls/"+s.submit("shout", arguments)+"/result", "").result(), want)
	check.Equal(t, s.model("").structured("shout", arguments), want)
	check.Equal(t, s.request("am.invoke.shout", `{"arguments":`+arguments+`}`).result(), want)
	s.events("POST /invoke/shout?upload=lines", "a\nb\n").until(`"port":"loud","media_type":"text/plain","value":"B"`)
}

func TestASentFlowReachesOnlyWhatItsCallerMay(t *testing.T) {
	keys := []gateway.APIKey{{Name: "ann", Key: "ann-key", Actions: []string{"flow_*", "upper"}}, {Name: "root", Key: "root-key"}}
	unsigned := open(t, gateway.Config{APIKeys: keys}, flow.MetaActions(flow.MetaConfig{})...)
	// No worker checks the tokens of this one.
	signed := join(t, unsigned.mesh, gateway.Config{APIKeys: keys, SigningKey: privateKey})
	sending := func(step string) string { return `{"source":"flow {\nout r: string\n` + step + `\n}"}` }
	allowed, barred := sending(`u = call upper(text: \"a\")\nu.result -> r`), sending(`call sleep(duration: \"1ms\")`)
	const refusal = "may not use the action"

	for _, s := range []*site{unsigned, signed} {
		ann := s.as("ann-key").with("X-A11-Auth-Actions", `["*"]`)
		check.Equal(t, ann.invoke("flow_run", allowed).result(), `{"outputs":{"r":"A"}}`)
		for _, arguments := range []string{barred, sending(`run sleep(duration: \"1ms\")`), sending("call slep()")} {
			ann.invoke("flow_run", arguments).is(403, refusal)
		}
		ann.do("GET /calls/"+ann.submit("flow_run", barred)+"/result", "").is(403, refusal)
		ann.request("am.invoke.flow_run", `{"arguments":`+barred+`}`).is(403, refusal)
		check.Contains(t, ann.model("").failure("flow_run", barred), refusal)
		ann.invoke("flow_check", barred).is(200, `"ok":false`)
		listed := ann.invoke("flow_actions", "{}").is(200, `"upper"`).body
		check.True(t, !strings.Contains(listed, "sleep"), "too much is listed: %s", listed)
		s.as("root-key").invoke("flow_run", barred).is(200)
	}
	model := unsigned.as("root-key").with("X-A11-Allowed-Llm-Actions", "flow_.*, up+er")
	check.Equal(t, model.model("").structured("flow_run", allowed), `{"outputs":{"r":"A"}}`)
	check.Contains(t, model.model("").failure("flow_run", barred), refusal)
}
