package gateway

import (
	"crypto/ed25519"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// A Config sets up a [Gateway]. The zero Config lets in anybody who connects
// over loopback, and nobody else.
type Config struct {
	// APIKeys, JWT and Tokens are the credentials that are accepted. With any of
	// them, every caller needs one.
	APIKeys []APIKey
	JWT     *JWT
	// Tokens verifies the mesh's own tokens, which reach workers unchanged.
	Tokens *auth.Verifier
	// SigningKey signs a token for each caller with an API key or a JWT, so that
	// workers that trust the key know the caller. Actions with scopes need it.
	SigningKey ed25519.PrivateKey
	// AllowUnauthenticated lets a gateway that accepts no credentials answer on
	// addresses other than loopback.
	AllowUnauthenticated bool
	// Origins are the other sites whose pages may call, each written as
	// "https://app.example.com". A gateway that accepts no credentials refuses a
	// request over loopback whose Host is neither loopback nor one of these.
	Origins []string
	// DisableNATSRequests closes the door for plain NATS requests, which all the
	// gateways of a mesh otherwise share.
	DisableNATSRequests bool
	// DisableRemembering keeps the gateway from storing the schemas of actions. It then
	// needs no stream for them, and takes no calls for a pool that is at zero.
	DisableRemembering bool

	// MaxBody is the largest JSON request, and MaxResult the largest result that
	// is gathered into one answer. Each is 16 MiB by default. Raw bodies and
	// event streams have no bound.
	MaxBody, MaxResult int64
	// MaxRequests is how many requests and streams are open at once, 1,024 by
	// default. Further ones fail with RESOURCE_EXHAUSTED.
	MaxRequests int
	// MemoryBytes bounds the requests and results that are held for all clients
	// together, and is 192 MiB by default. A large request waits for room, and fails
	// with RESOURCE_EXHAUSTED if none comes.
	MemoryBytes int64
	// IdleTimeout ends a session that has no requests, and a request whose client
	// has stopped sending or reading. It is 5 minutes by default.
	IdleTimeout time.Duration
}

// JWT says which JSON Web Tokens are accepted. A token needs "sub" and "exp".
// Its scopes are in "scope" or "scp", and "actions" can limit it as
// [APIKey.Actions] does. "serve", "priority", "weight" and "tenants" are as in an [APIKey].
type JWT struct {
	// Issuer and Audience must be the token's "iss" and in its "aud".
	Issuer, Audience string
	// Keys holds the issuer's public keys, as PEM or as a JWK Set. KeysURL, in
	// its place, is where a JWK Set is fetched: at the start, hourly, and for an
	// unknown key id at most every 2 seconds.
	Keys    []byte
	KeysURL string
	// Headers maps a header of every call to the claim that gives its value. No
	// caller can set such a header.
	Headers map[string]string
}

func (c Config) internal() door.Config {
	cfg := door.Config{
		JWT: (*door.JWT)(c.JWT), Tokens: c.Tokens, SigningKey: c.SigningKey,
		AllowUnauthenticated: c.AllowUnauthenticated, Origins: c.Origins, DisableNATSRequests: c.DisableNATSRequests, DisableRemembering: c.DisableRemembering,
		Limits: door.Limits{Body: c.MaxBody, Result: c.MaxResult, Memory: c.MemoryBytes, Requests: c.MaxRequests, Idle: c.IdleTimeout},
	}
	for _, key := range c.APIKeys {
		cfg.APIKeys = append(cfg.APIKeys, door.APIKey(key))
	}
	return cfg
}
