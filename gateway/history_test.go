package gateway_test

import (
	"net/http"
	"testing"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestALiveCallIsFoundAndCancelledOnlyByItsOwner(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ann", Key: "a"}, {Name: "bob", Key: "b"}}}, g.bind())
	ann, bob := s.as("a"), s.as("b")
	_, header, body := ann.with("Accept", "text/event-stream").begin("POST /invoke/gate", nil)
	defer body.Close()
	check.Receive(t, g.entered)
	path := "/calls/" + header.Get("Actionmesh-Call-Id")
	bob.do("POST "+path+"/cancel", "").is(http.StatusNotFound)
	ann.do("GET "+path, "").is(http.StatusOK, `"state":"running"`, `"kind":"live"`)
	ann.do("POST "+path+"/cancel", "").is(http.StatusOK, `"state":"cancelled"`)
	check.Receive(t, g.cancelled)
	ann.do("GET "+path, "").is(http.StatusOK, `"state":"cancelled"`)
	bob.do("GET "+path, "").is(http.StatusNotFound)
}

func TestARefusedRequestIsAFailedCall(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: []gateway.APIKey{{Name: "ann", Key: "a"}}}, newGate().bind())
	s.as("a").invoke("gate", `{"nonsense": 1}`).is(http.StatusBadRequest)
	s.as("a").invoke("gaet", `{}`).is(http.StatusNotFound)
	conn := s.mesh.Connect()
	check.Eventually(t, "both to be in the history", func() bool {
		calls, _ := discovery.Finished(check.Context(t), conn, discovery.Filter{Caller: "ann"})
		return len(calls) == 2 && calls[0].Action == "" && calls[1].Action == "gate"
	})
}
