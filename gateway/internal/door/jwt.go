package door

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

const (
	clockSkew   = 30 * time.Second
	callersKept = 1024
)

// A JWT is gateway.JWT, which documents it.
type JWT struct {
	Issuer, Audience string
	Keys             []byte
	KeysURL          string
	Headers          map[string]string
}

// algorithms are those with public keys. With HMAC, a public key would sign.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

type keySource func(context.Context) jwt.Keyfunc

type jwtVerifier struct {
	core   *Core
	parser *jwt.Parser
	keys   keySource
	// callers spares a JWT that is verified again a new token for the mesh.
	callers *lru.Cache[[sha256.Size]byte, *Caller]
}

func newJWTVerifier(c *Core) (*jwtVerifier, error) {
	cfg := c.JWT
	if cfg.Issuer == "" || cfg.Audience == "" || (len(cfg.Keys) == 0) == (cfg.KeysURL == "") {
		return nil, Refuse(mesh.InvalidArgument, "to accept JWTs, the gateway needs an issuer, an audience, and either keys or their URL")
	}
	keys, err := cfg.keySource(c)
	if err != nil {
		return nil, Refuse(mesh.InvalidArgument, "the keys for JWTs: %v", err)
	}
	callers, _ := lru.New[[sha256.Size]byte, *Caller](callersKept) // fails only for a size under 1
	parser := jwt.NewParser(jwt.WithValidMethods(algorithms), jwt.WithIssuer(cfg.Issuer), jwt.WithAudience(cfg.Audience),
		jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew), jwt.WithJSONNumber())
	return &jwtVerifier{c, parser, keys, callers}, nil
}

func (cfg *JWT) keySource(c *Core) (keySource, error) {
	switch {
	case cfg.KeysURL != "":
		return keysAt(c, cfg.KeysURL)
	case !bytes.HasPrefix(bytes.TrimSpace(cfg.Keys), []byte("{")):
		return pemKeys(cfg.Keys)
	}
	set, err := keyfunc.NewJWKSetJSON(cfg.Keys)
	if err != nil {
		return nil, err
	}
	return set.KeyfuncCtx, nil
}

func keysAt(c *Core, address string) (keySource, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return nil, fmt.Errorf("%q must be an https URL, or on loopback", address)
	}
	keys, err := followKeys(c, address)
	if err != nil {
		return nil, err
	}
	return keys.lookup, nil
}

func pemKeys(text []byte) (keySource, error) {
	var set jwt.VerificationKeySet
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("a PEM block of type %q is not a PUBLIC KEY", block.Type)
		}
		set.Keys = append(set.Keys, key)
	}
	if len(set.Keys) == 0 {
		return nil, errors.New("they are neither PEM nor a JWK Set")
	}
	return func(context.Context) jwt.Keyfunc { return func(*jwt.Token) (any, error) { return set, nil } }, nil
}

func (v *jwtVerifier) verify(ctx context.Context, text string) (*Caller, error) {
	claims := jwt.MapClaims{}
	if _, err := v.parser.ParseWithClaims(text, claims, v.keys(ctx)); err != nil {
		return nil, Refuse(mesh.Unauthenticated, "the JWT is refused: %.300v", err)
	}
	digest := sha256.Sum256([]byte(text))
	if caller, known := v.callers.Get(digest); known {
		return caller, nil
	}
	caller, err := v.callerOf(claims)
	if err == nil {
		v.callers.Add(digest, caller)
	}
	return caller, err
}

func (v *jwtVerifier) callerOf(claims jwt.MapClaims) (*Caller, error) {
	subject, _ := claims.GetSubject()
	if subject == "" {
		return nil, Refuse(mesh.Unauthenticated, `the JWT has no "sub"`)
	}
	expires, _ := claims.GetExpirationTime() // the parser has required it
	caller := v.core.newCaller("jwt", auth.Identity{
		Subject: subject, Expires: expires.Add(clockSkew), Serve: words(claims["serve"]),
		Priority: number(claims["priority"], steer.Lowest), Weight: number(claims["weight"], limit.Weight), Tenants: words(claims["tenants"]),
		Actions: words(claims["actions"]), Scopes: append(words(claims["scope"]), words(claims["scp"])...),
	})
	caller.headers = map[string]string{}
	for header, claim := range v.core.JWT.Headers {
		switch value := claims[claim].(type) {
		case string, json.Number:
			caller.headers[strings.ToLower(header)] = fmt.Sprint(value)
		default:
			return nil, Refuse(mesh.Unauthenticated, "the JWT needs a string or a number in the claim %q", claim)
		}
	}
	return caller, nil
}

// number reads a claim that is a whole number from 1 to most. Any other says nothing.
func number(claim any, most int) int {
	text, _ := claim.(json.Number)
	if value, err := strconv.Atoi(string(text)); err == nil && value >= 1 && value <= most {
		return value
	}
	return 0
}

// words reads a claim that is a list, or a string with spaces. It returns nil
// only for an absent one: a malformed claim grants nothing.
func words(claim any) []string {
	list := []string{}
	switch claim := claim.(type) {
	case nil:
		return nil
	case string:
		return append(list, strings.Fields(claim)...)
	case []any:
		for _, item := range claim {
			if word, ok := item.(string); ok {
				list = append(list, word)
			}
		}
	}
	return list
}
