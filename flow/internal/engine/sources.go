package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// givesOne reports whether a source provably has at most one value.
func (f *frame) givesOne(source plan.Source) bool {
	switch s := source.(type) {
	case *plan.Read:
		return f.channel(s.Channel).single
	case *plan.Merge:
		return s.Zip && !slices.ContainsFunc(s.Sources, func(from plan.Source) bool { return !f.givesOne(from) })
	case *plan.Staged:
		return s.Definition.Is(stage.Reduces) || s.Definition == stage.Table["first"] && s.Literals.Count == 1 ||
			!s.Definition.Is(stage.Multiplies) && f.givesOne(s.From)
	}
	return true
}

// open returns the stream of a source. ctx owns any goroutines behind it.
func (f *frame) open(ctx context.Context, source plan.Source) stage.Stream {
	switch s := source.(type) {
	case *plan.Read:
		return f.channel(s.Channel).open(s)
	case *plan.Staged:
		return f.counting(s.Literals.Parallel, func() stage.Stream { return s.Definition.Open(ctx, f.args(ctx, s), f.open(ctx, s.From)) })
	case *plan.Merge:
		return f.counting(len(s.Sources), func() stage.Stream { return f.merge(ctx, s) })
	case *plan.Outcome:
		return stage.Once(func(ctx context.Context) (value.Value, error) { return f.outcome(ctx, s) })
	case *plan.NodeID:
		return stage.Once(func(ctx context.Context) (value.Value, error) {
			node := f.channel(s.Channel)
			if _, err := node.destination(ctx); err != nil {
				return nil, err
			}
			return node.id, nil
		})
	}
	return stage.Once(func(ctx context.Context) (value.Value, error) { return f.eval(ctx, source.(*plan.Expr), plan.Env{}) })
}

// counting opens a stream that counts as so many live steps until it is closed.
func (f *frame) counting(steps int, open func() stage.Stream) stage.Stream {
	if steps == 0 {
		return open()
	}
	if err := f.run.admit(steps); err != nil {
		return stage.Failed(err)
	}
	s := open()
	return stage.Stream{Next: s.Next, Close: sync.OnceFunc(func() {
		s.Close()
		f.run.dismiss(steps)
	})}
}

func (f *frame) merge(ctx context.Context, merge *plan.Merge) stage.Stream {
	sources := make([]stage.Stream, len(merge.Sources))
	for i, source := range merge.Sources {
		sources[i] = f.open(ctx, source)
	}
	if merge.Zip {
		return stage.Zip(sources)
	}
	return stage.Interleave(ctx, sources)
}

func (f *frame) args(ctx context.Context, s *plan.Staged) *stage.Args {
	args := &stage.Args{Literals: &s.Literals, Budget: f.run, Open: func() stage.Stream { return f.open(ctx, s.Then) }}
	if s.Expr != nil {
		args.Eval = func(ctx context.Context, it, state value.Value) (value.Value, error) {
			return f.eval(ctx, s.Expr, plan.Env{It: it, State: state})
		}
	}
	if s.Try {
		args.Tolerate = func(ctx context.Context, err error) error {
			if s.Into != nil {
				return f.channel(s.Into).write(ctx, value.Status(err))
			}
			mesh.Logger(ctx).WarnContext(ctx, "a stage dropped a value: "+mesh.ErrorOf(err).Error())
			return nil
		}
	}
	return args
}

func (f *frame) eval(ctx context.Context, x *plan.Expr, env plan.Env) (_ value.Value, err error) {
	if env.Taken, err = f.take(ctx, x.Reads); err != nil {
		return nil, err
	}
	return x.Eval(env)
}

func (f *frame) take(ctx context.Context, reads []*plan.Read) (taken []value.Value, err error) {
	if len(reads) == 0 {
		return nil, nil
	}
	if len(reads) > 1 {
		for _, read := range reads {
			f.channel(read.Channel).demand() // so that they run side by side
		}
	}
	taken = make([]value.Value, len(reads))
	for i := 0; err == nil && i < len(reads); i++ {
		taken[i], err = f.channel(reads[i].Channel).take(ctx, reads[i])
	}
	return taken, err
}

func (f *frame) outcome(ctx context.Context, s *plan.Outcome) (value.Value, error) {
	status, err := f.await(ctx, s.Subject)
	switch {
	case err != nil:
		return nil, err
	case s.Subject.Step == nil:
		return value.Status(status), nil
	case s.Race:
		return int64(f.state(s.Subject.Step).winner), status
	}
	return value.Status(f.state(s.Subject.Step).outcome), nil
}
