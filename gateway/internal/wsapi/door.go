// Package wsapi is the door at /ws, through which the SDKs call and serve actions.
// It carries the protocol of package socket over a WebSocket.
package wsapi

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/socket"
	"github.com/actionmesh/actionmesh/mesh"
)

// probeInterval is under the idle limits of common proxies.
const probeInterval = 15 * time.Second

// Mount opens the door. It is public, because a page cannot give a WebSocket a
// header: the credential is in the first frame.
func Mount(_ context.Context, core *door.Core) error {
	core.HandlePublic("GET /ws", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, end := context.WithCancelCause(r.Context())
		defer end(nil)
		s := &session{core: core, end: end, loopback: overLoopback(r)}
		s.carrier.idle = core.Limits.Idle
		if err := s.admit(ctx, core.Stranger()); err != nil {
			door.WriteError(w, err)
			return
		}
		defer func() { s.release() }()
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // the core has checked the origin
		if err != nil {
			return // Accept has answered
		}
		s.carrier.open(conn)
		s.serve(ctx)
	}))
	return nil
}

func overLoopback(r *http.Request) bool {
	local, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return overTCP && local.IP.IsLoopback()
}

// A session is one connection. It counts as a request of its caller, and before
// Hello as one of the strangers'.
type session struct {
	core     *door.Core
	carrier  carrier
	end      context.CancelCauseFunc
	loopback bool
	release  func()
}

func (s *session) admit(ctx context.Context, caller *door.Caller) error {
	ctx, release, err := caller.Admit(ctx)
	if err != nil {
		return err
	}
	if s.release != nil {
		s.release()
	}
	s.release = release
	s.carrier.chargeTo(door.MemoryOf(ctx).Input)
	return nil
}

func (s *session) serve(ctx context.Context) {
	silent := time.AfterFunc(min(limit.Lease, s.core.Limits.Idle), func() { s.end(mesh.Errorf(mesh.Unauthenticated, "no Hello has come")) })
	defer silent.Stop()
	// The client is told of an error, and nobody else needs it.
	_ = socket.Serve(ctx, &s.carrier, func(credential string) (cfg socket.Config, _ error) {
		silent.Stop()
		caller, err := s.core.Authenticate(ctx, credential)
		if err != nil {
			return cfg, err
		}
		info := socket.Info{Peer: s.core.Conn.ID(), Version: door.Version()}
		if expires := caller.Identity.Expires; !expires.IsZero() {
			info.ExpiresIn = time.Until(expires).Seconds()
		}
		return socket.Config{
			Host: &host{session: s, caller: caller}, Info: info,
			Budget: connection.Peer(s.core.Conn).Budget(), MaxValue: int(min(s.core.Limits.Body, limit.Value)), Probes: probeInterval,
			Draining: s.core.Draining(), Hold: s.core.Hold,
		}, s.admit(ctx, caller)
	})
}
