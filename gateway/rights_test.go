package gateway_test

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

var (
	keys = []gateway.APIKey{
		{Name: "ann", Key: "ann-key", Scopes: []string{"profile"}, Headers: map[string]string{"X-Tenant": "acme"}},
		{Name: "ann", Key: "ann-narrow-key", Actions: []string{"tick"}},
		{Name: "bob", Key: "bob-key", Actions: []string{"upper", "head*", "whoami"}},
	}
	publicKey, privateKey, _ = ed25519.GenerateKey(nil)
	verifier                 = auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: publicKey}}})

	whoAmI = mesh.Func("whoami", func(ctx context.Context, _ none) (string, error) { return auth.FromContext(ctx).Subject, nil },
		mesh.WithScopes("profile"), mesh.WithInterceptors(verifier.Intercept))

	// routes holds one of each kind, at every door of this package's tests.
	routes = []string{
		"GET /actions", "GET /actions/upper", "GET /tools", "GET /openapi.json", "POST /invoke/upper", "POST /submit/upper", "GET /calls",
		"GET /calls/x", "GET /calls/x/events", "GET /calls/x/result", "POST /calls/x/cancel", "POST /mcp", "GET /mcp", "DELETE /mcp",
	}
)

func meshToken(t *testing.T, subject string) string {
	token, err := auth.Issue(privateKey, auth.Grant{Subject: subject, Scopes: []string{"profile"}, Expires: time.Now().Add(time.Hour)})
	check.OK(t, err)
	return token.Text()
}

func TestEveryDoorNeedsACredential(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys})
	for _, stranger := range []*site{s, s.as("ann-ke"), s.as(meshToken(t, "ann")), s.with("Authorization", "Basic ann-key")} {
		for _, route := range routes {
			check.Equal(t, stranger.do(route, "").is(401, "UNAUTHENTICATED").header.Get("WWW-Authenticate"), "Bearer")
		}
		stranger.request("am.invoke.upper", "").is(401)
		stranger.request("am.tools", "").is(401)
	}
	for _, ann := range []*site{s.as("ann-key"), s.with("X-Api-Key", "ann-key")} {
		ann.do("GET /openapi.json", "").is(200, `"security":[{"bearer":[]}]`)
		ann.request("am.tools", "").is(200)
	}
}

func TestCallersSeeAndReachOnlyTheirActions(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys, SigningKey: privateKey}, whoAmI)
	ann, bob := s.as("ann-key"), s.as("bob-key")
	check.Equal(t, ann.invoke("whoami", "{}").result(), `{"output":"ann"}`)
	check.Equal(t, ann.model("").structured("whoami", "{}"), `{"output":"ann"}`)
	check.Equal(t, ann.request("am.invoke.whoami", "").result(), `{"output":"ann"}`)
	check.Equal(t, ann.do("GET /calls/"+ann.submit("whoami", "{}")+"/result", "").result(), `{"output":"ann"}`)

	m := bob.model("")
	check.Equal(t, m.toolNames(), []string{"upper"})
	for _, a := range []answer{bob.do("GET /actions", ""), bob.do("GET /tools", ""), bob.do("GET /openapi.json", ""), bob.request("am.tools", "")} {
		check.True(t, !strings.Contains(a.is(200, "upper").body, "tick") && !strings.Contains(a.body, "whoami"), "too much is listed: %s", a.body)
	}
	for _, route := range []string{"GET /actions/", "POST /invoke/", "POST /submit/"} {
		bob.do(route+"tick", "").is(404)
		check.True(t, !strings.Contains(bob.do(route+"tic", "").is(404).body, "tick"), "a hint names a hidden action")
		bob.do(route+"whoami", "not even JSON").is(403, `scope "profile"`)
	}
	m.lacks("tick", nil)
	check.Contains(t, m.failure("whoami", "{}"), "PERMISSION_DENIED")
	bob.request("am.invoke.tick", "").is(404)
	bob.request("am.invoke.whoami", "").is(403)
}

func TestScopesNeedASigningKey(t *testing.T) {
	open(t, gateway.Config{APIKeys: keys}, whoAmI).as("ann-key").invoke("whoami", "{}").is(401, "--signing-key")
}

func TestCallersSeeAndReachOnlyTheirDurableCalls(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: keys}).with("Idempotency-Key", "same")
	ann, bob := s.as("ann-key"), s.as("bob-key")
	id := ann.submit("upper", `{"text":"a"}`)
	for _, other := range []*site{bob, s.as("ann-narrow-key")} {
		for _, route := range []string{"GET /calls/%s", "GET /calls/%s/events", "GET /calls/%s/result", "GET /calls/%s/result?download=result", "POST /calls/%s/cancel"} {
			other.do(fmt.Sprintf(route, id), "").is(404)
		}
		other.do("GET /calls", "").is(200, `"calls":[]`)
		for _, tool := range []string{"task_status", "task_result", "task_cancel"} {
			check.Contains(t, other.model("").failure(tool, `{"task_id":"`+id+`"}`), "NOT_FOUND")
		}
	}
	check.True(t, bob.submit("upper", `{"text":"a"}`) != id, "two callers share a key")
	check.Equal(t, ann.do("GET /calls/"+id+"/result", "").result(), `{"result":"A"}`)
}

func TestIdentityHeadersCannotBeForged(t *testing.T) {
	forged := map[string]string{"x-tenant": "forged", auth.Header: meshToken(t, "root"), "x-a11-auth-actions": `["*"]`, "cookie": "secret", "x-undeclared": "x"}
	greedy := mesh.Func("headers", func(ctx context.Context, _ none) (map[string]string, error) {
		headers := mesh.FromContext(ctx).Headers()
		delete(headers, "x-a11-deadline")
		return headers, nil
	}, mesh.WithJSONField("output", "$"), declared("x-tenant"), declared(auth.Header), declared("x-a11-auth-actions"), declared("authorization"), declared("cookie"))
	s := open(t, gateway.Config{APIKeys: keys}, greedy)
	for name, value := range forged {
		s = s.with(name, value)
	}
	for key, want := range map[string]string{"ann-key": `{"x-tenant":"acme"}`, "bob-key": `{"x-a11-auth-actions":"[\"upper\",\"head*\",\"whoami\"]"}`} {
		caller := s.as(key)
		check.Equal(t, caller.invoke("headers", "{}").result(), want)
		check.Equal(t, caller.do("GET /calls/"+caller.submit("headers", "{}")+"/result", "").result(), want)
		check.Equal(t, caller.request("am.invoke.headers", "").result(), want)
		result, err := caller.model("").try("headers", "{}", mcp.Meta{"to.a11/headers": forged, auth.Header: forged[auth.Header]})
		check.OK(t, err)
		check.Equal(t, result.Content[0].(*mcp.TextContent).Text, want)
	}
}

func declared(header string) mesh.Option { return mesh.WithDeclaredHeader(mesh.Header{Name: header}) }

func TestTokensOfTheMeshReachWorkers(t *testing.T) {
	s, token := open(t, gateway.Config{Tokens: verifier}, whoAmI), meshToken(t, "eve")
	check.Equal(t, s.as(token).invoke("whoami", "{}").result(), `{"output":"eve"}`)
	s.as(token[:len(token)-8]).invoke("whoami", "{}").is(401)
	local := connect(t, s.overStdio(gateway.MCPConfig{Headers: map[string]string{auth.Header: token}}), currentRevision)
	check.Equal(t, local.structured("whoami", "{}"), `{"output":"eve"}`)
	check.True(t, connect(t, s.overStdio(gateway.MCPConfig{}), currentRevision).tools()["whoami"] == nil, "a tool with a scope is offered with no token")
	join(t, s.mesh, gateway.Config{}).as(token).invoke("whoami", "{}").is(403, "accepts no credentials")
}

func TestJWTs(t *testing.T) {
	t.Parallel()
	issuerKey, issuer, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKIXPublicKey(issuerKey)
	asPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	asJWKS := fmt.Appendf(nil, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"one","x":%q}]}`, base64.RawURLEncoding.EncodeToString(issuerKey))
	keyServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(asJWKS) }))
	defer keyServer.Close()
	sign := func(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
		claims := jwt.MapClaims{"iss": "https://issuer.example", "aud": "mesh", "sub": "jo", "exp": time.Now().Add(time.Hour).Unix(), "scope": "x profile", "org": "acme"}
		maps.Copy(claims, changes)
		maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
		token := jwt.NewWithClaims(method, claims)
		token.Header["kid"] = "one"
		text, err := token.SignedString(key)
		check.OK(t, err)
		return text
	}
	with := func(changes jwt.MapClaims) string { return sign(jwt.SigningMethodEdDSA, issuer, changes) }

	m := meshtest.New(t, whoAmI, seesHeaders)
	for _, source := range []gateway.JWT{{Keys: asPEM}, {Keys: asJWKS}, {KeysURL: keyServer.URL}} {
		source.Issuer, source.Audience, source.Headers = "https://issuer.example", "mesh", map[string]string{"X-Tenant": "org"}
		s := join(t, m, gateway.Config{JWT: &source, SigningKey: privateKey})
		check.Equal(t, s.as(with(nil)).invoke("whoami", "{}").result(), `{"output":"jo"}`)
		s.as(with(nil)).with("X-Tenant", "forged").invoke("headers", "{}").is(200, `"x-tenant":"acme"`)
		s.as(with(jwt.MapClaims{"scope": nil})).invoke("whoami", "{}").is(403)
		s.as(with(jwt.MapClaims{"actions": []string{"head*"}})).invoke("whoami", "{}").is(404)
		s.as(with(jwt.MapClaims{"actions": 1})).invoke("whoami", "{}").is(404)
		for _, bad := range []string{
			with(jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()}), with(jwt.MapClaims{"exp": nil}), with(jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}),
			with(jwt.MapClaims{"iss": "other"}), with(jwt.MapClaims{"aud": "other"}), with(jwt.MapClaims{"sub": nil}), with(jwt.MapClaims{"org": nil}),
			sign(jwt.SigningMethodEdDSA, privateKey, nil), sign(jwt.SigningMethodHS256, asPEM, nil), sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil),
		} {
			s.as(bad).do("GET /actions", "").is(401)
		}
		const metadata = "/.well-known/oauth-protected-resource"
		check.Contains(t, s.do("POST /mcp", "").is(401).header.Get("WWW-Authenticate"), `resource_metadata="`+s.url+metadata+`/mcp", scope="`)
		check.Contains(t, s.do("GET /actions", "").is(401).header.Get("WWW-Authenticate"), `resource_metadata="`+s.url+metadata+`"`)
		for _, path := range []string{"", "/mcp", "/mcp/"} {
			s.do("GET "+metadata+path, "").is(200, `"resource":"`+s.url+path+`"`, `"authorization_servers":["https://issuer.example"]`, `"scopes_supported":["`)
		}
	}
}

func TestParseAPIKeys(t *testing.T) {
	parsed, err := gateway.ParseAPIKeys("ann:one, two # a comment\n")
	check.OK(t, err)
	check.Equal(t, parsed, []gateway.APIKey{{Name: "ann", Key: "one"}, {Name: "key-3fc4ccfe745870e2", Key: "two"}})
	parsed, err = gateway.ParseAPIKeys("# keys\n- {name: bob, key: k, actions: [], headers: {x-tenant: acme}}")
	check.OK(t, err)
	check.Equal(t, parsed, []gateway.APIKey{{Name: "bob", Key: "k", Actions: []string{}, Headers: map[string]string{"x-tenant": "acme"}}})
	for _, text := range []string{"", "name: s3cret", "s3cret:", "- s3cret", "- {key: s3cret, action: [a]}", "- {key: k, actions: s3cret}"} {
		_, err := gateway.ParseAPIKeys(text)
		check.True(t, err != nil && !strings.Contains(err.Error(), "s3cret"), "%q gives the error %v", text, err)
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	t.Parallel()
	conn := meshtest.Start(t, meshtest.Config{}).Connect()
	for want, cfg := range map[string]gateway.Config{
		"needs a name and a key": {APIKeys: []gateway.APIKey{{Name: "ann"}}},
		"the same API key":       {APIKeys: []gateway.APIKey{{Name: "ann", Key: "k"}, {Name: "bob", Key: "k"}}},
		"an audience":            {JWT: &gateway.JWT{Issuer: "i", Keys: []byte("{}")}},
		"neither PEM nor":        {JWT: &gateway.JWT{Issuer: "i", Audience: "a", Keys: []byte("secret")}},
		"SCHEME://HOST":          {Origins: []string{"*"}},
		"negative":               {MaxBody: -1},
		"Ed25519":                {SigningKey: []byte("short")},
	} {
		_, err := gateway.New(check.Context(t), conn, cfg)
		check.Fails(t, err, mesh.InvalidArgument, want)
	}
}
