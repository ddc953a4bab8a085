package policy

import (
	"context"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// Limit lets count calls through at once, over all actions that it is put on.
// Others wait until their context ends, and on a worker hold no slot meanwhile. A nested call of one that is through
// does not wait, which could deadlock. Limit panics unless count is positive.
func Limit(count int) mesh.Interceptor { return LimitBy("", count) }

// LimitBy is [Limit] for each value of a header, such as a tenant.
func LimitBy(header string, count int) mesh.Interceptor {
	if count < 1 {
		panic("policy.Limit: the count must be at least 1")
	}
	l := &limiter{count: count, groups: map[string]*group{}}
	return func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			key, _ := a.Header(header)
			g, nested := l.join(key, a)
			defer l.leave(key, g, a)
			if nested {
				return next(ctx, a)
			}
			if err := g.enter(ctx, a, header == ""); err != nil {
				return err
			}
			defer func() { <-g.tokens }()
			return next(ctx, a)
		}
	}
}

// enter takes a token. onlyGroup says that every call of the action needs one of these.
func (g *group) enter(ctx context.Context, a *mesh.Action, onlyGroup bool) error {
	select {
	case g.tokens <- struct{}{}:
		return nil
	default:
	}
	record(ctx, a, "limit", "waited")
	resume := backstage.Park(a, onlyGroup)
	defer resume()
	select {
	case g.tokens <- struct{}{}:
		return nil
	case <-ctx.Done():
		return gaveUp(ctx)
	}
}

type limiter struct {
	count  int
	mu     sync.Mutex
	groups map[string]*group
}

// A group is the calls with one value of the header. It goes with the last.
type group struct {
	tokens  chan struct{}
	members map[string]int // by call id
}

func (l *limiter) join(key string, a *mesh.Action) (g *group, nested bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g = l.groups[key]; g == nil {
		g = &group{make(chan struct{}, l.count), map[string]int{}}
		l.groups[key] = g
	}
	nested = slices.ContainsFunc(backstage.Ancestors(a), func(id string) bool { return g.members[id] > 0 })
	g.members[a.ID()]++
	return g, nested
}

func (l *limiter) leave(key string, g *group, a *mesh.Action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.members[a.ID()]--; g.members[a.ID()] == 0 {
		delete(g.members, a.ID())
	}
	if len(g.members) == 0 {
		delete(l.groups, key)
	}
}
