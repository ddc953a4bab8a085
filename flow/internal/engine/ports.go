package engine

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

// actionPorts are those of the action that a flow is the handler of.
type actionPorts struct {
	ctx context.Context
	run *run
}

func (p *actionPorts) input(name string) stage.Stream { return nodeStream(p.run.action.Input(name)) }

func (p *actionPorts) output(name string, from stage.Stream) error {
	node := p.run.action.Output(name)
	// The type of an out port describes it, and the language does not enforce it.
	(*queue.Queue)(node).SetRules(nil)
	port, _ := plan.FindPort(p.run.action.Schema(), name, plan.CallOutput)
	return send(p.ctx, from, port, node, func(chunk mesh.Chunk) error {
		p.run.delivering.Add(1)
		defer p.run.delivering.Add(-1)
		return node.Put(p.ctx, chunk)
	})
}

// nodeStream gives the chunks of a node without looking into them.
func nodeStream(node *mesh.Node) stage.Stream {
	return stage.Stream{Close: node.Discard, Next: func(ctx context.Context) (value.Value, error) {
		chunk, err := node.Next(ctx)
		if err != nil {
			return nil, err
		}
		return (*value.Encoded)(&chunk), nil
	}}
}

// asDeclared has the values of from read as the type of a port of flow, if
// something looks into them. flow is nil for an action outside the file.
func asDeclared(flow *plan.Flow, port string, from stage.Stream) stage.Stream {
	if flow == nil || flow.Readings[port] == nil {
		return from
	}
	read := flow.Readings[port]
	return stage.Stream{Close: from.Close, Next: func(ctx context.Context) (value.Value, error) {
		v, err := from.Next(ctx)
		if err != nil {
			return nil, err
		}
		return value.Declare(v, read), nil
	}}
}

// send passes the values of from to put, and ends node as from ends. It returns
// only a failure to write.
func send(ctx context.Context, from stage.Stream, port mesh.Port, node *mesh.Node, put func(mesh.Chunk) error) (failure error) {
	if port.Unary {
		from = asOne(from, port.Type)
	}
	end := from.Drain(ctx, func(v value.Value) error {
		var chunk mesh.Chunk
		if chunk, failure = value.Encode(v, port.Type); failure == nil {
			failure = put(chunk)
		}
		return failure
	})
	if end == nil {
		return node.Finalize(ctx)
	}
	if ctx.Err() == nil {
		node.Abort(end)
	}
	return failure
}

// asOne makes one value of from, for a unary port. A flow may write several to
// one, and the mesh carries only one.
func asOne(from stage.Stream, mediaType string) stage.Stream {
	var end error
	return stage.Stream{Close: from.Close, Next: func(ctx context.Context) (value.Value, error) {
		var all []value.Value
		for size := 0; end == nil; {
			var v value.Value
			if v, end = from.Next(ctx); end == nil {
				all, size = append(all, v), size+value.Size(v)
				if err := value.Fits(size); err != nil {
					return nil, err
				}
			}
		}
		if len(all) == 1 {
			return all[0], nil
		} else if len(all) == 0 || end != io.EOF {
			return nil, end
		}
		return unite(all, mediaType)
	}}
}

// unite joins the pieces for a port of text or bytes, and lists other values.
func unite(all []value.Value, mediaType string) (_ value.Value, err error) {
	var joined bytes.Buffer
	for i := 0; err == nil && i < len(all); i++ {
		all[i], err = value.Decode(all[i])
		if value.IsRaw(mediaType) {
			joined.WriteString(value.Text(all[i]))
		}
	}
	if value.IsRaw(mediaType) {
		return value.Bytes(joined.String()), err
	}
	list, tooLarge := value.Bounded(value.NewList(all...))
	return list, cmp.Or(err, tooLarge)
}

// callPorts are those of a call, in frame, of a flow of the same file. Values
// pass through them as they are.
type callPorts struct {
	frame *frame
	call  *plan.Call
}

func (p callPorts) input(name string) stage.Stream {
	if c := p.frame.portOf(p.call, name, plan.CallInput); c != nil {
		return c.open(c.plan.Reads[0])
	}
	return stage.Failed(io.EOF)
}

func (p callPorts) output(name string, from stage.Stream) error {
	if c := p.frame.portOf(p.call, name, plan.CallOutput); c != nil {
		p.frame.receive(c, asDeclared(p.call.Flow, name, from))
	}
	from.Close()
	return nil
}

// portOf returns nil for a port that the flow does not mention.
func (f *frame) portOf(call *plan.Call, name string, kind plan.Kind) *channel {
	for _, port := range call.Ports {
		if port.Name == name && port.Kind == kind {
			return f.channel(port)
		}
	}
	return nil
}

// receive fills an output of a call. That of a "try" call ends cleanly whatever
// becomes of the call, but not if values had to be dropped here.
func (f *frame) receive(output *channel, from stage.Stream) {
	var dropped error
	end := from.Drain(f.ctx, func(v value.Value) error {
		dropped = output.put(f.ctx, v)
		return dropped
	})
	f.fail(dropped)
	if output.plan.Call.Step.Try && f.ctx.Err() == nil {
		end = nil
	}
	output.end(end)
}
