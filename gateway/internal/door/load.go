package door

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// lastWord is how long a closing core waits for its cancelled requests.
const lastWord = 2 * time.Second

var (
	errDraining = Refuse(mesh.Unavailable, "the gateway is shutting down")
	errClosed   = mesh.Errorf(mesh.Unavailable, "the gateway has shut down")
)

// A load counts what a core is doing.
type load struct {
	serving context.Context
	refuse  context.CancelFunc

	mu sync.Mutex
	// requests are bounded by the limit, and work is what a drain waits for.
	requests, work int
	emptied        chan struct{} // closed and replaced when a count falls to 0
}

func newLoad() *load {
	l := &load{emptied: make(chan struct{})}
	l.serving, l.refuse = context.WithCancel(context.Background())
	return l
}

// add raises count unless it has reached bound, and returns what lowers it again.
func (l *load) add(count *int, bound int) (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if bound > 0 && *count >= bound {
		return nil
	}
	*count++
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		*count--
		if *count == 0 {
			close(l.emptied)
			l.emptied = make(chan struct{})
		}
	})
}

func (l *load) wait(ctx context.Context, count *int) error {
	for {
		l.mu.Lock()
		left, emptied := *count, l.emptied
		l.mu.Unlock()
		if left == 0 {
			return nil
		}
		select {
		case <-emptied:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Hold keeps a drain waiting until release is called. Live calls hold, and so do
// HTTP requests other than GET.
func (c *Core) Hold() (release func()) { return c.load.add(&c.load.work, 0) }

// Admit counts a request against the limit until release is called, and returns
// a context that also ends when the core closes. HTTP requests have been admitted.
func (c *Core) Admit(ctx context.Context) (_ context.Context, release func(), _ error) {
	leave := c.load.add(&c.load.requests, c.Limits.Requests)
	if leave == nil {
		return nil, nil, tryLater(fmt.Sprintf("the gateway has %d requests open, which is its limit", c.Limits.Requests), false)
	}
	if c.Draining().Err() != nil {
		leave()
		return nil, nil, errDraining
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(errClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		leave()
	}, nil
}
