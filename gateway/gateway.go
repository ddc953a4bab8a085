// Package gateway opens a mesh to clients that know nothing of it. Every action
// is an HTTP endpoint, an MCP tool, an A2A skill, an A11 action and a NATS
// request subject. A chat action is also a model of OpenAI's API.
//
// A [Gateway] follows discovery, so actions come and go with their workers. It
// has no state of its own: any replica can answer for any durable call. All doors
// share one authentication step, one mapping between ports and JSON, one validator
// and one table of errors. docs/reference/gateway.md describes them.
package gateway

import (
	"context"
	"net/http"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/transport"
)

// A Gateway is the [http.Handler] of all doors. It is safe for concurrent use.
type Gateway struct{ core *door.Core }

// New starts a gateway on conn. ctx bounds only the start. The catalogue fills
// within half a second, and requests wait for that. The gateway closes with conn.
func New(ctx context.Context, conn *transport.Conn, cfg Config) (*Gateway, error) {
	core, err := door.Open(ctx, conn, cfg.internal(), doors...)
	if err != nil {
		return nil, err
	}
	return &Gateway{core}, nil
}

// ServeHTTP answers a request at any door. To mount the gateway below a path,
// use [http.StripPrefix]. The server should have no WriteTimeout or ReadTimeout,
// which would cut streams: the gateway drops clients that stall.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.core.ServeHTTP(w, r) }

// Ready returns nil if the gateway can take calls, and otherwise why not.
func (g *Gateway) Ready(ctx context.Context) error { return g.core.Ready(ctx) }

// Drain refuses new requests with UNAVAILABLE, waits for live calls to finish,
// and closes the gateway. If ctx ends first, it closes then and returns ctx's error.
func (g *Gateway) Drain(ctx context.Context) error { return g.core.Drain(ctx) }

// Close fails open requests with UNAVAILABLE and cancels their live calls.
// Durable calls run on, and the connection stays open. The error is always nil.
func (g *Gateway) Close() error {
	g.core.Close()
	return nil
}
