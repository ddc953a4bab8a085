package auth

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// chainsKept is how many tokens are spared a check of their signatures.
const chainsKept = 1024

// An Identity is what a verified token says. It is shared: do not change it.
type Identity struct {
	Subject string
	// Actors are those who act for the subject, in the order of delegation.
	Actors                    []string
	Actions, Scopes, Audience []string
	Expires                   time.Time
	// These are as in a [Grant].
	Serve, Calls     []string
	Priority, Weight int
	Tenants          []string
}

// Allows returns nil if the identity may call the action, and else PERMISSION_DENIED.
func (id *Identity) Allows(schema *mesh.Schema) error {
	if !covers(id.Actions, schema.Name) {
		return refuse(mesh.PermissionDenied, "the token of %q does not allow the action %q", id.Subject, schema.Name)
	}
	for _, scope := range schema.Scopes {
		if !slices.Contains(id.Scopes, scope) {
			return refuse(mesh.PermissionDenied, "action %q needs the scope %q, which the token of %q lacks", schema.Name, scope, id.Subject)
		}
	}
	return nil
}

// affectsOthers reports whether the identity has rights that go beyond its own calls.
func (id *Identity) affectsOthers() bool {
	return len(id.Serve)+len(id.Calls)+len(id.Tenants) > 0 || id.Weight > 1 || id.Priority != 0 && id.Priority < steer.Default
}

func refuse(code mesh.Code, format string, args ...any) error {
	status := mesh.ErrorOf(mesh.Errorf(code, format, args...))
	status.NotStarted = true
	return status
}

type identityKey struct{}

// FromContext returns the verified identity of the call whose handler was given
// ctx, or nil if it has none.
func FromContext(ctx context.Context) *Identity {
	id, _ := ctx.Value(identityKey{}).(*Identity)
	return id
}

// A TrustedKey may sign the first statement of a token.
type TrustedKey struct {
	Key ed25519.PublicKey
	// Subject is the only one that the key speaks for. If empty, it speaks for all.
	Subject string
}

// A Config sets up a [Verifier].
type Config struct {
	Keys []TrustedKey
	// Audience is this verifier's name, [DefaultAudience] by default.
	Audience string
	// AllowAnonymous lets calls with no token reach actions that need no scope.
	AllowAnonymous bool
}

// A Verifier checks tokens. It is safe for concurrent use.
type Verifier struct {
	config Config
	chains *lru.Cache[string, *chain] // by the text that they were read from
}

// NewVerifier returns a verifier. To guard a registry, give [Verifier.Intercept]
// to [mesh.Registry.Use] before any other interceptor.
func NewVerifier(cfg Config) *Verifier {
	cfg.Audience, cfg.Keys = cmp.Or(cfg.Audience, DefaultAudience), slices.Clone(cfg.Keys)
	chains, _ := lru.New[string, *chain](chainsKept) // fails only for a size under 1
	return &Verifier{cfg, chains}
}

// Verify returns the identity in token, or UNAUTHENTICATED.
func (v *Verifier) Verify(token Token) (*Identity, error) { return v.verify(string(token.bytes())) }

func (v *Verifier) verify(text string) (*Identity, error) {
	c, known := v.chains.Get(text)
	if !known {
		var err error
		if c, err = v.read(text); err != nil {
			return nil, err
		}
		v.chains.Add(text, c)
	}
	if !time.Now().Before(c.Expires) {
		return nil, refuse(mesh.Unauthenticated, "the token expired at %s", c.Expires.UTC().Format(time.RFC3339))
	}
	return &c.Identity, nil
}

// read does the checks whose result never changes.
func (v *Verifier) read(text string) (*chain, error) {
	token, err := ParseToken(text)
	if err != nil {
		return nil, refuse(mesh.InvalidArgument, "%s", mesh.ErrorOf(err).Message)
	}
	statements := token.statements()
	// A stranger's token gets no further than its first statement.
	c, err := follow(statements[:1])
	if err == nil && !slices.ContainsFunc(v.config.Keys, func(k TrustedKey) bool {
		return FormatKey(k.Key) == c.root && cmp.Or(k.Subject, c.Subject) == c.Subject
	}) {
		return nil, refuse(mesh.Unauthenticated, "the token is signed by the key %s, which is not trusted for the subject %.140q", c.root, c.Subject)
	}
	if err == nil && len(statements) > 1 {
		c, err = follow(statements)
	}
	speaksForAll := func(k TrustedKey) bool { return FormatKey(k.Key) == c.root && k.Subject == "" }
	switch {
	case err != nil:
		return nil, refuse(mesh.Unauthenticated, "the token is not valid: %v", err)
	case c.affectsOthers() && !slices.ContainsFunc(v.config.Keys, speaksForAll):
		return nil, refuse(mesh.Unauthenticated, "the key %s speaks for one subject, so it cannot grant serving, other callers' calls, or a larger share of the workers", c.root)
	case c.holder != "":
		return nil, refuse(mesh.Unauthenticated, "the token is incomplete: its holder has not signed")
	case !slices.Contains(c.Audience, v.config.Audience):
		return nil, refuse(mesh.Unauthenticated, "the token is not for the audience %q", v.config.Audience)
	}
	return c, nil
}

// Intercept is the [mesh.Interceptor] that refuses a call before its handler runs
// unless its token allows the action, and gives handlers the identity.
func (v *Verifier) Intercept(next mesh.Handler) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) (err error) {
		var id *Identity
		if text, given := a.Header(Header); given {
			if id, err = v.verify(text); err == nil {
				err = id.Allows(a.Schema())
			}
		} else if !v.config.AllowAnonymous || len(a.Schema().Scopes) > 0 {
			err = refuse(mesh.Unauthenticated, "action %q needs a token in the header %s", a.Name(), Header)
		}
		if err != nil {
			return err
		}
		backstage.MarkVerified(a)
		return next(context.WithValue(ctx, identityKey{}, id), a)
	}
}
