package wsapi

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/sockettest"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	start, data, end = sockettest.Start, sockettest.Data, sockettest.End

	whoami = mesh.Define[string, string]("whoami")
	tool   = mesh.Define[string, string]("page_tool")
	keys   = []door.APIKey{
		{Name: "ann", Key: "a", Actions: []string{"whoami"}, Headers: map[string]string{"x-user": "ann"}, MaxOpen: 3},
		{Name: "page", Key: "p", Serve: []string{"page_*"}},
	}
	public, private, _ = ed25519.GenerateKey(nil)
	tokens             = auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: public}}})
)

type site struct {
	*meshtest.Mesh
	t    *testing.T
	core *door.Core
	url  string
}

func open(t *testing.T, cfg door.Config, memoryBytes int64) site {
	t.Parallel()
	m := meshtest.New(t, whoami.Bind(func(ctx context.Context, _ string) (string, error) {
		user, _ := mesh.FromContext(ctx).Header("x-user")
		return user, nil
	}))
	return openOn(t, m, cfg, memoryBytes)
}

func openOn(t *testing.T, m *meshtest.Mesh, cfg door.Config, memoryBytes int64) site {
	conn, err := transport.Connect(check.Context(t), m.URL(), transport.Config{MemoryBytes: memoryBytes})
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	core, err := door.Open(check.Context(t), conn, cfg, Mount)
	check.OK(t, err)
	server := httptest.NewServer(core)
	t.Cleanup(server.Close)
	t.Cleanup(core.Close)
	return site{m, t, core, server.URL + "/ws"}
}

type client struct{ *websocket.Conn }

func (c client) Read() ([]byte, error) {
	_, batch, err := c.Conn.Read(context.Background())
	return batch, err
}

func (c client) Write(batch []byte) error {
	return c.Conn.Write(context.Background(), websocket.MessageBinary, batch)
}

func (c client) Close() error { return c.CloseNow() }

func (s site) dial(credential string) *sockettest.SDK {
	conn, _, err := websocket.Dial(check.Context(s.t), s.url, nil) //nolint:bodyclose // Dial closes it
	check.OK(s.t, err)
	sdk := sockettest.New(s.t, client{conn})
	sdk.Send(sockettest.Hello(credential))
	return sdk
}

func issue(t *testing.T, grant auth.Grant) auth.Token {
	grant.Subject, grant.Expires = "visitor", cmp.Or(grant.Expires, time.Now().Add(time.Hour))
	token, err := auth.Issue(private, grant)
	check.OK(t, err)
	return token
}

func waiting(ref int64, action string) wire.Frame {
	f := start(ref, action)
	f.Options = []byte(`{"wait_for_worker": true}`)
	return f
}

func TestAClientHasTheRightsOfItsCredential(t *testing.T) {
	s := open(t, door.Config{APIKeys: keys}, 0)
	check.Fails(t, s.dial("").Reason(), mesh.Unauthenticated)
	check.Fails(t, s.dial("wrong").Reason(), mesh.Unauthenticated)

	ann, forged := s.dial("a"), start(1, "whoami")
	forged.Call.Headers = map[string]string{"x-user": "root"}
	ann.Send(forged, data(1, mesh.TypeText, ""), end(1))
	check.Equal(t, string(ann.Expect(wire.Data, -1).Data), "ann")
	ann.Send(start(2, "other"))
	check.Refused(t, ann.Finished(2), mesh.NotFound)
	ann.Register(3, whoami.Schema())
	check.Refused(t, ann.Finished(3), mesh.PermissionDenied, "may not serve")

	// The mesh's own actions would tell of those that a caller may not see.
	page := s.dial("p")
	page.Send(start(1, "__list_actions__"))
	check.Refused(t, page.Finished(1), mesh.NotFound)
}

func TestAPageOfAnotherOriginIsRefused(t *testing.T) {
	s := open(t, door.Config{}, 0)
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://other.example"}}}
	_, response, err := websocket.Dial(check.Context(t), s.url, options) //nolint:bodyclose // Dial closes it
	check.True(t, err != nil && response.StatusCode == http.StatusForbidden, "the page got in: %v", err)
}

func TestCallsCountAgainstTheCallersShare(t *testing.T) {
	ann := open(t, door.Config{APIKeys: keys}, 0).dial("a")
	ann.Send(start(1, "whoami"), start(2, "whoami"), start(3, "whoami"))
	check.Refused(t, ann.Finished(3), mesh.ResourceExhausted, "max_open")
	ann.Send(data(1, mesh.TypeText, ""), end(1))
	check.OK(t, ann.Finished(1))
	ann.Send(start(4, "whoami"), data(4, mesh.TypeText, ""), end(4))
	check.OK(t, ann.Finished(4))
}

func TestAServedActionKnowsItsCallerAndNeverHasItsToken(t *testing.T) {
	s := open(t, door.Config{APIKeys: keys, Tokens: tokens}, 0)
	page := s.dial("p")
	page.Serve(tool.Schema())
	call := tool.Start(check.Context(t), s, "", auth.WithToken(issue(t, auth.Grant{})))
	begun := page.Expect(wire.Start, 1)
	check.Contains(t, string(begun.Options), `"subject":"visitor"`)
	check.Equal(t, len(begun.Call.Headers), 0)

	// A drain waits for the call.
	drained := make(chan error)
	go func() { drained <- s.core.Drain(check.Context(t)) }()
	<-s.core.Draining().Done()
	page.Send(data(-1, mesh.TypeText, "done"), end(-1), wire.Frame{Kind: wire.Finish, Ref: -1})
	_, err := call.Wait(check.Context(t))
	check.OK(t, err)
	check.OK(t, check.Receive(t, drained))
	check.Fails(t, page.Reason(), mesh.Unavailable, "shut down")
}

func TestServingEndsWithItsCredential(t *testing.T) {
	s := open(t, door.Config{Tokens: tokens}, 0)
	page := s.dial(issue(t, auth.Grant{Serve: []string{"page_tool"}, Expires: time.Now().Add(3 * time.Second)}).Text())
	page.Register(1, tool.Schema())
	check.Fails(t, page.Reason(), mesh.Unauthenticated, "expired")
}

func TestATokenForOneDurableCallOpensNothingElse(t *testing.T) {
	s := open(t, door.Config{Tokens: tokens}, 0)
	var ids [2]string
	for i := range ids {
		var err error
		ids[i], err = dispatcher.Submit(check.Context(t), s.Dispatcher(), whoami, "", dispatcher.SubmitOptions{})
		check.OK(t, err)
	}
	page := s.dial(issue(t, auth.Grant{Calls: ids[:1]}).Text())
	page.Request(1, "__attach__", `{"id": "`+ids[0]+`"}`)
	check.OK(t, page.Finished(1))
	page.Request(2, "__attach__", `{"id": "`+ids[1]+`"}`)
	check.Fails(t, page.Finished(2), mesh.NotFound)
	page.Send(start(3, "whoami"))
	check.Refused(t, page.Finished(3), mesh.NotFound)
}

func TestWhatAClientSendsIsBounded(t *testing.T) {
	s := open(t, door.Config{Limits: door.Limits{Body: 1 << 20}}, 2<<20)
	large := s.dial("")
	_ = large.Write(make([]byte, limit.SocketBatch+1)) // the gateway may hang up first
	check.Fails(t, large.Reason(), mesh.ResourceExhausted, "a message is over the limit")

	over := s.dial("")
	over.Send(waiting(1, "absent"), data(1, mesh.TypeText, strings.Repeat("x", 1<<20+1)))
	check.Fails(t, over.Reason(), mesh.InvalidArgument, "over the limit of 1048576 bytes")

	// The inputs of calls that wait for a worker count against the budget.
	hoarder := s.dial("")
	for ref := int64(1); ref <= 4; ref++ {
		hoarder.Send(waiting(ref, "absent"), data(ref, mesh.TypeText, strings.Repeat("x", 1<<20-int(ref))), end(ref))
	}
	check.Fails(t, hoarder.Finished(1), mesh.ResourceExhausted, "budget")
}

func TestStepsAndSignalsNeedTheRightsOfTheirCalls(t *testing.T) {
	s := open(t, door.Config{APIKeys: []door.APIKey{
		{Name: "ann", Key: "a"}, {Name: "bo", Key: "b"},
		{Name: "page", Key: "p", Serve: []string{"page_*"}, Actions: []string{"page_*"}},
	}}, 0)
	page, stepwise := s.dial("p"), mesh.Define[string, string]("page_tool", mesh.WithSteps())
	page.Serve(stepwise.Schema())
	bo, submit := s.dial("b"), start(1, "page_tool")
	submit.Options = []byte(`{"submit": {}}`)
	bo.Send(submit, data(1, mesh.TypeText, ""), end(1))
	request := `{"id": "` + bo.Expect(wire.Finish, -1).Status.Details["id"] + `", "name": "go", "value": 1}`

	page.Expect(wire.Start, 1)
	child := start(2, "whoami")
	child.Options = []byte(`{"parent": 1, "step": "child"}`)
	page.Send(child, data(2, mesh.TypeText, ""), end(2))
	check.Fails(t, page.Finished(2), mesh.NotFound, "whoami")

	ann := s.dial("a")
	for i, service := range []string{"__signal__", "__steps__"} {
		ref := int64(2 + i)
		ann.Request(ref, service, request)
		check.Fails(t, ann.Finished(ref), mesh.NotFound, "no durable call")
		bo.Request(ref, service, request)
		check.OK(t, bo.Finished(ref))
	}
}
