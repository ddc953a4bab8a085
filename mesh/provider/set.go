package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

const startTimeout, healthTimeout = 30 * time.Second, 5 * time.Second

// A Set is providers that run together. It is safe for concurrent use.
type Set struct {
	ordered []Member // each after those that it needs
}

// Start starts each member after those that it needs, and independent ones in
// parallel. If one fails that is not optional, Start stops the others and
// returns why. A missing or repeated name and a cycle are INVALID_ARGUMENT.
func Start(ctx context.Context, members ...Member) (*Set, error) {
	ordered, err := order(members)
	if err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	starting, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var all sync.WaitGroup
	done := map[string]chan struct{}{}
	for _, m := range ordered {
		done[m.describe().name] = make(chan struct{})
	}
	for _, m := range ordered {
		all.Go(func() {
			d := m.describe()
			defer close(done[d.name])
			for _, name := range d.needs {
				<-done[name]
			}
			if err := startOne(starting, m); err != nil && d.optional {
				slog.Warn("actionmesh: running without an optional provider", "error", err)
			} else if err != nil {
				abort(err)
			}
		})
	}
	all.Wait()
	set := &Set{ordered}
	if err := context.Cause(starting); err != nil {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
		defer cancel()
		return nil, errors.Join(err, set.Stop(stopping))
	}
	return set, nil
}

func startOne(ctx context.Context, m Member) error {
	if ctx.Err() != nil {
		return nil // the set has failed already
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return m.start(ctx)
}

// order sorts members by their needs.
func order(members []Member) (ordered []Member, _ error) {
	byName, placed := map[string]Member{}, map[string]bool{}
	for _, m := range members {
		d := m.describe()
		if d.name == "" || d.unusable || byName[d.name] != nil {
			return nil, fmt.Errorf("provider %q needs a name of its own and a Start function", d.name)
		}
		byName[d.name] = m
	}
	var place func(m Member, path []string) error
	place = func(m Member, path []string) error {
		d := m.describe()
		if at := slices.Index(path, d.name); at >= 0 {
			return fmt.Errorf("providers form a cycle: %s -> %s", strings.Join(path[at:], " -> "), d.name)
		}
		if placed[d.name] {
			return nil
		}
		for _, name := range d.needs {
			needed := byName[name]
			if needed == nil {
				return fmt.Errorf("provider %q needs %q, which is not in the set", d.name, name)
			}
			if needed.describe().perTenant && !d.perTenant {
				return fmt.Errorf("provider %q serves the whole process, so it cannot need the per-tenant %q", d.name, name)
			}
			if err := place(needed, append(path, d.name)); err != nil {
				return err
			}
		}
		placed[d.name], ordered = true, append(ordered, m)
		return nil
	}
	for _, m := range members {
		if err := place(m, nil); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// Health returns nil if every provider that is not optional is healthy, and
// otherwise the trouble nearest to the root. Give it to worker.Config.Health.
func (s *Set) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	troubles := make([]error, len(s.ordered))
	var all sync.WaitGroup
	for i, m := range s.ordered {
		if !m.describe().optional {
			all.Go(func() { troubles[i] = m.health(ctx) })
		}
	}
	all.Wait()
	return cmp.Or(troubles...)
}

// Stop stops each provider before those that it needs, and returns all errors.
// Drain the worker first.
func (s *Set) Stop(ctx context.Context) error {
	var failures []error
	for _, m := range slices.Backward(s.ordered) {
		if err := m.stop(ctx); err != nil {
			failures = append(failures, fmt.Errorf("stop provider %q: %w", m.describe().name, err))
		}
	}
	return errors.Join(failures...)
}
