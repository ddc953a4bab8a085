package mesh

import (
	"cmp"
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A Binding is an action ready for a [Registry]: a schema with its handler.
// [Contract.Bind], [Func] and [Bind] make one.
type Binding struct {
	schema       *Schema
	handler      Handler
	interceptors []Interceptor
	maxChildren  int
	slots        int // 0 is all of the worker's
	// derived are the outputs as Go types describe them. Values of those types
	// are valid by construction.
	derived []Port
	err     error // of an option
}

// Bind pairs a schema with an untyped handler. With a nil handler the entry is
// schema-only: it describes an action that runs elsewhere.
func Bind(schema *Schema, handler Handler, opts ...Option) Binding {
	return Binding{schema: schema, handler: handler}.with(opts)
}

func (b Binding) with(opts []Option) Binding {
	if b.schema != nil && len(opts) > 0 {
		b.schema = b.schema.Clone()
		for _, opt := range opts {
			opt.applyToBinding(&b)
		}
	}
	return b
}

// Schema returns the binding's schema.
func (b Binding) Schema() *Schema { return b.schema }

// Handler returns the binding's bare handler, with none of its interceptors.
// It is nil for a schema-only binding.
func (b Binding) Handler() Handler { return b.handler }

// An entry is a binding that has been checked and made ready to serve.
type entry struct {
	Binding
	inputRules, outputRules []*queue.Rules
	run                     Handler // the handler behind its interceptors
}

func compile(binding Binding) (*entry, error) {
	if err := cmp.Or(binding.err, binding.schema.Validate()); err != nil {
		return nil, err
	}
	e := &entry{Binding: binding}
	e.schema = binding.schema.Clone()
	e.maxChildren = cmp.Or(e.maxChildren, limit.Children)
	for i := range e.schema.Inputs {
		port := &e.schema.Inputs[i]
		check, err := newValidator(e.schema.Name, "input", port, InvalidArgument)
		if err != nil {
			return nil, err
		}
		rules := &queue.Rules{Read: check}
		if port.Required {
			rules.Missing = errorf(InvalidArgument, "%s", ErrorOf(e.schema.missingInput(port.Name)).Message)
		}
		e.inputRules = append(e.inputRules, rules)
	}
	for i := range e.schema.Outputs {
		port := &e.schema.Outputs[i]
		var rules *queue.Rules
		if i >= len(e.derived) || !slices.Equal(e.derived[i].JSONSchema, port.JSONSchema) {
			check, err := newValidator(e.schema.Name, "output", port, Internal)
			if err != nil {
				return nil, err
			}
			rules = &queue.Rules{Write: check, Type: port.Type}
		}
		e.outputRules = append(e.outputRules, rules)
	}
	return e, nil
}

// chained returns a copy of e that runs behind outer and its own interceptors.
func (e *entry) chained(outer []Interceptor) *entry {
	c := *e
	if c.handler != nil {
		c.run = chain(guardHandler(c.handler, `the handler of "`+c.schema.Name+`"`), slices.Concat(outer, c.interceptors))
	}
	return &c
}

// guardHandler makes the result of a handler a status, before any interceptor
// sees it: a panic, a failed input or an ended context cannot pass for success,
// and a nested call's error cannot claim that this call never started.
func guardHandler(handler Handler, what string) Handler {
	return func(ctx context.Context, a *Action) (err error) {
		if len(a.schema.Scopes) > 0 && !a.verified {
			return refusef(Unauthenticated, "action %q needs scopes, and its registry has no verifier to check them", a.schema.Name)
		}
		defer recovered(what, &err)
		a.mu.Lock()
		a.entered = true
		a.mu.Unlock()
		if err = handler(ctx, a); ctx.Err() != nil {
			return contextError(ctx)
		}
		for i := 0; err == nil && i < len(a.ports.Inputs); i++ {
			err = a.ports.Inputs[i].State().Err
		}
		if err == nil {
			return nil
		}
		status := ErrorOf(err)
		status.NotStarted = false
		return status
	}
}
