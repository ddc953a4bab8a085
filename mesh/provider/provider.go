// Package provider manages what handlers depend on, such as a database pool or
// a model client: started in order, stopped in reverse, and checked for health.
// A provider is a plain Go value, so it can never be called as an action.
package provider

import (
	"context"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/mesh"
)

// A Config describes a [Provider] of a T.
type Config[T any] struct {
	// Name is how other providers and errors refer to this one.
	Name string
	// Needs names the providers that start before this one, and stop after it.
	Needs []string
	// Optional providers may fail to start or be unhealthy: the set runs
	// without them.
	Optional bool
	// Start makes the value. Its context ends when it returns, or after 30 s.
	Start func(context.Context) (T, error)
	// Stop and Health may be nil. Health gets 5 s.
	Stop, Health func(context.Context, T) error
}

// A Member is a [*Provider] or a [*PerTenant], for [Start].
type Member interface {
	describe() description
	start(context.Context) error
	stop(context.Context) error
	health(context.Context) error
}

type description struct {
	name                          string
	needs                         []string
	optional, perTenant, unusable bool
}

// A Provider holds one value for the whole process. It is safe for concurrent use.
type Provider[T any] struct {
	config Config[T]
	state  atomic.Pointer[state[T]]
}

type state[T any] struct {
	value T
	err   error
}

// New returns a provider that has not started.
func New[T any](cfg Config[T]) *Provider[T] {
	p := &Provider[T]{config: cfg}
	p.state.Store(&state[T]{err: notRunning(cfg.Name)})
	return p
}

func notRunning(name string) error {
	return mesh.Errorf(mesh.Unavailable, "provider %q is not running", name)
}

// Get returns the value, or UNAVAILABLE unless the provider is running.
func (p *Provider[T]) Get() (T, error) {
	s := p.state.Load()
	return s.value, s.err
}

func (p *Provider[T]) describe() description {
	return description{name: p.config.Name, needs: p.config.Needs, optional: p.config.Optional, unusable: p.config.Start == nil}
}

func (p *Provider[T]) start(ctx context.Context) error {
	value, err := p.config.Start(ctx)
	if err != nil {
		err = mesh.Errorf(mesh.Unavailable, "provider %q did not start: %w", p.config.Name, err)
		p.state.Store(&state[T]{err: err})
		return err
	}
	p.state.Store(&state[T]{value: value})
	return nil
}

func (p *Provider[T]) stop(ctx context.Context) error {
	if s := p.state.Swap(&state[T]{err: notRunning(p.config.Name)}); s.err == nil && p.config.Stop != nil {
		return p.config.Stop(ctx, s.value)
	}
	return nil
}

func (p *Provider[T]) health(ctx context.Context) error {
	value, err := p.Get()
	if err == nil && p.config.Health != nil {
		if err := p.config.Health(ctx, value); err != nil {
			return mesh.Errorf(mesh.Unavailable, "provider %q is unhealthy: %w", p.config.Name, err)
		}
	}
	return err
}
