package engine

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

func (f *frame) call(state *stepState, op *plan.Call) error {
	headers, err := f.headersFor(state.ctx, op)
	if err != nil {
		return err
	}
	var options []mesh.CallOption
	if op.ID != nil {
		id, err := f.eval(state.ctx, op.ID, plan.Env{})
		if err != nil {
			return err
		}
		options = append(options, mesh.WithID(value.Text(id)))
	}
	f.retire(op.Step.Reads)
	return within(state.ctx, op.Timeout, strconv.Quote(op.Action.Text), func(ctx context.Context) error {
		if op.Flow != nil && !op.Remote {
			callee := &invocation{run: f.run, flow: op.Flow, headers: headers, depth: f.depth + 1}
			return callee.invoke(ctx, callPorts{f, op})
		}
		for name, text := range headers {
			if op.Remote && holdsLentID([]byte(text)) {
				return fatal{errLending(op)}
			}
			// What the mesh hands down by itself is left to it.
			if inherited, ok := f.run.headers[name]; !ok || inherited != text || !isInherited(name) {
				options = append(options, mesh.WithHeader(name, text))
			}
		}
		return f.callAction(ctx, state, op, f.run.action.Nested(state.schema, options...))
	})
}

func isInherited(header string) bool { return strings.HasPrefix(header, plan.InheritedPrefix) }

func (f *frame) headersFor(ctx context.Context, op *plan.Call) (map[string]string, error) {
	headers := map[string]string{}
	for name, text := range f.headers {
		if isInherited(name) || slices.ContainsFunc(op.Forward, func(glob string) bool { return builtin.Glob(glob, name) }) {
			headers[name] = text
		}
	}
	for _, header := range op.Headers {
		v, err := f.eval(ctx, header.Value, plan.Env{})
		if err != nil {
			return nil, err
		}
		headers[header.Name] = value.Text(v)
	}
	return headers, nil
}

func (f *frame) callAction(ctx context.Context, state *stepState, op *plan.Call, action *mesh.Action) error {
	executor, err := f.run.executorFor(op)
	if err != nil {
		return err
	}
	var feeders sync.WaitGroup
	defer feeders.Wait()
	feeding, stopFeeding := context.WithCancel(ctx)
	defer stopFeeding()
	for _, port := range state.schema.Inputs {
		if node, c := action.Input(port.Name), f.portOf(op, port.Name, plan.CallInput); c == nil {
			_ = node.Finalize(ctx) // fails only if the call will
		} else {
			feeders.Go(func() { f.feed(feeding, op, c, port, node) })
		}
	}
	for _, port := range state.schema.Outputs {
		if node, c := action.Output(port.Name), f.portOf(op, port.Name, plan.CallOutput); c == nil {
			node.Discard()
		} else {
			c.receiving = true
			f.background(func() { f.receive(c, asDeclared(op.Flow, port.Name, nodeStream(node))) })
		}
	}
	if err = action.Call(ctx, executor); err == nil {
		err = action.Wait(context.WithoutCancel(ctx))
	}
	if mesh.NotStarted(err) && errors.Is(err, errNoHandler(op.Action.Text)) {
		return fatal{err}
	}
	return err
}

// feed carries an input to a call. If that fails, the aborted input fails the call.
func (f *frame) feed(ctx context.Context, op *plan.Call, input *channel, port mesh.Port, node *mesh.Node) {
	_ = send(ctx, input.open(input.plan.Reads[0]), port, node, func(chunk mesh.Chunk) error {
		if op.Remote && f.run.sharesNodes() && holdsLentID(chunk.Data) {
			f.fail(errLending(op))
			return errLending(op)
		}
		return node.Put(ctx, chunk)
	})
}

// hangUp drops what is still written to a call that has ended, and ends the
// outputs that it never got to.
func (f *frame) hangUp(op *plan.Call, state *stepState) {
	state.cancel()
	for _, port := range op.Ports {
		if c := f.channel(port); port.Kind == plan.CallInput {
			c.retire(port.Reads[0])
		} else if !c.receiving && f.ctx.Err() == nil {
			c.end(nil)
		}
	}
}
