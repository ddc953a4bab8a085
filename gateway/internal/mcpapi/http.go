package mcpapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	route         = "/mcp"
	sessionHeader = "Mcp-Session-Id"
	toolsChanged  = "event: message\ndata: " + `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n\n"
)

// An endpoint keeps no sessions, so any replica answers any request. To the
// revisions that have them it gives an id, which only scopes cancellation.
type endpoint struct {
	core     *door.Core
	sdk      http.Handler
	requests *switchboard
}

type serverKey struct{}

// Mount opens the door.
func Mount(_ context.Context, core *door.Core) error {
	requests, err := newSwitchboard(core)
	if err != nil {
		return err
	}
	serverOf := func(r *http.Request) *mcp.Server { return r.Context().Value(serverKey{}).(*mcp.Server) }
	// The core has checked the host and the size.
	sdk := mcp.NewStreamableHTTPHandler(serverOf, &mcp.StreamableHTTPOptions{
		Stateless: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: -1, StreamKeepAlive: door.QuietTime,
	})
	e := &endpoint{core, sdk, requests}
	for _, path := range []string{route, route + "/{$}"} {
		core.Handle("POST "+path, e.post)
		core.Handle("GET "+path, e.listen)
		core.Handle("DELETE "+path, e.endSession)
	}
	core.DescribeResources("", route, route+"/{$}")
	return nil
}

func (e *endpoint) clientOf(r *http.Request, caller *door.Caller) (*client, error) {
	query, err := door.QueryOf(r, "tag", "include", "exclude", "background")
	if err != nil {
		return nil, err
	}
	c := &client{
		View: View{door.ToolFilterOf(query, r.Header.Values(door.AllowedToolsHeader)), door.CommaList(query["background"]...)},
		core: e.core, caller: caller, header: r.Header, life: r.Context(),
		admit: func(ctx context.Context) (context.Context, func(), error) { return ctx, func() {}, nil }, // as an HTTP request
	}
	return c, c.check()
}

func (e *endpoint) post(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	c, err := e.clientOf(r, caller)
	if err != nil {
		return err
	}
	body, err := e.core.ReadBody(w, r)
	if err != nil {
		return err
	}
	if body, err = c.withoutArguments(r.Context(), body); err != nil {
		return err
	}
	message, err := jsonrpc.DecodeMessage(body)
	if err != nil {
		refuseMessage(w, body)
		return nil
	}
	// The SDK's context outlasts a gateway that closes, so that calls can say so.
	exchange, hangUp := context.WithCancel(context.WithoutCancel(r.Context()))
	defer hangUp()
	life, end := context.WithCancel(r.Context())
	defer end()
	c.life = life
	server, session := c.newServer(), r.Header.Get(sessionHeader)
	switch request, _ := message.(*jsonrpc.Request); {
	case request == nil:
	case request.Method == "initialize":
		w.Header().Set(sessionHeader, rand.Text())
	case request.Method == "subscriptions/listen":
		defer c.watch(func() { announce(server) })()
	case session == "":
	case request.Method == "notifications/cancelled":
		e.cancel(sessionKey(caller, session), request.Params)
	case request.IsCall():
		defer e.requests.register(requestKey(sessionKey(caller, session), request.ID), func() {
			hangUp() // a cancelled request gets no answer
			end()
		})()
	}
	if exchange.Err() != nil {
		w.Header().Set("Content-Type", door.EventStreamType)
		return nil
	}
	r = r.WithContext(context.WithValue(exchange, serverKey{}, server))
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	c.splicer = &splicer{ResponseWriter: w}
	e.sdk.ServeHTTP(c.splicer, r)
	return nil
}

// withoutArguments moves the arguments of a tool call from body to the client.
func (c *client) withoutArguments(ctx context.Context, body []byte) ([]byte, error) {
	if !json.Valid(body) {
		return nil, nil // which is refused as such
	}
	c.arguments = portjson.Member(body, "params", "arguments")
	if c.arguments == nil {
		return door.Envelope(ctx, body)
	}
	return door.Envelope(ctx, body, door.Cut{Part: c.arguments, StandIn: "{}"})
}

// refuseMessage also refuses a batch, which would pass the limit on open requests.
func refuseMessage(w http.ResponseWriter, body []byte) {
	refusal := jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "the body must be one JSON-RPC 2.0 message"}
	if !json.Valid(body) {
		refusal = jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the body must be valid JSON"}
	}
	door.WriteJSON(w, http.StatusBadRequest, map[string]any{"jsonrpc": "2.0", "id": nil, "error": refusal})
}

func (e *endpoint) cancel(session string, params json.RawMessage) {
	var cancelled mcp.CancelledParams
	_ = json.Unmarshal(params, &cancelled) // a malformed notification is ignored
	if id, err := jsonrpc.MakeID(cancelled.RequestID); err == nil && id.IsValid() {
		e.requests.cancel(requestKey(session, id))
	}
}

// listen is the stream on which older clients hear that the tools have changed.
func (e *endpoint) listen(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	session, err := sessionOf(w, r, caller)
	if err != nil {
		return err
	}
	c, err := e.clientOf(r, caller)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	defer e.requests.register(session, end)()
	w.Header().Set("Content-Type", door.EventStreamType)
	out := door.NewOutflow(w, door.EventFiller, end)
	defer out.Close()
	defer c.watch(func() { _ = out.Send([]byte(toolsChanged)) })() // a failure calls end
	_ = out.Send([]byte(door.EventFiller))
	select {
	case <-ctx.Done():
	case <-e.core.Draining().Done():
	}
	return nil
}

func (e *endpoint) endSession(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	session, err := sessionOf(w, r, caller)
	if err == nil {
		e.requests.cancel(session)
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// sessionOf returns the key of the session that GET and DELETE need.
func sessionOf(w http.ResponseWriter, r *http.Request, caller *door.Caller) (string, error) {
	id := r.Header.Get(sessionHeader)
	if id == "" {
		w.Header().Set("Allow", http.MethodPost)
		return "", door.WithStatus(http.StatusMethodNotAllowed,
			door.Refuse(mesh.InvalidArgument, "this is an MCP endpoint for Streamable HTTP; a request with no %s must be a POST", sessionHeader))
	}
	return sessionKey(caller, id), nil
}
