// Package callback lets a handler call actions of its own caller. Those calls travel as
// frames on two streaming ports of the handler's call: the handler has an [Executor], and
// its caller runs [Serve].
package callback

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

// The action that runs a flow which can call back, and the ports that carry its frames.
const (
	FlowAction = "flow_run_duplex"
	Requests   = "requests"
	Replies    = "replies"
)

// A frame starts a call, carries a value of one of its ports, or ends a port. One that
// ends no port ends the call: it is its status or, as a request, its cancellation.
type frame struct {
	Call    int               `json:"call"`
	Start   *mesh.Description `json:"start,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Port    string            `json:"port,omitempty"`
	Value   *mesh.Chunk       `json:"value,omitempty"`
	Code    mesh.Code         `json:"code,omitempty"`
	Message string            `json:"message,omitempty"`
}

func endFrame(call int, port string, err error) frame {
	f := frame{Call: call, Port: port}
	if err != nil {
		f.Code, f.Message = mesh.CodeOf(err), mesh.ErrorOf(err).Message
	}
	return f
}

func (f frame) err() error {
	if f.Code == mesh.OK {
		return nil
	}
	return mesh.Errorf(f.Code, "%s", f.Message)
}

// deliver gives a frame to the port that it names, and drops it if there is none.
func (f frame) deliver(ctx context.Context, ports []mesh.Port, nodeOf func(string) *mesh.Node) {
	if !slices.ContainsFunc(ports, func(p mesh.Port) bool { return p.Name == f.Port }) {
		return
	}
	node, err := nodeOf(f.Port), f.err()
	if f.Value != nil {
		err = node.Put(ctx, *f.Value)
	} else if err == nil {
		err = node.Finalize(ctx)
	}
	if err != nil {
		node.Abort(err)
	}
}

// A link is one end of the two ports, with the calls that are open on them.
type link[Call any] struct {
	out   *mesh.Node
	mu    sync.Mutex
	calls map[int]*Call
}

func (l *link[Call]) add(id int, call *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[id] = call
}

func (l *link[Call]) remove(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.calls, id)
}

func (l *link[Call]) find(id int) *Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[id]
}

func (l *link[Call]) send(ctx context.Context, f frame) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return l.out.Put(ctx, mesh.Chunk{Type: mesh.TypeJSON, Data: data})
}

// sendPort sends the values of a port, and how it has ended.
func (l *link[Call]) sendPort(ctx context.Context, call int, port *mesh.Node) {
	var end error
	for chunk, err := range port.All(ctx) {
		if end = err; end == nil {
			end = l.send(ctx, frame{Call: call, Port: port.Name(), Value: &chunk})
		}
		if end != nil {
			port.Discard()
			break
		}
	}
	if ctx.Err() == nil {
		_ = l.send(ctx, endFrame(call, port.Name(), end)) // it fails only if the link has
	}
}

// receive gives take each frame of a port, and returns how that has ended.
func receive(ctx context.Context, port *mesh.Node, take func(frame)) error {
	for chunk, err := range port.All(ctx) {
		var f frame
		if err == nil {
			err = chunk.Decode(&f)
		}
		if err != nil {
			return err
		}
		take(f)
	}
	return nil
}
