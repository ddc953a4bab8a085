package mesh

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
)

// A serving is the handler's side of a call, local or on a worker. It implements
// run.Handler, which Action itself cannot do without exporting the methods.
type serving struct {
	action  Action
	run     run.Run
	context handlerContext
}

// newServing returns a handler's side that has no ports yet.
func (e *entry) newServing(id string, registry *Registry, nested Executor) *serving {
	return &serving{action: Action{
		schema: e.schema, id: id, settings: &defaultSettings, nested: nested,
		registry: registry, entry: e, started: true, accepted: true,
	}}
}

// initRun gives the handler its context, which ends with the action's timeout or
// at the deadline, whichever comes first. The deadline may be zero.
func (s *serving) initRun(ctx context.Context, deadline time.Time, owner run.Owner) {
	a := &s.action
	cfg := run.Config{Handler: s, Owner: owner, Deadline: deadline}
	if timeout := a.schema.Timeout; timeout > 0 && (deadline.IsZero() || timeout < time.Until(deadline)) {
		cfg.Deadline = time.Now().Add(timeout)
		cfg.DeadlineCause = &Error{Code: DeadlineExceeded, Message: `action "` + a.schema.Name + `" ran past its timeout of ` + timeout.String()}
	}
	a.ctx, a.cancel = s.run.Init(ctx, cfg)
}

// serve runs a local call. The handler's side shares the caller's ports.
func (e *entry) serve(ctx context.Context, caller *Action, registry *Registry) error {
	s := e.newServing(caller.id, registry, caller.nested)
	a := &s.action
	a.ancestors, a.headers, a.ports = caller.ancestors, caller.currentHeaders(), caller.ports
	a.inheritShare(caller.settings.steering.Share)
	if pin := caller.settings.steering.Version; pin != "" && pin != e.schema.Version {
		return refusef(NotFound, "action %q is registered as version %q, and the call is pinned to %q", e.schema.Name, e.schema.Version, pin)
	}
	if !samePorts(caller.schema.Inputs, e.schema.Inputs) || !samePorts(caller.schema.Outputs, e.schema.Outputs) {
		if err := a.matchPorts(&caller.ports); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return unstarted(ctx)
	}
	if !e.schema.Idempotent {
		caller.notIdempotent = true
	}
	caller.Accept()
	s.initRun(ctx, time.Time{}, nil)
	return s.run.Wait()
}

// An endpoint is an entry as a worker runs it. It implements run.Endpoint.
type endpoint struct {
	entry    *entry
	registry *Registry
	nested   Executor
}

func (e *endpoint) Accepts(inputs, outputs []string) error {
	return e.entry.schema.Accepts(inputs, outputs)
}

func (e *endpoint) Slots() int { return e.entry.slots }

func (e *endpoint) NewRun(ctx context.Context, call run.Invocation, owner run.Owner) (*run.Run, queue.Ports) {
	s := e.entry.newServing(call.ID, e.registry, e.nested)
	a := &s.action
	a.ancestors, a.headers, a.ports.Log = call.Ancestors, call.Headers, call.Log
	a.attempt, a.moved, a.owner = call.Attempt, call.Moved, owner
	a.inheritShare(call.Share)
	a.makePorts()
	published := a.ports
	for i, input := range slices.Backward(a.ports.Inputs) {
		if port := &a.schema.Inputs[i]; port.Autofilled {
			autofill(port, input)
			published.Inputs = slices.Concat(published.Inputs[:i], published.Inputs[i+1:])
		}
	}
	s.initRun(ctx, call.Deadline, owner)
	return &s.run, published
}

// Handle runs the chain of the serving side. It leaves the status in the action,
// even if the handler panics or ends its goroutine.
func (s *serving) Handle(ctx context.Context) {
	a := &s.action
	s.context = handlerContext{ctx, a}
	ctx, watch := observe(&s.context, a, trace.SpanKindServer)
	if a.moved {
		a.noteMove(ctx)
	}
	err := error(errGoexit)
	defer func() {
		status := a.handlerStatus(err)
		watch.end(ctx, status)
		a.finish(status)
	}()
	defer recovered("an interceptor", &err)
	err = a.runChain(ctx)
}

func (a *Action) runChain(ctx context.Context) error {
	if ctx.Err() != nil {
		return unstarted(ctx)
	}
	if err := a.enforceSchema(); err != nil {
		return err
	}
	return a.entry.run(ctx, a)
}

// handlerStatus returns the result of the chain as the caller will get it.
func (a *Action) handlerStatus(err error) error {
	if err == nil {
		return nil
	}
	status := portable(err)
	a.mu.Lock()
	defer a.mu.Unlock()
	status.NotStarted = status.NotStarted && !a.entered
	return status
}

func (s *serving) Status() error {
	a := &s.action
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.finished {
		return a.err
	}
	return contextError(a.ctx)
}

func (s *serving) EndPorts(status error) { s.action.endPorts(status) }

// enforceSchema gives the ports their rules, and refuses a call that is known
// to lack a required input or header.
func (a *Action) enforceSchema() error {
	e := a.entry
	for i, input := range a.ports.Inputs {
		if rules := e.inputRules[i]; rules.Missing != nil {
			if state := input.State(); state.Written == 0 && (state.End == queue.Closed || state.End == queue.Final) {
				return e.schema.missingInput(input.Port().Name)
			}
		}
		input.SetRules(e.inputRules[i])
	}
	for i, output := range a.ports.Outputs {
		if rules := e.outputRules[i]; rules != nil {
			output.SetRules(rules)
		}
	}
	return a.applyHeaderDefaults()
}

func samePorts(callers, handlers []Port) bool {
	if len(callers) != len(handlers) {
		return false
	}
	for i := range handlers {
		if callers[i].Name != handlers[i].Name || handlers[i].Autofilled {
			return false
		}
	}
	return true
}

// matchPorts pairs ports by name. Inputs that the caller does not use are
// empty or autofilled, and outputs that it does not use are discarded.
func (a *Action) matchPorts(caller *queue.Ports) error {
	inputs, outputs := caller.InUse(nil, nil)
	if err := a.schema.Accepts(queue.Names(nil, inputs), queue.Names(nil, outputs)); err != nil {
		return err
	}
	match := func(ports []Port, used []*queue.Queue, unused func(*Port, *queue.Queue)) []*queue.Queue {
		matched := make([]*queue.Queue, len(ports))
		for _, q := range used {
			matched[portIndex(ports, q.Port().Name)] = q
		}
		for i := range ports {
			if matched[i] == nil {
				matched[i] = newNode(ports[i].queuePort()).queue()
				unused(&ports[i], matched[i])
			}
		}
		return matched
	}
	a.ports.Inputs = match(a.schema.Inputs, inputs, autofill)
	a.ports.Outputs = match(a.schema.Outputs, outputs, func(_ *Port, q *queue.Queue) { q.Discard() })
	return nil
}

func autofill(port *Port, q *queue.Queue) {
	for _, chunk := range port.Autofill {
		value := queue.Segment{Type: cmp.Or(chunk.Type, port.Type), Data: bytes.Clone(chunk.Data)}
		if len(chunk.Attributes) > 0 || !chunk.Time.IsZero() {
			value.Meta = &queue.Meta{Time: chunk.Time, Attributes: maps.Clone(chunk.Attributes)}
		}
		_ = q.Push(value) // the queue is new, and Validate has counted the values
	}
	q.Finish(queue.Final, nil)
}
