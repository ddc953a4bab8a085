package integration

import (
	"context"
	"iter"
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

type none = struct{}

// A serve function returns an executor for the given actions.
type serve func(bindings ...mesh.Binding) mesh.Executor

// onBoth runs test against the local registry and against the mesh.
func onBoth(t *testing.T, test func(t *testing.T, serve serve)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		test(t, func(bindings ...mesh.Binding) mesh.Executor { return mesh.NewRegistry(bindings...) })
	})
	t.Run("mesh", func(t *testing.T) {
		test(t, func(bindings ...mesh.Binding) mesh.Executor { return meshtest.New(t, bindings...) })
	})
}

// into returns a writer that appends to values.
func into[T any](values *[]T) mesh.Writer[T] {
	return mesh.Each(func(_ context.Context, value T) error {
		*values = append(*values, value)
		return nil
	})
}

// drain returns the values of a stream, and the error that ended it.
func drain[T any](stream iter.Seq2[T, error]) (values []T, _ error) {
	for value, err := range stream {
		if err != nil {
			return values, err
		}
		values = append(values, value)
	}
	return values, nil
}

// relay is the input of an action with one stream each way.
type relay[T any] struct {
	In  mesh.Reader[T] `json:"in"`
	Out mesh.Writer[T] `json:"out"`
}

func copyStream[T any](ctx context.Context, in relay[T]) (none, error) {
	for value, err := range in.In.All(ctx) {
		if err == nil {
			err = in.Out.Put(ctx, value)
		}
		if err != nil {
			return none{}, err
		}
	}
	return none{}, nil
}

func identity[T any](_ context.Context, value T) (T, error) { return value, nil }
