package mesh

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// serve is the serving side of every call, local or on a worker.
func (e *entry) serve(ctx context.Context, caller *Action, registry *Registry) error {
	a, err := e.servingSide(caller, registry)
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		return unstarted(ctx)
	}
	// With nothing to wait for but the handler, a second goroutine is a waste.
	inline := caller.call.Inline != nil || ctx.Done() == nil && e.schema.Timeout == 0
	if timeout := e.schema.Timeout; timeout > 0 {
		ctx, a.cancel = context.WithTimeoutCause(ctx, timeout,
			&Error{Code: DeadlineExceeded, Message: `action "` + e.schema.Name + `" ran past its timeout of ` + timeout.String()})
	} else if a.cancel = caller.call.Inline; a.cancel == nil {
		ctx, a.cancel = context.WithCancel(ctx)
	}
	a.ctx = ctx
	caller.call.Once = caller.call.Once || !e.schema.Idempotent
	caller.Accept()
	if inline {
		return a.handle(nil)
	}
	result := make(chan error, 1)
	go a.handle(result) //nolint:errcheck // it comes through result
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	default:
	}
	grace := time.NewTimer(limit.Grace)
	defer grace.Stop()
	select {
	case err := <-result:
		return err
	case <-grace.C:
	}
	// Ending the ports keeps the abandoned handler out of any later attempt.
	err, caller.call.Abandoned = contextError(ctx), result
	for _, port := range slices.Concat(caller.call.Inputs, caller.call.Outputs) {
		port.Finish(queue.Aborted, err)
		port.Stop(err)
	}
	return err
}

// handle runs the chain of the serving side. The status is also sent to result,
// if that is not nil, even if the handler ends its goroutine.
func (a *Action) handle(result chan<- error) (err error) {
	ctx, watch := observe(&handlerContext{a.ctx, a}, a, trace.SpanKindServer)
	err = errGoexit
	defer func() {
		if err != nil {
			status := portable(err)
			a.mu.Lock()
			status.NotStarted = status.NotStarted && !a.entered
			a.mu.Unlock()
			err = status
		}
		watch.end(ctx, err)
		a.finish(err)
		if result != nil {
			result <- err
		}
	}()
	defer recovered("an interceptor", &err)
	if err := a.enforceSchema(); err != nil {
		return err
	}
	return a.entry.run(ctx, a)
}

// servingSide returns the handler's view of a call: the registered schema over
// the caller's ports.
func (e *entry) servingSide(caller *Action, registry *Registry) (*Action, error) {
	a := &Action{
		schema: e.schema, id: caller.id, settings: &defaultSettings, nested: caller.nested,
		registry: registry, entry: e, started: true, accepted: true,
	}
	a.call = backstage.Call{
		Ancestors: caller.call.Ancestors, Headers: caller.headers(), Log: caller.call.Log,
		Inputs: caller.call.Inputs, Outputs: caller.call.Outputs, Serving: true,
	}
	if !samePorts(caller.schema.Inputs, e.schema.Inputs) || !samePorts(caller.schema.Outputs, e.schema.Outputs) {
		if err := a.matchPorts(&caller.call); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// enforceSchema gives the ports their rules, and refuses a call that is known
// to lack a required input or header.
func (a *Action) enforceSchema() error {
	e := a.entry
	for i, input := range a.call.Inputs {
		if rules := e.inputRules[i]; rules.Missing != nil {
			if state := input.State(); state.Written == 0 && (state.End == queue.Closed || state.End == queue.Final) {
				return e.schema.missingInput(input.Port().Name)
			}
		}
		input.SetRules(e.inputRules[i])
	}
	for i, output := range a.call.Outputs {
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
func (a *Action) matchPorts(caller *backstage.Call) error {
	inputs, outputs := caller.InUse(nil, nil)
	if err := a.schema.Accepts(backstage.Names(nil, inputs), backstage.Names(nil, outputs)); err != nil {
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
	a.call.Inputs = match(a.schema.Inputs, inputs, autofill)
	a.call.Outputs = match(a.schema.Outputs, outputs, func(_ *Port, q *queue.Queue) { q.Discard() })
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
