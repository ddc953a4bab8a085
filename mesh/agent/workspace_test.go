package agent_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/worker"
)

type askingIn struct{ agent.Asking }

var (
	work    = mesh.Define[none, none]("work")
	inquire = mesh.Define[askingIn, none]("inquire")
)

// clerk returns the tools work and inquire, which both run body.
func clerk(t *testing.T, config *agent.WorkspaceConfig, body func(context.Context, *agent.Workspace) error) []mesh.Binding {
	a := must(t, plainSpec{Name: "clerk", Version: "1.0.0", Workspace: config})
	return []mesh.Binding{
		agent.Tool(a, work, func(ctx context.Context, call *plainCall, _ none) (none, error) {
			return none{}, body(ctx, call.Workspace)
		}),
		agent.Tool(a, inquire, func(ctx context.Context, call *plainCall, _ askingIn) (none, error) {
			return none{}, body(ctx, call.Workspace)
		}),
	}
}

// lend returns the workspace of a call that lasts as long as the test.
func lend(t *testing.T, config *agent.WorkspaceConfig, start func(mesh.Executor) *mesh.Pending[none]) *agent.Workspace {
	lent, release := make(chan *agent.Workspace), make(chan none)
	pending := start(mesh.NewRegistry(clerk(t, config, func(_ context.Context, w *agent.Workspace) error {
		lent <- w
		<-release
		return nil
	})...))
	t.Cleanup(func() {
		close(release)
		<-pending.Done()
	})
	return check.Receive(t, lent)
}

func workspaceOf(t *testing.T, config *agent.WorkspaceConfig, opts ...mesh.CallOption) *agent.Workspace {
	return lend(t, config, func(ex mesh.Executor) *mesh.Pending[none] { return work.Start(t.Context(), ex, none{}, opts...) })
}

func askingWorkspace(t *testing.T, ports agent.Asking, opts ...mesh.CallOption) *agent.Workspace {
	return lend(t, &agent.WorkspaceConfig{Store: unusedStore{}, Keys: keys}, func(ex mesh.Executor) *mesh.Pending[none] {
		return inquire.Start(t.Context(), ex, askingIn{ports}, opts...)
	})
}

func grantOf(access agent.Access) agent.Grant {
	return agent.Grant{Agent: "clerk", Bucket: "office", Access: access}
}

func reads(patterns ...string) agent.Access { return agent.Access{Read: patterns} }

func sign(t *testing.T, grant agent.Grant) string {
	signed, err := grant.Sign(key)
	check.OK(t, err)
	return signed
}

func with(t *testing.T, grant agent.Grant) mesh.CallOption {
	return mesh.WithHeader(agent.GrantHeader, sign(t, grant))
}

// office returns a mesh whose bucket has files that each hold their own path.
func office(t *testing.T, paths ...string) (*meshtest.Mesh, agent.Store) {
	m := meshtest.Start(t, meshtest.Config{MaxPayload: limit.MinPayload})
	store := m.Connect().Objects()
	for _, path := range paths {
		check.OK(t, store.Put(t.Context(), "office", path, strings.NewReader(path)))
	}
	return m, store
}

func TestAWorkspaceIsLimitedByItsGrant(t *testing.T) {
	t.Parallel()
	_, store := office(t, "in/a.txt", "in/deep/b.txt", "in/id.key", "in/private/c.txt", "payroll.txt")
	grant, ctx := grantOf(agent.Access{Read: []string{"in/**"}, Write: []string{"out/*"}}), check.Context(t)
	grant.Deny = []string{"in/private/**"}
	w := workspaceOf(t, &agent.WorkspaceConfig{Store: store, Keys: keys, Deny: []string{"**/*.key"}}, with(t, grant))

	paths, err := w.List(ctx)
	check.OK(t, err)
	check.Equal(t, paths, []string{"in/a.txt", "in/deep/b.txt"})
	content, err := w.ReadFile(ctx, "in/deep/b.txt")
	check.OK(t, err)
	check.Equal(t, string(content), "in/deep/b.txt")
	for path, code := range map[string]mesh.Code{
		"in/none": mesh.NotFound, "payroll.txt": mesh.PermissionDenied, "in/id.key": mesh.PermissionDenied, "in/private/c.txt": mesh.PermissionDenied,
		"out/new": mesh.PermissionDenied, "in/../payroll.txt": mesh.InvalidArgument, "in//a.txt": mesh.InvalidArgument, "": mesh.InvalidArgument,
	} {
		_, err := w.ReadFile(ctx, path)
		check.Fails(t, err, code, path)
	}
	check.Fails(t, w.WriteFile(ctx, "in/a.txt", nil), mesh.PermissionDenied, "write")
	check.Fails(t, w.Remove(ctx, "in/a.txt"), mesh.PermissionDenied)

	large := bytes.Repeat([]byte("0123456789"), 100_000)
	check.OK(t, w.WriteFile(ctx, "out/é >*.bin", large))
	var stored bytes.Buffer
	check.OK(t, store.Get(ctx, "office", "out/é >*.bin", &stored))
	check.True(t, bytes.Equal(stored.Bytes(), large), "the stored file differs")
	check.OK(t, w.Remove(ctx, "out/é >*.bin"))
	check.OK(t, w.Remove(ctx, "out/never"))
	check.Fails(t, store.Get(ctx, "office", "out/é >*.bin", io.Discard), mesh.NotFound)
}

func TestACallHasABudgetOfFilesAndBytes(t *testing.T) {
	t.Parallel()
	_, store := office(t, "a")
	ctx, all := check.Context(t), []string{"**"}
	check.OK(t, store.Put(ctx, "office", "large", bytes.NewReader(make([]byte, 1<<20))))
	w := workspaceOf(t, &agent.WorkspaceConfig{Store: store, Keys: keys, MaxFiles: 2, MaxBytes: 10}, with(t, grantOf(agent.Access{Read: all, Write: all})))
	_, err := w.ReadFile(ctx, "large")
	check.Fails(t, err, mesh.ResourceExhausted, "10 bytes")
	check.OK(t, w.WriteFile(ctx, "a", []byte("123456")))
	check.Fails(t, w.WriteFile(ctx, "a", []byte("123456")), mesh.ResourceExhausted, "10 bytes")
	check.Fails(t, w.WriteFile(ctx, "b", nil), mesh.ResourceExhausted, "2 files")
}

func TestTheStoreKeepsAFileWholeOrAsItWas(t *testing.T) {
	t.Parallel()
	_, store := office(t, "a")
	ctx, cut := check.Context(t), mesh.Errorf(mesh.DataLoss, "cut")
	check.Fails(t, store.Put(ctx, "office", "a", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cut))), mesh.DataLoss)
	var content strings.Builder
	check.OK(t, store.Get(ctx, "office", "a", &content))
	check.Equal(t, content.String(), "a")
	paths, err := store.List(ctx, "unused")
	check.True(t, err == nil && len(paths) == 0, "an unused bucket lists %v, %v", paths, err)
	check.Fails(t, store.Put(ctx, "a.>", "a", strings.NewReader("")), mesh.InvalidArgument, "bucket")
}

func TestABadGrantRefusesTheCall(t *testing.T) {
	registry := mesh.NewRegistry(clerk(t, &agent.WorkspaceConfig{Store: unusedStore{}, Keys: keys}, nil)...)
	forged, err := grantOf(reads("**")).Sign(stranger)
	check.OK(t, err)
	identity, err := auth.Issue(key, auth.Grant{Subject: "ada", Audience: []string{"clerk"}, Expires: time.Now().Add(time.Hour)})
	check.OK(t, err)
	for signed, want := range map[string]string{
		forged: "signature", identity.Text(): "malformed", strings.Repeat("x", 20_000): "over the limit",
		sign(t, agent.Grant{Agent: "other", Bucket: "office"}):                                      "audience",
		sign(t, agent.Grant{Agent: "clerk", Bucket: "office", Expires: time.Now().Add(-time.Hour)}): "expired",
	} {
		_, err := work.Invoke(t.Context(), registry, none{}, mesh.WithHeader(agent.GrantHeader, signed))
		check.Refused(t, err, mesh.PermissionDenied, want)
	}
	_, err = grantOf(reads("../*")).Sign(key)
	check.Fails(t, err, mesh.InvalidArgument, "../*")
}

func TestFilesNeedTheOptInAndALiveGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := &agent.WorkspaceConfig{Store: unusedStore{}, Keys: keys}
		_, err := workspaceOf(t, nil, with(t, grantOf(reads("**")))).List(t.Context())
		check.Fails(t, err, mesh.FailedPrecondition, "no workspace")
		_, err = workspaceOf(t, config).List(t.Context())
		check.Fails(t, err, mesh.PermissionDenied, agent.GrantHeader)
		w := workspaceOf(t, config, with(t, grantOf(reads("**"))))
		time.Sleep(5 * time.Minute)
		_, err = w.ReadFile(t.Context(), "a")
		check.Fails(t, err, mesh.PermissionDenied, "expired")
	})
}

func TestACallerWidensTheGrantInTheMiddleOfACall(t *testing.T) {
	t.Parallel()
	m, store := office(t, "in/a", "payroll")
	m.AddWorker(worker.Config{Slots: 1}, clerk(t, &agent.WorkspaceConfig{Store: store, Keys: keys}, func(ctx context.Context, w *agent.Workspace) error {
		if err := w.Ask(ctx, "already granted", reads("in/a", "in/*.txt")); err != nil {
			return err
		}
		if err := w.Ask(ctx, "to file a copy", agent.Access{Read: []string{"payroll"}, Write: []string{"out/**"}}); err != nil {
			return err
		}
		content, err := w.ReadFile(ctx, "payroll")
		return errors.Join(err, w.WriteFile(ctx, "out/copy", content))
	})...)
	ctx, first := check.Context(t), with(t, grantOf(reads("in/**")))

	_, err := work.Invoke(ctx, m, none{}, first)
	check.Fails(t, err, mesh.FailedPrecondition, "embed agent.Asking")
	_, err = inquire.Invoke(ctx, m, askingIn{}, first)
	check.Fails(t, err, mesh.PermissionDenied, "no answer")
	check.Fails(t, store.Get(ctx, "office", "out/copy", io.Discard), mesh.NotFound)

	var requests []agent.Request
	_, err = inquire.Invoke(ctx, m, askingIn{agent.Answering(func(_ context.Context, r agent.Request) (string, error) {
		requests = append(requests, r)
		return agent.Grant{Agent: r.Agent, Bucket: r.Bucket, Access: r.Access}.Sign(key)
	})}, first)
	check.OK(t, err)
	check.True(t, time.Until(requests[0].Expires) <= time.Minute && !requests[0].Expires.IsZero(), "the request expires at %v", requests[0].Expires)
	check.Equal(t, requests, []agent.Request{{
		Expires: requests[0].Expires, ID: 1, Agent: "clerk", Bucket: "office", Reason: "to file a copy", Access: agent.Access{Read: []string{"payroll"}, Write: []string{"out/**"}},
	}})
	var content strings.Builder
	check.OK(t, store.Get(ctx, "office", "out/copy", &content))
	check.Equal(t, content.String(), "payroll")
}

func TestAnAnswerCanFallShort(t *testing.T) {
	first := grantOf(reads("in/**"))
	first.Deny = []string{"secret"}
	forged, _ := grantOf(reads("**")).Sign(stranger)
	answers := map[string]string{
		"cannot take a grant": sign(t, agent.Grant{Agent: "clerk", Bucket: "other", Access: reads("**")}),
		"signature":           forged, `read "a"`: sign(t, grantOf(reads("b"))), `read "secret"`: sign(t, grantOf(reads("**"))),
	}
	w := askingWorkspace(t, agent.Answering(func(_ context.Context, r agent.Request) (string, error) {
		if answers[r.Reason] == "" {
			return "", errors.New("not today")
		}
		return answers[r.Reason], nil
	}), with(t, first))
	for _, want := range []string{"not today", "cannot take a grant", "signature", `read "a"`, `read "secret"`} {
		check.Fails(t, w.Ask(t.Context(), want, reads("a", "secret")), mesh.PermissionDenied, want)
	}
	check.Fails(t, w.Ask(t.Context(), " ", reads("c")), mesh.InvalidArgument, "reason")
}

func TestAnAnswerCountsOnlyForItsOwnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers, answer := mesh.Pipe[agent.Answer]()
		w, ctx := askingWorkspace(t, agent.Asking{GrantAnswers: answers}), t.Context()
		check.Fails(t, w.Ask(ctx, "first", reads("a")), mesh.DeadlineExceeded, "did not answer", "1m0s")
		check.OK(t, answer.Put(ctx, agent.Answer{ID: 1, Grant: sign(t, grantOf(reads("**")))}))
		check.OK(t, answer.Put(ctx, agent.Answer{ID: 3, Grant: sign(t, grantOf(reads("c")))}))
		check.Fails(t, w.Ask(ctx, "second", reads("b")), mesh.PermissionDenied, "no answer")
		check.OK(t, w.Ask(ctx, "third", reads("c")))
	})
}
