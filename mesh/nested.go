package mesh

import (
	"context"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// Nested returns a new action that is a child of a, the handler's own action.
// Start it with [Action.Run], or with [Action.Call] and a nil executor.
//
// A child inherits the headers that begin with "x-a11-", the deadline, the
// cancellation, the priority, the tenant and the log of its parent. So does any call made with a
// handler's context; Nested binds the child whatever context it is given.
func (a *Action) Nested(schema *Schema, opts ...CallOption) *Action {
	child := NewAction(schema, opts...)
	if a.registry == nil {
		child.editSettings().err = refusef(FailedPrecondition, "only a handler's action can have nested calls")
	}
	child.editSettings().parent = a
	return child
}

// NestedByName is [Action.Nested] with the schema that [Action.Executor] has
// for name.
func (a *Action) NestedByName(ctx context.Context, name string, opts ...CallOption) (*Action, error) {
	schema, err := a.Executor().Schema(ctx, name)
	if err != nil {
		return nil, err
	}
	return a.Nested(schema, opts...), nil
}

// Executor returns where a handler's nested calls go: to its own registry if
// that has a handler for them with no [WithSlots], and otherwise to the executor that the worker
// or [WithNestedExecutor] names.
func (a *Action) Executor() Executor { return nestedExecutor{a.registry, a.nested} }

type nestedExecutor struct {
	local  *Registry
	remote Executor
}

func (e nestedExecutor) Execute(ctx context.Context, a *Action) error {
	if placed := a.settings.steering; e.remote != nil && (placed.Version != "" || placed.Affinity != "") {
		return e.remote.Execute(ctx, a)
	}
	return e.pick(a.schema.Name, true).Execute(ctx, a)
}

func (e nestedExecutor) Schema(ctx context.Context, name string) (*Schema, error) {
	return e.pick(name, false).Schema(ctx, name)
}

func (e nestedExecutor) pick(name string, runnable bool) Executor {
	if e.local == nil {
		e.local = NewRegistry()
	}
	// Only a worker counts slots, so a call of an action that has a cap goes to one.
	found := e.local.lookup(name)
	if e.remote == nil || found != nil && (!runnable || found.handler != nil && found.slots == 0) {
		return e.local
	}
	return e.remote
}

func (a *Action) parent(ctx context.Context) *Action {
	if a.settings.parent != nil {
		return a.settings.parent
	}
	return FromContext(ctx)
}

// inherit makes a a child of parent.
func (a *Action) inherit(parent *Action) error {
	if len(parent.ancestors) >= limit.Nesting {
		return refusef(ResourceExhausted, "the call of %q is nested deeper than the limit of %d", a.schema.Name, limit.Nesting)
	}
	a.ancestors = append(slices.Clip(parent.ancestors), parent.id)
	if a.ports.Log == nil {
		a.ports.Log = parent.ports.Log
	}
	a.inheritShare(parent.settings.steering.Share)
	if a.nested == nil {
		a.nested = parent.nested
	}
	if from := parent.currentHeaders(); len(from) > 0 {
		a.editHeaders(func(headers map[string]string) {
			for name, value := range from {
				if _, own := headers[name]; !own && a.settings.forwards(name) {
					headers[name] = value
				}
			}
		})
	}
	return nil
}

func (s *settings) forwards(name string) bool {
	return !s.isolated && strings.HasPrefix(name, inheritedPrefix) && name != authRefHeader ||
		slices.Contains(s.forwardNames, name) ||
		slices.ContainsFunc(s.forwardPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// within ties ctx to the deadline and cancellation of parent.
func within(ctx context.Context, parent *Action) (_ context.Context, release func()) {
	cancelDeadline := func() {}
	if deadline, ok := parent.ctx.Deadline(); ok {
		ctx, cancelDeadline = context.WithDeadline(ctx, deadline)
	}
	ctx, cancel := context.WithCancel(ctx)
	follow := func() {
		if parent.ctx.Err() == context.Canceled {
			cancel()
		}
	}
	follow()
	stop := context.AfterFunc(parent.ctx, follow)
	return ctx, func() {
		stop()
		cancel()
		cancelDeadline()
	}
}

// admitChild waits until a has room for another running child.
func (a *Action) admitChild(ctx context.Context) error {
	a.mu.Lock()
	if a.children == nil {
		a.children = make(chan struct{}, a.entry.maxChildren)
	}
	a.mu.Unlock()
	select {
	case a.children <- struct{}{}:
		return nil
	case <-ctx.Done():
		return unstarted(ctx)
	}
}

func (a *Action) releaseChild() { <-a.children }
