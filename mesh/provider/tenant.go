package provider

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// A TenantConfig describes a [PerTenant] provider of a T.
type TenantConfig[T any] struct {
	// Name and Needs are as in [Config].
	Name  string
	Needs []string
	// MaxTenants is how many values are kept, 1,000 by default. The one that was
	// used longest ago is stopped, once it is no longer in use.
	MaxTenants int
	// Start makes a tenant's value on first use. A failure is not remembered.
	Start func(ctx context.Context, tenant string) (T, error)
	// Stop may be nil. Its errors are logged.
	Stop func(context.Context, T) error
}

// A PerTenant holds a value for each tenant. It is safe for concurrent use.
type PerTenant[T any] struct {
	config TenantConfig[T]
	live   sync.WaitGroup // instances that have not stopped

	mu        sync.Mutex
	instances *simplelru.LRU[string, *instance[T]] // nil unless running
}

type instance[T any] struct {
	state[T]
	ready chan struct{}
	// holders counts its users, and the cache while that has it.
	holders int
}

// NewPerTenant returns a provider that has not started.
func NewPerTenant[T any](cfg TenantConfig[T]) *PerTenant[T] { return &PerTenant[T]{config: cfg} }

// Use calls use with the tenant's value, which is not stopped before use
// returns. The error is use's own, or UNAVAILABLE if there is no value.
func (p *PerTenant[T]) Use(ctx context.Context, tenant string, use func(T) error) error {
	i := p.acquire(ctx, tenant)
	if i == nil {
		return notRunning(p.config.Name)
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.release(tenant, i)
	}()
	select {
	case <-i.ready:
	case <-ctx.Done():
		return backstage.ContextError(ctx)
	}
	if i.err != nil {
		return mesh.Errorf(mesh.Unavailable, "provider %q did not start for tenant %.140q: %w", p.config.Name, tenant, i.err)
	}
	return use(i.value)
}

func (p *PerTenant[T]) acquire(ctx context.Context, tenant string) *instance[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances == nil {
		return nil
	}
	i, known := p.instances.Get(tenant)
	if !known {
		i = &instance[T]{ready: make(chan struct{}), holders: 1}
		p.instances.Add(tenant, i)
		p.live.Add(1)
		go p.startInstance(context.WithoutCancel(ctx), tenant, i) // others may be waiting for it
	}
	i.holders++
	return i
}

func (p *PerTenant[T]) startInstance(ctx context.Context, tenant string, i *instance[T]) {
	defer close(i.ready)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	i.value, i.err = p.config.Start(ctx, tenant)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i.err != nil && p.instances != nil {
		if current, _ := p.instances.Peek(tenant); current == i {
			p.instances.Remove(tenant)
		}
	}
}

// release drops one holder. Hold the lock.
func (p *PerTenant[T]) release(tenant string, i *instance[T]) {
	if i.holders--; i.holders > 0 {
		return
	}
	go func() {
		defer p.live.Done()
		if <-i.ready; i.err != nil || p.config.Stop == nil {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		if err := p.config.Stop(ctx, i.value); err != nil {
			slog.Warn("actionmesh: a provider did not stop cleanly", "provider", p.config.Name, "tenant", tenant, "error", err)
		}
	}()
}

func (p *PerTenant[T]) describe() description {
	return description{name: p.config.Name, needs: p.config.Needs, perTenant: true, unusable: p.config.Start == nil}
}

func (p *PerTenant[T]) start(context.Context) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.instances, err = simplelru.NewLRU(cmp.Or(p.config.MaxTenants, 1000), p.release); err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "provider %q: MaxTenants cannot be negative", p.config.Name)
	}
	return nil
}

func (p *PerTenant[T]) stop(ctx context.Context) error {
	p.mu.Lock()
	if p.instances != nil {
		p.instances.Purge()
		p.instances = nil
	}
	p.mu.Unlock()
	stopped := make(chan struct{})
	go func() {
		p.live.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return backstage.ContextError(ctx)
	}
}

// One tenant's trouble must not take the worker from the others.
func (p *PerTenant[T]) health(context.Context) error { return nil }
