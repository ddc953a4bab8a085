package mesh

import (
	"bytes"
	"context"
	"iter"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// Delivered yields the values that the output's reader has had from earlier workers of a
// [Resumable] call. Write only what follows them. It yields none unless the call has moved.
//
// A stream that has such values cannot be written before Delivered has been called, since
// a handler that knew nothing of them would send the reader a second answer.
func (w Writer[T]) Delivered(ctx context.Context) iter.Seq2[T, error] {
	if w.node == nil {
		return func(func(T, error) bool) {}
	}
	chunks := w.node.Delivered(ctx)
	return func(yield func(T, error) bool) {
		for chunk, err := range chunks {
			var value T
			if err == nil {
				value, err = decodeValue[T](w.node, chunk)
			}
			if !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// Delivered is [Writer.Delivered] for an output of a handler's action.
func (n *Node) Delivered(ctx context.Context) iter.Seq2[Chunk, error] {
	values := n.queue().Delivered(ctx)
	return func(yield func(Chunk, error) bool) {
		for value, err := range values {
			chunk := chunkOf(value)
			chunk.Data = bytes.Clone(chunk.Data) // it may be read again
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// noteMove says in the call's log and trace that it carries on at this worker.
func (a *Action) noteMove(ctx context.Context) {
	var values int64
	for _, count := range a.ports.Delivered() {
		values += count
	}
	Logger(ctx).Info("the call has moved to another worker", "attempt", a.attempt, "delivered", values)
	trace.SpanFromContext(ctx).AddEvent("resumed", trace.WithAttributes(attribute.Int64("actionmesh.delivered", values)))
}
