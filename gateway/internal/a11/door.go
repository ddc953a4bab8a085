// Package a11 is the door at /a11, through which A11 clients call the actions of
// the mesh over a WebSocket. docs/reference/a11.md describes it.
//
// A session is one connection. Its loop owns the calls, the inbox and the
// identities. Beside it run a reader, the outbox's writer, and for each call a
// goroutine for each port.
package a11

import (
	"cmp"
	"context"
	"net/http"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// Mount opens the door.
func Mount(_ context.Context, core *door.Core) error {
	builtins, err := newBuiltins()
	if err != nil {
		return err
	}
	core.HandlePublic("GET /a11", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With no credential, a client can still show a token to __authorize__.
		credential := door.Credential(r.Header.Get)
		caller, err := core.Authenticate(r.Context(), credential)
		if err != nil && (credential != "" || core.Tokens == nil) {
			door.WriteError(w, err)
			return
		}
		ctx, release, err := cmp.Or(caller, core.Stranger()).Admit(r.Context())
		if err != nil {
			door.WriteError(w, err)
			return
		}
		defer release()
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // the core has checked the origin
		if err != nil {
			return // Accept has answered
		}
		socket.SetReadLimit(a11wire.MaxPacket)
		newSession(core, builtins, socket, caller, door.MemoryOf(ctx)).serve(ctx)
	}))
	return nil
}
