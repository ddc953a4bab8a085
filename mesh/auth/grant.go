package auth

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// DefaultAudience is the audience of a grant, and of a verifier, that names none.
const DefaultAudience = "actionmesh"

// statementType keeps another JWT by the same key from passing for a statement.
const statementType = "actionmesh-grant+jwt"

// A Grant is what one statement allows. In [Token.Delegate], a field that is nil
// or zero stays as it was.
type Grant struct {
	// Subject is who the calls are made for. Only the first statement has one.
	Subject string
	// Actor names who makes them, if that is somebody else.
	Actor string
	// Actions are the names that may be called, nested calls too, with * and ? as
	// wildcards. In the first statement, nil is all, unless it has Serve or Calls.
	Actions []string
	// Scopes are the rights that [mesh.WithScopes] asks for.
	Scopes []string
	// Audience lists the verifiers that may accept the token.
	Audience []string
	// Expires is required in the first statement.
	Expires time.Time
	// Holder, if set, must add a statement before the token can be used.
	Holder ed25519.PublicKey
	// Serve are the names that may be served through a gateway, with wildcards as in
	// Actions. Calls are the ids of durable calls that may be read, answered and cancelled at a
	// gateway, whoever submitted them. In the first statement, nil is none, and only a
	// key that speaks for all subjects can grant these.
	Serve, Calls []string
	// At a gateway, Priority is the most urgent that calls may ask for, 3 by default.
	// Weight is that of their tenant, 1 by default. The tenant is the subject, unless a
	// call names one that matches a pattern in Tenants. These too need such a key.
	Priority, Weight int
	Tenants          []string
}

// claims tell an empty list, which grants nothing, from an absent one.
type claims struct {
	jwt.RegisteredClaims
	Actor    string   `json:"actor,omitempty"`
	Actions  []string `json:"actions,omitzero"`
	Scopes   []string `json:"scopes,omitzero"`
	Holder   string   `json:"holder,omitempty"`
	Previous string   `json:"previous,omitempty"`
	Serve    []string `json:"serve,omitzero"`
	Calls    []string `json:"calls,omitzero"`
	Priority int      `json:"priority,omitempty"`
	Weight   int      `json:"weight,omitempty"`
	Tenants  []string `json:"tenants,omitzero"`
}

// Issue returns a token of one statement, signed with key.
func Issue(key ed25519.PrivateKey, grant Grant) (Token, error) {
	if len(grant.Audience) == 0 {
		grant.Audience = []string{DefaultAudience}
	}
	if grant.Actions == nil && len(grant.Serve)+len(grant.Calls) > 0 {
		grant.Actions = []string{}
	}
	return Token{}.Delegate(key, grant)
}

// Delegate returns the token with one more statement, signed with the key of its
// holder. A grant that is wider than the token is INVALID_ARGUMENT.
func (t Token) Delegate(key ed25519.PrivateKey, grant Grant) (Token, error) {
	if len(key) != ed25519.PrivateKeySize || grant.Holder != nil && len(grant.Holder) != ed25519.PublicKeySize {
		return Token{}, mesh.Errorf(mesh.InvalidArgument, "the keys must be Ed25519 keys")
	}
	statements := t.statements()
	c := claims{Actor: grant.Actor, Actions: grant.Actions, Scopes: grant.Scopes, Holder: FormatKey(grant.Holder), Serve: grant.Serve, Calls: grant.Calls}
	c.Priority, c.Weight, c.Tenants = grant.Priority, grant.Weight, grant.Tenants
	c.Issuer, c.Subject, c.Audience = FormatKey(key.Public().(ed25519.PublicKey)), grant.Subject, grant.Audience
	if !grant.Expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(grant.Expires)
	}
	if len(statements) > 0 {
		c.Previous = digest([]byte(statements[len(statements)-1]))
	}
	signed := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	signed.Header["typ"] = statementType
	statement, err := signed.SignedString(key)
	if statements = append(statements, statement); err == nil {
		_, err = follow(statements)
	}
	if err != nil {
		return Token{}, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	return tokenOf(statements)
}

// A chain is the effect of some statements.
type chain struct {
	Identity
	root, holder, last string
}

// follow checks the signatures of statements, and that each follows from the one
// before. It checks neither the clock nor who signed the first.
func follow(statements []string) (*chain, error) {
	c := new(chain)
	for i, statement := range statements {
		var next claims
		_, err := jwt.ParseWithClaims(statement, &next, func(token *jwt.Token) (any, error) {
			if token.Header["typ"] != statementType {
				return nil, errors.New("it is not of the type " + statementType)
			}
			return ParseKey(next.Issuer)
		}, jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
		if err == nil && i == 0 {
			err = c.begin(&next)
		} else if err == nil {
			err = c.narrow(&next)
		}
		if err != nil {
			return nil, fmt.Errorf("statement %d: %w", i+1, err)
		}
		if c.holder, c.last = next.Holder, digest([]byte(statement)); next.Actor != "" {
			c.Actors = append(c.Actors, next.Actor)
		}
	}
	return c, nil
}

func (c *chain) begin(first *claims) error {
	if first.Subject == "" || first.ExpiresAt == nil || first.Previous != "" {
		return errors.New("the first statement needs a subject and an expiry, and follows no other")
	}
	if first.Actions == nil {
		first.Actions = []string{"*"}
	}
	c.root = first.Issuer
	c.Identity = Identity{Subject: first.Subject, Actions: first.Actions, Scopes: first.Scopes, Audience: first.Audience, Expires: first.ExpiresAt.Time}
	c.Serve, c.Calls = first.Serve, first.Calls
	c.Priority, c.Weight, c.Tenants = first.Priority, first.Weight, first.Tenants
	return first.checkShare()
}

func (c *claims) checkShare() error {
	return steer.Options{Share: steer.Share{Priority: c.Priority, Weight: c.Weight}}.Check()
}

func (c *chain) narrowShare(next *claims) error {
	if next.Priority != 0 && next.Priority < cmp.Or(c.Priority, steer.Default) || next.Weight > max(c.Weight, 1) {
		return errors.New("it widens the priority or the weight")
	}
	c.Priority, c.Weight = cmp.Or(next.Priority, c.Priority), cmp.Or(next.Weight, c.Weight)
	return errors.Join(next.checkShare(), restrict("tenants", &c.Tenants, next.Tenants, covers))
}

func (c *chain) narrow(next *claims) error {
	switch {
	case next.Issuer != c.holder || next.Previous != c.last:
		return errors.New("it is not signed by the holder of the statement before, or follows another")
	case next.Subject != "" && next.Subject != c.Subject:
		return errors.New("it changes the subject")
	case next.ExpiresAt == nil:
	case next.ExpiresAt.After(c.Expires):
		return errors.New("it widens the expiry")
	default:
		c.Expires = next.ExpiresAt.Time
	}
	return errors.Join(restrict("actions", &c.Actions, next.Actions, covers),
		restrict("scopes", &c.Scopes, next.Scopes, slices.Contains), restrict("audience", &c.Audience, next.Audience, slices.Contains),
		restrict("actions to serve", &c.Serve, next.Serve, covers), restrict("calls", &c.Calls, next.Calls, slices.Contains), c.narrowShare(next))
}

func restrict(what string, have *[]string, want []string, includes func([]string, string) bool) error {
	for _, item := range want {
		if !includes(*have, item) {
			return fmt.Errorf("it widens the %s by %.140q", what, item)
		}
	}
	if want != nil {
		*have = want
	}
	return nil
}

// A ? stands for one character, so it does not cover a *.
var wildcards = strings.NewReplacer(`\*`, `.*`, `\?`, `[^*]`)

// covers reports whether one of patterns matches all that name, itself perhaps a
// pattern, matches.
func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern == "*" || !strings.ContainsAny(pattern, "*?") {
			return pattern == "*" || pattern == name
		}
		matched, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", name) // a bad one matches nothing
		return matched
	})
}

// FormatKey returns a public key as text, in base64url.
func FormatKey(key ed25519.PublicKey) string { return base64URL.EncodeToString(key) }

// ParseKey is the inverse of [FormatKey].
func ParseKey(text string) (ed25519.PublicKey, error) {
	key, err := base64URL.DecodeString(text)
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, mesh.Errorf(mesh.InvalidArgument, "a public key is 43 characters of base64url")
	}
	return key, nil
}
