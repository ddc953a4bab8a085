package a11

import (
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// An input is a node that the client writes. The session's loop fills it without
// waiting, and feed empties it as fast as the handler reads.
type input struct {
	// The loop's own. call is nil until that has come.
	order      a11wire.Node
	call       *call
	port       mesh.Port
	earlyBytes int
	// fault is the rule that the client has broken. sealed is the fault of any data.
	fault, sealed error

	gauge *gauge
	woken wait.Signal

	mu      sync.Mutex
	ready   []a11wire.Chunk
	end     a11wire.End
	status  error
	held    int
	dropped bool
}

func newInput(g *gauge) *input { return &input{gauge: g, woken: wait.NewSignal()} }

func (in *input) add(f *a11wire.Fragment) {
	if in.fault != nil {
		return
	}
	before := in.order.Ahead
	values, err := in.order.Add(f)
	if err == nil && f.Chunk.Kind() == a11wire.Value {
		err = in.sealed
	}
	if err != nil {
		in.fail(err)
		return
	}
	growth := in.order.Ahead - before
	for i := range values {
		growth += values[i].Size()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ready = append(in.ready, values...)
	in.count(growth)
	if end, status := in.order.End, in.order.Status; end != a11wire.Aborted {
		in.finish(end, nil)
	} else if status.Code == mesh.NotFound { // which A11 readers take for a clean end
		in.finish(a11wire.Closed, nil)
	} else {
		in.finish(end, status)
	}
}

// finish and count need the lock.
func (in *input) finish(end a11wire.End, status error) {
	if in.end == a11wire.Open {
		in.end, in.status = end, status
	}
	in.woken.Wake()
}

func (in *input) count(change int) {
	if !in.dropped {
		in.held += change
		in.gauge.change(change)
	}
}

func (in *input) size() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.held
}

// abandon ends an input to which nothing more can come. One that has begun is cut.
func (in *input) abandon() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.order.Touched() || in.fault != nil {
		in.finish(a11wire.Aborted, mesh.Errorf(mesh.Aborted, "the client closed its side before it ended the input %q", in.port.Name))
	} else {
		in.finish(a11wire.Closed, nil)
	}
}

// abort ends the input with status, after the values that it holds.
func (in *input) abort(status error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finish(a11wire.Aborted, status)
}

// seal ends the input as empty. Data on it, now or later, is the fault.
func (in *input) seal(fault error) {
	in.sealed = fault
	if in.size() > 0 {
		in.fail(fault)
	}
	in.abandon()
}

func (in *input) fail(fault error) {
	in.fault = fault
	if in.call != nil {
		in.call.cancel(fault)
	}
	in.drop()
}

// drop frees what the input holds. It leaves it open: its call is ending.
func (in *input) drop() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.count(-in.held)
	in.order, in.ready, in.dropped = a11wire.Node{}, nil, true
}

// take returns the next value, or else the end, which may be Open.
func (in *input) take() (_ *a11wire.Chunk, _ a11wire.End, status error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.dropped {
		return nil, a11wire.Open, nil
	} else if len(in.ready) == 0 {
		return nil, in.end, in.status
	}
	chunk := in.ready[0]
	in.ready[0], in.ready = a11wire.Chunk{}, in.ready[1:]
	in.count(-chunk.Size())
	return &chunk, a11wire.Open, nil
}

// feed copies the input to the call's port, until it ends or ctx does.
func (in *input) feed(ctx context.Context, port *mesh.Node) {
	for ctx.Err() == nil {
		var err error
		switch chunk, end, status := in.take(); {
		case chunk != nil:
			err = port.Put(ctx, mesh.Chunk{Type: chunk.Type, Data: chunk.Data, Attributes: chunk.Attributes, Time: chunk.Time})
		case end == a11wire.Final:
			_ = port.Finalize(ctx) // fails only with ctx
			return
		case end == a11wire.Closed:
			port.Close()
			return
		case end == a11wire.Aborted:
			err = status
		default:
			select {
			case <-in.woken:
			case <-ctx.Done():
			}
		}
		if err != nil && ctx.Err() == nil {
			port.Abort(err)
			return
		}
	}
}
