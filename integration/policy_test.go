package integration

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/policy"
	"github.com/actionmesh/actionmesh/mesh/provider"
	"github.com/actionmesh/actionmesh/worker"
)

// A guard function serves bindings behind interceptors.
type guard func(interceptors []mesh.Interceptor, bindings ...mesh.Binding) mesh.Executor

// onBothSides runs test against both executors, with its interceptors on the
// calling side and on the serving side.
func onBothSides(t *testing.T, test func(t *testing.T, guard guard)) {
	onBoth(t, func(t *testing.T, serve serve) {
		t.Run("calling", func(t *testing.T) {
			test(t, func(interceptors []mesh.Interceptor, bindings ...mesh.Binding) mesh.Executor {
				return mesh.Intercept(serve(bindings...), interceptors...)
			})
		})
		t.Run("serving", func(t *testing.T) {
			test(t, func(interceptors []mesh.Interceptor, bindings ...mesh.Binding) mesh.Executor {
				for i, binding := range bindings {
					bindings[i] = mesh.Bind(binding.Schema(), binding.Handler(), mesh.WithInterceptors(interceptors...))
				}
				return serve(bindings...)
			})
		})
	})
}

func chain(interceptors ...mesh.Interceptor) []mesh.Interceptor { return interceptors }

var (
	errFlaky   = mesh.Errorf(mesh.Unavailable, "flaky")
	quickRetry = policy.Retry(policy.RetryConfig{BaseDelay: time.Millisecond})
	lookup     = mesh.Define[string, string]("lookup", mesh.Idempotent())
)

func TestInterceptorsRunInOrderAndNotForTheBareFunction(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		mark := func(name string) mesh.Interceptor {
			return func(next mesh.Handler) mesh.Handler {
				return func(ctx context.Context, a *mesh.Action) error {
					before, _ := a.Header("trail")
					a.SetHeader("trail", before+name)
					return next(ctx, a)
				}
			}
		}
		trail := func(ctx context.Context, _ string) (text string, _ error) {
			if a := mesh.FromContext(ctx); a != nil {
				text, _ = a.Header("trail")
			}
			return text, nil
		}
		got, err := lookup.Invoke(check.Context(t), guard(chain(mark("a"), mark("b")), lookup.Bind(trail)), "")
		check.OK(t, err)
		check.Equal(t, got, "ab")
		got, _ = trail(t.Context(), "")
		check.Equal(t, got, "")
	})
}

func TestRetryReplaysTheInputsOfAnIdempotentCall(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		sum := mesh.Define[mesh.Reader[int], int]("sum", mesh.Idempotent())
		ex := guard(chain(quickRetry), sum.Bind(func(ctx context.Context, in mesh.Reader[int]) (int, error) {
			values, err := drain(in.All(ctx))
			if runs.Add(1)%4 != 3 {
				return 0, errFlaky
			}
			return len(values), err
		}))
		got, err := sum.Invoke(check.Context(t), ex, mesh.Values(make([]int, 20000)...))
		check.OK(t, err)
		check.Equal(t, got, 20000)
		_, err = sum.Invoke(check.Context(t), ex, mesh.Values(1))
		check.Fails(t, err, mesh.Unavailable, "flaky")
		check.Equal(t, mesh.ErrorOf(err).Details["attempts"], "3")
		check.Equal(t, runs.Load(), 6)
	})
}

func TestRetryNeverRepeatsWorkOrOutput(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		seen := make(chan none)
		tokens := mesh.Define[mesh.Writer[int], none]("tokens", mesh.Idempotent())
		ex := guard(chain(quickRetry),
			wait.Bind(func(context.Context, none) (none, error) { runs.Add(1); return none{}, errFlaky }),
			lookup.Bind(func(context.Context, string) (string, error) { runs.Add(1); return "", errors.New("permanent") }),
			tokens.Bind(func(ctx context.Context, out mesh.Writer[int]) (none, error) {
				runs.Add(1)
				_ = out.Put(ctx, 1)
				return <-seen, errFlaky
			}))
		_, err := wait.Invoke(check.Context(t), ex, none{})
		check.Fails(t, err, mesh.Unavailable)
		_, err = lookup.Invoke(check.Context(t), ex, "")
		check.Fails(t, err, mesh.Unknown)
		_, err = tokens.Invoke(check.Context(t), ex, mesh.Each(func(context.Context, int) error { close(seen); return nil }))
		check.Fails(t, err, mesh.Unavailable, "flaky")
		check.Equal(t, runs.Load(), 3)
	})
}

func TestRetryRepeatsAnyCallThatDidNotStart(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var tries atomic.Int64
		shy := func(next mesh.Handler) mesh.Handler {
			return func(ctx context.Context, a *mesh.Action) error {
				if tries.Add(1) == 1 {
					return &mesh.Error{Code: mesh.Unavailable, Message: "not yet", NotStarted: true}
				}
				return next(ctx, a)
			}
		}
		var got []int
		_, err := copyInts.Invoke(check.Context(t), guard(chain(quickRetry, shy), copyInts.Bind(copyStream)), relay[int]{mesh.Values(1, 2), into(&got)})
		check.OK(t, err)
		check.Equal(t, got, []int{1, 2})
	})
}

func TestRetryDoesNotWaitPastTheDeadline(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		ctx, cancel := context.WithTimeout(check.Context(t), time.Hour)
		defer cancel()
		slow := policy.Retry(policy.RetryConfig{BaseDelay: 2 * time.Hour, NoJitter: true})
		_, err := lookup.Invoke(ctx, guard(chain(slow), lookup.Bind(func(context.Context, string) (string, error) { return "", errFlaky })), "")
		check.Fails(t, err, mesh.DeadlineExceeded, "no time is left", "flaky")
	})
}

func TestTimeoutBoundsEachAttempt(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		retry := policy.Retry(policy.RetryConfig{Attempts: 100, BaseDelay: time.Millisecond, MaxDelay: time.Millisecond})
		ex := guard(chain(retry, policy.Timeout(100*time.Millisecond)), lookup.Bind(func(ctx context.Context, key string) (string, error) {
			if runs.Add(1) == 1 {
				<-ctx.Done()
				return "stale", nil
			}
			return key, nil
		}))
		got, err := lookup.Invoke(check.Context(t), ex, "fresh")
		check.OK(t, err)
		check.Equal(t, got, "fresh")
	})
}

func TestABreakerRefusesAfterFailures(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		ctx, breaker := check.Context(t), policy.NewBreaker(policy.BreakerConfig{Window: 4, Failures: 2, ResetTimeout: time.Hour})
		ex := guard(chain(breaker.Intercept), produce.Bind(countTo(0, nil)),
			lookup.Bind(func(context.Context, string) (string, error) { return "", errFlaky }))
		for range 2 {
			_, err := lookup.Invoke(ctx, ex, "")
			check.Fails(t, err, mesh.Unavailable, "flaky")
		}
		_, err := lookup.Invoke(ctx, ex, "")
		check.Refused(t, err, mesh.Unavailable, "circuit breaker")
		check.Contains(t, mesh.ErrorOf(err).Details["retry_after"], "59m")
		_, err = produce.Invoke(ctx, ex, mesh.Writer[int]{})
		check.OK(t, err)
		breaker.Reset()
		_, err = lookup.Invoke(ctx, ex, "")
		check.Fails(t, err, mesh.Unavailable, "flaky")
	})
}

func TestACacheKeepsCallersApart(t *testing.T) {
	type query struct {
		Tenant string           `header:"x-tenant" default:""`
		Text   string           `json:"text"`
		Parts  mesh.Writer[int] `json:"parts"`
	}
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		search := mesh.Define[query, int64]("search", mesh.ReadOnly())
		ex := guard(chain(policy.Cache(policy.CacheConfig{})), search.Bind(func(ctx context.Context, in query) (int64, error) {
			_, err := countTo(100, nil)(ctx, in.Parts)
			return runs.Add(1), err
		}))
		ask := func(tenant, text string, opts ...mesh.CallOption) int64 {
			var parts []int
			run, err := search.Invoke(check.Context(t), ex, query{tenant, text, into(&parts)}, opts...)
			check.OK(t, err)
			check.Equal(t, len(parts), 100)
			return run
		}
		large, token := strings.Repeat("x", 2<<20), mesh.WithHeader("x-a11-auth", "other")
		check.Equal(t, []int64{ask("a", "q"), ask("a", "q"), ask("b", "q"), ask("a", "r"), ask("a", "q", token), ask("b", "q"), ask("a", large), ask("a", large)},
			[]int64{1, 1, 2, 3, 4, 2, 5, 5})
	})
}

func TestACacheRunsOverlappingCallsOnce(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		var arrived sync.WaitGroup
		arrived.Add(8)
		count := func(next mesh.Handler) mesh.Handler {
			return func(ctx context.Context, a *mesh.Action) error { arrived.Done(); return next(ctx, a) }
		}
		ex := guard(chain(count, policy.Cache(policy.CacheConfig{})), lookup.Bind(func(_ context.Context, key string) (string, error) {
			runs.Add(1)
			arrived.Wait()
			return key + "!", nil
		}))
		var calls []*mesh.Pending[string]
		for range 8 {
			calls = append(calls, lookup.Start(check.Context(t), ex, "k"))
		}
		for _, call := range calls {
			got, err := call.Wait(check.Context(t))
			check.OK(t, err)
			check.Equal(t, got, "k!")
		}
		check.Equal(t, runs.Load(), 1)
	})
}

func TestAFallbackAnswersAndIsNeverCached(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		var runs atomic.Int64
		stub := lookup.Bind(func(_ context.Context, key string) (string, error) { return "stub " + key, nil })
		ex := guard(chain(policy.Cache(policy.CacheConfig{}), policy.Fallback(stub, policy.FallbackConfig{})),
			lookup.Bind(func(_ context.Context, key string) (string, error) {
				return "real " + key, []error{errFlaky, errors.New("permanent"), nil}[runs.Add(1)-1]
			}))
		got, err := lookup.Invoke(check.Context(t), ex, "k")
		check.OK(t, err)
		check.Equal(t, got, "stub k")
		_, err = lookup.Invoke(check.Context(t), ex, "k")
		check.Fails(t, err, mesh.Unknown, "permanent")
		got, err = lookup.Invoke(check.Context(t), ex, "k")
		check.OK(t, err)
		check.Equal(t, got, "real k")
	})
}

func TestALimitHoldsCallsBackByTenant(t *testing.T) {
	onBothSides(t, func(t *testing.T, guard guard) {
		ctx, g := check.Context(t), newGate()
		ex := guard(chain(policy.LimitBy("x-tenant", 1)), wait.Bind(g.handle))
		var calls []*mesh.Pending[none]
		for _, tenant := range []string{"a", "b"} {
			calls = append(calls, wait.Start(ctx, ex, none{}, mesh.WithHeader("x-tenant", tenant)))
			check.Receive(t, g.started)
		}
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err := wait.Invoke(short, ex, none{}, mesh.WithHeader("x-tenant", "a"))
		check.Fails(t, err, mesh.DeadlineExceeded)
		check.Equal(t, len(g.started), 0)
		calls = append(calls, wait.Start(ctx, ex, none{}, mesh.WithHeader("x-tenant", "a")))
		close(g.open)
		for _, call := range calls {
			_, err := call.Wait(ctx)
			check.OK(t, err)
		}
	})
}

func TestRetryTakesTheWorkersWordThatAnActionIsNotIdempotent(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		var runs atomic.Int64
		ex := serve(mesh.Func(lookup.Name(), func(context.Context, string) (string, error) {
			runs.Add(1)
			return "", errFlaky
		}))
		_, err := lookup.Invoke(check.Context(t), mesh.Intercept(ex, quickRetry), "k")
		check.Fails(t, err, mesh.Unavailable)
		check.Equal(t, runs.Load(), 1)
	})
}

func TestAFallbackServesScopesAndAutofills(t *testing.T) {
	type secret struct {
		Key string `json:"key"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, contract := check.Context(t), mesh.Define[secret, string]("keyed", mesh.WithScopes("profile"), mesh.WithAutofill("key", "sesame"))
		fails := func(context.Context, secret) (string, error) { return "", errFlaky }
		fallback := policy.Fallback(contract.Bind(func(_ context.Context, in secret) (string, error) { return in.Key, nil }),
			policy.FallbackConfig{On: func(error) bool { return true }})
		serving := serve(contract.Bind(fails, mesh.WithInterceptors(fallback), verified))
		for _, ex := range []mesh.Executor{serving, mesh.Intercept(serve(contract.Bind(fails, verified)), fallback)} {
			got, err := contract.Invoke(ctx, ex, secret{}, asAnn(t, nil, "profile"))
			check.OK(t, err)
			check.Equal(t, got, "sesame")
		}
		_, err := contract.Invoke(ctx, serving, secret{})
		check.Refused(t, err, mesh.Unauthenticated)
	})
}

func TestAWorkerIsReadyWhileItsProvidersAreHealthy(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	ctx, greeting := check.Context(t), provider.New(provider.Config[string]{
		Name: "greeting", Start: func(context.Context) (string, error) { return "hello", nil },
		Health: func(context.Context, string) error { return map[bool]error{true: errFlaky}[down.Load()] },
	})
	set, err := provider.Start(ctx, greeting)
	check.OK(t, err)
	m := meshtest.Start(t, meshtest.Config{})
	w := m.AddWorker(worker.Config{Health: set.Health}, lookup.Bind(func(context.Context, string) (string, error) { return greeting.Get() }))
	got, err := lookup.Invoke(ctx, m, "")
	check.OK(t, errors.Join(err, w.Ready(ctx)))
	check.Equal(t, got, "hello")
	down.Store(true)
	check.Fails(t, w.Ready(ctx), mesh.Unavailable, "greeting")
	check.OK(t, set.Stop(ctx))
	_, err = lookup.Invoke(ctx, m, "")
	check.Fails(t, err, mesh.Unavailable, "greeting")
}
