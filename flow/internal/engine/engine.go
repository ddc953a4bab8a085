// Package engine runs plans. Every statement of a body is a goroutine, and every
// named stream a buffer that paces its writers by its readers.
package engine

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Guard returns an error for an action that an untrusted flow may not use.
type Guard func(context.Context, *mesh.Schema) error

// Handler returns the handler that runs flow. guard is nil for a trusted flow.
func Handler(flow *plan.Flow, guard Guard) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) error {
		r := &run{action: a, guard: guard, headers: a.Headers()}
		r.local, r.remote = executors(ctx, a)
		defer r.freeNodes()
		root := &invocation{run: r, flow: flow, headers: r.headers}
		return root.invoke(ctx, &actionPorts{ctx, r})
	}
}

// A run is one call of a flow as an action, with the flows that it runs. It is
// what the limits apply to.
type run struct {
	action        *mesh.Action
	headers       map[string]string
	guard         Guard
	local, remote func() (mesh.Executor, error)
	schemas       sync.Map // by *plan.Call

	retained, steps atomic.Int64
	// delivering counts the writes that the caller has yet to make room for.
	// While there is one, a stall is the caller's doing.
	delivering atomic.Int64

	mu    sync.Mutex
	nodes map[string]*buffer // lent and named ones, by id
}

// Hold implements stage.Budget.
func (r *run) Hold(size int) error {
	if r.retained.Add(int64(size)) > limits.Retained && size > 0 {
		return mesh.Errorf(mesh.ResourceExhausted, "the flow holds more values than the limit of %d MiB; "+
			"values are held by sort, collect and distinct, for a statement that starts later, and for a loop that reads an outer stream",
			limits.Retained>>20)
	}
	return nil
}

func (r *run) admit(steps int) error {
	if r.steps.Add(int64(steps)) > limits.Steps {
		r.dismiss(steps)
		return mesh.Errorf(mesh.ResourceExhausted, "the flow has more statements and streams alive at once than the limit of %d", limits.Steps)
	}
	return nil
}

func (r *run) dismiss(steps int) { r.steps.Add(int64(-steps)) }

// An invocation is one run of one flow.
type invocation struct {
	run     *run
	flow    *plan.Flow
	headers map[string]string
	depth   int
}

// ports are the far ends of a flow's ports.
type ports interface {
	input(name string) stage.Stream
	// output carries from to its end, and returns only a failure to do so.
	output(name string, from stage.Stream) error
}

func (in *invocation) invoke(ctx context.Context, far ports) error {
	if in.depth > limits.Recursion {
		return mesh.Errorf(mesh.ResourceExhausted, "the flow %q runs deeper than the limit of %d", in.flow.Name, limits.Recursion)
	}
	f, err := in.newFrame(ctx, nil, in.flow.Body)
	if err != nil {
		return err
	}
	defer f.free()
	f.giveHeaders()
	for _, port := range in.flow.Inputs {
		if from := asDeclared(in.flow, port.Name, far.input(port.Name)); len(port.Reads) == 0 && !port.Watched {
			from.Close()
		} else {
			f.background(func() { f.channel(port).end(f.channel(port).fill(f.ctx, from)) })
		}
	}
	var (
		deliveries sync.WaitGroup
		failures   = make([]error, len(in.flow.Outputs))
	)
	for i, port := range in.flow.Outputs {
		deliveries.Go(func() {
			failures[i] = far.output(port.Name, f.channel(port).open(port.Reads[0]))
			f.fail(failures[i])
		})
	}
	f.runSteps()
	err = f.stop()
	for _, port := range in.flow.Outputs {
		f.channel(port).end(err)
	}
	deliveries.Wait()
	return cmp.Or(err, cmp.Or(failures...))
}

func (f *frame) giveHeaders() {
	for _, header := range f.flow.Headers {
		if text, ok := f.headers[header.Name]; ok {
			f.give(header.Channel, text)
		} else if header.Default != nil {
			f.give(header.Channel, header.Default)
		} else {
			f.give(header.Channel)
		}
	}
}

// fill copies from into b, and returns how that ended.
func (b *buffer) fill(ctx context.Context, from stage.Stream) error {
	return from.Drain(ctx, func(v value.Value) error { return b.put(ctx, v) })
}
