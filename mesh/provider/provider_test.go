package provider_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/provider"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A journal makes providers that note what happens to them.
type journal struct {
	mu     sync.Mutex
	events []string
}

func (j *journal) note(event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

func (j *journal) config(name string, failure error, needs ...string) provider.Config[string] {
	return provider.Config[string]{
		Name: name, Needs: needs,
		Start: func(context.Context) (string, error) { j.note("start " + name); return name, failure },
		Stop:  func(context.Context, string) error { j.note("stop " + name); return nil },
	}
}

func (j *journal) provider(name string, needs ...string) *provider.Provider[string] {
	return provider.New(j.config(name, nil, needs...))
}

func TestStartsInOrderAndStopsInReverse(t *testing.T) {
	var j journal
	api := j.provider("api", "cache")
	_, err := api.Get()
	check.Fails(t, err, mesh.Unavailable, `"api" is not running`)
	set, err := provider.Start(t.Context(), api, j.provider("cache", "db"), j.provider("db"))
	check.OK(t, err)
	value, err := api.Get()
	check.OK(t, err)
	check.Equal(t, value, "api")
	check.OK(t, errors.Join(set.Health(t.Context()), set.Stop(t.Context()), set.Stop(t.Context())))
	check.Equal(t, j.events, []string{"start db", "start cache", "start api", "stop api", "stop cache", "stop db"})
	check.Fails(t, set.Health(t.Context()), mesh.Unavailable)
}

func TestIndependentProvidersStartTogether(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	meet := func(context.Context) (int, error) { both.Done(); both.Wait(); return 0, nil }
	_, err := provider.Start(t.Context(), provider.New(provider.Config[int]{Name: "a", Start: meet}), provider.New(provider.Config[int]{Name: "b", Start: meet}))
	check.OK(t, err)
}

func TestAFailedStartStopsWhatHadStarted(t *testing.T) {
	var j journal
	_, err := provider.Start(t.Context(), j.provider("db"), provider.New(j.config("cache", errors.New("no route"), "db")), j.provider("api", "cache"))
	check.Fails(t, err, mesh.Unavailable, `"cache" did not start: no route`)
	check.Equal(t, j.events, []string{"start db", "start cache", "stop db"})
}

func TestAnOptionalProviderMayFail(t *testing.T) {
	var j journal
	cfg := j.config("cache", errors.New("no route"))
	cfg.Optional = true
	cache := provider.New(cfg)
	set, err := provider.Start(t.Context(), cache, j.provider("api", "cache"))
	check.OK(t, err)
	check.OK(t, set.Health(t.Context()))
	_, err = cache.Get()
	check.Fails(t, err, mesh.Unavailable, "no route")
}

func TestBadGraphsAreRefused(t *testing.T) {
	var j journal
	tenant := provider.NewPerTenant(provider.TenantConfig[int]{Name: "t", Start: func(context.Context, string) (int, error) { return 0, nil }})
	for want, members := range map[string][]provider.Member{
		"cycle: b -> c -> b":      {j.provider("a", "b"), j.provider("b", "c"), j.provider("c", "b")},
		`needs "x", which is not`: {j.provider("a", "x")},
		"a name of its own":       {j.provider("a"), j.provider("a")},
		`need the per-tenant "t"`: {j.provider("a", "t"), tenant},
	} {
		_, err := provider.Start(t.Context(), members...)
		check.Fails(t, err, mesh.InvalidArgument, want)
	}
	check.Equal(t, len(j.events), 0)
}

func TestPerTenantValuesAreSharedAndEvictedOnceIdle(t *testing.T) {
	var j journal
	stopped := make(chan string, 8)
	clients := provider.NewPerTenant(provider.TenantConfig[string]{
		Name: "clients", MaxTenants: 1,
		Start: func(_ context.Context, tenant string) (string, error) {
			if j.note(tenant); tenant == "bad" {
				return "", errors.New("unknown tenant")
			}
			return "client of " + tenant, nil
		},
		Stop: func(_ context.Context, client string) error { stopped <- client; return nil },
	})
	ctx, ignore := t.Context(), func(string) error { return nil }
	set, err := provider.Start(ctx, clients)
	check.OK(t, err)
	check.OK(t, clients.Use(ctx, "a", ignore))
	check.OK(t, clients.Use(ctx, "a", func(client string) error {
		check.Equal(t, client, "client of a")
		check.OK(t, clients.Use(ctx, "b", ignore))
		check.Equal(t, len(stopped), 0) // evicted, but in use
		return nil
	}))
	check.Equal(t, check.Receive(t, stopped), "client of a")
	for range 2 {
		check.Fails(t, clients.Use(ctx, "bad", ignore), mesh.Unavailable, "unknown tenant")
	}
	check.OK(t, set.Stop(ctx))
	check.Equal(t, <-stopped, "client of b")
	check.Equal(t, j.events, []string{"a", "b", "bad", "bad"})
	check.Fails(t, clients.Use(ctx, "a", ignore), mesh.Unavailable, "not running")
}

func Example() {
	ctx := context.Background()
	words := provider.New(provider.Config[map[string]bool]{
		Name:  "stopwords",
		Start: func(context.Context) (map[string]bool, error) { return map[string]bool{"the": true}, nil },
	})
	set, err := provider.Start(ctx, words)
	if err != nil {
		panic(err)
	}
	defer set.Stop(ctx) //nolint:errcheck // it has nothing to stop

	isStopword := mesh.Define[string, bool]("is_stopword")
	registry := mesh.NewRegistry(isStopword.Bind(func(_ context.Context, word string) (bool, error) {
		list, err := words.Get()
		return list[word], err
	}))
	fmt.Println(isStopword.Invoke(ctx, registry, "the"))
	fmt.Println(set.Health(ctx))
	// Output:
	// true <nil>
	// <nil>
}
