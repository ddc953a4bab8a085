package policy

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// A RetryConfig sets up [Retry].
type RetryConfig struct {
	// Attempts is the most tries, the first one included; 3 by default.
	Attempts int
	// After failure n the wait is a random time up to BaseDelay * 2^(n-1), and
	// at most MaxDelay; by default 100 ms and 5 s. An error's "retry_after"
	// detail makes it longer, or ends the retries if it is over MaxDelay.
	BaseDelay, MaxDelay time.Duration
	// NoJitter waits the whole time, not a random part of it.
	NoJitter bool
	// On picks the errors to retry; [Transient] by default.
	On func(error) bool
}

// Retry tries a failed call again, with its inputs replayed, where that is safe:
// the call did not start or is idempotent, no output has reached its reader, and
// no streaming input has passed 8 MiB. An error after several attempts has their
// number in its "attempts" detail. Retry panics on negative numbers.
func Retry(cfg RetryConfig) mesh.Interceptor {
	if cfg.Attempts < 0 || cfg.BaseDelay < 0 || cfg.MaxDelay < 0 {
		panic("policy.Retry: attempts and delays cannot be negative")
	}
	cfg.Attempts, cfg.On = cmp.Or(cfg.Attempts, 3), orTransient(cfg.On)
	cfg.BaseDelay = cmp.Or(cfg.BaseDelay, 100*time.Millisecond)
	cfg.MaxDelay = cmp.Or(cfg.MaxDelay, max(cfg.BaseDelay, 5*time.Second))
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error { return cfg.run(ctx, a, next) }
	}
}

func (cfg *RetryConfig) run(ctx context.Context, a *mesh.Action, next mesh.Handler) error {
	ports := backstage.Ports(a)
	ports.Retain()
	neverStarted, ceiling := true, min(cfg.BaseDelay, cfg.MaxDelay)
	for attempts := 1; ; attempts++ {
		err := attempt(ctx, a, next)
		if err == nil {
			return nil
		}
		neverStarted = neverStarted && mesh.NotStarted(err)
		status := withStart(err, neverStarted)
		if attempts > 1 {
			status = withDetail(status, "attempts", strconv.Itoa(attempts))
		}
		if ctx.Err() != nil || !cfg.On(err) || !neverStarted && (!a.Schema().Idempotent || backstage.NotIdempotent(a)) {
			return status
		}
		delay := cfg.delay(ceiling, status)
		if attempts == cfg.Attempts || delay > cfg.MaxDelay {
			record(ctx, a, "retry", "exhausted")
			return status
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < delay {
			status.Code, status.Message = mesh.DeadlineExceeded, "no time is left to try again after "+err.Error()
			return status
		}
		if !ports.Restart() {
			return status
		}
		record(ctx, a, "retry", "backoff")
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return withStart(backstage.ContextError(ctx), neverStarted)
		}
		ceiling += min(ceiling, cfg.MaxDelay-ceiling)
	}
}

func (cfg *RetryConfig) delay(ceiling time.Duration, failure *mesh.Error) time.Duration {
	if !cfg.NoJitter {
		ceiling = rand.N(ceiling)
	}
	asked, _ := time.ParseDuration(failure.Details[retryAfter]) // 0 without one
	return max(ceiling, asked)
}
