package gateway_test

import (
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/check"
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
