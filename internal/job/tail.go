package job

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// nats-server writes a stream in blocks. If a block is read while it is being written, the
// server keeps it in memory for ten seconds. So a reader on the heels of a fast writer
// would fill the broker with all that is written in that time.
const (
	blockBytes = 8 << 20
	// tailBurst is how much a reader may make it keep at once, and tailRate how much more each second.
	tailBurst, tailRate = 2 * blockBytes, blockBytes / 2
)

// lastWake is the body of the wake message for the entry that ends a call.
const lastWake = "end"

// A tail holds a reader back from the end of a log that grows fast.
type tail struct {
	woken wait.Signal
	// entries counts the wake messages, and ended says that the last has come.
	entries atomic.Int64
	ended   atomic.Bool

	limiter *rate.Limiter
	near    bool
}

func (t *tail) wake(msg *nats.Msg) {
	t.entries.Add(1)
	if string(msg.Data) == lastWake {
		t.ended.Store(true)
	}
	t.woken.Wake()
}

// pace is called after a page has been read. It waits until the next page lies in a block that
// is complete, or until the reader may make the broker keep more.
func (t *tail) pace(ctx context.Context, page []record) {
	size, last, entries := 0, page[len(page)-1], t.entries.Load()
	for _, r := range page {
		size += len(r.body)
	}
	isFar := func() bool {
		pending := last.pending + int(t.entries.Load()-entries)
		return last.Call.State.Final() || t.ended.Load() || pending*(size/len(page)) >= blockBytes+pageBytes
	}
	if isFar() {
		t.near = false
		return
	}
	cost := size
	if !t.near {
		cost += blockBytes
	}
	if t.limiter == nil {
		t.limiter = rate.NewLimiter(tailRate, tailBurst)
	}
	turn := t.limiter.ReserveN(time.Now(), min(cost, tailBurst))
	for turn.Delay() > 0 && ctx.Err() == nil {
		select {
		case <-time.After(turn.Delay()):
		case <-ctx.Done():
		case <-t.woken:
		}
		if isFar() {
			turn.Cancel()
			t.near = false
			return
		}
	}
	t.near = true
}
