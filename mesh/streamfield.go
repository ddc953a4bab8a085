package mesh

import (
	"context"
	"errors"
	"io"
	"reflect"

	"github.com/actionmesh/actionmesh/internal/jsontype"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A streamField is a *Reader[T] or a *Writer[T], for code that does not know T.
type streamField interface {
	// stream returns T, and whether the field is an output.
	stream() (element reflect.Type, output bool)
	// serve points the handler's field at its port.
	serve(port *Node, mediaType string)
	// connect joins the caller's field to its port.
	connect(call *typedCall, port *Node)
	// release is for the caller's field once the call has the given status.
	release(status error)
}

func (*Reader[T]) stream() (reflect.Type, bool) { return reflect.TypeFor[T](), false }
func (*Writer[T]) stream() (reflect.Type, bool) { return reflect.TypeFor[T](), true }

func (r *Reader[T]) serve(port *Node, _ string) {
	*r = Reader[T]{node: port, validates: canValidate(reflect.TypeFor[T]())}
}

func (w *Writer[T]) serve(port *Node, mediaType string) {
	*w = Writer[T]{node: port, mediaType: mediaType}
	if mediaType == TypeJSON {
		w.flat = jsontype.FlatOf(reflect.TypeFor[T]())
	}
}

func (r *Reader[T]) connect(call *typedCall, port *Node) {
	rest, mediaType := *r, port.queue().Port().Type
	// Values that fit the buffer need no goroutine, and can ride in the dispatch.
	for len(rest.values) > 0 && !port.queue().State().Held.Reaches(queue.Buffer) {
		if err := putValue(call.ctx, port, mediaType, rest.values[0]); err != nil {
			call.inputFailed(port, err)
			return
		}
		rest.values = rest.values[1:]
	}
	if len(rest.values) == 0 && rest.source == nil && rest.node == nil {
		port.queue().Finish(queue.Final, nil)
		return
	}
	call.feed(port, func(ctx context.Context) error {
		defer rest.release(nil)
		for value, err := range rest.All(ctx) {
			if err == nil {
				err = putValue(ctx, port, mediaType, value)
			}
			if err != nil {
				return err
			}
		}
		return port.Finalize(ctx)
	})
}

var errReaderGone = &Error{Code: Canceled, Message: "the call that read this pipe has finished"}

func (r *Reader[T]) release(error) {
	if r.pipe {
		r.node.queue().Stop(errReaderGone)
	}
}

func (w *Writer[T]) connect(call *typedCall, port *Node) {
	switch sink := *w; {
	case sink.pipe:
		// Chunks pass undecoded: the pipe's reader goes by their media type.
		call.drain(port, func(ctx context.Context) (read, write error) {
			chunk, err := port.Next(ctx)
			if err != nil {
				return err, nil
			}
			return nil, sink.node.put(ctx, chunk, true)
		})
	case sink.node != nil || sink.each != nil:
		flat := jsontype.FlatOf(reflect.TypeFor[T]())
		call.drain(port, func(ctx context.Context) (read, write error) {
			value, err := nextValue[T](ctx, port, flat)
			switch {
			case err != nil && errors.Is(err, errUndecodable):
				return nil, err // nobody can use the rest, so the call is cancelled
			case err != nil:
				return err, nil
			case sink.each != nil:
				return nil, sink.each(call.ctx, value)
			}
			return nil, sink.Put(ctx, value)
		})
	default:
		port.Discard()
	}
}

func (w *Writer[T]) release(status error) {
	switch {
	case !w.pipe:
	case status == nil:
		w.node.queue().Finish(queue.Final, nil)
	default:
		w.node.queue().Finish(queue.Aborted, status)
	}
}

// A step moves one value from a port to its sink. read is io.EOF at the end.
type step func(ctx context.Context) (read, write error)

func (move step) untilEnd(ctx context.Context) (read, write error) {
	defer recovered("an output callback", &write)
	for read == nil && write == nil {
		read, write = move(ctx)
	}
	if read == io.EOF {
		read = nil
	}
	return read, write
}
