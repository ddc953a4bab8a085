package agent_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type (
	none      = struct{}
	plainSpec = agent.Spec[none, none]
	plainCall = agent.Call[none, none]
)

var (
	key      = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	keys     = []ed25519.PublicKey{key.Public().(ed25519.PublicKey)}
	stranger = ed25519.NewKeyFromSeed([]byte("a seed of thirty-two bytes, too."))
)

func must[C, I any](t *testing.T, spec agent.Spec[C, I]) *agent.Agent[C, I] {
	t.Helper()
	a, err := agent.New(spec)
	check.OK(t, err)
	return a
}

type greeting struct{ Word string }

func (g greeting) Validate() error {
	if g.Word == "" {
		return errors.New("the word is empty")
	}
	return nil
}

type user struct{ Name string }

var greet = mesh.Define[none, string]("greet")

func TestAToolHasItsConfigurationAndTheIdentityOfEachCall(t *testing.T) {
	greeter := must(t, agent.Spec[greeting, user]{
		Name: "greeter", Version: "1.0.0", Config: greeting{"hello"},
		Identify: func(ctx context.Context) (user, error) {
			if id := auth.FromContext(ctx); id != nil {
				return user{id.Subject}, nil
			}
			return user{}, errors.New("who are you?")
		},
	})
	registry := mesh.NewRegistry(agent.Tool(greeter, greet, func(_ context.Context, call *agent.Call[greeting, user], _ none) (string, error) {
		return call.Config.Word + " " + call.Identity.Name, nil
	}))
	registry.Use(auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: keys[0]}}, AllowAnonymous: true}).Intercept)
	for _, name := range []string{"ada", "bo"} {
		token, err := auth.Issue(key, auth.Grant{Subject: name, Expires: time.Now().Add(time.Hour)})
		check.OK(t, err)
		said, err := greet.Invoke(t.Context(), registry, none{}, auth.WithToken(token))
		check.OK(t, err)
		check.Equal(t, said, "hello "+name)
	}
	_, err := greet.Invoke(t.Context(), registry, none{})
	check.Refused(t, err, mesh.Unauthenticated, "who are you?")
}

func TestDiscoveryKnowsTheAgentOfATool(t *testing.T) {
	t.Parallel()
	spec := plainSpec{Name: "greeter", Version: "1.2.0-rc.1", Description: "Greets.", Egress: []string{"example.com"}, ToolsUsed: []string{"cowsay"}}
	m := meshtest.New(t, agent.Tool(must(t, spec), greet, func(context.Context, *plainCall, none) (string, error) { return "", nil }))
	catalog, err := discovery.Get(check.Context(t), m.Connect())
	check.OK(t, err)
	check.Equal(t, catalog.Actions[0].Schema.Agent,
		&mesh.AgentInfo{Name: "greeter", Version: "1.2.0-rc.1", Description: "Greets.", Egress: spec.Egress, ToolsUsed: spec.ToolsUsed})
	check.True(t, greet.Schema().Agent == nil, "the contract that callers share was changed")
}

func TestABadSpecIsRefused(t *testing.T) {
	for want, spec := range map[string]plainSpec{
		`agent name "a/b"`:  {Name: "a/b", Version: "1.0.0"},
		`version "1.0"`:     {Name: "a", Version: "1.0"},
		`version ""`:        {Name: "a"},
		`version "v1.0.0"`:  {Name: "a", Version: "v1.0.0"},
		`"https://a.test"`:  {Name: "a", Version: "1.0.0", Egress: []string{"https://a.test"}},
		`"*"`:               {Name: "a", Version: "1.0.0", Egress: []string{"*"}},
		`"a.test:"`:         {Name: "a", Version: "1.0.0", Egress: []string{"a.test:"}},
		"needs a store":     {Name: "a", Version: "1.0.0", Workspace: &agent.WorkspaceConfig{Keys: keys}},
		"error in pattern":  {Name: "a", Version: "1.0.0", Workspace: &agent.WorkspaceConfig{Store: unusedStore{}, Keys: keys, Deny: []string{"a/["}}},
		"cannot be negativ": {Name: "a", Version: "1.0.0", Workspace: &agent.WorkspaceConfig{Store: unusedStore{}, Keys: keys, MaxFiles: -1}},
	} {
		_, err := agent.New(spec)
		check.Fails(t, err, mesh.InvalidArgument, want)
	}
	_, err := agent.New(agent.Spec[greeting, none]{Name: "a", Version: "1.0.0"})
	check.Fails(t, err, mesh.InvalidArgument, "the word is empty")
	_, err = agent.New(agent.Spec[*greeting, none]{Name: "a", Version: "1.0.0", Config: &greeting{}})
	check.Fails(t, err, mesh.InvalidArgument, "the word is empty")
}

// An unusedStore is for tests that touch no file.
type unusedStore struct{ agent.Store }
