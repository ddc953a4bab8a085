package mesh

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// ErrNoValue is wrapped by the error of [Node.Consume] on an empty node.
var ErrNoValue = errors.New("no value")

// A Node is the ordered stream of chunks on one port. It buffers a little, and
// then makes its writer wait for its reader. Each chunk is read once.
//
// All methods are safe for concurrent use. A method that takes a context fails
// once that is done: to write in the grace period after a cancellation, use
// [context.WithoutCancel].
type Node queue.Queue

func (n *Node) queue() *queue.Queue { return (*queue.Queue)(n) }

func newNode(port queue.Port) *Node {
	q := new(queue.Queue)
	q.Init(port)
	return (*Node)(q)
}

// failedNode returns a node on which every operation gives err.
func failedNode(name string, err error) *Node {
	n := newNode(queue.Port{Name: name})
	n.Abort(err)
	return n
}

// Name returns the name of the node's port.
func (n *Node) Name() string { return n.queue().Port().Name }

// Put appends a copy of chunk. It waits while the reader is behind.
func (n *Node) Put(ctx context.Context, chunk Chunk) error { return n.put(ctx, chunk, false) }

func (n *Node) put(ctx context.Context, chunk Chunk, owned bool) error {
	q := n.queue()
	if len(chunk.Data) > limit.Value {
		return errorf(ResourceExhausted, "port %q: a value of %d bytes is over the limit of %d; send it as a stream",
			n.Name(), len(chunk.Data), limit.Value)
	}
	if chunk.Type == "" || chunk.Type == TypeAny {
		chunk.Type = q.Port().Type
		if chunk.Type == TypeAny {
			chunk.Type = q.WrittenType()
		}
		if chunk.Type == TypeAny {
			chunk.Type = TypeBytes
		}
	} else if len(chunk.Type) > limit.MediaType {
		return errorf(InvalidArgument, "port %q: the media type is over the limit of %d bytes", n.Name(), limit.MediaType)
	}
	var meta *queue.Meta
	if len(chunk.Attributes) > 0 || !chunk.Time.IsZero() {
		if err := checkPairs("attributes", chunk.Attributes); err != nil {
			return err
		}
		meta = &queue.Meta{Time: chunk.Time, Attributes: maps.Clone(chunk.Attributes)}
	}
	if owned {
		return n.status(ctx, q.Give(ctx, chunk.Type, meta, chunk.Data))
	}
	return n.status(ctx, q.Put(ctx, chunk.Type, meta, chunk.Data))
}

// status gives a code to an error of the queue.
func (n *Node) status(ctx context.Context, err error) error {
	switch err { // the queue returns these bare
	case nil:
		return nil
	case queue.ErrEnded, queue.ErrUnary, queue.ErrDelivered:
		return errorf(FailedPrecondition, "port %q: %w", n.Name(), err)
	case ctx.Err():
		return contextError(ctx)
	}
	return err
}

// Finalize appends the last chunks, if any, and ends the stream as complete.
// It does nothing to a stream that has already ended.
func (n *Node) Finalize(ctx context.Context, last ...Chunk) error {
	for _, chunk := range last {
		if err := n.Put(ctx, chunk); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return contextError(ctx) // cancelled work must not look complete
	}
	n.queue().Finish(queue.Final, nil)
	return nil
}

// Close ends the stream without calling it complete: [Node.All] ends cleanly,
// but [Node.Consume] refuses a value that was not finalized. Outputs that a
// handler leaves open are closed when it succeeds.
func (n *Node) Close() { n.queue().Finish(queue.Closed, nil) }

// Abort ends the stream with err, which the reader gets after the chunks
// already written. An aborted input fails its action.
func (n *Node) Abort(err error) {
	if err == nil {
		err = errorf(Aborted, "port %q was aborted", n.Name())
	}
	status := portable(err)
	status.NotStarted = false
	n.queue().Finish(queue.Aborted, status)
}

// Discard drops the node's chunks, now and later, so that its writer never
// waits. An output discarded before the call starts is not sent at all.
func (n *Node) Discard() { n.queue().Discard() }

// Next waits for the next chunk. At the clean end it returns [io.EOF].
func (n *Node) Next(ctx context.Context) (Chunk, error) {
	value, err := n.queue().Next(ctx)
	return chunkOf(value), n.status(ctx, err)
}

// All yields the unread chunks. If the stream fails, the error is yielded last.
// Leaving the loop early leaves the rest unread.
func (n *Node) All(ctx context.Context) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		for {
			chunk, err := n.Next(ctx)
			if err == io.EOF || !yield(chunk, err) || err != nil {
				return
			}
		}
	}
}

// Retain keeps the chunks that are read, so that [Node.AllFrom] can go back to
// them, until they pass size bytes. Call it before the first read.
func (n *Node) Retain(size int) { n.queue().Retain(size) }

// AllFrom is [Node.All] from the chunk at offset, counted from 0. An offset
// behind the reader needs [Node.Retain], and is otherwise OUT_OF_RANGE.
func (n *Node) AllFrom(ctx context.Context, offset int64) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		at := n.queue().State().Read
		if offset < at {
			if offset < 0 || !n.queue().Rewind() {
				yield(Chunk{}, errorf(OutOfRange, "port %q: chunk %d is not retained; the reader is at %d", n.Name(), offset, at))
				return
			}
			at = 0
		}
		for chunk, err := range n.All(ctx) {
			if at++; (err != nil || at > offset) && !yield(chunk, err) {
				return
			}
		}
	}
}

// Consume reads the node's one, finalized value. Anything else is
// FAILED_PRECONDITION, which for an empty node wraps [ErrNoValue].
func (n *Node) Consume(ctx context.Context) (Chunk, error) {
	chunk, ok, err := n.consume(ctx)
	if err == nil && !ok {
		err = errorf(FailedPrecondition, "port %q ended with %w", n.Name(), ErrNoValue)
	}
	return chunk, err
}

func (n *Node) consume(ctx context.Context) (chunk Chunk, ok bool, err error) {
	if ctx.Err() == nil {
		if value, isLone, err := n.queue().Lone(); isLone {
			return chunkOf(value), err == nil, err
		}
	}
	if chunk, err = n.Next(ctx); err == io.EOF {
		return Chunk{}, false, nil
	} else if err != nil {
		return Chunk{}, false, err
	}
	switch _, err = n.Next(ctx); {
	case err == nil:
		err = errorf(FailedPrecondition, "port %q has more than one value", n.Name())
	case err != io.EOF:
	case n.queue().State().End != queue.Final:
		err = errorf(FailedPrecondition, "port %q was closed before its value was finalized", n.Name())
	default:
		return chunk, true, nil
	}
	return Chunk{}, false, err
}
