package door

import (
	"context"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/budget"
	"github.com/actionmesh/actionmesh/internal/limit"
)

// largeValue is the size above which an output that waits for room is not covered
// by its port's first window, and so cannot wait in any number.
const largeValue = limit.BufferBytes

// A Tally charges one gathered answer to the memory of its request.
type Tally struct {
	ctx     context.Context
	account *budget.Account
	// most is the limit of the answer, held what has been charged, and spare the
	// part of that which has not been allocated yet.
	most, held, spare int64
	failure           error
}

// NewTally returns a tally for the request of ctx.
func (c *Caller) NewTally(ctx context.Context) *Tally {
	return &Tally{ctx: ctx, account: MemoryOf(ctx).Output, most: c.core.Limits.Result}
}

// Add waits for room for a value of size bytes that has arrived.
func (t *Tally) Add(size int) error {
	if err := t.expect(size); err != nil {
		return err
	}
	return t.allocate(size)
}

// expect makes room for all of a large value at once.
func (t *Tally) expect(size int) error {
	if size <= largeValue {
		return nil
	}
	return t.charge(t.account.Keep, int64(size))
}

func (t *Tally) allocate(size int) error {
	if lack := int64(size) - t.spare; lack > 0 {
		if err := t.charge(t.account.Reserve, lack); err != nil {
			return err
		}
	}
	t.spare -= int64(size)
	return nil
}

func (t *Tally) charge(acquire func(ctx context.Context, size, rest int64) error, size int64) error {
	// The last block of each output is partly empty, so an answer can hold more than its limit.
	rest := max(t.most+t.most/8-t.held-size, 0)
	t.failure = NoRoom(acquire(t.ctx, size, rest), true)
	if t.failure == nil {
		t.held += size
		t.spare += size
	}
	return t.failure
}

// Reset gives back all that has been charged.
func (t *Tally) Reset() {
	t.account.Adjust(-t.held)
	t.held, t.spare, t.failure = 0, 0, nil
}

// HoldOutput waits for room for a value of size bytes that has arrived, and is
// queued for the client. Adjust the account once it has been written.
func (m Memory) HoldOutput(ctx context.Context, size int64) error {
	if size > largeValue {
		return NoRoom(m.Output.Keep(ctx, size, 0), true)
	}
	return NoRoom(m.Output.Reserve(ctx, size, 0), true)
}

// Passing charges a large value for as long as sink takes to send it on, during
// which that many copies of it are held.
func Passing(ctx context.Context, copies int64, sink Sink) Sink {
	account := MemoryOf(ctx).Output
	return func(event dispatcher.Event) error {
		size := int64(len(event.Chunk.Data))
		if held := copies * size; held > largeValue {
			if err := account.Keep(ctx, held, size); err != nil { // sink may also gather it
				return NoRoom(err, true)
			}
			defer account.Adjust(-held)
		}
		return sink(event)
	}
}
