package job

import (
	"context"

	"golang.org/x/time/rate"
)

// nats-server writes a stream in blocks. If a block is read while it is being written, the
// server keeps it in memory for ten seconds. So a reader on the heels of a fast writer
// would fill the broker with all that is written in that time.
const (
	blockBytes = 8 << 20
	// tailBurst is how much a reader may make it keep at once, and tailRate how much more each second.
	tailBurst, tailRate = 4 * blockBytes, blockBytes / 2
)

// A tail holds a reader back from the end of a log that grows fast.
type tail struct {
	limiter *rate.Limiter
	near    bool
}

// pace waits, after a page has been read, for as long as that calls for.
func (t *tail) pace(ctx context.Context, page []record) {
	size, last := 0, page[len(page)-1]
	for _, r := range page {
		size += len(r.body)
	}
	wasNear := t.near
	t.near = !last.Call.State.Final() && last.pending*(size/len(page)) < blockBytes
	if !t.near {
		return
	}
	if !wasNear {
		size += blockBytes
	}
	if t.limiter == nil {
		t.limiter = rate.NewLimiter(tailRate, tailBurst)
	}
	_ = t.limiter.WaitN(ctx, min(size, tailBurst)) // the next request finds ctx ended
}
