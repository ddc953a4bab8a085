package agent

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/mesh"
)

// GrantHeader carries the signed [Grant] of a call. Nested calls do not inherit
// it: pass it on with [mesh.ForwardHeader].
const GrantHeader = "x-workspace-grant"

const (
	// grantType keeps another JWT by the same key from passing for a grant, and
	// is the version of the claims.
	grantType     = "actionmesh-workspace-v1+jwt"
	grantLifetime = 5 * time.Minute
	maxGrantBytes = 16 << 10
)

// A Grant lets one agent use some files of one bucket, for a time.
type Grant struct {
	// Agent is the name of the agent that may use the grant.
	Agent string
	// Bucket is 1 to 128 of A-Z a-z 0-9 _ -.
	Bucket string
	Access
	// Deny are the patterns of files that stay out of reach whatever Access says.
	Deny []string
	// Expires is five minutes after the signing by default.
	Expires time.Time
}

type grantClaims struct {
	jwt.RegisteredClaims
	Bucket string `json:"bucket"`
	Access
	Deny []string `json:"deny,omitempty"`
}

// Sign returns the grant as a JWT, for the [GrantHeader] or an [Answer]. The agent
// must have the public half of key in [WorkspaceConfig.Keys]. Whoever has the
// result can use it.
func (g Grant) Sign(key ed25519.PrivateKey) (string, error) {
	if len(key) != ed25519.PrivateKeySize {
		return "", mesh.Errorf(mesh.InvalidArgument, "a grant is signed with an Ed25519 key")
	}
	if err := g.check(); err != nil {
		return "", mesh.Errorf(mesh.InvalidArgument, "the grant: %s", mesh.ErrorOf(err).Message)
	}
	if g.Expires.IsZero() {
		g.Expires = time.Now().Add(grantLifetime)
	}
	claims := grantClaims{Bucket: g.Bucket, Access: g.Access, Deny: g.Deny}
	claims.Audience, claims.ExpiresAt = []string{g.Agent}, jwt.NewNumericDate(g.Expires)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["typ"] = grantType
	signed, err := token.SignedString(key)
	if len(signed) > maxGrantBytes {
		return "", mesh.Errorf(mesh.InvalidArgument, "the signed grant is over the limit of %d bytes", maxGrantBytes)
	}
	return signed, err
}

func (g Grant) check() error {
	return cmp.Or(naming.Check("agent name", g.Agent), naming.Check("bucket", g.Bucket), checkPatterns(g.Read, g.Write, g.Deny))
}

// verifyGrant returns the grant in signed, or PERMISSION_DENIED.
func verifyGrant(signed, agent string, keys []ed25519.PublicKey) (Grant, error) {
	if len(signed) > maxGrantBytes {
		return Grant{}, mesh.Errorf(mesh.PermissionDenied, "the grant is over the limit of %d bytes", maxGrantBytes)
	}
	var claims grantClaims
	_, err := jwt.ParseWithClaims(signed, &claims, func(token *jwt.Token) (any, error) {
		if token.Header["typ"] != grantType {
			return nil, errors.New("it is not of the type " + grantType)
		}
		var trusted jwt.VerificationKeySet
		for _, key := range keys {
			trusted.Keys = append(trusted.Keys, key)
		}
		return trusted, nil
	}, jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithAudience(agent), jwt.WithExpirationRequired(), jwt.WithStrictDecoding())
	grant := Grant{Agent: agent, Bucket: claims.Bucket, Access: claims.Access, Deny: claims.Deny}
	if err = cmp.Or(err, grant.check()); err != nil {
		return Grant{}, mesh.Errorf(mesh.PermissionDenied, "the grant is not valid for agent %q: %s", agent, mesh.ErrorOf(err).Message)
	}
	grant.Expires = claims.ExpiresAt.Time
	return grant, nil
}
