package a11

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/callback"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

// flowTarget returns the form of flow_run whose flow can call the client, if the caller
// may use it. It takes the ports of A11's flow_run, and those of the mesh's.
func (s *session) flowTarget(ctx context.Context, caller *door.Caller, request *a11wire.Action) (_ target, ok bool) {
	if request.Name != "flow_run" || len(request.Outputs) != 1 {
		return target{}, false
	}
	entry, err := caller.Lookup(ctx, callback.FlowAction)
	if err != nil {
		return target{}, false
	}
	if request.Outputs[0].Name == "outputs" {
		request.Outputs[0].Name = "result"
	}
	without := func(ports []mesh.Port, name string) []mesh.Port {
		return slices.DeleteFunc(slices.Clone(ports), func(port mesh.Port) bool { return port.Name == name })
	}
	return target{
		schema: entry.Schema, inputs: without(entry.Schema.Inputs, callback.Replies), outputs: without(entry.Schema.Outputs, callback.Requests), caller: caller,
		start: func(ctx context.Context, a *mesh.Action) error {
			err := caller.Start(ctx, a)
			if err == nil {
				s.running.Go(func() { callback.Serve(ctx, a, s.callClient) })
			}
			return err
		},
	}, true
}

// callClient is the handler that has the client run a. The outputs of a are inputs to the
// session, and the other way round.
func (s *session) callClient(ctx context.Context, a *mesh.Action) error {
	c := &call{id: rand.Text(), action: a, outbox: s.outbox, status: make(chan error, 1)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	request := &a11wire.Action{ID: c.id, Name: a.Name(), Headers: map[string]string{}}
	for name, value := range a.Headers() {
		request.Headers[a11wire.ToName(name)] = value
	}
	c.outputRoutes, request.Inputs = ownRoutes(c.id, a.Schema().Inputs)
	c.inputRoutes, request.Outputs = ownRoutes(c.id, a.Schema().Outputs)
	var senders, feeders sync.WaitGroup
	defer senders.Wait()
	defer feeders.Wait()
	defer c.cancel(nil)
	if err := s.inLoop(func() error { return s.expect(c) }); err != nil {
		return err
	}
	defer func() { _ = s.inLoop(func() error { s.inbox.release(c); return nil }) }() // a loop that has ended holds nothing

	s.outbox.sendAction(request)
	for _, r := range c.outputRoutes {
		senders.Go(func() { c.sendInput(r) })
	}
	for _, in := range c.inputs {
		feeders.Go(func() { in.feed(c.ctx, a.Output(in.port.Name)) })
	}
	select {
	case status := <-c.status:
		defer time.AfterFunc(min(limit.A11Stall, s.core.Limits.Idle), func() { _ = s.inLoop(c.cutOutputs) }).Stop()
		feeders.Wait()
		return cmp.Or(context.Cause(c.ctx), status)
	case <-c.ctx.Done():
		s.outbox.sendAction(&a11wire.Action{ID: rand.Text(), Name: cancelAction, Headers: map[string]string{targetHeader: c.id}})
		return context.Cause(c.ctx)
	}
}

// cutOutputs fails the outputs that are still open long after the client's status. A11's
// Python runtime can drop what a handler has written just before it returned.
func (c *call) cutOutputs() error {
	for _, in := range c.inputs {
		in.abort(mesh.Errorf(mesh.DataLoss, "the A11 client has finished %q without ending its output %q; in Python, end it with finalize(wait=True)", c.action.Name(), in.port.Name))
	}
	return nil
}

func ownRoutes(id string, ports []mesh.Port) (routes []route, listed []a11wire.Port) {
	for _, port := range ports {
		if !port.Autofilled {
			node := nodeOf(id, port.Name)
			routes = append(routes, route{port: port, node: node})
			listed = append(listed, a11wire.Port{Name: port.Name, Node: node})
		}
	}
	return routes, listed
}

// inLoop has the session's loop run task.
func (s *session) inLoop(task func() error) error {
	result := make(chan error, 1)
	select {
	case s.tasks <- func() { result <- task() }:
		return <-result
	case <-s.over:
		return errClientGone
	}
}

// expect makes ready for the answer to a call of the client.
func (s *session) expect(c *call) error {
	switch {
	case s.halfClosed:
		return errHalfClosed
	case len(s.inbox.awaited) >= limit.A11Calls:
		return mesh.Errorf(mesh.ResourceExhausted, "the A11 client is serving %d calls, which is the limit", limit.A11Calls)
	case slices.ContainsFunc(slices.Concat(c.inputRoutes, c.outputRoutes), func(r route) bool { return !a11wire.ValidName(r.node) }) || !a11wire.ValidName(c.action.Name()):
		return mesh.Errorf(mesh.InvalidArgument, "the action %q or one of its ports has no name in A11", c.action.Name())
	}
	s.inbox.await(c)
	return nil
}

// sendInput relays an input to the client, until it or the call ends.
func (c *call) sendInput(r route) {
	w, values := &writer{call: c, node: r.node}, c.action.Input(r.port.Name)
	chunk, err := values.Next(c.ctx)
	for ; err == nil; chunk, err = values.Next(c.ctx) {
		if err := w.put(chunk, false); err != nil {
			c.cancel(err)
		}
	}
	if err == io.EOF {
		w.end(queue.Final, nil)
	} else if c.ctx.Err() == nil {
		w.end(queue.Aborted, err)
	}
}
