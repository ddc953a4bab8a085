package a11

import (
	"cmp"
	"context"
	"io"
	"math"
	"sync"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

// maxValue leaves room in a message for what goes with one value.
const maxValue = a11wire.MaxMessage - 8<<10

// A call is one action that a client has asked for, or is asked for.
type call struct {
	id                        string
	action                    *mesh.Action
	begin                     func(context.Context, *mesh.Action) error
	inputRoutes, outputRoutes []route
	inputs                    []*input
	outbox                    *outbox
	// status gets the client's answer, if it is the client that serves the call.
	status chan error

	ctx context.Context
	// cancel fails the call with a status of the door's own.
	cancel  context.CancelCauseFunc
	release func()
}

// run serves the call. It calls finished just before it sends the status, from
// when on the client may use the call's place for another.
func (c *call) run(finished func()) {
	var feeders, relays sync.WaitGroup
	defer feeders.Wait()
	defer c.cancel(nil)
	log := c.action.Logs()
	if err := c.begin(c.ctx, c.action); err != nil {
		c.cancel(err)
		c.action.Cancel()
	}
	for _, in := range c.inputs {
		if !in.port.Autofilled {
			feeders.Go(func() { in.feed(c.ctx, c.action.Input(in.port.Name)) })
		}
	}
	// The action ends its ports, so reading them needs no context.
	if err := c.action.WaitDispatch(context.Background()); mesh.NotStarted(err) {
		status := c.outcome(err) // once it has finished, a session that closes cancels c.ctx
		finished()
		c.outbox.send(refusal(c.id, c.outputNodes(), status)...)
		return
	}
	c.outbox.send(a11wire.StatusFragment(nodeOf(c.id, dispatchPort), nil))
	for _, r := range c.outputRoutes {
		relays.Go(func() { c.relayOutput(r, (*queue.Queue)(c.action.Output(r.port.Name))) })
	}
	if _, wanted := c.action.Header(streamScopeHeader); wanted {
		(&writer{call: c, node: nodeOf(c.id, streamsPort)}).end(queue.Closed, nil)
	}
	logged := c.relayLog(log)
	relays.Wait()
	status := c.outcome(c.action.Wait(context.Background()))
	logged.end(queue.Closed, status)
	finished()
	c.outbox.send(a11wire.StatusFragment(nodeOf(c.id, statusPort), status))
}

// outcome returns the door's reason for ending the call, or else the action's status.
func (c *call) outcome(status error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return status
}

func (c *call) outputNodes() []string {
	nodes := []string{nodeOf(c.id, logPort)}
	for _, r := range c.outputRoutes {
		nodes = append(nodes, r.node)
	}
	return nodes
}

func (c *call) relayOutput(r route, port *queue.Queue) {
	w, values := &writer{call: c, node: r.node}, (*mesh.Node)(port)
	chunk, err := values.Next(context.Background())
	for err == nil {
		var (
			next  mesh.Chunk
			after error
		)
		if r.port.Unary { // its value goes as the final one, if it is that
			next, after = values.Next(context.Background())
		}
		if err = w.put(chunk, after == io.EOF && port.State().End == queue.Final); err != nil {
			c.cancel(mesh.Errorf(mesh.CodeOf(err), "output %q: %s", r.port.Name, mesh.ErrorOf(err).Message))
			values.Discard()
		} else if r.port.Unary {
			chunk, err = next, after
		} else {
			chunk, err = values.Next(context.Background())
		}
	}
	if err == io.EOF {
		w.end(port.State().End, nil)
	} else {
		w.end(queue.Aborted, c.outcome(err))
	}
}

// relayLog sends the records of the log, and returns its node, which is still open.
func (c *call) relayLog(log *mesh.Node) *writer {
	w := &writer{call: c, node: nodeOf(c.id, logPort)}
	for record, err := range log.All(context.Background()) {
		if err == nil {
			_ = w.put(record, false) // a record that cannot be sent is dropped, as from a full log
		}
	}
	return w
}

// A writer numbers the fragments of one node.
type writer struct {
	call  *call
	node  string
	count uint32
	final bool
}

// put refuses a value for which the client would abort its whole connection, or
// that it would take for the end of the stream.
func (w *writer) put(value mesh.Chunk, final bool) error {
	f := a11wire.Fragment{Node: w.node, Seq: new(w.count), Continued: !final}
	f.Chunk = a11wire.Chunk{Type: cmp.Or(value.Type, mesh.TypeBytes), Data: value.Data, Time: value.Time}
	for name, text := range value.Attributes {
		if f.Chunk.Attributes == nil {
			f.Chunk.Attributes = make(map[string]string, len(value.Attributes))
		}
		f.Chunk.Attributes[a11wire.ToName(name)] = text
	}
	switch kind := f.Chunk.Kind(); {
	case kind == a11wire.Status || kind == a11wire.Marker:
		return mesh.Errorf(mesh.FailedPrecondition, "A11 cannot carry a value of the type %s", a11wire.TypeStatus)
	case f.Chunk.Size() > maxValue:
		return mesh.Errorf(mesh.ResourceExhausted, "a value of %d bytes does not fit in A11's limit of %d for one message; send it as a stream", len(value.Data), a11wire.MaxMessage)
	case w.count == math.MaxUint32:
		return mesh.Errorf(mesh.ResourceExhausted, "A11 cannot number more than %d values", w.count)
	}
	if err := w.call.outbox.sendValue(w.call.ctx, f); err != nil {
		return err
	}
	w.count, w.final = w.count+1, final
	return nil
}

func (w *writer) end(end queue.End, status error) {
	switch {
	case status != nil:
		w.call.outbox.send(a11wire.StatusFragment(w.node, unmistakable(status)))
	case !w.final && (end == queue.Final || w.count == 0): // a marker alone is lost on a node that the client has not opened
		w.call.outbox.send(a11wire.NullFinal(w.node, w.count), a11wire.CloseMarker(w.node))
	default:
		w.call.outbox.send(a11wire.CloseMarker(w.node))
	}
}
