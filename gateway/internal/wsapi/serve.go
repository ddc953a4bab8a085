package wsapi

import (
	"context"
	"crypto/ed25519"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/socket"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/worker"
)

// Serve starts a worker in the gateway, whose handlers are the client's.
func (h *host) Serve(ctx context.Context, bindings []mesh.Binding, cfg worker.Config) (socket.Worker, error) {
	for _, binding := range bindings {
		if err := h.mayServe(binding.Schema().Name); err != nil {
			return nil, err
		}
	}
	if len(bindings) == 0 {
		return nil, door.Refuse(mesh.InvalidArgument, "there is no action to serve")
	}
	registry := mesh.NewRegistry()
	registry.Use(h.identify, h.handOver)
	if err := registry.Register(bindings...); err != nil {
		return nil, err
	}
	cfg.Executor = h.core.Dispatcher // for the children that are steps of a live call, which have passed Vouch
	w, err := worker.Start(ctx, h.core.Conn, registry, cfg)
	if err != nil {
		return nil, err
	}
	served := &servedWorker{Worker: w}
	served.stopWatching = context.AfterFunc(h.core.Draining(), func() { _ = w.Drain(h.core.Context()) })
	if expires := h.caller.Identity.Expires; !expires.IsZero() {
		served.expiry = time.AfterFunc(time.Until(expires), func() {
			h.end(door.Refuse(mesh.Unauthenticated, "the credential has expired"))
		})
	}
	return served, nil
}

// A servedWorker drains with the gateway, and ends with its credential.
type servedWorker struct {
	*worker.Worker
	stopWatching func() bool
	expiry       *time.Timer // or nil
}

func (w *servedWorker) Close() error {
	w.stopWatching()
	if w.expiry != nil {
		w.expiry.Stop()
	}
	return w.Worker.Close()
}

func (h *host) mayServe(action string) error {
	if !h.core.Authenticates() {
		if h.loopback {
			return nil
		}
		return door.Refuse(mesh.PermissionDenied, "a gateway that accepts no credentials lets clients serve only on loopback")
	}
	patterns := auth.Identity{Actions: h.caller.Identity.Serve}
	if patterns.Allows(&mesh.Schema{Name: action}) != nil {
		return door.Refuse(mesh.PermissionDenied, `the credential of %q may not serve %q; add the name to its "serve"`, h.caller.Identity.Subject, action)
	}
	return nil
}

// identify gives a handler the identity in a token that the gateway trusts or has
// signed. Any other call is anonymous, and reaches only actions that need no scope.
func (h *host) identify(next mesh.Handler) mesh.Handler {
	var verifiers []*auth.Verifier
	if h.core.Tokens != nil {
		verifiers = append(verifiers, h.core.Tokens)
	}
	if key := h.core.SigningKey; key != nil {
		verifiers = append(verifiers, auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: key.Public().(ed25519.PublicKey)}}}))
	}
	return func(ctx context.Context, a *mesh.Action) error {
		text, given := a.Header(auth.Header)
		if !given {
			return next(ctx, a)
		}
		token, _ := auth.ParseToken(text) // the zero Token verifies nowhere
		for _, verifier := range verifiers {
			if _, err := verifier.Verify(token); err == nil {
				return verifier.Intercept(next)(ctx, a)
			}
		}
		return next(ctx, a)
	}
}

// handOver keeps the caller's token from the client, which could act as that caller.
func (h *host) handOver(next mesh.Handler) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) error {
		defer h.core.Hold()()
		if _, given := a.Header(auth.Header); given {
			a.RemoveHeader(auth.Header)
		}
		return next(ctx, a)
	}
}
