package mesh

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/suggest"
)

// A Registry holds actions by name, and is the [Executor] that runs them in
// this process. It is safe for concurrent use, and a worker that serves it
// follows its changes.
//
// Every registry answers "__ping", and "__list_actions__" and "__get_schema__"
// for its own actions.
type Registry struct {
	// service marks the registry of the discovery service, which may hold reserved names.
	service bool

	mu           sync.RWMutex
	entries      map[string]*entry
	interceptors []Interceptor
	changed      chan struct{}
}

// NewRegistry returns a registry with the given actions. It panics where
// [Registry.Register] returns an error.
func NewRegistry(bindings ...Binding) *Registry {
	r := &Registry{entries: map[string]*entry{}, changed: make(chan struct{})}
	if err := r.Register(bindings...); err != nil {
		panic(err)
	}
	return r
}

// Register adds all of the actions or, with an error, none. A name in use is
// ALREADY_EXISTS; a reserved name or a bad schema is INVALID_ARGUMENT.
func (r *Registry) Register(bindings ...Binding) error { return r.add(bindings, false) }

// Replace is [Registry.Register], except that an action takes the place of one
// with the same name, with no moment at which the name is not served.
func (r *Registry) Replace(bindings ...Binding) error { return r.add(bindings, true) }

func (r *Registry) add(bindings []Binding, replace bool) error {
	added := make(map[string]*entry, len(bindings))
	for _, binding := range bindings {
		e, err := compile(binding)
		if err != nil {
			return err
		}
		name := e.schema.Name
		if naming.Reserved(name) && !r.service {
			return errorf(InvalidArgument, `action %q: names that begin with "__" are reserved`, name)
		}
		if added[name] != nil {
			return errorf(AlreadyExists, "action %q is given twice", name)
		}
		added[name] = e
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range added {
		if r.entries[name] != nil && !replace {
			return errorf(AlreadyExists, "action %q is already registered", name)
		}
	}
	for name, e := range added {
		r.entries[name] = e.chained(r.interceptors)
	}
	r.announce()
	return nil
}

// Unregister removes an action, and reports whether it was there. Calls that
// have started run on.
func (r *Registry) Unregister(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.entries[name] != nil
	delete(r.entries, name)
	r.announce()
	return found
}

// Use puts interceptors around every action, present and future, but for the
// built-in ones. They run in the order given, after those of earlier calls to
// Use and before an action's own.
func (r *Registry) Use(interceptors ...Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.interceptors = slices.Concat(r.interceptors, interceptors)
	for name, e := range r.entries {
		r.entries[name] = e.chained(r.interceptors)
	}
	r.announce()
}

// Copy returns an independent registry with the same actions and interceptors.
// Autofills, which often hold secrets, are copied only if keepAutofills is set;
// otherwise their ports become ordinary inputs.
func (r *Registry) Copy(keepAutofills bool) *Registry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	c := NewRegistry()
	c.interceptors = r.interceptors
	for name, e := range r.entries {
		c.entries[name] = e.chained(c.interceptors)
		if !keepAutofills {
			schema := e.schema.Clone()
			for i := range schema.Inputs {
				schema.Inputs[i].Autofilled, schema.Inputs[i].Autofill = false, nil
			}
			c.entries[name].schema = schema
		}
	}
	return c
}

func (r *Registry) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *Registry) nextChange() <-chan struct{} {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.changed
}

// Names returns the names of the registered actions, sorted.
func (r *Registry) Names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.entries))
}

func (r *Registry) lookup(name string) *entry {
	r.mu.RLock()
	e := r.entries[name]
	r.mu.RUnlock()
	if e == nil && naming.Reserved(name) {
		return builtins[name]
	}
	return e
}

// Schema returns the schema of an action as its callers see it: without the
// autofilled inputs.
func (r *Registry) Schema(_ context.Context, name string) (*Schema, error) {
	if e := r.lookup(name); e != nil {
		return e.schema.published(false), nil
	}
	return nil, r.notFound(name)
}

func (r *Registry) notFound(name string) error {
	return refusef(NotFound, "action %.140q is not registered%s", name, suggest.Nearest(name, r.Names()))
}

// Execute runs a on the handler registered under its name, behind the
// interceptors. A handler that ignores its cancelled context is left behind
// after the grace period.
func (r *Registry) Execute(ctx context.Context, a *Action) error {
	name := a.schema.Name
	for {
		var changed <-chan struct{}
		if a.settings.waitForWorker {
			changed = r.nextChange()
		}
		switch e := r.lookup(name); {
		case e != nil && e.handler != nil:
			return e.serve(ctx, a, r)
		case changed != nil:
		case e != nil:
			return refusef(NotFound, "action %q is registered without a handler", name)
		default:
			return r.notFound(name)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return unstarted(ctx)
		}
	}
}

// Describe returns the registry's actions that filter selects.
func (r *Registry) Describe(filter Filter) (*Document, error) {
	r.mu.RLock()
	entries := maps.Clone(builtins)
	maps.Copy(entries, r.entries)
	r.mu.RUnlock()
	var all Document
	for _, e := range entries {
		all.Actions = append(all.Actions, Description{Schema: e.schema, Runnable: e.handler != nil})
	}
	return all.Select(filter)
}
