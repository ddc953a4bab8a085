package main

import (
	"bytes"
	"context"
	"io"
	"iter"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
)

type In struct {
	Data       mesh.Reader[[]byte] `json:"data"`
	Compressed mesh.Writer[[]byte] `json:"compressed" mime:"application/gzip"`
}

// Gzip is the contract of the command tool in examples/tools/gzip.yml.
var Gzip = mesh.Define[In, struct{}]("gzip")

// compress streams source through the tool, and reports the bytes that are back.
func compress(ctx context.Context, ex mesh.Executor, target io.Writer, source io.Reader, progress func(int)) error {
	size := 0
	_, err := Gzip.Invoke(ctx, ex, In{Data: pieces(source), Compressed: mesh.Each(func(_ context.Context, piece []byte) error {
		size += len(piece)
		progress(size)
		_, err := target.Write(piece)
		return err
	})})
	return err
}

// submit stores a durable call. The same key gives the same call.
func submit(ctx context.Context, d *dispatcher.Dispatcher, key string, source io.Reader) (id string, err error) {
	id, err = dispatcher.Submit(ctx, d, Gzip, In{Data: pieces(source)}, dispatcher.SubmitOptions{Key: key})
	return id, err
}

// fetch waits for a durable call, from any process at any site.
func fetch(ctx context.Context, d *dispatcher.Dispatcher, id string) ([]byte, error) {
	var result bytes.Buffer
	keep := mesh.Each(func(_ context.Context, piece []byte) error {
		_, err := result.Write(piece)
		return err
	})
	_, err := dispatcher.Await(ctx, d, Gzip, id, In{Compressed: keep})
	return result.Bytes(), err
}

func pieces(source io.Reader) mesh.Reader[[]byte] {
	return mesh.From(func(context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for buffer := make([]byte, 256<<10); ; {
				size, err := source.Read(buffer)
				if size > 0 && !yield(buffer[:size], nil) || err == io.EOF {
					return
				} else if err != nil {
					yield(nil, err)
					return
				}
			}
		}
	})
}
