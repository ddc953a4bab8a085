package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

type (
	page struct {
		Size  int    `json:"size"`
		After string `json:"after,omitempty"`
	}
	searchIn struct {
		Query  string `json:"query" jsonschema:"What to look for."`
		Limit  int    `json:"limit" default:"10"`
		Page   *page  `json:"page"`
		Secret string `json:"secret"`
	}
	searchOut struct {
		Hits  []string `json:"hits"`
		Trace string   `json:"trace"`
	}
)

// search has an autofilled input, an unmapped output and a tool name.
var search = mesh.Func("search", func(_ context.Context, in searchIn) (searchOut, error) {
	return searchOut{[]string{in.Query, fmt.Sprint(in.Limit), in.Secret}, "unmapped"}, nil
}, mesh.WithAutofill("secret", "filled"), mesh.WithJSONField("hits", "found"), mesh.WithToolName("find"),
	mesh.WithDescription("Finds things."), mesh.WithTags("index"), mesh.WithJSONSchema("limit", `{"type":"integer","maximum":100}`))

func (s *site) actionNames(query string) (names []string) {
	s.t.Helper()
	for _, action := range decode[mesh.Document](s.t, s.do("GET /actions"+query, "").is(200).body).Actions {
		names = append(names, action.Schema.Name)
	}
	return names
}

func TestTheCatalogueFollowsTheWorkers(t *testing.T) {
	s := open(t, gateway.Config{}, search)
	check.Equal(t, s.actionNames("/"), []string{"echo", "search", "sha256", "sleep", "tick", "upper", "wordcount"})
	check.Equal(t, s.actionNames("?name=s.*p&exact=tick"), []string{"sleep", "tick"})
	s.do("GET /actions?name=(", "").is(400, "the names of the filter: the pattern")
	s.do("GET /actions/uper", "").is(404, `did you mean "upper"`)
	check.True(t, !strings.Contains(s.do("GET /actions", "").body, "secret"), "an autofilled input is listed")
	described := s.do("GET /actions/search", "").is(200, `"autofilled":true`)
	check.True(t, !strings.Contains(described.body, `"filled"`), "an autofill value is published")

	w := s.mesh.AddWorker(worker.Config{}, constant("late", "here"))
	check.Eventually(t, "the action comes", func() bool { return slices.Contains(s.actionNames(""), "late") })
	check.Equal(t, s.do("POST /invoke/late", "").result(), `{"output":"here"}`)
	check.OK(t, w.Drain(check.Context(t)))
	check.Eventually(t, "the action goes", func() bool { return !slices.Contains(s.actionNames(""), "late") })
}

func TestInvokeMapsPortsToJSON(t *testing.T) {
	s := open(t, gateway.Config{}, search, constant("whole", "bare", mesh.WithJSONField("output", "$")))
	for _, c := range []struct{ name, arguments, want string }{
		{"upper", `{"text":"héllo\n"}`, `{"result":"HÉLLO\n"}`},
		{"wordcount", `{"lines":["a b","c"]}`, `{"counts":{"lines":2,"words":3},"progress":[]}`},
		{"sha256", `{"data":["YQ==","YmM="]}`, `{"digest":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}`},
		{"echo", `{"input":["text",{"n":9007199254740993}]}`, `{"output":["text",{"n":9007199254740993}]}`},
		{"search", `{"query":"q"}`, `{"found":["q","10","filled"]}`},
		{"find", `{"query":"strict","limit":null,"page":{"size":1,"after":null}}`, `{"found":["strict","10","filled"]}`},
		{"search?arg.limit=3&arg.query=42", `null`, `{"found":["42","3","filled"]}`},
		{"whole", `{}`, `"bare"`},
	} {
		check.Equal(t, s.invoke(c.name, c.arguments).result(), c.want)
	}
	a := s.invoke("upper", `{"text":""}`)
	a.is(200, `"id":"`+a.header.Get("Actionmesh-Call-Id")+`"`)
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	s := open(t, gateway.Config{}, search)
	for _, c := range []struct{ path, body, want string }{
		{"search", `{"arguments":{}}`, `requires the input "query"`},
		{"search", `{"arguments":{"query":5}}`, `input "query"`},
		{"search", `{"arguments":{"query":null}}`, `input "query"`},
		{"search", `{"arguments":{"query":"q","limit":"ten"}}`, `"limit"`},
		{"search", `{"arguments":{"query":"q","limit":101}}`, `"limit"`},
		{"search", `{"arguments":{"query":"q","page":{"size":1,"sise":2}}}`, `sise`},
		{"search", `{"arguments":{"query":"q","limt":1}}`, `no input "limt"; did you mean "limit"`},
		{"search", `{"arguments":{"query":"q","secret":"mine"}}`, `no input "secret"`},
		{"search", `{"query":"q"}`, `unknown member "query"`},
		{"search", `{"arguments":[1]}`, `the arguments must be a JSON object`},
		{"search", `{"arguments":{}} x`, `valid JSON`},
		{"search", "{\"arguments\":{\"query\":\"\xff\"}}", `UTF-8`},
		{"search", strings.Repeat("[", 100000), `valid JSON`},
		{"search?arg.query=a", `{"arguments":{"query":"b"}}`, `both in the query and in the body`},
		{"search?arg.query=a&arg.query=b", ``, `takes one value`},
		{"search?arg.query=%ff", ``, `UTF-8`},
		{"search?arg.query=a&arg.limit=x", ``, `"limit"`},
		{"search?query=a", ``, `the query key "query" is unknown`},
		{"search?arg.query=a&timeout=5", ``, `want a duration`},
		{"search?upload=secret", ``, `no input "secret"`},
		{"sha256", `{"arguments":{"data":"YQ=="}}`, `takes an array`},
		{"sha256", `{"arguments":{"data":["?"]}}`, `base64`},
	} {
		for _, verb := range []string{"invoke", "submit"} {
			s.do("POST /"+verb+"/"+c.path, c.body).is(400, c.want, `"not_started":true`)
		}
	}
	s.invoke("upper?download=reslt", `{"text":"a"}`).is(400, `no output "reslt"; did you mean "result"`)
	s.with("X-A11-Deadline", "soon").do("POST /submit/tick?arg.count=1", "").is(400, "x-a11-deadline")
	check.Equal(t, s.do("GET /calls", "").body, `{"calls":[]}`+"\n")
}

func TestEachCodeHasItsStatus(t *testing.T) {
	s := open(t, gateway.Config{}, mesh.Func("fail", func(_ context.Context, code int) (none, error) {
		return none{}, &mesh.Error{Code: mesh.Code(code), Message: "as asked", Details: map[string]string{"retry_after": "1.5s"}}
	}))
	for code, status := range []int{1: 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401} {
		if code > 0 {
			a := s.invoke("fail", fmt.Sprintf(`{"input":%d}`, code)).is(status, `"code":"`+mesh.Code(code).String(), `"detail":"as asked"`)
			check.Equal(t, a.header.Get("Retry-After"), "2")
		}
	}
}

func TestAClientThatLeavesCancelsItsCall(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind())
	for _, c := range []struct{ query, accept string }{{"", ""}, {"", "text/event-stream"}, {"?download=steps", ""}} {
		hangUp := s.with("Accept", c.accept).background("POST /invoke/gate"+c.query, "")
		check.Receive(t, g.entered)
		hangUp()
		check.Receive(t, g.cancelled)
	}
}

func TestATimeoutEndsLiveAndDurableCalls(t *testing.T) {
	s := open(t, gateway.Config{})
	s.invoke("sleep?timeout=20ms", `{"duration":"1h"}`).is(504, "DEADLINE_EXCEEDED")
	s.do("GET /calls/"+s.submit("sleep?timeout=200ms", `{"duration":"1h"}`)+"/result", "").is(504, "DEADLINE_EXCEEDED")
}

func TestToolDefinitionsAreStrictWhereTheyCanBe(t *testing.T) {
	s := open(t, gateway.Config{}, search, constant("hidden", "", mesh.InternalOnly()))
	var formats string
	for _, format := range []string{"openai-chat", "openai-responses", "anthropic"} {
		formats += s.do("GET /tools?include=find,echo&format="+format, "").is(200).body
	}
	check.Golden(t, "testdata/tools.jsonl", formats)
	names := func(s *site, query string) (names []string) {
		for _, tool := range decode[struct{ Tools []struct{ Name string } }](t, s.do("GET /tools?format=anthropic&"+query, "").is(200).body).Tools {
			names = append(names, tool.Name)
		}
		return names
	}
	check.Equal(t, names(s, "exclude=s*&exclude=echo"), []string{"find", "tick", "upper", "wordcount"})
	check.Equal(t, names(s, "tag=index,other"), []string{"find"})
	check.Equal(t, names(s.with("X-A11-Allowed-Llm-Actions", "hidden, s.*h, tic"), ""), []string{"find"})
	s.do("GET /tools?format=other", "").is(400, "anthropic")
	s.do("GET /tools?include=[", "").is(400, "malformed")
	s.with("X-A11-Allowed-Llm-Actions", strings.Repeat("a,", 9000)).do("GET /tools", "").is(400, "over the limit")
	check.Equal(t, s.invoke("hidden", "{}").result(), `{"output":""}`)
}

func TestTheOpenAPIDocumentDescribesWhatIsAnswered(t *testing.T) {
	tree := constant("tree", "", mesh.WithJSONSchema("output", `{"$ref":"#/$defs/leaf","$defs":{"leaf":{"type":"string"}}}`))
	s := open(t, gateway.Config{}, search, tree, seesHeaders)
	text := s.do("GET /openapi.json", "").is(200, `"url":"`+s.url+`"`, `"name":"x-tenant"`).body
	// As the definitions of a JSON Schema, its references must all resolve.
	document := decode[struct {
		Paths      map[string]map[string]any
		Components struct{ Schemas map[string]any }
	}](t, strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/"))
	validate := func(name, instance string) error {
		schema := decode[jsonschema.Schema](t, jsonOf(t, map[string]any{"$ref": "#/$defs/" + name, "$defs": document.Components.Schemas}))
		resolved, err := schema.Resolve(nil)
		check.OK(t, err)
		return resolved.Validate(decode[any](t, instance))
	}
	check.OK(t, validate("search.arguments", `{"query":"q"}`))
	check.True(t, validate("search.arguments", `{"query":"q","secret":""}`) != nil, "an autofilled input is allowed")
	check.True(t, validate("tree.result", `{"output":1}`) != nil, "a definition is lost")
	check.OK(t, validate("search.result", s.invoke("search", `{"query":"q"}`).result()))
	check.OK(t, validate("Problem", s.invoke("search", `{}`).body))
	id := s.submit("upper", `{"text":"a"}`)
	check.OK(t, validate("Call", s.do("GET /calls/"+id, "").body))
	for path, methods := range document.Paths {
		for method := range methods {
			a := s.do(strings.ToUpper(method)+" "+strings.NewReplacer("{id}", id, "{name}", "upper").Replace(path), "")
			check.True(t, a.status != 404 && a.status != 405, "%s %s is described, and answers %d", method, path, a.status)
		}
	}
}

func TestTheGatewayCanBeMountedBelowAPath(t *testing.T) {
	s := open(t, gateway.Config{})
	below := s.behind(httptest.NewServer(http.StripPrefix("/mesh", s.gateway)))
	below.do("GET /mesh/openapi.json", "").is(200, `"url":"`+below.url+`/mesh"`)
	location := below.do("POST /mesh/submit/upper?arg.text=a", "").is(202).header.Get("Location")
	check.Equal(t, below.do("GET "+strings.TrimPrefix(location, below.url)+"/result", "").result(), `{"result":"A"}`)
}

func TestATraceContinuesThroughEveryDoor(t *testing.T) {
	const id = "0af7651916cd43dd8448eb211c80319c"
	const parent = "00-" + id + "-b7ad6b7169203331-01"
	s := open(t, gateway.Config{}, mesh.Func("trace", func(ctx context.Context, _ none) (string, error) {
		return trace.SpanContextFromContext(ctx).TraceID().String(), nil
	}))
	traced := s.with("Traceparent", parent)
	traced.invoke("trace", "{}").is(200, id)
	traced.request("am.invoke.trace", "").is(200, id)
	check.Contains(t, traced.model("").structured("trace", "{}"), id)
	result, err := s.model("").try("trace", "{}", map[string]any{"traceparent": parent})
	check.OK(t, err)
	check.Contains(t, jsonOf(t, result), id)
}
