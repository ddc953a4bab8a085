package mesh

import (
	"cmp"
	"context"
	"reflect"
)

// A Contract is the typed description of an action, shared by its callers and
// its workers. Make one with [Define].
type Contract[In, Out any] struct {
	binding Binding
	layout  *layout
}

// Define derives a contract from the input and output types of a handler,
// func(context.Context, In) (Out, error). It panics on a name, type or option
// that cannot work, so a mistake shows when the program starts.
//
// Each exported field of In and Out is a port, named by its json tag. [Reader]
// and [Writer] fields of In are streams; other fields are unary, and required
// unless they are pointers, have a default or are omitempty. A type that is not
// a struct is one port, "input" or "output", and struct{} is none. Other tags:
//
//	default:"en"           the value when none is sent; a zero field is not sent
//	jsonschema:"BCP 47"    the description
//	mime:"audio/wav"       the media type
//	header:"x-tenant"      binds a field of In to a header, not a port
//
// Strings travel as text, byte slices as bytes, a [Chunk] as it is, and all
// else as JSON, or by the [Codec] of its mime tag.
//
// If In, or the type of an input's values, has a method Validate() error, a worker
// calls it before the handler gets the value. Its error is INVALID_ARGUMENT.
func Define[In, Out any](name string, opts ...Option) Contract[In, Out] {
	layout, schema, err := derive(name, reflect.TypeFor[In](), reflect.TypeFor[Out]())
	if err != nil {
		panic(errorf(InvalidArgument, "action %q: %w", name, err))
	}
	binding := Binding{schema: schema, derived: schema.Outputs}.with(opts)
	if err := cmp.Or(binding.err, binding.schema.Validate()); err != nil {
		panic(err)
	}
	return Contract[In, Out]{binding, layout}
}

// Func defines an action and binds fn to it in one step.
func Func[In, Out any](name string, fn func(context.Context, In) (Out, error), opts ...Option) Binding {
	return Define[In, Out](name, opts...).Bind(fn)
}

// Name returns the name of the action.
func (c Contract[In, Out]) Name() string { return c.binding.schema.Name }

// Schema returns the derived schema.
func (c Contract[In, Out]) Schema() *Schema { return c.binding.schema }

// Bind gives the contract its handler, and options that only the serving side
// needs. If fn returns an error, its Out is not sent. A nil fn makes the
// binding schema-only.
func (c Contract[In, Out]) Bind(fn func(context.Context, In) (Out, error), opts ...Option) Binding {
	binding := c.binding.with(opts)
	for i, port := range c.binding.schema.Inputs {
		if binding.schema.Inputs[i].Autofilled && port.Required && !port.Autofilled {
			binding.fail(errorf(InvalidArgument,
				"action %q: callers must send the required input %q, so it cannot be autofilled; make its field omitempty", c.Name(), port.Name))
		}
	}
	if fn == nil {
		return binding
	}
	binding.handler = func(ctx context.Context, a *Action) error {
		values := new(typedValues[In, Out])
		in := reflect.ValueOf(&values.in).Elem()
		err := c.layout.readInputs(ctx, a, in)
		if err == nil {
			values.out, err = fn(ctx, values.in)
		}
		if err != nil {
			return err
		}
		return c.layout.writeOutputs(a, reflect.ValueOf(&values.out).Elem())
	}
	return binding
}

// typedValues puts both values of a call in one allocation.
type typedValues[In, Out any] struct {
	in  In
	out Out
}

// Invoke calls the action on ex and waits for it. ctx owns the call. Inside a
// handler, a nil ex is that action's [Action.Executor].
//
// With an error, Out holds those unary outputs that arrived, such as what a
// cancelled handler returned in its grace period.
func (c Contract[In, Out]) Invoke(ctx context.Context, ex Executor, in In, opts ...CallOption) (Out, error) {
	p := c.prepare(in, opts)
	p.call.ctx = ctx
	// Only a sink or an interceptor can cancel a call that has no Pending.
	if _, direct := ex.(*Registry); c.layout.streams || !direct {
		p.call.ctx, _ = p.call.action.begin(ctx) // the action is new
	}
	err := p.run(ex)
	return p.values.out, err
}

// Start is [Contract.Invoke] without the wait.
func (c Contract[In, Out]) Start(ctx context.Context, ex Executor, in In, opts ...CallOption) *Pending[Out] {
	p := c.prepare(in, opts)
	p.call.ctx, _ = p.call.action.begin(ctx) // the action is new
	go p.run(ex)                             //nolint:errcheck // Wait has it
	return &Pending[Out]{p.call.action, &p.values.out}
}

type preparedCall[In, Out any] struct {
	call   typedCall
	values typedValues[In, Out]
}

// prepare encodes the unary inputs, so that the caller may reuse their memory.
func (c Contract[In, Out]) prepare(in In, opts []CallOption) *preparedCall[In, Out] {
	p := &preparedCall[In, Out]{values: typedValues[In, Out]{in: in}}
	p.call.action, p.call.layout = newAction(c.binding.schema, opts), c.layout
	p.call.in = reflect.ValueOf(&p.values.in).Elem()
	if err := p.call.writeUnary(); err != nil {
		p.call.action.editSettings().err = err
	}
	return p
}

func (p *preparedCall[In, Out]) run(ex Executor) (err error) {
	err = errGoexit
	defer func() { p.call.action.finish(err) }()
	return p.call.run(ex, reflect.ValueOf(&p.values.out).Elem())
}

// A Pending is a typed call that has been started.
type Pending[Out any] struct {
	action *Action
	out    *Out
}

// ID returns the id of the call.
func (p *Pending[Out]) ID() string { return p.action.id }

// WaitDispatch is [Action.WaitDispatch].
func (p *Pending[Out]) WaitDispatch(ctx context.Context) error { return p.action.WaitDispatch(ctx) }

// Wait waits for the call and returns what [Contract.Invoke] would. ctx bounds
// only the wait.
func (p *Pending[Out]) Wait(ctx context.Context) (out Out, err error) {
	if err := await(ctx, p.action.Done()); err != nil {
		return out, err
	}
	return *p.out, p.action.err
}

// Done returns a channel that is closed when the call has finished.
func (p *Pending[Out]) Done() <-chan struct{} { return p.action.Done() }

// Cancel is [Action.Cancel].
func (p *Pending[Out]) Cancel() { p.action.Cancel() }
