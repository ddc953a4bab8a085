package gateway_test

import (
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func TestAnotherReplicaResumesADurableCall(t *testing.T) {
	g := newGate()
	first := open(t, gateway.Config{}, g.bind())
	second, id := join(t, first.mesh, gateway.Config{}), first.submit("gate", "{}")
	route := "GET /calls/" + id + "/events"
	events := first.events(route, "")
	events.until(`"value":1`)
	check.OK(t, first.gateway.Close())
	check.Equal(t, events.rest(), []string{`{"type":"detached","code":"UNAVAILABLE","status":503,"detail":"the gateway has shut down"}`})

	second.do("GET /calls/"+id, "").is(200, `"state":"running"`, `"action":"gate"`)
	g.release <- none{}
	for _, resumed := range []*stream{second.with("Last-Event-ID", events.lastID).events(route, ""), second.events(route+"?after="+url.QueryEscape(events.lastID), "")} {
		rest := strings.Join(resumed.rest(), "\n")
		check.Contains(t, rest, `"value":2`, `"value":"through"`, "{\"type\":\"result\"}\n[DONE]")
		check.True(t, !strings.Contains(rest, `"value":1`), "a value came twice: %s", rest)
	}
	check.Equal(t, second.do("GET /calls/"+id+"/result", "").result(), `{"output":"through","steps":[1,2]}`)
	second.with("Last-Event-ID", "x").do(route, "").is(400, "not a cursor")
	second.do("GET /calls/unknown/events", "").is(404)
	second.do("GET /calls/a.*.%3E", "").is(400)
}

func TestADurableCallIsListedAndCancelled(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{}, g.bind())
	id := s.submit("gate", "{}")
	check.Receive(t, g.entered)
	s.do("GET /calls?state=running&action=gate&limit=1", "").is(200, id)
	s.do("GET /calls?state=busy", "").is(400, "busy")
	for _, key := range []string{"state", "parent", "needs_signal"} {
		s.do("GET /calls?"+key+"=a&"+key+"=b", "").is(400, `"`+key+`" takes one value`)
	}
	for _, key := range []string{"retries", "backoff", "at"} {
		s.do("POST /submit/gate?"+key+"=1&"+key+"=2", "").is(400, `"`+key+`" takes one value`)
	}
	s.do("GET /calls?limit=1001", "").is(400, "1 to 1000")
	s.do("POST /calls/"+id+"/cancel", "").is(200, `"state":"cancelled"`)
	check.Receive(t, g.cancelled)
	s.do("GET /calls/"+id+"/result", "").is(499, "CANCELLED")
}

func TestPagesOfCallsAreFullForANarrowCredential(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys})
	ann, narrow := s.as("ann-key"), s.as("ann-narrow-key")
	first, second := ann.submit("tick", `{"count":1}`), ""
	ann.do("GET /calls/"+first+"/result", "").is(200)
	for range 3 {
		second = ann.submit("upper", `{"text":"a"}`)
		ann.do("GET /calls/"+second+"/result", "").is(200)
	}
	narrow.do("GET /calls?limit=1", "").is(200, first)
	next := gjson.Get(ann.do("GET /calls?limit=3", "").is(200, second).body, "next").Str
	last := ann.do("GET /calls?limit=3&after="+next, "").is(200).body
	check.Equal(t, gjson.Get(last, "[calls.#.id,next]").Raw, `[["`+first+`"]]`)
	ann.do("GET /calls?needs_signal=true", "").is(200, `"calls":[]`)
	ann.do("GET /calls?parent="+first, "").is(200, `"calls":[]`)
	ann.do("GET /calls?after=x", "").is(400, "not a place")
	ann.do("GET /calls?needs_signal=perhaps", "").is(400, "true or false")
}

func TestAReaderBetweenAttemptsGetsOnlyTheNext(t *testing.T) {
	t.Parallel()
	g, m := newGate(), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	lost := m.AddWorker(worker.Config{}, g.bind(mesh.Idempotent()))
	s := join(t, m, gateway.Config{})
	id := s.submit("gate", "{}")
	call := "GET /calls/" + id
	s.events(call+"/events", "").until(`"value":1`)
	lost.Kill()
	check.Receive(t, g.cancelled)
	check.Eventually(t, "the call waits again", func() bool { return strings.Contains(s.do(call, "").body, `"state":"waiting"`) })
	task := s.with("A2A-Version", "1.0").do("GET /a2a/tasks/"+id, "").is(200, "TASK_STATE_WORKING")
	check.True(t, !strings.Contains(task.body, "artifacts"), "the task has what was lost: %s", task.body)
	events := s.events(call+"/events", "")
	events.until(`"start"`)
	g.release <- none{}
	m.AddWorker(worker.Config{}, g.bind(mesh.Idempotent()))
	check.Contains(t, events.next(), `{"attempt":2}`)
	events.until(`{"type":"result","result":{"output":"through"}}`)
}

func TestANewAttemptVoidsWhatWasRead(t *testing.T) {
	t.Parallel()
	g, m := newGate(), meshtest.Start(t, meshtest.Config{Lease: 500 * time.Millisecond})
	lost := m.AddWorker(worker.Config{}, g.bind(mesh.Idempotent()))
	s := join(t, m, gateway.Config{})
	call := "GET /calls/" + s.submit("gate", "{}")
	events := s.events(call+"/events", "")
	events.until(`"value":1`)
	_, _, download := s.begin(call+"/result?download=steps", nil)
	lost.Kill()
	check.Receive(t, g.cancelled)
	g.release <- none{}
	m.AddWorker(worker.Config{}, g.bind(mesh.Idempotent()))
	events.until(`{"attempt":2}`)
	events.until(`"value":1`)
	events.until(`"type":"result"`)
	_, err := io.ReadAll(download)
	check.Equal(t, err, io.ErrUnexpectedEOF)
	check.Equal(t, s.do(call+"/result", "").result(), `{"output":"through","steps":[1,2]}`)
}
