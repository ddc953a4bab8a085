package mesh

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"sync"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
)

// An Action is one call: its id, headers and ports. It runs once.
//
// A caller makes one with [NewAction], starts it with [Action.Run] or
// [Action.Call], ends every input, and reads or discards every output. The
// handler gets an Action of its own for the other end of the same ports.
type Action struct {
	schema    *Schema
	id        string
	ancestors []string  // the ids of the calls above it, the root first
	settings  *settings // never nil
	ports     queue.Ports
	portRoom  [4]*queue.Queue // backs ports, if they are few
	nested    Executor        // for nested calls that registry lacks
	// notIdempotent says that a handler has had the call whose own schema is not
	// idempotent, so that no policy may try it again.
	notIdempotent bool
	// stored says that the call has become a durable one, which is all that it was to do.
	stored bool

	// On the serving side only.
	attempt  int       // 0 in a local run
	moved    bool      // it carries on from another worker
	verified bool      // a verifier has checked the action's scopes
	owner    run.Owner // nil in a local run
	registry *Registry
	entry    *entry

	mu sync.Mutex
	// headers has lower-case names. It is replaced, never changed in place.
	headers    map[string]string
	started    bool
	accepted   bool
	entered    bool // the handler has been called
	finished   bool
	err        error
	ctx        context.Context
	cancel     context.CancelCauseFunc
	dispatched chan struct{} // made on demand
	done       chan struct{} // made on demand
	callbacks  *callbacks
	children   chan struct{}   // holds a token for each running child
	stepNames  map[string]bool // of the steps that the handler has begun
}

// NewAction returns an action that has not started. A bad schema or option
// becomes the action's status once it is started.
func NewAction(schema *Schema, opts ...CallOption) *Action {
	if err := schema.Validate(); err != nil {
		a := newAction(&Schema{}, opts)
		a.editSettings().err = err
		return a
	}
	return newAction(schema, opts)
}

func newAction(schema *Schema, opts []CallOption) *Action {
	a := &Action{schema: schema, settings: &defaultSettings}
	a.makePorts()
	for i := range schema.Inputs {
		if port := &schema.Inputs[i]; port.Autofilled {
			a.ports.Inputs[i].Stop(schema.autofillClash(port.Name))
			a.ports.Inputs[i].Finish(queue.Closed, nil)
		}
	}
	for _, opt := range opts {
		opt.applyToCall(a)
	}
	if a.id == "" {
		a.id = newID()
	}
	return a
}

// makePorts gives a an empty queue for each port of its schema.
func (a *Action) makePorts() {
	inputs, outputs := a.schema.Inputs, a.schema.Outputs
	queues := make([]queue.Queue, len(inputs)+len(outputs))
	ports := a.portRoom[:0]
	for _, side := range [][]Port{inputs, outputs} {
		for i := range side {
			q := &queues[len(ports)]
			q.Init(side[i].queuePort())
			ports = append(ports, q)
		}
	}
	a.ports.Inputs, a.ports.Outputs = ports[:len(inputs)], ports[len(inputs):]
}

func (p *Port) queuePort() queue.Port {
	return queue.Port{Name: p.Name, Type: p.Type, Unary: p.Unary, Required: p.Required && !p.Autofilled}
}

// newID returns 128 bits of the runtime's ChaCha8 generator, in hex.
func newID() string {
	var bits [16]byte
	var text [32]byte
	binary.LittleEndian.PutUint64(bits[:], rand.Uint64())
	binary.LittleEndian.PutUint64(bits[8:], rand.Uint64())
	hex.Encode(text[:], bits[:])
	return string(text[:])
}

// ID returns the id of the call, which is the same on both sides.
func (a *Action) ID() string { return a.id }

// Attempt returns, to a handler, how many workers have had the call, its own
// included. It is above 1 only after a worker was lost or drained. One that died
// before it had confirmed a live, idempotent call is not counted.
func (a *Action) Attempt() int { return max(a.attempt, 1) }

// Name returns the name of the action.
func (a *Action) Name() string { return a.schema.Name }

// Schema returns the schema of this side of the call.
func (a *Action) Schema() *Schema { return a.schema }

// Input returns the named input. If the schema has none, every operation on
// the node fails with an error that says so.
func (a *Action) Input(name string) *Node {
	if i := portIndex(a.schema.Inputs, name); i >= 0 {
		return (*Node)(a.ports.Inputs[i])
	}
	return failedNode(name, a.schema.noPort("input", name, a.schema.Inputs))
}

// Output returns the named output, as [Action.Input] does an input.
func (a *Action) Output(name string) *Node {
	if i := portIndex(a.schema.Outputs, name); i >= 0 {
		return (*Node)(a.ports.Outputs[i])
	}
	return failedNode(name, a.schema.noPort("output", name, a.schema.Outputs))
}

type actionKey struct{}

// A handlerContext is context.WithValue for the running action.
type handlerContext struct {
	context.Context
	action *Action
}

func (c *handlerContext) Value(key any) any {
	if key == (actionKey{}) {
		return c.action
	}
	return c.Context.Value(key)
}

// FromContext returns the action whose handler was given ctx, or nil. A call
// made with such a context is nested in that action.
func FromContext(ctx context.Context) *Action {
	a, _ := ctx.Value(actionKey{}).(*Action)
	return a
}
