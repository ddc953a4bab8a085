package job

import (
	"context"
	"crypto/sha256"
	"strconv"
	"sync"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
)

// An upload stores the inputs of one submission, each large one on a journal.
type upload struct {
	store *Store
	id    string
	call  string
	keyed bool
	// compare, if not nil, gets the values in place of the store.
	compare func(port string, run queue.Segment)

	inline     []byte
	journalled bool

	mu      sync.Mutex
	digests map[string][]byte // of the ports that have values
}

func (u *upload) run(ctx context.Context, inputs []*queue.Queue) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var ports sync.WaitGroup
	u.digests = map[string][]byte{}
	for i, input := range inputs {
		var rides bool
		u.inline, rides = exchange.AppendInline(u.inline, i, input, limit.InlineInputs)
		journal := u.store.writer(u.store.inputOf(u.id, strconv.Itoa(i)), Position{})
		stores := !rides && u.compare == nil
		journal.creates, journal.alone, journal.of = true, true, u.call
		u.journalled = u.journalled || stores
		if stores || u.keyed {
			ports.Go(func() {
				if err := u.copyPort(ctx, input, &journal, stores); err != nil {
					fail(err)
				}
			})
		}
	}
	ports.Wait()
	return context.Cause(ctx)
}

func (u *upload) copyPort(ctx context.Context, input *queue.Queue, journal *writer, stores bool) error {
	digest := sha256.New()
	visit := func(run queue.Segment) {
		if u.keyed {
			digestValues(digest, run)
		}
		if u.compare != nil {
			u.compare(input.Port().Name, run)
		}
	}
	err := drain(ctx, input, visit, func(frames []byte) error {
		if !stores {
			return nil
		}
		return journal.write(ctx, forNewCall, frames, Summary{}, Summary{})
	})
	if u.keyed && input.State().Written > 0 {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.digests[input.Port().Name] = digest.Sum(nil)
	}
	return err
}

// drain passes all of an input to store, as the frames of entries.
func drain(ctx context.Context, input *queue.Queue, visit func(queue.Segment), store func(frames []byte) error) error {
	ready, source := wait.NewSignal(), Source{Queue: input, Visit: visit}
	for frames, ended := []byte(nil), false; !ended; {
		frames, ended = source.Gather(frames[:0], ready)
		if ended && input.State().Err != nil {
			return input.State().Err
		}
		if len(frames) > 0 {
			if err := store(frames); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ready:
		case <-ctx.Done():
			return backstage.ContextError(ctx)
		}
	}
	return nil
}
