package stage

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A Stream is pulled by one reader, which must close it.
type Stream struct {
	// Next returns io.EOF at the clean end. It is not called after an error.
	Next func(context.Context) (value.Value, error)
	// Close gives up the rest. It may be called more than once.
	Close func()
}

// Once is the stream of the one value that compute gives, when it is read.
func Once(compute func(context.Context) (value.Value, error)) Stream {
	done := false
	return Stream{Close: func() {}, Next: func(ctx context.Context) (value.Value, error) {
		if done {
			return nil, io.EOF
		}
		done = true
		return compute(ctx)
	}}
}

// Failed is a stream that gives only err.
func Failed(err error) Stream {
	return Once(func(context.Context) (value.Value, error) { return nil, err })
}

// Drain passes every value of s to use, and closes s.
func (s Stream) Drain(ctx context.Context, use func(value.Value) error) error {
	defer s.Close()
	for {
		v, err := s.Next(ctx)
		if err == nil {
			err = use(v)
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// A machine is a stage that turns each value into any number of values, which
// it appends to out.
type machine struct {
	step func(ctx context.Context, v value.Value, out []value.Value) ([]value.Value, error)
	// end, if set, gives the values that follow the last input.
	end func() ([]value.Value, error)
}

// errEnough is how a step says that it wants no more input.
var errEnough = errors.New("enough")

func (m machine) over(in Stream, onClose func()) Stream {
	var (
		ready []value.Value
		at    int
		end   error
	)
	return Stream{Close: func() { in.Close(); onClose() }, Next: func(ctx context.Context) (value.Value, error) {
		for at == len(ready) {
			if end != nil {
				return nil, end
			}
			at = 0
			if ready, end = m.advance(ctx, in, ready[:0]); end != nil {
				in.Close()
			}
		}
		v := ready[at]
		ready[at] = nil
		at++
		return v, ctx.Err()
	}}
}

func (m machine) advance(ctx context.Context, in Stream, out []value.Value) ([]value.Value, error) {
	v, err := in.Next(ctx)
	if err == nil {
		out, err = m.step(ctx, v, out)
	} else if err == io.EOF && m.end != nil {
		if out, err = m.end(); err == nil {
			err = io.EOF
		}
	}
	switch err {
	case errEnough:
		return out, io.EOF
	case nil, io.EOF:
		return out, err
	}
	return nil, err
}

// Zip gives one list per round, with null for the sources that have ended.
func Zip(sources []Stream) Stream {
	ended := make([]bool, len(sources))
	return Stream{Close: func() { closeAll(sources) }, Next: func(ctx context.Context) (value.Value, error) {
		round, live := make([]value.Value, len(sources)), false
		for i, source := range sources {
			if ended[i] {
				continue
			}
			v, err := source.Next(ctx)
			if err == io.EOF {
				ended[i] = true
				continue
			} else if err != nil {
				return nil, err
			}
			if round[i], err = value.Decode(v); err != nil {
				return nil, err
			}
			live = true
		}
		if !live {
			return nil, io.EOF
		}
		return value.Bounded(value.NewList(round...))
	}}
}

func closeAll(sources []Stream) {
	for _, source := range sources {
		source.Close()
	}
}

// A result is what one input, or the end of the input, came to.
type result struct {
	values []value.Value
	err    error
}

// The feeders are the goroutines behind a stream, which end when it is closed.
type feeders struct {
	sync.WaitGroup
	ctx  context.Context
	stop context.CancelFunc
}

func newFeeders(ctx context.Context) *feeders {
	f := new(feeders)
	f.ctx, f.stop = context.WithCancel(ctx)
	return f
}

// stream gives the values of successive results.
func (f *feeders) stream(next func(context.Context) result) Stream {
	var last result
	return Stream{Close: func() { f.stop(); f.Wait() }, Next: func(ctx context.Context) (value.Value, error) {
		for len(last.values) == 0 {
			if last.err != nil {
				return nil, last.err
			}
			last = next(ctx)
		}
		v := last.values[0]
		last.values = last.values[1:]
		return v, nil
	}}
}

func send[T any](ctx context.Context, to chan<- T, item T) error {
	select {
	case to <- item:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func receive(ctx context.Context, from <-chan result) result {
	select {
	case r := <-from:
		return r
	case <-ctx.Done():
		return result{err: ctx.Err()}
	}
}

// Interleave gives the values of all sources as they arrive.
func Interleave(ctx context.Context, sources []Stream) Stream {
	f, results, open := newFeeders(ctx), make(chan result, 1), len(sources)
	for _, source := range sources {
		f.Go(func() {
			err := source.Drain(f.ctx, func(v value.Value) error { return send(f.ctx, results, result{values: []value.Value{v}}) })
			_ = send(f.ctx, results, result{err: err}) // fails only if nobody reads
		})
	}
	return f.stream(func(ctx context.Context) result {
		for ; open > 0; open-- {
			if r := receive(ctx, results); r.values != nil || r.err != nil {
				return r
			}
		}
		return result{err: io.EOF}
	})
}

// inParallel runs the step of a stateless machine on up to width values at once.
func (m machine) inParallel(ctx context.Context, in Stream, width int, ordered bool) Stream {
	f, shared := newFeeders(ctx), make(chan result, width+1)
	// Each value has a turn, which is where its result, or if unordered any
	// result, will come. The queue of turns bounds the values in hand.
	turns := make(chan chan result, width-1)
	var end error
	f.Go(func() {
		defer close(turns)
		end = in.Drain(f.ctx, func(v value.Value) error {
			turn := shared
			if ordered {
				turn = make(chan result, 1)
			}
			err := send(f.ctx, turns, turn)
			if err == nil {
				f.Go(func() {
					values, err := m.step(f.ctx, v, nil)
					if err != nil {
						values = nil
					}
					turn <- result{values, err}
				})
			}
			return err
		})
	})
	return f.stream(func(ctx context.Context) result {
		select {
		case turn, more := <-turns:
			if more {
				return receive(ctx, turn)
			} else if end != nil {
				return result{err: end}
			}
			return result{err: io.EOF}
		case <-ctx.Done():
			return result{err: ctx.Err()}
		}
	})
}
