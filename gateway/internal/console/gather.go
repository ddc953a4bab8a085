package console

import (
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

type (
	// parts fill in the parts of a view, by their names.
	parts map[string]func(context.Context) error
	// unknown says why parts of a view are missing, by their names.
	unknown map[string]string
)

// gather runs all parts at once, so that a store which fails costs the view only its part.
func gather(ctx context.Context, all parts) unknown {
	ctx, cancel := context.WithTimeout(ctx, 2*storePatience)
	defer cancel()
	var running sync.WaitGroup
	var mu sync.Mutex
	missing := unknown{}
	for name, fill := range all {
		running.Go(func() {
			if err := fill(ctx); err != nil {
				mu.Lock()
				defer mu.Unlock()
				missing[name] = mesh.ErrorOf(err).Message
			}
		})
	}
	running.Wait()
	return missing
}
