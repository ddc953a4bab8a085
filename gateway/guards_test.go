package gateway_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAForeignOriginIsRefusedAtEveryDoor(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys, Origins: []string{"https://App.example/"}}).as("ann-key")
	for _, origin := range []string{"https://other.example", "null", "http://app.example", "http://127.0.0.1:1"} {
		for _, route := range append([]string{"GET /", "GET /a11", "POST /a2a", "OPTIONS /mcp"}, routes...) {
			check.Equal(t, s.with("Origin", origin).do(route, "").is(403, "origin").header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	s.with("Origin", s.url).do("GET /actions", "").is(200)
	app := s.with("Origin", "https://app.example")
	check.Equal(t, app.do("GET /actions", "").is(200).header.Get("Access-Control-Allow-Origin"), "https://app.example")
	preflight := app.as("").with("Access-Control-Request-Method", "POST").with("Access-Control-Request-Headers", "authorization")
	check.Equal(t, preflight.do("OPTIONS /mcp", "").is(204).header.Get("Access-Control-Allow-Headers"), "authorization")
}

func TestAServiceNameNeedsCredentialsOrAnOrigin(t *testing.T) {
	s := open(t, gateway.Config{Origins: []string{"https://proxy.example"}})
	guarded := join(t, s.mesh, gateway.Config{APIKeys: keys})
	for _, host := range []string{"gateway:8080", "actionmesh-gateway.default.svc.cluster.local"} {
		s.with("Host", host).with("Origin", "http://"+host).do("GET /actions", "").is(403, "neither loopback")
		guarded.with("Host", host).do("GET /actions", "").is(401)
		ann := guarded.with("Host", host).as("ann-key")
		ann.with("Origin", "http://"+host).invoke("upper", `{"text":"a"}`).is(200)
		ann.do("GET /openapi.json", "").is(200, `"url":"http://`+host+`"`)
		check.Equal(t, ann.model("").structured("upper", `{"text":"a"}`), `{"result":"A"}`)
	}
	for _, host := range []string{"localhost:1", "[::1]:1", "proxy.example"} {
		s.with("Host", host).do("GET /actions", "").is(200)
	}
}

func TestAnOpenGatewayAnswersOnlyOnLoopback(t *testing.T) {
	s := open(t, gateway.Config{})
	// The request only says that it came by another address.
	statusFromOutside := func(s *site) int {
		ctx := context.WithValue(check.Context(t), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
		recorder := httptest.NewRecorder()
		s.gateway.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/actions", nil))
		return recorder.Code
	}
	check.Equal(t, statusFromOutside(s), 403)
	check.Equal(t, statusFromOutside(join(t, s.mesh, gateway.Config{AllowUnauthenticated: true})), 200)
	check.Equal(t, statusFromOutside(join(t, s.mesh, gateway.Config{APIKeys: keys})), 401)
}

func TestBodiesAndResultsAreBounded(t *testing.T) {
	s := open(t, gateway.Config{MaxBody: 1000, MaxResult: 1000})
	large := `{"arguments":{"text":"` + strings.Repeat("a", 1000) + `"}}`
	for _, route := range []string{"POST /invoke/upper", "POST /submit/upper", "POST /mcp"} {
		s.do(route, large).is(413, "1000 bytes")
		s.upload(route, io.MultiReader(strings.NewReader(large))).is(413, "1000 bytes") // of unknown length
	}
	answerOn(t, s.dial("POST /invoke/upper HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 9000000000\r\n\r\n")).is(413)
	s.request("am.invoke.upper", large).is(413)

	const endless = `{"count":1000000000,"every":"0s"}`
	s.invoke("tick", endless).is(507, "read them as a stream")
	s.request("am.invoke.tick", `{"arguments":`+endless+`}`).is(507)
	check.Contains(t, s.model("").failure("tick", endless), "RESOURCE_EXHAUSTED")
	s.do("GET /calls/"+s.submit("tick", `{"count":1000,"every":"0s"}`)+"/result", "").is(507)
}

func TestTinyValuesAreBoundedInNumber(t *testing.T) {
	open(t, gateway.Config{}).invoke("echo", `{"input":[`+strings.Repeat("0,", 500_000)+`0]}`).is(413, `input "input"`, "500000 values")
}

func TestPatternsAreBoundedAsTheyExpand(t *testing.T) {
	const allowed = "x-a11-allowed-llm-actions"
	s, costly := open(t, gateway.Config{}), strings.Repeat("a{999}", 20)
	s.do("GET /actions?name="+url.QueryEscape(costly), "").is(400, "repetitions written out")
	s.with(allowed, costly).do("GET /tools", "").is(400, "repetitions written out")
	s.with(allowed, costly).inSession("").do("POST /mcp", callGate).is(400, "repetitions written out")
	s.model("").lacks("upper", mcp.Meta{allowed: "upper," + costly})
	s.do("GET /actions?name="+url.QueryEscape(`\w{1,128}`), "").is(200, "upper")
}

func TestOpenRequestsAreBounded(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{MaxRequests: 1}, g.bind())
	hangUp := s.background("POST /invoke/gate", "")
	check.Receive(t, g.entered)
	s.do("GET /actions", "").is(429, `"not_started":true`)
	s.do("POST /mcp", "").is(429)
	s.request("am.tools", "").is(429)
	hangUp()
	check.Eventually(t, "there is room again", func() bool { return s.do("GET /actions", "").status == 200 })
}

func TestAClientThatStallsIsDropped(t *testing.T) {
	type in struct {
		Data mesh.Reader[[]byte] `json:"data"`
		Out  mesh.Writer[[]byte] `json:"out"`
	}
	ended := make(chan error, 1)
	s := open(t, gateway.Config{IdleTimeout: 200 * time.Millisecond}, mesh.Func("flood", func(ctx context.Context, in in) (_ none, err error) {
		defer func() { ended <- err }()
		for _, err = range in.Data.All(ctx) { // only the end matters
		}
		for piece := noise(64 << 10); err == nil; {
			err = in.Out.Put(ctx, piece)
		}
		return none{}, err
	}))
	for _, request := range []string{
		"POST /invoke/flood?download=out HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"POST /invoke/flood HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n",
	} {
		s.dial(request)
		check.True(t, check.Receive(t, ended) != nil, "the handler saw no error")
	}
	for _, route := range []string{"/invoke/sha256?upload=data", "/invoke/sha256", "/mcp"} {
		a := answerOn(t, s.dial("POST "+route+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{"))
		check.True(t, a.status == 400 || a.status == 499, "%s answers a stalled body with %d: %s", route, a.status, a.body)
	}
	// A handler's silence is not the client's.
	s.invoke("sleep", `{"duration":"500ms"}`).is(200)
}

func TestDrainLetsCallsFinishAndEndsListeners(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind())
	s.model("") // it listens for changes
	listener, running := s.inSession("one").events("GET /mcp", ""), s.events("POST /invoke/gate", "")
	check.Receive(t, g.entered)
	drained := make(chan error, 1)
	go func() { drained <- s.gateway.Drain(check.Context(t)) }()
	check.Equal(t, listener.rest(), nil)
	check.Fails(t, s.gateway.Ready(check.Context(t)), mesh.Unavailable)
	s.do("GET /actions", "").is(503, `"not_started":true`)
	g.release <- none{}
	running.until(`"type":"result"`)
	check.OK(t, check.Receive(t, drained))
}

func TestCloseTellsEveryClientAndCancelsItsCall(t *testing.T) {
	g := newGate()
	s, answers := open(t, gateway.Config{}, g.bind()), make(chan answer, 4)
	go func() { answers <- s.do("POST /invoke/gate", "") }()
	go func() { answers <- s.with("Accept", "text/event-stream").do("POST /invoke/gate", "") }()
	go func() { answers <- s.inSession("one").do("POST /mcp", callGate) }()
	go func() { answers <- s.request("am.invoke.gate", "") }()
	for range cap(answers) {
		check.Receive(t, g.entered)
	}
	check.OK(t, s.gateway.Close())
	for range cap(answers) {
		check.Receive(t, g.cancelled)
		check.Contains(t, check.Receive(t, answers).body, `"code":"UNAVAILABLE"`)
	}
}
