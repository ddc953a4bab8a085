package mesh

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A typedCall moves the fields of a typed input and output through the ports
// of one action, on the calling side.
type typedCall struct {
	ctx    context.Context
	action *Action
	layout *layout
	in     reflect.Value

	// drainCtx outlasts ctx, so that what a handler writes in its grace period
	// is still delivered.
	drainCtx   context.Context
	stopDrains context.CancelFunc

	mu      sync.Mutex
	drains  int
	drained chan struct{} // closed when drains reaches 0, if somebody waits
	// The first error of each kind.
	sourceErr, sinkErr, portErr error
}

// run makes the whole call and stores its unary outputs in out.
func (c *typedCall) run(ex Executor, out reflect.Value) (err error) {
	a := c.action
	if a.settings.clearOutputs {
		a.settings.clearOutputs = false
	}
	err = errGoexit
	defer func() {
		for i := range c.layout.in {
			if f := &c.layout.in[i]; f.role == streamIn || f.role == streamOut {
				f.streamOf(c.in).release(err)
			}
		}
	}()
	if a.settings.err == nil {
		c.connectStreams()
	}
	err = a.execute(c.ctx, ex)
	c.mu.Lock()
	sourceErr := c.sourceErr
	c.mu.Unlock()
	a.closePorts(err)
	c.awaitDrains()
	readErr := c.layout.readOutputs(a, out)
	return c.outcome(err, sourceErr, readErr)
}

// outcome picks the error that is nearest to the cause.
func (c *typedCall) outcome(status, sourceErr, readErr error) error {
	own := c.sinkErr
	if own == nil && c.ctx.Err() != nil {
		if status != nil {
			return status
		}
		return contextError(c.ctx)
	}
	if own = cmp.Or(own, sourceErr); own == nil {
		return cmp.Or(status, c.portErr, readErr)
	}
	err := ErrorOf(own)
	err.NotStarted = NotStarted(status)
	return err
}

func (c *typedCall) writeUnary() error {
	a := c.action
	for i := range c.layout.in {
		var err error
		switch f := &c.layout.in[i]; f.role {
		case unary:
			err = f.write((*Node)(a.ports.Inputs[f.port]), c.in, a.schema.Inputs[f.port].Autofilled)
		case header:
			err = f.writeHeader(a, c.in)
		}
		if err != nil {
			status := ErrorOf(err)
			status.NotStarted = true
			return status
		}
	}
	return nil
}

func (c *typedCall) connectStreams() {
	for i := range c.layout.in {
		switch f := &c.layout.in[i]; f.role {
		case streamIn:
			f.streamOf(c.in).connect(c, (*Node)(c.action.ports.Inputs[f.port]))
		case streamOut:
			f.streamOf(c.in).connect(c, (*Node)(c.action.ports.Outputs[f.port]))
		}
	}
}

// feed runs source, which fills an input, in the background.
func (c *typedCall) feed(port *Node, source func(context.Context) error) {
	go func() {
		var err error
		defer func() {
			if err != nil {
				c.inputFailed(port, err)
			}
		}()
		defer recovered("an input source", &err)
		err = source(c.ctx)
	}()
}

func (c *typedCall) inputFailed(port *Node, err error) {
	// An input that its reader has failed or stopped is no fault of the source.
	if state := port.queue().State(); state.End != queue.Aborted && c.ctx.Err() == nil {
		c.mu.Lock()
		c.sourceErr = cmp.Or(c.sourceErr, err)
		c.mu.Unlock()
		port.Abort(err)
	}
}

// drain empties an output in the background.
func (c *typedCall) drain(port *Node, move step) {
	c.mu.Lock()
	if c.drains++; c.drainCtx == nil {
		c.drainCtx, c.stopDrains = context.WithCancel(context.WithoutCancel(c.ctx))
	}
	c.mu.Unlock()
	go func() {
		read, write := error(nil), error(errGoexit)
		defer func() { c.drainEnded(port, read, write) }()
		read, write = move.untilEnd(c.drainCtx)
	}()
}

func (c *typedCall) drainEnded(port *Node, read, write error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.portErr = cmp.Or(c.portErr, read)
	if write != nil {
		if c.ctx.Err() == nil {
			c.sinkErr = write
			c.action.cancel(nil)
		}
		port.Discard()
	}
	if c.drains--; c.drains == 0 && c.drained != nil {
		close(c.drained)
	}
}

// awaitDrains waits until every output has been delivered. Once the call is
// cancelled, sinks get a moment for what is left.
func (c *typedCall) awaitDrains() {
	if c.drainCtx == nil {
		return
	}
	defer c.stopDrains()
	c.mu.Lock()
	c.drained = make(chan struct{})
	if c.drains == 0 {
		close(c.drained)
	}
	c.mu.Unlock()
	select {
	case <-c.drained:
	case <-c.ctx.Done():
		defer time.AfterFunc(limit.Grace/2, c.stopDrains).Stop()
		<-c.drained
	}
}
