package integration

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// apart runs test with each action in the same registry, and with each on a
// worker of its own.
func apart(t *testing.T, test func(t *testing.T, serve serve)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		test(t, func(bindings ...mesh.Binding) mesh.Executor { return mesh.NewRegistry(bindings...) })
	})
	t.Run("mesh", func(t *testing.T) {
		test(t, func(bindings ...mesh.Binding) mesh.Executor {
			m := meshtest.Start(t, meshtest.Config{})
			for _, binding := range bindings {
				m.AddWorker(worker.Config{}, binding)
			}
			return m
		})
	})
}

var parent = mesh.Define[none, none]("parent")

func TestAChildInheritsHeadersAndTheDeadline(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		headers := mesh.Define[none, map[string]string]("headers")
		family := mesh.Define[none, []map[string]string]("family")
		ex := serve(headers.Bind(func(ctx context.Context, _ none) (map[string]string, error) {
			all := mesh.FromContext(ctx).Headers()
			if _, ok := all["x-a11-deadline"]; ok {
				all["x-a11-deadline"] = "set"
			}
			return all, nil
		}), family.Bind(func(ctx context.Context, _ none) (seen []map[string]string, _ error) {
			for _, opts := range [][]mesh.CallOption{
				nil,
				{mesh.ForwardHeader("X-Tenant"), mesh.ForwardPrefix("app-"), mesh.WithHeader("x-a11-user", "bob")},
				{mesh.WithoutInheritedHeaders()},
			} {
				got, err := headers.Invoke(ctx, nil, none{}, opts...)
				if seen = append(seen, got); err != nil {
					return nil, err
				}
			}
			return seen, nil
		}))
		ctx, cancel := context.WithTimeout(check.Context(t), time.Hour)
		defer cancel()
		got, err := family.Invoke(ctx, ex, none{}, mesh.WithHeader("X-A11-User", "ann"), mesh.WithHeader("x-tenant", "t"),
			mesh.WithHeader("app-a", "1"), mesh.WithHeader("x-a11-auth-ref", "r"))
		check.OK(t, err)
		check.Equal(t, got, []map[string]string{
			{"x-a11-deadline": "set", "x-a11-user": "ann"},
			{"x-a11-deadline": "set", "x-a11-user": "bob", "x-tenant": "t", "app-a": "1"},
			{"x-a11-deadline": "set"},
		})
	})
}

func TestCancelReachesAChildWhateverItsContext(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		g, cancelled := newGate(), make(chan none, 2)
		call := parent.Start(check.Context(t), serve(wait.Bind(g.handle), parent.Bind(func(ctx context.Context, _ none) (none, error) {
			a := mesh.FromContext(ctx)
			a.OnCancel(func() { cancelled <- none{} })
			child, err := a.NestedByName(ctx, "wait")
			if err == nil {
				err = child.Call(context.Background(), nil)
			}
			if err == nil {
				err = child.Wait(context.Background())
			}
			return none{}, err
		})), none{})
		check.Receive(t, g.started)
		call.Cancel()
		check.Equal(t, check.Receive(t, g.ended), context.Canceled)
		check.Receive(t, cancelled)
	})
}

func TestAChildsRefusalDoesNotMakeItsParentUnstarted(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		_, err := parent.Invoke(check.Context(t), serve(parent.Bind(func(ctx context.Context, _ none) (none, error) {
			return wait.Invoke(ctx, nil, none{})
		})), none{})
		check.Fails(t, err, mesh.NotFound, `"wait"`)
		check.True(t, !mesh.NotStarted(err), "the parent has run")
	})
}

func TestAWriterLentToAChildStaysOpen(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		twice := mesh.Define[mesh.Writer[int], none]("twice")
		var got []int
		_, err := twice.Invoke(check.Context(t), serve(produce.Bind(countTo(2, nil)), twice.Bind(func(ctx context.Context, out mesh.Writer[int]) (none, error) {
			if _, err := produce.Invoke(ctx, nil, out); err != nil {
				return none{}, err
			}
			return produce.Invoke(ctx, nil, out)
		})), into(&got))
		check.OK(t, err)
		check.Equal(t, got, []int{1, 2, 1, 2})
	})
}

func TestConcurrentChildrenAreLimited(t *testing.T) { limitsChildren(t, 64) }

func TestTheLimitOnChildrenIsASetting(t *testing.T) { limitsChildren(t, 3, mesh.WithMaxChildren(3)) }

func limitsChildren(t *testing.T, most int64, opts ...mesh.Option) {
	apart(t, func(t *testing.T, serve serve) {
		var running, arrived atomic.Int64
		full := make(chan none)
		ex := serve(wait.Bind(func(context.Context, none) (none, error) {
			defer running.Add(-1)
			if running.Add(1) > most {
				t.Errorf("more than %d children run at once", most)
			}
			if arrived.Add(1) == most {
				close(full)
			}
			return <-full, nil
		}), parent.Bind(func(ctx context.Context, _ none) (none, error) {
			var children sync.WaitGroup
			for range 200 {
				children.Go(func() { _, _ = wait.Invoke(ctx, nil, none{}) })
			}
			children.Wait()
			return none{}, nil
		}, opts...))
		_, err := parent.Invoke(check.Context(t), ex, none{})
		check.OK(t, err)
		check.Equal(t, arrived.Load(), 200)
	})
}

func TestAFullPoolThatCallsItselfDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{})
	fibonacci := mesh.Define[int, int]("fibonacci")
	for range 2 {
		m.AddWorker(worker.Config{Slots: 1}, fibonacci.Bind(func(ctx context.Context, n int) (int, error) {
			if n < 2 {
				return n, nil
			}
			first := fibonacci.Start(ctx, m, n-1)
			b, err := fibonacci.Invoke(ctx, m, n-2)
			if err != nil {
				return 0, err
			}
			a, err := first.Wait(ctx)
			return a + b, err
		}))
	}
	ctx := check.Context(t)
	for _, call := range []*mesh.Pending[int]{fibonacci.Start(ctx, m, 8), fibonacci.Start(ctx, m, 8), fibonacci.Start(ctx, m, 8)} {
		got, err := call.Wait(ctx)
		check.OK(t, err)
		check.Equal(t, got, 21)
	}
}

func TestAPipelineOfChildrenRunsInAFullPool(t *testing.T) {
	t.Parallel()
	type stage struct {
		In  mesh.Reader[[]byte] `json:"in"`
		Out mesh.Writer[[]byte] `json:"out"`
	}
	m, relay := meshtest.Start(t, meshtest.Config{}), mesh.Define[stage, int]("relay")
	m.AddWorker(worker.Config{Slots: 1}, relay.Bind(func(ctx context.Context, s stage) (count int, _ error) {
		for value, err := range s.In.All(ctx) {
			if count++; err != nil {
				return 0, err
			} else if err := s.Out.Put(ctx, value); err != nil {
				return 0, err
			}
		}
		return count, nil
	}), mesh.Func("pipeline", func(ctx context.Context, _ none) (int, error) {
		values := mesh.Values(slices.Repeat([][]byte{make([]byte, 256<<10)}, 100)...)
		for range 2 {
			next, into := mesh.Pipe[[]byte]()
			relay.Start(ctx, m, stage{values, into})
			values = next
		}
		return relay.Invoke(ctx, m, stage{In: values})
	}))
	count, err := mesh.Define[none, int]("pipeline").Invoke(check.Context(t), m, none{})
	check.OK(t, err)
	check.Equal(t, count, 100)
}

func TestEndlessNestingIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		var ex atomic.Value
		ex.Store(serve(parent.Bind(func(ctx context.Context, _ none) (none, error) {
			return parent.Invoke(ctx, ex.Load().(mesh.Executor), none{})
		})))
		_, err := parent.Invoke(check.Context(t), ex.Load().(mesh.Executor), none{})
		check.Fails(t, err, mesh.ResourceExhausted, "nested deeper than the limit of 64")
	})
}
