package door

import (
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

var annsKey = APIKey{Name: "ann", Key: "secret", Actions: []string{"maps*"}, Scopes: []string{"read"}, Headers: map[string]string{"Tenant": "acme"}}

func callerAnn(t *testing.T, cfg Config) *Caller {
	t.Helper()
	cfg.APIKeys = []APIKey{annsKey}
	caller, err := offlineCore(t, cfg).Authenticate(t.Context(), annsKey.Key)
	check.OK(t, err)
	return caller
}

func TestARouteNeedsACredential(t *testing.T) {
	core := offlineCore(t, Config{APIKeys: []APIKey{annsKey}})
	core.Handle("GET /", noContent)
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Authorization", "bearer  secret", 204},
		{"X-Api-Key", "secret", 204},
		{"Authorization", "Basic secret", 401},
		{"Authorization", "Bearer Secret", 401},
		{"Cookie", "secret", 401},
	} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Header.Set(c.header, c.value)
		core.ServeHTTP(w, r)
		check.Equal(t, w.Code, c.status)
		check.Equal(t, w.Header().Get("WWW-Authenticate") == "Bearer", c.status == 401)
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	for cause, cfg := range map[string]Config{
		"needs a name and a key": {APIKeys: []APIKey{{Name: "ann"}}},
		"have the same API key":  {APIKeys: []APIKey{annsKey, {Name: "bob", Key: annsKey.Key}}},
		"identity header":        {APIKeys: []APIKey{{Name: "ann", Key: "k", Headers: map[string]string{"a b": ""}}}},
		"not an Ed25519":         {SigningKey: []byte("short")},
		"negative":               {Limits: Limits{Body: -1}},
	} {
		_, err := Open(t.Context(), nil, cfg)
		check.Refused(t, err, mesh.InvalidArgument, cause)
	}
}

func TestACallerHasOnlyItsRights(t *testing.T) {
	ann := callerAnn(t, Config{})
	check.OK(t, ann.Allows(&mesh.Schema{Name: "maps", Scopes: []string{"read"}}))
	check.Refused(t, ann.Allows(&mesh.Schema{Name: "payroll"}), mesh.NotFound)
	check.Refused(t, ann.Allows(&mesh.Schema{Name: "maps", Scopes: []string{"write"}}), mesh.PermissionDenied, "write")
	check.Refused(t, anonymous(t, Config{}).Allows(&mesh.Schema{Name: "maps", Scopes: []string{"read"}}), mesh.PermissionDenied, "no credentials")
}

func TestVouchReplacesTheIdentityThatAClientClaims(t *testing.T) {
	a := mesh.NewAction(&mesh.Schema{Name: "maps"})
	for _, name := range []string{"tenant", auth.Header, stdheader.Actions, "locale"} {
		a.SetHeader(name, "claimed")
	}
	check.OK(t, callerAnn(t, Config{}).vouch(a))
	check.Equal(t, a.Headers(), map[string]string{"tenant": "acme", stdheader.Actions: `["maps*"]`, "locale": "claimed"})
}

func TestScopesNeedASigningKeyWhoseTokensAreRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schema := &mesh.Schema{Name: "maps", Scopes: []string{"read"}}
		check.Refused(t, callerAnn(t, Config{}).vouch(mesh.NewAction(schema)), mesh.Unauthenticated, "--signing-key")

		ann := callerAnn(t, Config{SigningKey: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
		token := func() string {
			a := mesh.NewAction(schema)
			check.OK(t, ann.vouch(a))
			return a.Headers()[auth.Header]
		}
		first := token()
		_, err := auth.ParseToken(first)
		check.OK(t, err)
		time.Sleep(tokenUse)
		check.Equal(t, token(), first)
		time.Sleep(time.Second)
		check.True(t, token() != first, "the token was not renewed")
	})
}

func TestCredentialsNeverGoWithACall(t *testing.T) {
	schema := &mesh.Schema{Headers: []mesh.Header{{Name: "locale"}, {Name: "authorization"}, {Name: "cookie"}}}
	sent := http.Header{"Locale": {"fr", "en"}, "Authorization": {"Bearer k"}, "Cookie": {"c"}, "Other": {"o"}}
	check.Equal(t, Headers(schema, sent), map[string]string{"locale": "fr,en"})
}
