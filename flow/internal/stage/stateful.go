package stage

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

func first(a *Args, in Stream) Stream {
	if a.Count < 1 {
		in.Close()
		return Failed(io.EOF)
	}
	left := a.Count
	return machine{step: func(_ context.Context, v value.Value, out values) (values, error) {
		left--
		if left == 0 {
			return append(out, v), errEnough
		}
		return append(out, v), nil
	}}.over(in, a.release)
}

func drop(a *Args) machine {
	seen := 0
	return machine{step: func(_ context.Context, v value.Value, out values) (values, error) {
		seen++
		return appendIf(seen > a.Count, out, v)
	}}
}

// slide adds v to kept, of which only the latest Count stay.
func (a *Args) slide(kept values, v value.Value) (values, error) {
	size := value.Size(v)
	kept = append(kept, v)
	if len(kept) > a.Count {
		size -= value.Size(kept[0])
		kept[0], kept = nil, kept[1:]
	}
	return kept, a.hold(size)
}

func last(a *Args) machine {
	var kept values
	return machine{
		step: func(_ context.Context, v value.Value, out values) (_ values, err error) {
			kept, err = a.slide(kept, v)
			return out, err
		},
		end: func() (values, error) { return kept, nil },
	}
}

func window(a *Args) machine {
	if a.Count < 1 {
		return needsCount("window", a)
	}
	var kept values
	return onResult(a, func(_, it value.Value, out values) (_ values, err error) {
		if kept, err = a.slide(kept, it); err != nil || len(kept) < a.Count {
			return out, err
		}
		return append(out, value.NewList(slices.Clone(kept)...)), nil
	})
}

// lists gathers values, and gives the list after each for which closes is true.
// What remains at the end is a list too, unless it is empty and may be left out.
func lists(a *Args, evenEmpty bool, closes func(ctx context.Context, it value.Value, count int) (bool, error)) machine {
	var kept values
	flush := func(out values) (values, error) {
		list, err := value.Bounded(value.NewList(kept...))
		kept = nil
		a.release()
		return append(out, list), err
	}
	return machine{
		step: func(ctx context.Context, v value.Value, out values) (values, error) {
			it, err := value.Decode(v)
			if err != nil {
				return nil, err
			}
			if err := a.hold(value.Size(it)); err != nil {
				return nil, err
			}
			kept = append(kept, it)
			if closed, err := closes(ctx, it, len(kept)); err != nil || !closed {
				return out, err
			}
			return flush(out)
		},
		end: func() (values, error) {
			if kept == nil && !evenEmpty {
				return nil, nil
			}
			return flush(nil)
		},
	}
}

func batch(a *Args) machine {
	return lists(a, false, func(_ context.Context, _ value.Value, count int) (bool, error) { return count >= a.Count, nil })
}

func group(a *Args) machine {
	return lists(a, false, func(ctx context.Context, it value.Value, _ int) (bool, error) {
		result, err := a.Eval(ctx, it, nil)
		return value.Truth(result), err
	})
}

func distinct(a *Args) machine {
	seen := map[string]bool{}
	return onResult(a, func(v, it value.Value, out values) (values, error) {
		key := value.Text(it)
		if seen[key] {
			return out, nil
		}
		if err := a.hold(2*value.Size(nil) + value.Size(key)); err != nil {
			return nil, err
		}
		seen[key] = true
		return append(out, v), nil
	})
}

func sort(a *Args) machine {
	type row struct {
		v, key value.Value
		place  int
	}
	var rows []row
	m := onResult(a, func(v, key value.Value, out values) (values, error) {
		rows = append(rows, row{v, key, len(rows)})
		return out, a.hold(value.Size(v) + value.Size(key))
	})
	m.end = func() (values, error) {
		slices.SortFunc(rows, func(x, y row) int {
			order := value.Compare(x.key, y.key)
			if a.Descending {
				order = -order
			}
			return cmp.Or(order, x.place-y.place)
		})
		sorted := make(values, len(rows))
		for i, row := range rows {
			sorted[i] = row.v
		}
		rows = nil
		return sorted, nil
	}
	return m
}

func scan(a *Args) machine {
	state := a.Start
	return machine{step: func(ctx context.Context, v value.Value, out values) (_ values, err error) {
		state, err = a.eval(ctx, v, state)
		return append(out, state), err
	}}
}

func then(a *Args, in Stream) Stream {
	switched := false
	return Stream{Close: func() { in.Close() }, Next: func(ctx context.Context) (value.Value, error) {
		v, err := in.Next(ctx)
		if err != io.EOF || switched {
			return v, err
		}
		in.Close()
		in, switched = a.Open(), true
		return in.Next(ctx)
	}}
}

func timeout(a *Args, in Stream) Stream {
	return Stream{Close: in.Close, Next: func(ctx context.Context) (value.Value, error) {
		bounded, cancel := context.WithTimeout(ctx, a.Duration)
		defer cancel()
		v, err := in.Next(bounded)
		if err != nil && err != io.EOF && bounded.Err() != nil && ctx.Err() == nil {
			err = mesh.Errorf(mesh.DeadlineExceeded, "the stream gave no value within %s", value.Text(a.Duration))
		}
		return v, err
	}}
}

func pace(a *Args) machine {
	var previous time.Time
	return machine{step: func(ctx context.Context, v value.Value, out values) (values, error) {
		if !previous.IsZero() {
			select {
			case <-time.After(a.Duration - time.Since(previous)):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		previous = time.Now()
		return append(out, v), nil
	}}
}

func log(a *Args) machine {
	return machine{step: func(ctx context.Context, v value.Value, out values) (values, error) {
		message, err := a.eval(ctx, v, nil)
		if err == nil {
			telemetry.RelayLog(ctx, mesh.Logger(ctx), a.Level, value.Text(message))
		}
		return append(out, v), err
	}}
}
