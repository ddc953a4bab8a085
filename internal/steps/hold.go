package steps

import (
	"context"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// bookOf returns the book of a handler's action, or nil.
func bookOf(a *mesh.Action) *Book {
	if a == nil {
		return nil
	}
	if keeper, ok := backstage.Owner(a).(Keeper); ok {
		return keeper.Book()
	}
	return nil
}

// Stored reports whether the steps of the handler that has ctx are stored.
func Stored(ctx context.Context) bool { return bookOf(mesh.FromContext(ctx)) != nil }

// Hold says that the handler is about to begin a step, so that the call is not suspended
// before release. If it is already, its handler runs again at once. Hold never waits,
// and release may be called more than once.
func Hold(ctx context.Context) (release func()) {
	b := bookOf(mesh.FromContext(ctx))
	if b == nil {
		return func() {}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds++
	b.hasty = b.hasty || b.suspension != nil
	return sync.OnceFunc(b.release)
}

func (b *Book) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holds--
	b.changed = time.Now()
	b.armIfIdle()
}
