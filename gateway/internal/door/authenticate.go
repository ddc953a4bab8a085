package door

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"strings"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// An APIKey is gateway.APIKey, which documents it.
type APIKey struct {
	Name, Key        string
	Actions, Scopes  []string
	Headers          map[string]string
	MaxOpen          int
	Serve            []string
	Priority, Weight int
	Tenants          []string
}

// A keyring turns credentials into callers.
type keyring struct {
	// byDigest is looked up by digest, so that timing says nothing of a key.
	byDigest  map[[sha256.Size]byte]*Caller
	jwt       *jwtVerifier
	anonymous *Caller
	// identityHeaders are those that only the gateway sets.
	identityHeaders map[string]bool
}

func newKeyring(c *Core) (k *keyring, err error) {
	if c.SigningKey != nil && len(c.SigningKey) != ed25519.PrivateKeySize {
		return nil, Refuse(mesh.InvalidArgument, "the signing key is not an Ed25519 private key")
	}
	k = &keyring{
		byDigest:        map[[sha256.Size]byte]*Caller{},
		anonymous:       &Caller{Identity: auth.Identity{Actions: []string{"*"}}, Owner: "anonymous", core: c},
		identityHeaders: map[string]bool{auth.Header: true, auth.Header + "-ref": true, auth.Header + "-default": true, auth.Header + "-replace": true, stdheader.Actions: true},
	}
	for _, key := range c.APIKeys {
		if err := k.add(c, key); err != nil {
			return nil, err
		}
	}
	if c.JWT == nil {
		return k, nil
	}
	if _, err := k.reserve(c.JWT.Headers); err != nil {
		return nil, err
	}
	k.jwt, err = newJWTVerifier(c)
	return k, err
}

func (k *keyring) add(c *Core, key APIKey) (err error) {
	digest := sha256.Sum256([]byte(key.Key))
	if key.Name == "" || key.Key == "" {
		return Refuse(mesh.InvalidArgument, "API key %d needs a name and a key", len(k.byDigest)+1)
	} else if other := k.byDigest[digest]; other != nil {
		return Refuse(mesh.InvalidArgument, "%q and %q have the same API key", other.Identity.Subject, key.Name)
	}
	if key.MaxOpen < 0 {
		return Refuse(mesh.InvalidArgument, "the max_open of %q is negative", key.Name)
	}
	if err := (steer.Options{Share: steer.Share{Priority: key.Priority, Weight: key.Weight}}).Check(); err != nil {
		return Refuse(mesh.InvalidArgument, "the API key of %q: %v", key.Name, err)
	}
	caller := c.newCaller("key", auth.Identity{
		Subject: key.Name, Actions: key.Actions, Scopes: key.Scopes, Serve: key.Serve,
		Priority: key.Priority, Weight: key.Weight, Tenants: key.Tenants,
	})
	caller.maxOpen = key.MaxOpen
	k.byDigest[digest] = caller
	caller.headers, err = k.reserve(key.Headers)
	return err
}

// reserve keeps callers from setting headers, and returns them in lower case.
func (k *keyring) reserve(headers map[string]string) (map[string]string, error) {
	lower := make(map[string]string, len(headers))
	for name, value := range headers {
		if err := naming.Check("the identity header", name); err != nil {
			return nil, Refuse(mesh.InvalidArgument, "%v", err)
		}
		name = strings.ToLower(name)
		lower[name], k.identityHeaders[name] = value, true
	}
	return lower, nil
}

// Authenticates reports whether callers need a credential.
func (c *Core) Authenticates() bool { return len(c.APIKeys) > 0 || c.JWT != nil || c.Tokens != nil }

// Authenticate returns the caller that a credential stands for: an API key, a
// JWT, or a token of package auth in either of its forms. A gateway that accepts
// no credentials has one caller, whatever is sent.
func (c *Core) Authenticate(ctx context.Context, credential string) (*Caller, error) {
	if !c.Authenticates() {
		return c.keys.anonymous, nil
	}
	if credential == "" {
		return nil, Refuse(mesh.Unauthenticated, `the gateway needs a credential, in the header "Authorization: Bearer CREDENTIAL"`)
	}
	if caller := c.keys.byDigest[sha256.Sum256([]byte(credential))]; caller != nil {
		return caller, nil
	}
	if token, err := auth.ParseToken(credential); err == nil && c.Tokens != nil {
		return c.tokenCaller(token)
	}
	if c.keys.jwt != nil && strings.Count(credential, ".") == 2 {
		return c.keys.jwt.verify(ctx, credential)
	}
	return nil, Refuse(mesh.Unauthenticated, "the credential is not one that the gateway accepts")
}

func (c *Core) tokenCaller(token auth.Token) (*Caller, error) {
	identity, err := c.Tokens.Verify(token)
	if err != nil {
		return nil, err
	}
	caller := c.newCaller("token", *identity)
	caller.token, caller.ownToken = token, true
	return caller, nil
}
