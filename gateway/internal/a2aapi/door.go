// Package a2aapi is the door for A2A 1.0 clients. docs/reference/a2a.md describes it.
//
// The SDK speaks the two HTTP bindings. Its executor and task store are not used:
// a task is a durable call, and all that is said of it is read from that call's log.
package a2aapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/log"
	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const endpoint = "/a2a"

// A binding is one of the ways in which A2A goes over HTTP.
type binding int

const (
	jsonRPC binding = iota
	httpJSON
)

// quiet is the SDK's logger, which would report each client that leaves.
var quiet = slog.New(slog.DiscardHandler)

// Mount opens the door: one for the whole mesh, and one for each agent.
func Mount(_ context.Context, core *door.Core) error {
	for _, base := range []string{"", agentPath("{agent}")} {
		core.HandlePublic("GET "+base+a2asrv.WellKnownAgentCardPath, cardHandler(core))
		core.Handle("POST "+base+endpoint, serve(core, jsonRPC))
		core.Handle("POST "+base+endpoint+"/{$}", serve(core, jsonRPC))
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			core.Handle(method+" "+base+endpoint+"/", serve(core, httpJSON))
		}
	}
	return nil
}

func agentPath(name string) string {
	if name == "" {
		return ""
	}
	return "/agents/" + name
}

// An exchange answers one HTTP request. It is the SDK's RequestHandler.
type exchange struct {
	core   *door.Core
	caller *door.Caller
	// agent is empty at the door of the whole mesh.
	agent   string
	request *http.Request
	// body is what the SDK reads, and contents what was cut from its message's parts.
	body     []byte
	contents []content
}

func serve(core *door.Core, binding binding) door.Handler {
	return func(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
		body, err := core.ReadBody(w, r)
		if err != nil {
			return err
		}
		isRPC := binding == jsonRPC
		if sent := r.Header.Get("Content-Type"); isRPC && sent != "" && portjson.KindOf(sent) != portjson.JSON && !json.Valid(body) {
			refuseContentType(w, sent)
			return nil
		}
		body, contents, err := withoutContents(r.Context(), body, isRPC)
		if err != nil {
			return err
		}
		if isRPC {
			body = withParams(body)
		}
		x := &exchange{core: core, caller: caller, agent: r.PathValue("agent"), request: r, body: body, contents: contents}
		// The SDK would end a stream without a word when its context does. So only the
		// exchange sees that, and has the SDK send the error.
		sdk := r.Clone(log.AttachLogger(context.WithoutCancel(r.Context()), quiet))
		sdk.Body = io.NopCloser(bytes.NewReader(body))
		sdk.URL.Path, sdk.URL.RawPath = strings.TrimPrefix(r.URL.Path, agentPath(x.agent)+endpoint), ""
		subscribes := strings.HasSuffix(r.URL.Path, ":subscribe") || isRPC && gjson.GetBytes(body, "method").Str == "SubscribeToTask"
		if subscribes && r.Header.Get("Accept") == door.EventStreamType {
			// This is what A2A's clients send, and they expect a refusal to be a plain error and no stream.
			sdk.Header.Add("Accept", mesh.TypeJSON)
		}
		handler, keepAlive := &a2asrv.InterceptedHandler{Handler: x, Logger: quiet}, a2asrv.WithTransportKeepAlive(door.QuietTime)
		if isRPC {
			a2asrv.NewJSONRPCHandler(handler, keepAlive).ServeHTTP(w, sdk)
		} else {
			a2asrv.NewRESTHandler(handler, keepAlive).ServeHTTP(errorNamer{w}, sdk)
		}
		return nil
	}
}

// withParams gives a JSON-RPC request that has no params empty ones. The protocol
// lets a client leave them out, and the SDK takes that for a parse error.
func withParams(body []byte) []byte {
	members, isObject := bytes.CutPrefix(bytes.TrimSpace(body), []byte("{"))
	if !isObject || gjson.GetBytes(body, "params").Exists() || !gjson.GetBytes(body, "method").Exists() {
		return body
	}
	return append([]byte(`{"params":{},`), members...)
}

// within returns a context that ends with the SDK's, or with the request.
func (x *exchange) within(sdk context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(x.request.Context())
	context.AfterFunc(sdk, cancel)
	return ctx, cancel
}
