package engine

import (
	"context"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A channel is a plan.Channel in one run of its body: a buffer, with a cursor
// ready for each read that may yet happen.
type channel struct {
	*buffer
	plan   *plan.Channel
	frame  *frame
	single bool
	// keepers counts the steps that keep the channel open.
	keepers atomic.Int64
	// filling starts what fills a derived or attached channel.
	filling sync.Once
	// receiving says that a pump fills, and will end, this output of a call.
	receiving bool
	decoded   atomic.Pointer[value.Value]

	claims sync.Mutex
	// holds has a cursor for each read. Value reads share one, or need none.
	holds          []*cursor
	retired        []bool
	unread, takers int

	// id is that of a lent or attached node. An attached one writes to target,
	// and both are set when attached is closed.
	id       string
	target   *buffer
	attached chan struct{}
}

func (f *frame) newChannel(planned *plan.Channel, single bool) *channel {
	name := "a stream on line " + strconv.Itoa(planned.Pos.Line)
	if planned.Name != "" {
		name = `"` + planned.Name + `"`
	}
	c := &channel{
		buffer: newBuffer(f.run, name), plan: planned, frame: f, single: single,
		holds: make([]*cursor, len(planned.Reads)), retired: make([]bool, len(planned.Reads)), unread: len(planned.Reads),
	}
	c.skip, c.patient = planned.Skip, planned.Kind == plan.Input
	var shared *cursor
	for i, read := range planned.Reads {
		switch {
		case !read.Take:
			c.holds[i] = c.hold()
		case single:
			c.keepsFirst = true
		default:
			c.takers++
			if shared == nil {
				shared = c.hold()
			}
			c.holds[i] = shared
		}
	}
	if planned.Kind == plan.Attached {
		c.attached = make(chan struct{})
	}
	return c
}

// begin ends or gives up a channel that nothing will write or read.
func (c *channel) begin() {
	planned := c.plan
	c.keepers.Store(int64(planned.Writers))
	if planned.Writers == 0 {
		c.keepers.Store(int64(planned.Closers))
		if planned.Kind == plan.CallInput || planned.Kind == plan.Node && planned.Closers == 0 {
			c.end(nil)
		}
	}
	if c.unread == 0 {
		c.abandon()
	}
}

// abandon lets go of the source of a derived channel that was never read.
func (c *channel) abandon() {
	if c.plan.Kind == plan.Derived {
		c.filling.Do(func() { c.frame.retire(c.plan.Holds) })
	}
}

// demand starts to fill a derived or attached channel.
func (c *channel) demand() {
	if c.plan.Kind != plan.Derived && c.plan.Kind != plan.Attached {
		return
	}
	c.filling.Do(func() {
		f := c.frame
		f.background(func() {
			defer f.retire(c.plan.Holds)
			c.end(c.origin().Drain(f.ctx, func(v value.Value) error {
				if c.unwanted() {
					return io.EOF
				}
				return c.put(f.ctx, v)
			}))
		})
	})
}

func (c *channel) origin() stage.Stream {
	if c.plan.Kind == plan.Derived {
		return c.frame.open(c.frame.ctx, c.plan.Source)
	}
	target, err := c.destination(c.frame.ctx)
	if err != nil {
		return stage.Failed(err)
	}
	return target.stream(target.hold())
}

func (c *channel) unwanted() bool {
	c.claims.Lock()
	defer c.claims.Unlock()
	return c.unread == 0
}

func (b *buffer) stream(at *cursor) stage.Stream {
	return stage.Stream{
		Next:  func(ctx context.Context) (value.Value, error) { return b.next(ctx, at) },
		Close: func() { b.release(at) },
	}
}

// open returns the whole stream for a read.
func (c *channel) open(read *plan.Read) stage.Stream {
	c.demand()
	if read.Replay {
		return c.stream(c.hold())
	}
	return c.stream(c.holds[read.Index])
}

// take does a value read.
func (c *channel) take(ctx context.Context, read *plan.Read) (v value.Value, err error) {
	if known := c.decoded.Load(); known != nil {
		return *known, nil
	}
	c.demand()
	if c.single {
		v, err = c.only(ctx)
	} else if v, err = c.next(ctx, c.holds[read.Index]); err == io.EOF {
		return nil, nil
	}
	if err == nil {
		v, err = value.Decode(v)
	}
	if err == nil && c.single {
		c.decoded.Store(new(v))
	}
	return v, err
}

// retire says that a read has ended, or will never happen.
func (c *channel) retire(read *plan.Read) {
	c.claims.Lock()
	if c.retired[read.Index] {
		c.claims.Unlock()
		return
	}
	c.retired[read.Index] = true
	held := c.holds[read.Index]
	c.unread--
	if read.Take && held != nil {
		c.takers--
	}
	last, lastOfCursor := c.unread == 0, !read.Take || c.takers == 0
	c.claims.Unlock()
	if held != nil && lastOfCursor {
		c.release(held)
	}
	if last {
		c.abandon()
	}
}

// destination returns the buffer that writes to c go to.
func (c *channel) destination(ctx context.Context) (*buffer, error) {
	if c.attached == nil {
		return c.buffer, nil
	}
	select {
	case <-c.attached:
		return c.target, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *channel) write(ctx context.Context, v value.Value) error {
	to, err := c.destination(ctx)
	if err != nil {
		return err
	}
	return to.put(ctx, v)
}

// close ends the channel cleanly. A lent node is its lender's to close.
func (c *channel) close(ctx context.Context) {
	if to, err := c.destination(ctx); err == nil && (c.attached == nil || !isLentID(c.id)) {
		to.end(nil)
	}
}

// leave closes the channels that step was the last to keep open.
func (f *frame) leave(step *plan.Step) {
	closed := slices.DeleteFunc(slices.Clone(step.Closes), func(c *plan.Channel) bool { return c.Writers > 0 || c.Kind == plan.Attached })
	for _, planned := range append(closed, step.Writes...) {
		if c := f.channel(planned); c.keepers.Add(-1) == 0 {
			c.close(f.ctx)
		}
	}
}
