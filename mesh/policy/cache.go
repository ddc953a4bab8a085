package policy

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// A CacheConfig sets up [Cache].
type CacheConfig struct {
	// TTL is how long a result is served after it is stored; a minute by default.
	TTL time.Duration
	// MaxEntries is how many results are kept, the least recently used going
	// first; 1,024 by default.
	MaxEntries int
	// MaxBytes is the largest result that is kept; 256 KiB by default.
	MaxBytes int
	// Scope, if set, adds to the key an identity that is in no header.
	Scope func(context.Context) string
}

// Cache serves repeated calls from memory, and runs equal calls that overlap
// once. Errors are shared with those that overlap, and never kept.
//
// The key is the action, its inputs, the outputs that are read, and every
// header but those of the deadline and the trace. So callers that differ in
// identity or tenant never share a result. Only actions that are [mesh.ReadOnly]
// or [mesh.Idempotent] are cached, and only if their streaming inputs are
// complete when the call begins. Cache panics on negative numbers.
func Cache(cfg CacheConfig) mesh.Interceptor {
	cfg.TTL, cfg.MaxBytes = cmp.Or(cfg.TTL, time.Minute), cmp.Or(cfg.MaxBytes, 256<<10)
	results, err := lru.New[cacheKey, *result](cmp.Or(cfg.MaxEntries, 1024))
	if err != nil || cfg.TTL < 0 || cfg.MaxBytes < 0 {
		panic("policy.Cache: the time and the sizes cannot be negative")
	}
	c := &cache{config: cfg, results: results, flights: map[cacheKey]*flight{}}
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error { return c.serve(ctx, a, next) }
	}
}

type cache struct {
	config  CacheConfig
	mu      sync.Mutex
	results *lru.Cache[cacheKey, *result]
	flights map[cacheKey]*flight
}

// A flight is a call that others wait for. With neither a result nor an error
// it has nothing to share.
type flight struct {
	landed    chan struct{}
	result    *result
	err       error
	abandoned bool

	degraded atomic.Bool
	outer    *flight
}

type flightKey struct{}

// markDegraded keeps the results that depend on this call out of every cache.
func markDegraded(ctx context.Context) {
	for f, _ := ctx.Value(flightKey{}).(*flight); f != nil; f = f.outer {
		f.degraded.Store(true)
	}
}

func (c *cache) serve(ctx context.Context, a *mesh.Action, next mesh.Handler) error {
	key, cacheable := c.keyOf(ctx, a)
	// A call that has moved writes only the rest of its answer.
	cacheable = cacheable && len(backstage.Ports(a).Delivered()) == 0
	for cacheable {
		kept, f, leads := c.lookup(key)
		switch {
		case kept != nil:
			record(ctx, a, "cache", "hit")
			return kept.replay(a)
		case leads:
			record(ctx, a, "cache", "miss")
			return c.lead(ctx, a, next, key, f)
		}
		record(ctx, a, "cache", "coalesced")
		select {
		case <-f.landed:
		case <-ctx.Done():
			return gaveUp(ctx)
		}
		switch {
		case f.result != nil:
			return f.result.replay(a)
		case f.err != nil:
			return mesh.ErrorOf(f.err)
		}
		cacheable = f.abandoned
	}
	return next(ctx, a)
}

func (c *cache) lookup(key cacheKey) (kept *result, f *flight, leads bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept, ok := c.results.Get(key); ok && time.Since(kept.stored) < c.config.TTL {
		return kept, nil, false
	}
	if f = c.flights[key]; f == nil {
		f, leads = &flight{landed: make(chan struct{}), abandoned: true}, true
		c.flights[key] = f
	}
	return nil, f, leads
}

func (c *cache) lead(ctx context.Context, a *mesh.Action, next mesh.Handler, key cacheKey, f *flight) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.flights, key); f.result != nil {
			c.results.Add(key, f.result)
		}
		close(f.landed)
	}()
	_, outputs := backstage.Ports(a).InUse(nil, nil)
	for _, output := range outputs {
		output.Retain(4 * c.config.MaxBytes) // with room for what small values cost
	}
	f.outer, _ = ctx.Value(flightKey{}).(*flight)
	err := next(context.WithValue(ctx, flightKey{}, f), a)
	switch f.abandoned = ctx.Err() != nil; {
	case f.abandoned || f.degraded.Load():
	case err == nil:
		f.result = capture(outputs, c.config.MaxBytes)
	case !anyWritten(outputs):
		f.err = err
	}
	return err
}
