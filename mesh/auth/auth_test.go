package auth

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type pair struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

func newPair(seed byte) pair {
	private := ed25519.NewKeyFromSeed([]byte(strings.Repeat(string(seed), ed25519.SeedSize)))
	return pair{private.Public().(ed25519.PublicKey), private}
}

var (
	ann, agent, stranger = newPair('a'), newPair('b'), newPair('c')
	farOff               = time.Unix(4e9, 0)
	verifier             = NewVerifier(Config{Keys: []TrustedKey{{ann.public, "ann"}}})
)

func must(token Token, err error) Token {
	if err != nil {
		panic(err)
	}
	return token
}

var delegable = must(Issue(ann.private, Grant{
	Subject: "ann", Actions: []string{"files_*", "get_?"}, Scopes: []string{"read", "write"},
	Audience: []string{DefaultAudience, "other"}, Expires: farOff, Holder: agent.public,
}))

// forge adds a statement that Delegate would refuse.
func forge(base Token, method jwt.SigningMethod, signer pair, more jwt.MapClaims) Token {
	statements, all := base.statements(), jwt.MapClaims{"iss": FormatKey(signer.public)}
	if len(statements) > 0 {
		all["previous"] = digest([]byte(statements[len(statements)-1]))
	}
	for name, value := range more {
		all[name] = value
	}
	signed := jwt.NewWithClaims(method, all)
	signed.Header["typ"] = statementType
	statement, _ := signed.SignedString(map[string]any{"EdDSA": signer.private, "none": jwt.UnsafeAllowNoneSignatureType, "HS256": []byte(signer.public)}[method.Alg()])
	return must(tokenOf(append(statements, statement)))
}

func TestEachHopNarrows(t *testing.T) {
	token := must(delegable.Delegate(agent.private, Grant{Actor: "agent", Actions: []string{"files_r*"}, Scopes: []string{"read"}, Expires: farOff.Add(-time.Hour)}))
	check.Golden(t, "testdata/v1.token", token.Text()+"\n")
	id, err := verifier.Verify(must(ParseToken(token.Text() + "\r\n")))
	check.OK(t, err)
	check.Equal(t, *id, Identity{"ann", []string{"agent"}, []string{"files_r*"}, []string{"read"}, []string{DefaultAudience, "other"}, farOff.Add(-time.Hour), nil, nil, 0, 0, nil})
	check.OK(t, id.Allows(&mesh.Schema{Name: "files_read", Scopes: []string{"read"}}))
	check.Refused(t, id.Allows(&mesh.Schema{Name: "files_write"}), mesh.PermissionDenied, "files_write")
	check.Refused(t, id.Allows(&mesh.Schema{Name: "files_remove", Scopes: []string{"write"}}), mesh.PermissionDenied, `scope "write"`)
	_, err = delegable.Delegate(agent.private, Grant{Scopes: []string{"admin"}})
	check.Fails(t, err, mesh.InvalidArgument, "widens")
	nothing, err := verifier.Verify(must(delegable.Delegate(agent.private, Grant{Actions: []string{}})))
	check.OK(t, err)
	check.Refused(t, nothing.Allows(&mesh.Schema{Name: "files_read"}), mesh.PermissionDenied)
}

func TestBadChainsAreRefused(t *testing.T) {
	ed, root := jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": "ann", "aud": DefaultAudience, "exp": farOff.Unix()}
	sealed := must(delegable.Delegate(agent.private, Grant{Actions: []string{"get_a"}}))
	parts := strings.Split(sealed.statements()[1], ".")
	payload, _ := base64URL.DecodeString(parts[1])
	parts[1] = base64URL.EncodeToString([]byte(strings.Replace(string(payload), "get_a", "get_b", 1)))
	otherRoot := must(Issue(ann.private, Grant{Subject: "ann", Expires: farOff, Holder: agent.public}))
	for name, c := range map[string]struct {
		token Token
		want  string
	}{
		"expired":          {must(Issue(ann.private, Grant{Subject: "ann", Expires: time.Unix(1, 0)})), "expired"},
		"never expiring":   {forge(Token{}, ed, ann, jwt.MapClaims{"sub": "ann", "aud": DefaultAudience}), "an expiry"},
		"altered":          {must(tokenOf([]string{sealed.statements()[0], strings.Join(parts, ".")})), "signature is invalid"},
		"unsigned":         {forge(Token{}, jwt.SigningMethodNone, ann, root), "signing method"},
		"public as secret": {forge(Token{}, jwt.SigningMethodHS256, ann, root), "signing method"},
		"untrusted":        {forge(Token{}, ed, stranger, root), "not trusted"},
		"another subject":  {must(Issue(ann.private, Grant{Subject: "bob", Expires: farOff})), "not trusted"},
		"wrong audience":   {must(delegable.Delegate(agent.private, Grant{Audience: []string{"other"}})), "not for the audience"},
		"cut short":        {must(tokenOf(sealed.statements()[:1])), "incomplete"},
		"beheaded":         {must(tokenOf(sealed.statements()[1:])), "first statement"},
		"spliced":          {must(tokenOf([]string{otherRoot.statements()[0], sealed.statements()[1]})), "follows another"},
		"not the holder":   {forge(delegable, ed, stranger, nil), "not signed by the holder"},
		"after the seal":   {forge(sealed, ed, agent, nil), "not signed by the holder"},
		"wider actions":    {forge(delegable, ed, agent, jwt.MapClaims{"actions": []string{"get_*"}}), "widens the actions"},
		"wider scopes":     {forge(delegable, ed, agent, jwt.MapClaims{"scopes": []string{"admin"}}), "widens the scopes"},
		"wider audience":   {forge(delegable, ed, agent, jwt.MapClaims{"aud": []string{DefaultAudience, "third"}}), "widens the audience"},
		"later expiry":     {forge(delegable, ed, agent, jwt.MapClaims{"exp": farOff.Unix() + 1}), "widens the expiry"},
		"new subject":      {forge(delegable, ed, agent, jwt.MapClaims{"sub": "root"}), "changes the subject"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := verifier.Verify(c.token)
			check.Refused(t, err, mesh.Unauthenticated, c.want)
		})
	}
}

func TestAKnownTokenStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		token := must(Issue(ann.private, Grant{Subject: "ann", Expires: time.Now().Add(time.Minute)}))
		_, err := verifier.Verify(token)
		check.OK(t, err)
		time.Sleep(time.Minute)
		_, err = verifier.Verify(token)
		check.Refused(t, err, mesh.Unauthenticated, "expired")
	})
}

func TestOnlyTheShortestEnvelopeIsRead(t *testing.T) {
	check.Equal(t, string(must(ParseToken("\x92\x01\x91\xa5a.b.c")).bytes()), "\x92\x01\x91\xa5a.b.c")
	for _, text := range []string{"", "a11-auth/1.!", "\x92\x02\x91\xa5a.b.c", "\x92\x01\x90", "\x92\x01\x91\xd9\x05a.b.c", "\x92\x01\x91\xa3a.b",
		"\x92\x01\x91\xa5a.b.c\x00", "\x92\x01\xdd\x7f\xff\xff\xff", "\x92\x01\x99" + strings.Repeat("\xa5a.b.c", 9)} {
		_, err := ParseToken(text)
		check.Fails(t, err, mesh.InvalidArgument)
	}
}

func TestATokenDoesNotPrint(t *testing.T) {
	var log strings.Builder
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "token", delegable)
	asJSON, _ := json.Marshal(delegable) //nolint:staticcheck // that it has nothing to marshal is the point
	text := fmt.Sprintf("%v %+v %#v %s %s", delegable, struct{ t Token }{delegable}, delegable, asJSON, &log)
	check.True(t, !strings.Contains(text, "eyJ") && strings.Contains(text, delegable.Fingerprint()), "it printed as %s", text)
}

func FuzzVerify(f *testing.F) {
	valid := string(must(delegable.Delegate(agent.private, Grant{})).bytes())
	f.Add(valid)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := verifier.verify(text); (err == nil) != (text == valid) && !strings.Contains(text, textPrefix) {
			t.Fatalf("the result is %v", err)
		}
	})
}

func Example() {
	public, private, _ := ed25519.GenerateKey(nil)
	erase := mesh.Define[struct{}, string]("erase", mesh.WithScopes("admin"))
	registry := mesh.NewRegistry(erase.Bind(func(ctx context.Context, _ struct{}) (string, error) {
		return "erased by " + FromContext(ctx).Subject, nil
	}))
	registry.Use(NewVerifier(Config{Keys: []TrustedKey{{Key: public}}}).Intercept)

	token, _ := Issue(private, Grant{Subject: "ann", Scopes: []string{"admin"}, Expires: time.Now().Add(time.Hour)})
	fmt.Println(erase.Invoke(context.Background(), registry, struct{}{}, WithToken(token)))
	_, err := erase.Invoke(context.Background(), registry, struct{}{})
	fmt.Println(err)
	// Output:
	// erased by ann <nil>
	// UNAUTHENTICATED: action "erase" needs a token in the header x-a11-auth
}
