package stage

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// reduce passes each result of [Args.eval] to add, and ends with what end gives.
func reduce(a *Args, add func(value.Value) error, end func() (values, error)) machine {
	m := onResult(a, func(_, result value.Value, out values) (values, error) { return out, add(result) })
	m.end = end
	return m
}

func collect(a *Args) machine {
	return lists(a, true, func(context.Context, value.Value, int) (bool, error) { return false, value.Fits(a.held) })
}

func count(*Args) machine {
	var seen int64
	return machine{
		step: func(_ context.Context, _ value.Value, out values) (values, error) {
			seen++
			return out, nil
		},
		end: func() (values, error) { return values{seen}, nil },
	}
}

func join(a *Args) machine {
	var joined strings.Builder
	separator := ""
	return reduce(a, func(it value.Value) error {
		size, _ := joined.WriteString(separator + value.Text(it))
		separator = a.Text
		return cmp.Or(a.hold(size), value.Fits(joined.Len()))
	}, func() (values, error) { return values{joined.String()}, nil })
}

// totalling adds values up, and ends with what end makes of them.
func totalling(a *Args, end func(total value.Value, count int) values) machine {
	total, seen := value.Value(int64(0)), 0
	return reduce(a, func(it value.Value) (err error) {
		seen++
		total, err = value.Add(total, it)
		return err
	}, func() (values, error) { return end(total, seen), nil })
}

func sum(a *Args) machine {
	return totalling(a, func(total value.Value, _ int) values { return values{total} })
}

func average(a *Args) machine {
	return totalling(a, func(total value.Value, count int) values {
		if count == 0 {
			return nil
		}
		if duration, ok := total.(time.Duration); ok {
			return values{duration / time.Duration(count)}
		}
		return values{value.Float(total) / float64(count)}
	})
}

// extreme keeps the first value that no other passes in the direction of sign.
func extreme(sign int) func(*Args) machine {
	return func(a *Args) machine {
		var best values
		return reduce(a, func(it value.Value) error {
			if best == nil || value.Compare(it, best[0])*sign > 0 {
				best = append(best[:0], it)
			}
			return nil
		}, func() (values, error) { return best, nil })
	}
}

func fold(a *Args) machine {
	state := a.Start
	return machine{
		step: func(ctx context.Context, v value.Value, out values) (_ values, err error) {
			state, err = a.eval(ctx, v, state)
			return out, err
		},
		end: func() (values, error) { return values{state}, nil },
	}
}
