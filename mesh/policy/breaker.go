package policy

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// A BreakerConfig sets up a [Breaker].
type BreakerConfig struct {
	// The circuit opens when Failures of the last Window calls have failed; by
	// default half of 20. Other errors and cancelled calls do not count.
	Window, Failures int
	// ResetTimeout is how long it stays open before one call may probe; 30 s by
	// default.
	ResetTimeout time.Duration
	// Shared gives all actions one circuit, for when they depend on the same
	// outside system. Otherwise each has its own.
	Shared bool
	// On picks the errors that are failures; [Transient] by default.
	On func(error) bool
}

// A Breaker refuses calls while too many have failed, with an UNAVAILABLE that
// has a "retry_after" detail. It is safe for concurrent use.
type Breaker struct {
	config BreakerConfig

	mu       sync.Mutex
	circuits map[string]*circuit
	forced   bool
}

// A circuit is replaced when it opens or closes, so that a call that began
// before that is not counted after it.
type circuit struct {
	window  []bool    // true for a failure
	probeAt time.Time // zero while closed
	probing bool
}

// NewBreaker returns a closed breaker. Its interceptor is [Breaker.Intercept].
// It panics on negative numbers, and on more failures than the window holds.
func NewBreaker(cfg BreakerConfig) *Breaker {
	cfg.Window = cmp.Or(cfg.Window, max(20, cfg.Failures))
	cfg.Failures = cmp.Or(cfg.Failures, (cfg.Window+1)/2)
	cfg.ResetTimeout, cfg.On = cmp.Or(cfg.ResetTimeout, 30*time.Second), orTransient(cfg.On)
	if cfg.Failures < 1 || cfg.Failures > cfg.Window || cfg.ResetTimeout < 0 {
		panic("policy.NewBreaker: failures must be from 1 to the window, and the reset timeout cannot be negative")
	}
	return &Breaker{config: cfg, circuits: map[string]*circuit{}}
}

// Open refuses every call until [Breaker.Reset].
func (b *Breaker) Open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forced = true
}

// Reset closes every circuit, and forgets all failures.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forced = false
	clear(b.circuits)
}

// Intercept is the breaker's [mesh.Interceptor].
func (b *Breaker) Intercept(next mesh.Handler) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) (err error) {
		key := a.Name()
		if b.config.Shared {
			key = ""
		}
		c, wait := b.admit(key)
		if c == nil {
			record(ctx, a, "breaker", "rejected")
			refusal := withStart(mesh.Errorf(mesh.Unavailable, "the circuit breaker of %q is open", a.Name()), true)
			return withDetail(refusal, retryAfter, wait.String())
		}
		var failed, counts bool
		defer func() {
			if event := b.settle(key, c, failed, counts); event != "" {
				record(ctx, a, "breaker", event)
			}
		}()
		err = next(ctx, a)
		failed = err != nil && ctx.Err() != context.Canceled && b.config.On(err)
		counts = failed || err == nil
		return err
	}
}

// admit returns the call's circuit, or nil and how long to wait.
func (b *Breaker) admit(key string) (*circuit, time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.circuits[key]
	switch {
	case b.forced:
		return nil, b.config.ResetTimeout
	case c == nil:
		c = new(circuit)
		b.circuits[key] = c
	case c.probeAt.IsZero():
	case c.probing || time.Now().Before(c.probeAt):
		return nil, max(time.Until(c.probeAt), 0)
	default:
		c.probing = true
	}
	return c, 0
}

// settle counts a call, and returns "opened" or "closed" if that is its effect.
func (b *Breaker) settle(key string, c *circuit, failed, counts bool) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	probe := c.probing
	if c.probing = false; b.circuits[key] != c || !counts {
		return ""
	}
	c.window = append(c.window, failed)
	c.window = c.window[max(len(c.window)-b.config.Window, 0):]
	switch {
	case failed && (probe || c.failures() >= b.config.Failures):
		b.circuits[key] = &circuit{probeAt: time.Now().Add(b.config.ResetTimeout)}
		return "opened"
	case probe:
		delete(b.circuits, key)
		return "closed"
	}
	return ""
}

func (c *circuit) failures() (count int) {
	for _, failed := range c.window {
		if failed {
			count++
		}
	}
	return count
}
