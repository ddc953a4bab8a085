package records

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// lookahead is how many jobs per worker may be done behind a slow one.
	lookahead = 16
	// windowBytes bounds the input of the jobs that are under way or waiting.
	windowBytes = 32 << 20
)

// A job does work that can run beside others, and returns the part that must
// run in order.
type job struct {
	bytes int
	work  func(context.Context) (emit func() error, _ error)

	emit chan func() error
}

func (j *job) weight() int64 { return int64(min(j.bytes, windowBytes)) }

// inOrder runs jobs on some workers, and their emits one by one in their order.
func inOrder(ctx context.Context, workers int, jobs iter.Seq2[*job, error]) error {
	group, ctx := errgroup.WithContext(ctx)
	todo, waiting := make(chan *job, workers*lookahead), make(chan *job, workers*lookahead)
	window := semaphore.NewWeighted(windowBytes)
	group.Go(func() error {
		defer close(todo)
		defer close(waiting)
		for j, err := range jobs {
			if err == nil {
				err = window.Acquire(ctx, j.weight())
			}
			if err != nil {
				return err
			}
			j.emit = make(chan func() error, 1)
			for _, queue := range []chan *job{waiting, todo} {
				select {
				case queue <- j:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
		}
		return nil
	})
	for range workers {
		group.Go(func() error { return workOn(ctx, todo) })
	}
	group.Go(func() error { return emitAll(ctx, waiting, window) })
	return group.Wait()
}

func workOn(ctx context.Context, todo <-chan *job) error {
	for j := range todo {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		emit, err := j.work(ctx)
		if err != nil {
			return err
		}
		j.emit <- emit
	}
	return nil
}

func emitAll(ctx context.Context, waiting <-chan *job, window *semaphore.Weighted) error {
	for j := range waiting {
		select {
		case emit := <-j.emit:
			if err := emit(); err != nil {
				return err
			}
			window.Release(j.weight())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
