package policy_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/policy"
)

// These tests run on a fake clock. Those of integration/ cover both executors.

var (
	fetch    = mesh.Define[string, int]("fetch", mesh.Idempotent())
	errFlaky = mesh.Errorf(mesh.Unavailable, "flaky")
)

// scripted fails, hangs or counts its runs, as its input says.
func scripted(interceptors ...mesh.Interceptor) *mesh.Registry {
	runs := 0
	return mesh.NewRegistry(fetch.Bind(func(ctx context.Context, script string) (int, error) {
		switch script {
		case "flaky":
			return 0, errFlaky
		case "permanent":
			return 0, errors.New("permanent")
		case "slow":
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		runs++
		return runs, nil
	}, mesh.WithInterceptors(interceptors...)))
}

func TestRetryBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := fetch.Invoke(t.Context(), scripted(policy.Retry(policy.RetryConfig{Attempts: 5, BaseDelay: time.Second, MaxDelay: 3 * time.Second, NoJitter: true})), "flaky")
		check.Fails(t, err, mesh.Unavailable)
		check.Equal(t, time.Since(began), (1+2+3+3)*time.Second)
	})
}

func TestABreakerCountsItsWindowAndLetsOneProbeThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		breaker := policy.NewBreaker(policy.BreakerConfig{Window: 3, Failures: 2, ResetTimeout: time.Minute})
		ex := scripted(breaker.Intercept)
		passes := func(scripts ...string) (passed []bool) {
			for _, script := range scripts {
				_, err := fetch.Invoke(t.Context(), ex, script)
				passed = append(passed, !mesh.NotStarted(err))
			}
			return passed
		}
		check.Equal(t, passes("flaky", "ok", "ok", "flaky", "permanent", "permanent", "flaky", "ok"), []bool{true, true, true, true, true, true, true, false})
		time.Sleep(time.Minute)
		check.Equal(t, passes("permanent", "flaky", "ok"), []bool{true, true, false})
		time.Sleep(time.Minute)
		probe := fetch.Start(t.Context(), ex, "slow")
		synctest.Wait()
		check.Equal(t, passes("ok"), []bool{false})
		<-probe.Done()
		check.Equal(t, passes("flaky", "ok"), []bool{true, true})
		breaker.Open()
		check.Equal(t, passes("ok"), []bool{false})
	})
}

func TestCacheEntriesExpireAndAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ex := scripted(policy.Cache(policy.CacheConfig{TTL: time.Minute, MaxEntries: 2}))
		runs := func(keys ...string) (runs []int) {
			for _, key := range keys {
				run, err := fetch.Invoke(t.Context(), ex, key)
				check.OK(t, err)
				runs = append(runs, run)
			}
			return runs
		}
		check.Equal(t, runs("a", "b", "a", "c", "a", "b"), []int{1, 2, 1, 3, 1, 4})
		time.Sleep(time.Minute)
		check.Equal(t, runs("a"), []int{5})
	})
}

func TestAWaiterTakesOverFromACancelledLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ex := scripted(policy.Cache(policy.CacheConfig{}))
		leader := fetch.Start(t.Context(), ex, "slow")
		synctest.Wait()
		waiter := fetch.Start(t.Context(), ex, "slow")
		synctest.Wait()
		leader.Cancel()
		run, err := waiter.Wait(t.Context())
		check.OK(t, err)
		check.Equal(t, run, 1)
	})
}

func TestALimitDoesNotDeadlockNestedCalls(t *testing.T) {
	depth := mesh.Define[int, int]("depth")
	got, err := depth.Invoke(check.Context(t), mesh.NewRegistry(depth.Bind(func(ctx context.Context, n int) (int, error) {
		if n == 3 {
			return n, nil
		}
		return depth.Invoke(ctx, nil, n+1)
	}, mesh.WithInterceptors(policy.Limit(1)))), 0)
	check.OK(t, err)
	check.Equal(t, got, 3)
}

func Example() {
	rate := mesh.Define[string, float64]("rate", mesh.Idempotent())
	tries := 0
	registry := mesh.NewRegistry(rate.Bind(func(_ context.Context, currency string) (float64, error) {
		if tries++; tries == 1 || currency != "EUR" {
			return 0, mesh.Errorf(mesh.Unavailable, "the bank does not answer")
		}
		return 1.08, nil
	}))
	ex := mesh.Intercept(registry,
		policy.Fallback(rate.Bind(func(context.Context, string) (float64, error) { return 1, nil }), policy.FallbackConfig{}),
		policy.Limit(16),
		policy.Cache(policy.CacheConfig{TTL: time.Minute}),
		policy.NewBreaker(policy.BreakerConfig{}).Intercept,
		policy.Retry(policy.RetryConfig{BaseDelay: time.Millisecond}),
		policy.Timeout(5*time.Second))
	for _, currency := range []string{"EUR", "EUR", "CHF"} {
		value, err := rate.Invoke(context.Background(), ex, currency)
		fmt.Println(currency, value, err, "after", tries, "tries")
	}
	// Output:
	// EUR 1.08 <nil> after 2 tries
	// EUR 1.08 <nil> after 2 tries
	// CHF 1 <nil> after 5 tries
}
