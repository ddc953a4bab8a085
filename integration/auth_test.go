package integration

import (
	"context"
	"crypto/ed25519"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

var (
	issuerKey, issuer, _ = ed25519.GenerateKey(nil)
	verified             = mesh.WithInterceptors(auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: issuerKey}}}).Intercept)
	whoAmI               = mesh.Define[none, string]("whoami", mesh.WithScopes("profile"))
)

func subjectOf(ctx context.Context, _ none) (string, error) {
	return auth.FromContext(ctx).Subject, nil
}

func asAnn(t *testing.T, actions []string, scopes ...string) mesh.CallOption {
	token, err := auth.Issue(issuer, auth.Grant{Subject: "ann", Actions: actions, Scopes: scopes, Expires: time.Now().Add(time.Hour)})
	check.OK(t, err)
	return auth.WithToken(token)
}

func TestNestedCallsInheritTheIdentityAndItsLimits(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		ctx, greet := check.Context(t), mesh.Define[none, string]("greet")
		ex := serve(whoAmI.Bind(subjectOf, verified), greet.Bind(func(ctx context.Context, _ none) (string, error) {
			return whoAmI.Invoke(ctx, nil, none{})
		}, verified))
		subject, err := greet.Invoke(ctx, ex, none{}, asAnn(t, nil, "profile"))
		check.OK(t, err)
		check.Equal(t, subject, "ann")
		_, err = greet.Invoke(ctx, ex, none{})
		check.Refused(t, err, mesh.Unauthenticated)
		_, err = whoAmI.Invoke(ctx, ex, none{}, asAnn(t, nil))
		check.Refused(t, err, mesh.PermissionDenied, `scope "profile"`)
		_, err = greet.Invoke(ctx, ex, none{}, asAnn(t, []string{"greet"}, "profile"))
		check.Fails(t, err, mesh.PermissionDenied, `the action "whoami"`)
	})
}

func TestScopesWithNoVerifierRefuseEveryCall(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		_, err := whoAmI.Invoke(check.Context(t), serve(whoAmI.Bind(subjectOf)), none{}, asAnn(t, nil, "profile"))
		check.Refused(t, err, mesh.Unauthenticated, "no verifier")
	})
}

func TestADurableCallIsVerifiedToo(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.New(t, whoAmI.Bind(subjectOf, verified))
	subject, err := dispatcher.Await(ctx, m.Dispatcher(), whoAmI, submit(t, m, whoAmI, none{}, asAnn(t, nil, "profile")), none{})
	check.OK(t, err)
	check.Equal(t, subject, "ann")
	_, err = dispatcher.Await(ctx, m.Dispatcher(), whoAmI, submit(t, m, whoAmI, none{}), none{})
	check.Refused(t, err, mesh.Unauthenticated)
}

func TestTheCommandLineMakesKeysAndTokens(t *testing.T) {
	t.Parallel()
	url, folder := meshtest.New(t).URL(), t.TempDir()
	run := func(code int, args ...string) string {
		t.Helper()
		stdout, stderr, got := process.Run(t, nil, append(args, "-s", url)...)
		check.True(t, got == code, "%q: exit %d: %s", args, got, stderr)
		return strings.TrimSpace([]string{stdout, stderr, stderr}[code])
	}
	rootFile, agentFile := filepath.Join(folder, "root.pem"), filepath.Join(folder, "agent.pem")
	root, agent := run(0, "auth", "keygen", rootFile), run(0, "auth", "keygen", agentFile)
	check.Contains(t, run(1, "auth", "keygen", rootFile), "exists")
	w, _ := process.Worker(t, url, "--trust="+root, "--log-level", "debug")
	wide := run(0, "auth", "token", "--key", rootFile, "--subject", "ann", "--holder="+agent)
	narrow := run(0, "auth", "token", "--key", agentFile, "--from", wide, "--actions", "upper")
	check.Equal(t, run(0, "call", "upper", "text=a", "--auth-token", narrow), "A")
	check.Contains(t, run(1, "call", "tick", "count=1", "--auth-token", narrow), "PERMISSION_DENIED")
	check.Contains(t, run(1, "call", "upper", "text=a", "--auth-token", wide), "UNAUTHENTICATED")
	check.Contains(t, run(1, "call", "upper", "text=a"), "UNAUTHENTICATED")
	check.Contains(t, run(0, "auth", "verify", "--trust=ann="+root, narrow), `"subject": "ann"`, `"upper"`)
	seen := w.Err.String() + run(0, "list", "--json") + run(0, "workers", "--json")
	check.True(t, !strings.Contains(seen, "eyJ") && !strings.Contains(seen, narrow[11:40]), "a token shows in: %s", seen)
}
