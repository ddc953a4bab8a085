package invoke

import (
	"cmp"
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

// A Sink takes what a call writes. Each port is delivered in order, but different
// ports at the same time, so that a port that waits does not hold up the others.
type Sink struct {
	// Value takes a value of an output.
	Value func(output string, chunk mesh.Chunk) error
	// End, if set, is told that an output has ended, and its error if it failed.
	End func(output string, err error) error
	// Log, if set, is the call's claimed log, and Record takes its records.
	Log    *mesh.Node
	Record func(mesh.Chunk) error
}

// Read gives sink every output of a, which has started, and waits for a to end.
// A slow sink slows the handler. A sink that fails cancels the call, and gets no
// more of that port.
//
// Read returns nil only if sink has had every output whole. Otherwise it returns
// the sink's error, since that caused the rest; or else the call's status; or else
// the error of an output that was aborted although the call succeeded.
//
// It takes no context: the ports end with the call, after what a cancelled
// handler writes in its grace period.
func Read(a *mesh.Action, sink Sink) error {
	outputs := a.Schema().Outputs
	sinkErrs, portErrs := make([]error, len(outputs)), make([]error, len(outputs))
	var readers sync.WaitGroup
	for i := range outputs {
		readers.Go(func() { sinkErrs[i], portErrs[i] = sink.readOutput(a, outputs[i].Name) })
	}
	var logErr error
	if sink.Log != nil {
		logErr, _ = drain(a, sink.Log, sink.Record) // a log never fails
	}
	readers.Wait()
	status := a.Wait(context.Background())
	return cmp.Or(cmp.Or(sinkErrs...), logErr, status, cmp.Or(portErrs...))
}

func (s Sink) readOutput(a *mesh.Action, name string) (sinkErr, portErr error) {
	sinkErr, portErr = drain(a, a.Output(name), func(chunk mesh.Chunk) error { return s.Value(name, chunk) })
	if sinkErr != nil || s.End == nil {
		return sinkErr, portErr
	}
	sinkErr = s.End(name, portErr)
	if sinkErr != nil {
		a.Cancel()
	}
	return sinkErr, portErr
}

// drain gives take the chunks of a port of a, until the port ends or take fails.
func drain(a *mesh.Action, port *mesh.Node, take func(mesh.Chunk) error) (sinkErr, portErr error) {
	for chunk, err := range port.All(context.Background()) {
		if err != nil {
			return nil, err
		}
		if err := take(chunk); err != nil {
			a.Cancel()
			port.Discard() // so that the handler does not spend its grace period waiting to write
			return err, nil
		}
	}
	return nil, nil
}
