package mesh

import (
	"context"
	"errors"
	"io"
	"iter"
	"reflect"
	"strconv"
	"sync"
	"unsafe"

	"github.com/actionmesh/actionmesh/internal/jsontype"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A Reader is a streaming input, as a field of an action's input type. A caller
// sets it with [Values], [From] or [Pipe], and the handler ranges over
// [Reader.All]. The zero Reader is empty.
type Reader[T any] struct {
	values []T
	source func(context.Context) iter.Seq2[T, error]
	node   *Node
	pipe   bool
	// validates says that it is a handler's, and that its values have a Validate method.
	validates bool
}

// A Writer is a streaming output, as a field of an action's input type. A caller
// sets it with [Each] or [Pipe], and the handler calls [Writer.Put]. The zero
// Writer discards. Its methods are safe for concurrent use.
type Writer[T any] struct {
	each func(context.Context, T) error
	node *Node
	// mediaType is declared by the writer's own side; a local caller's port may differ.
	mediaType string
	// flat, if set, writes the values as JSON.
	flat jsontype.Flat
	pipe bool
}

// Values returns a Reader of the given values.
func Values[T any](values ...T) Reader[T] { return Reader[T]{values: values} }

// From returns a Reader of what source yields. An error ends it, and fails the
// call. source runs in a goroutine of its own and must stop when its context
// ends: a call that finishes early does not wait for it.
func From[T any](source func(context.Context) iter.Seq2[T, error]) Reader[T] {
	return Reader[T]{source: source}
}

// Each returns a Writer that calls callback with each value, one at a time. An
// error cancels the call and becomes its result. Callbacks of different ports
// run concurrently, and all have finished when the call returns.
func Each[T any](callback func(context.Context, T) error) Writer[T] { return Writer[T]{each: callback} }

// Pipe returns the two ends of a buffered stream, for reading an output by
// pulling, writing an input by pushing, or chaining one call into the next.
//
// A call ends a Pipe writer given to it with the call's status. When a call
// that was given the reader finishes, further writes fail.
func Pipe[T any]() (Reader[T], Writer[T]) {
	node := newNode(queue.Port{Name: "pipe", Type: formOf(reflect.TypeFor[T]()).mediaType()})
	return Reader[T]{node: node, pipe: true}, Writer[T]{node: node, mediaType: node.queue().Port().Type, pipe: true}
}

// All yields the unread values. If the stream fails, the error is yielded
// last. After leaving the loop early, a port or a pipe can be read on.
func (r Reader[T]) All(ctx context.Context) iter.Seq2[T, error] {
	if r.source != nil {
		return r.source(ctx)
	}
	return func(yield func(T, error) bool) {
		for _, value := range r.values {
			if !yield(value, nil) {
				return
			}
		}
		for flat := jsontype.FlatOf(reflect.TypeFor[T]()); r.node != nil; {
			value, err := nextValue[T](ctx, r.node, flat)
			if err == nil && r.validates {
				err = validateValue(r.node, value)
			}
			if err == io.EOF || !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// nextValue takes the flat form of T, which may be nil.
func nextValue[T any](ctx context.Context, n *Node, flat jsontype.Flat) (value T, err error) {
	segment, err := n.queue().Next(ctx)
	if err != nil {
		return value, n.status(ctx, err)
	}
	switch target := any(&value).(type) {
	case *[]byte:
		*target = nonNil(segment.Data)
		return value, nil
	case *Chunk:
		*target = chunkOf(segment)
		return value, nil
	case *string:
		if segment.Type == TypeText {
			*target = string(segment.Data)
			return value, nil
		}
	}
	if flat != nil && segment.Type == TypeJSON && flat.Decode(segment.Data, reflect.ValueOf(&value).Elem()) {
		return value, nil
	}
	return decodeValue[T](n, chunkOf(segment))
}

// decodeValue is apart from nextValue so that only its value is on the heap.
func decodeValue[T any](n *Node, chunk Chunk) (value T, err error) {
	if err = formOf(reflect.TypeFor[T]()).decode(chunk, reflect.ValueOf(&value).Elem()); err != nil {
		err = undecodable(n, err)
		n.queue().Fail(err)
	}
	return value, err
}

func validateValue[T any](n *Node, value T) error {
	err := validateInput(reflect.ValueOf(&value).Elem(), "a value of input "+strconv.Quote(n.Name()))
	if err != nil {
		n.queue().Fail(err)
	}
	return err
}

var errUndecodable = errors.New("cannot decode a value")

func undecodable(n *Node, cause error) error {
	return errorf(InvalidArgument, "port %q: %w: %s", n.Name(), errUndecodable, shorten(cause.Error(), 400))
}

// Put writes a value, and waits while the reader is behind. The value may be
// reused once Put returns. Put fails once ctx is done: to write in the grace
// period after a cancellation, use [context.WithoutCancel].
func (w Writer[T]) Put(ctx context.Context, value T) error {
	switch {
	case w.flat != nil:
		return w.node.putFlat(ctx, w.flat, reflect.ValueOf(&value).Elem())
	case w.node != nil:
		return putValue(ctx, w.node, w.mediaType, value)
	case ctx.Err() != nil:
		return contextError(ctx)
	case w.each != nil:
		return w.each(ctx, value)
	}
	return nil
}

func putValue[T any](ctx context.Context, n *Node, mediaType string, value T) error {
	switch source := any(&value).(type) {
	case *[]byte:
		return n.put(ctx, Chunk{Type: mediaType, Data: *source}, false)
	case *Chunk:
		return n.put(ctx, *source, false)
	case *string:
		if mediaType == TypeText {
			// put copies the bytes and never changes them.
			return n.put(ctx, Chunk{Type: TypeText, Data: unsafe.Slice(unsafe.StringData(*source), len(*source))}, false)
		}
	}
	return encodeValue(ctx, n, mediaType, value)
}

var flatTexts = sync.Pool{New: func() any { return new([512]byte) }}

func (n *Node) putFlat(ctx context.Context, flat jsontype.Flat, value reflect.Value) error {
	room := flatTexts.Get().(*[512]byte)
	defer flatTexts.Put(room)
	text, err := flat.Append(room[:0], value)
	if err != nil {
		return errorf(InvalidArgument, "port %q: %w", n.Name(), err)
	}
	return n.put(ctx, Chunk{Type: TypeJSON, Data: text}, false)
}

func encodeValue[T any](ctx context.Context, n *Node, mediaType string, value T) error {
	return n.putReflected(ctx, formOf(reflect.TypeFor[T]()), mediaType, reflect.ValueOf(&value).Elem())
}

func (n *Node) putReflected(ctx context.Context, form form, mediaType string, value reflect.Value) error {
	chunk, err := form.encode(mediaType, value)
	if err != nil {
		return errorf(InvalidArgument, "port %q: %w", n.Name(), err)
	}
	return n.put(ctx, chunk, form == formText || form == formCoded && mediaType == TypeJSON)
}

// Finalize ends the stream as complete. A handler need not call it: its
// outputs end when it returns.
func (w Writer[T]) Finalize(ctx context.Context) error {
	if w.node == nil {
		return nil
	}
	return w.node.Finalize(ctx)
}

// Abort ends the stream with err, which the reader gets after the values
// already written.
func (w Writer[T]) Abort(err error) {
	if w.node != nil {
		w.node.Abort(err)
	}
}
