package a11_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

func TestKeysOriginsAndHeaders(t *testing.T) {
	t.Parallel()
	headers := mesh.Func("headers", func(ctx context.Context, _ none) (string, error) {
		return fmt.Sprint(mesh.FromContext(ctx).Headers()), nil
	})
	url, _ := serve(t, gateway.Config{Origins: []string{"https://app.example.com"}, APIKeys: []gateway.APIKey{
		{Name: "ada", Key: "ada-key", Actions: []string{"headers"}, Headers: map[string]string{"x-tenant": "ada"}},
		{Name: "bob", Key: "bob-key"},
	}}, append(samples.Bindings(), headers)...)
	for want, header := range map[int][][]string{
		http.StatusUnauthorized:       {nil, {"Authorization", "Bearer wrong"}},
		http.StatusForbidden:          {{"X-Api-Key", "ada-key", "Origin", "https://evil.example.com"}, {"X-Api-Key", "ada-key", "Origin", "null"}},
		http.StatusSwitchingProtocols: {{"X-Api-Key", "ada-key", "Origin", "https://app.example.com"}},
	} {
		for _, header := range header {
			_, status := handshake(t, url, header...)
			check.Equal(t, status, want)
		}
	}
	forged := action("a", "headers", "X-Tenant", "eve", "x-a11-auth", "forged", "x-a11-auth-actions", `["*"]`, "x-free", "kept")
	for key, want := range map[string]string{"ada-key": `map[x-a11-auth-actions:["headers"] x-free:kept x-tenant:ada]`, "bob-key": "map[x-free:kept]"} {
		c := dial(t, url, "Authorization", "Bearer "+key)
		check.OK(t, c.run(forged))
		check.Equal(t, c.node("a#output").texts(), []string{want})
	}
	ada := dial(t, url, "X-Api-Key", "ada-key")
	check.Equal(t, ada.list("a", "null"), []string{"headers"})
	check.Fails(t, ada.run(action("b", "upper")), mesh.NotFound)
	check.Fails(t, ada.run(action("c", "__get_schema__"), only("c#action", mesh.TypeText, "upper")), mesh.NotFound)
}

func TestAuthorize(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	_, untrusted, _ := ed25519.GenerateKey(nil)
	verifier := auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: public}}})
	url, _ := serve(t, gateway.Config{Tokens: verifier}, append(samples.Bindings(), mesh.Func("whoami", func(ctx context.Context, _ none) (string, error) {
		return auth.FromContext(ctx).Subject, nil
	}, mesh.WithInterceptors(verifier.Intercept)))...)
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	envelope := func(key ed25519.PrivateKey, subject string) (auth.Token, string) {
		token, err := auth.Issue(key, auth.Grant{Subject: subject, Actions: []string{"whoami"}, Expires: expires})
		check.OK(t, err)
		data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(token.Text(), "a11-auth/1."))
		check.OK(t, err)
		return token, string(data)
	}
	c, calls := dial(t, url), 0
	call := func(name string, header ...string) (output string, _ error) {
		calls++
		err := c.run(action(fmt.Sprint("a", calls), name, header...))
		return strings.Join(c.node(fmt.Sprint("a", calls, "#output")).texts(), ""), err
	}
	authorize := func(subject string, isDefault bool, header ...string) string {
		token, proof := envelope(private, subject)
		output, err := call("__authorize__", append(header, "x-a11-auth", proof)...)
		check.OK(t, err)
		var got map[string]any
		check.OK(t, json.Unmarshal([]byte(output), &got))
		check.Equal(t, got, map[string]any{"context_id": got["context_id"], "expires_at": float64(expires.Unix()), "fingerprint": token.Fingerprint(), "is_default": isDefault})
		id, err := base64.RawURLEncoding.DecodeString(fmt.Sprint(got["context_id"]))
		check.True(t, err == nil && len(id) == 16, "the id is %v", got["context_id"])
		return string(id)
	}
	is := func(want string, header ...string) {
		t.Helper()
		subject, err := call("whoami", header...)
		check.OK(t, err)
		check.Equal(t, subject, want)
	}
	refused := func(code mesh.Code, name string, header ...string) {
		t.Helper()
		_, err := call(name, header...)
		check.Fails(t, err, code)
	}

	_, proof := envelope(private, "ada")
	_, foreign := envelope(untrusted, "eve")
	refused(mesh.Unauthenticated, "whoami")
	refused(mesh.Unauthenticated, "__list_actions__")
	refused(mesh.Unauthenticated, "whoami", "x-a11-auth", proof)
	refused(mesh.Unauthenticated, "__authorize__")
	refused(mesh.Unauthenticated, "__authorize__", "x-a11-auth", foreign)
	refused(mesh.InvalidArgument, "__authorize__", "x-a11-auth", "nonsense")
	refused(mesh.Unauthenticated, "__authorize__", "x-a11-auth", proof, "x-a11-auth-replace", "0123456789abcdef")

	authorize("ada", true)
	bob := authorize("bob", false, "x-a11-auth-default", "0")
	is("ada")
	is("bob", "x-a11-auth-ref", bob)
	refused(mesh.NotFound, "upper")
	check.Fails(t, dial(t, url).run(action("a", "whoami", "x-a11-auth-ref", bob)), mesh.Unauthenticated)

	cy := authorize("cy", false, "x-a11-auth-default", "0", "x-a11-auth-replace", bob)
	refused(mesh.Unauthenticated, "whoami", "x-a11-auth-ref", bob)
	is("cy", "x-a11-auth-ref", cy)
	for range limit.A11Contexts {
		authorize("dee", false, "x-a11-auth-default", "0")
	}
	refused(mesh.Unauthenticated, "whoami", "x-a11-auth-ref", cy)
	is("ada")

	stranger := dial(t, url)
	_ = stranger.write(&a11wire.Message{Fragments: []a11wire.Fragment{piece("n", 0, mesh.TypeBytes, make([]byte, 2<<20))}})
	check.Fails(t, stranger.ended(), mesh.Unauthenticated, "__authorize__")
}
