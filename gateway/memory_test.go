package gateway_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

const noRoom = "memory for requests and results is in use"

// A format is how one door is asked for a call.
type format struct{ route, body string }

var (
	overHTTP = format{"POST /invoke/NAME", `{"arguments":ARGUMENTS}`}
	overMCP  = format{"POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"NAME","arguments":ARGUMENTS}}`}
	overA2A  = format{"POST /a2a", `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":` +
		`{"messageId":"m","role":"ROLE_USER","metadata":{"skill":"NAME"},"parts":[{"data":ARGUMENTS}]}}}`}
	formats = []format{overHTTP, overMCP, overA2A}
)

func (f format) call(name, arguments string) (route, body string) {
	fill := strings.NewReplacer("NAME", name, "ARGUMENTS", arguments)
	return fill.Replace(f.route), fill.Replace(f.body)
}

// anyDoor returns the site for a client with the headers that MCP and A2A need.
func (s *site) anyDoor() *site { return s.inSession("").with("A2A-Version", "1.0") }

// says is for a refusal, whose status depends on the door.
func (a answer) says(part string) {
	a.t.Helper()
	a.is(a.status, part)
}

func textOf(size int) string { return `{"text":"` + strings.Repeat("a", size) + `"}` }

// holds is an action that keeps its call open until it is released.
func (g *gate) holds() mesh.Binding {
	return mesh.Func("holds", func(ctx context.Context, in samples.UpperIn) (int, error) {
		g.entered <- none{}
		select {
		case <-g.release:
		case <-ctx.Done():
		}
		return len(in.Text), nil
	})
}

func TestLargeRequestsTakeTurns(t *testing.T) {
	const size, each = 1 << 20, 2
	g := newGate()
	s := open(t, gateway.Config{MemoryBytes: 3 * size}, g.holds()).anyDoor()
	answers := make(chan answer, each*len(formats))
	for _, f := range formats {
		for range each {
			go func() { answers <- s.do(f.call("holds", textOf(size))) }()
		}
	}
	for range cap(answers) {
		check.Receive(t, g.entered)
		s.invoke("upper", `{"text":"small"}`).is(200, "SMALL")
		check.True(t, len(g.entered) == 0, "two requests are held where one fits")
		g.release <- none{}
		check.Receive(t, answers).is(200, fmt.Sprint(size))
	}
}

func TestEveryDoorRefusesARequestForWhichNoRoomComes(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{MemoryBytes: 1 << 20, IdleTimeout: 500 * time.Millisecond}, g.holds()).anyDoor()
	hangUp := s.background(overHTTP.call("holds", textOf(400<<10)))
	check.Receive(t, g.entered)
	for _, f := range formats {
		refusal := s.do(f.call("upper", textOf(100<<10))).is(429, noRoom, `"not_started":true`)
		check.Equal(t, refusal.header.Get("Retry-After"), "1")
		s.do(f.call("upper", `{"text":"small"}`)).is(200, "SMALL")
	}
	s.request("am.invoke.upper", `{"arguments":`+textOf(100<<10)+`}`).is(429, noRoom)
	s.request("am.invoke.upper", `{"arguments":{"text":"small"}}`).is(200, "SMALL")
	hangUp()
	check.Eventually(t, "there is room again", func() bool { return s.invoke("upper", textOf(100<<10)).status == 200 })
}

func TestAResultTakesTheRoomOfAClientThatStalls(t *testing.T) {
	const size = 12 << 20 // more than the sockets take
	s := open(t, gateway.Config{MemoryBytes: 3 * size}, constant("large", strings.Repeat("a", size)))
	stalled := s.dial("POST /invoke/large HTTP/1.1\r\nHost: localhost\r\n\r\n")
	check.OK(t, stalled.SetReadBuffer(64<<10))
	_, err := stalled.Read(make([]byte, 1))
	check.OK(t, err)
	s.invoke("upper", `{"text":"small"}`).is(200, "SMALL")
	check.Equal(t, len(s.invoke("large", "{}").result()), size+len(`{"output":""}`))
}

// allocated returns the answer to a request, and how many times its size was allocated for it.
func (s *site) allocated(route, body string) (answer, float64) {
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequestWithContext(check.Context(s.t), method, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header = s.header
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s.gateway.ServeHTTP(w, r)
	runtime.ReadMemStats(&after)
	return answer{s.t, w.Code, w.Header(), w.Body.String()}, float64(after.TotalAlloc-before.TotalAlloc) / float64(len(body))
}

// This test counts all that the process allocates, so it runs alone, and its
// requests are refused at their last argument, before any broker or worker has a copy.
func TestARequestCostsAtMostFourTimesItsSize(t *testing.T) {
	type in struct {
		Data  []byte           `json:"data,omitempty"`
		Items mesh.Reader[int] `json:"items,omitempty"`
		Text  string           `json:"text,omitempty"`
		Tree  []int            `json:"tree,omitempty"`
		Last  int              `json:"z"`
	}
	m := meshtest.New(t, mesh.Func("takes", func(context.Context, in) (none, error) { return none{}, nil }))
	s := join(t, m, gateway.Config{}).anyDoor()
	s.invoke("takes", `{"z":1}`).is(200)
	values := "[" + strings.Repeat("0,", 2_000_000) + "0]"
	for _, c := range []struct{ member, refusal string }{
		{`"text":"` + strings.Repeat(`a line\n`, 1<<19) + `"`, `input "z"`},
		{`"data":"` + base64.StdEncoding.EncodeToString(noise(3<<20)) + `"`, `input "z"`},
		{`"tree":` + values, `input "z"`},
		{`"items":` + values, "500000 values"},
	} {
		for _, f := range formats {
			a, times := s.allocated(f.call("takes", "{"+c.member+`,"z":"no number"}`))
			a.says(c.refusal)
			check.True(t, times <= 4, "%s with %.8s costs %.1f times its size", f.route, c.member, times)
		}
	}
	for _, f := range []format{overMCP, overA2A} {
		route, body := f.call("takes", "{}")
		a, times := s.allocated(route, strings.Replace(body, `"params":{`, `"params":{"metadata":{"a":`+values+`},`, 1))
		a.is(http.StatusRequestEntityTooLarge, "beside its arguments")
		check.True(t, times <= 4, "%s with large metadata costs %.1f times its size", f.route, times)
	}
}

func TestLargeValuesPassEveryDoorUnchanged(t *testing.T) {
	s := open(t, gateway.Config{})
	text := strings.Repeat("é\"\\\n😀", 20_000)
	arguments, want := jsonOf(t, samples.UpperIn{Text: text}), jsonOf(t, samples.UpperOut{Result: strings.ToUpper(text)})
	check.True(t, s.invoke("upper", arguments).result() == want, "HTTP has changed the text")
	check.True(t, s.model("").structured("upper", arguments) == want, "MCP has changed the text")
	check.True(t, strings.Contains(s.anyDoor().do(overA2A.call("upper", arguments)).body, jsonOf(t, strings.ToUpper(text))), "A2A has changed the text")

	lines := `{"lines":[` + strings.Repeat(`"a b",`, 999)
	for _, f := range formats {
		s.anyDoor().do(f.call("wordcount", lines+`"c"]}`)).is(200, `"words":1999`)
		refusal := s.anyDoor().do(f.call("wordcount", lines+`1]}`))
		refusal.says(`input "lines"`)
	}
}

func TestOneKeyLeavesPlacesForAnother(t *testing.T) {
	keys, err := gateway.ParseAPIKeys("- {name: ann, key: ann-key, max_open: 1}\n- {name: bob, key: bob-key}")
	check.OK(t, err)
	g := newGate()
	s := open(t, gateway.Config{APIKeys: keys}, g.bind())
	ann := s.as("ann-key")
	hangUp := ann.background("POST /invoke/gate", "")
	check.Receive(t, g.entered)
	for _, route := range []string{"GET /actions", "POST /mcp", "POST /a2a", "GET /a11"} {
		ann.do(route, "").is(429, "max_open")
	}
	ann.request("am.tools", "").is(429, "max_open")
	s.as("bob-key").do("GET /actions", "").is(200)
	hangUp()
	check.Eventually(t, "there is room again", func() bool { return ann.do("GET /actions", "").status == 200 })
}
