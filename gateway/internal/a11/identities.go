package a11

import (
	"context"
	"crypto/rand"
	"encoding/base64"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

const (
	referenceHeader = auth.Header + "-ref"
	defaultHeader   = auth.Header + "-default"
	replaceHeader   = auth.Header + "-replace"
	contextIDBytes  = 16
)

var (
	authorizeSchema = &mesh.Schema{Name: "__authorize__", Outputs: []mesh.Port{{Name: "output", Type: mesh.TypeJSON, Unary: true}}}

	errStranger = door.Refuse(mesh.Unauthenticated,
		`the connection has no identity: call __authorize__ first, or connect with the header "Authorization: Bearer CREDENTIAL"`)
)

// An authorization is the output of __authorize__.
type authorization struct {
	ContextID   string  `json:"context_id"`
	ExpiresAt   float64 `json:"expires_at"`
	Fingerprint string  `json:"fingerprint"`
	IsDefault   bool    `json:"is_default"`
}

// identities are who the calls of one connection are made for. A11 calls each
// that a token has added a context.
type identities struct {
	core *door.Core
	// connected is the caller of the handshake, or nil.
	connected *door.Caller
	contexts  *simplelru.LRU[string, *door.Caller]
	defaultID string
}

func newIdentities(core *door.Core, connected *door.Caller) *identities {
	ids := &identities{core: core, connected: connected}
	ids.contexts, _ = simplelru.NewLRU[string, *door.Caller](limit.A11Contexts, nil) // the size is positive
	return ids
}

// known reports whether the client has shown some credential.
func (ids *identities) known() bool { return ids.connected != nil || ids.contexts.Len() > 0 }

// callerOf returns who makes a call with these headers.
func (ids *identities) callerOf(headers map[string]string) (*door.Caller, error) {
	if _, inline := headers[auth.Header]; inline && ids.core.Tokens != nil {
		return nil, door.Refuse(mesh.Unauthenticated, "a token cannot ride on a call: give it to __authorize__, and name its context in %s", referenceHeader)
	}
	id, named := headers[referenceHeader]
	if !named {
		id = ids.defaultID
	}
	switch caller, found := ids.contexts.Get(id); {
	case found:
		return caller, caller.Current()
	case named:
		return nil, unknownContext(referenceHeader)
	case ids.defaultID != "" || ids.connected == nil: // a default that was dropped does not fall back to wider rights
		return nil, errStranger
	}
	return ids.connected, ids.connected.Current()
}

func unknownContext(header string) error {
	return door.Refuse(mesh.Unauthenticated, "the header %s names no context of this connection", header)
}

// authorize returns the call of __authorize__, which adds its context at once, so
// that the next message can use it.
func (ids *identities) authorize(ctx context.Context, headers map[string]string) (target, error) {
	token, caller, err := ids.verify(ctx, headers)
	if err != nil {
		return target{}, err
	}
	if old, named := headers[replaceHeader]; named && !ids.contexts.Remove(old) {
		return target{}, unknownContext(replaceHeader)
	}
	id := make([]byte, contextIDBytes)
	_, _ = rand.Read(id) // it never fails
	granted := authorization{
		ContextID: base64.RawURLEncoding.EncodeToString(id), ExpiresAt: float64(caller.Identity.Expires.UnixMilli()) / 1e3,
		Fingerprint: token.Fingerprint(), IsDefault: headers[defaultHeader] != "0",
	}
	if granted.IsDefault {
		ids.defaultID = string(id)
	}
	ids.contexts.Get(ids.defaultID) // so that it is not the one to go
	ids.contexts.Add(string(id), caller)
	return target{schema: authorizeSchema, outputs: authorizeSchema.Outputs, caller: caller, start: func(ctx context.Context, a *mesh.Action) error {
		return a.Run(ctx, func(ctx context.Context, a *mesh.Action) error { return answer(ctx, a, granted) })
	}}, nil
}

func (ids *identities) verify(ctx context.Context, headers map[string]string) (token auth.Token, _ *door.Caller, err error) {
	_, refers := headers[referenceHeader]
	switch {
	case ids.core.Tokens == nil:
		return token, nil, door.Refuse(mesh.FailedPrecondition, "the gateway trusts no keys that sign tokens, so it cannot verify one")
	case headers[auth.Header] == "":
		return token, nil, door.Refuse(mesh.Unauthenticated, "__authorize__ needs a token in the header %s", auth.Header)
	case refers:
		return token, nil, door.Refuse(mesh.InvalidArgument, "a call cannot have both %s and %s", auth.Header, referenceHeader)
	}
	if token, err = auth.ParseToken(headers[auth.Header]); err != nil {
		return token, nil, err
	}
	caller, err := ids.core.Authenticate(ctx, token.Text())
	return token, caller, err
}
