// Package backstage is what package mesh shares with the worker, the
// dispatcher and discovery without promising it to users. It cannot name
// mesh's types, so mesh fills in the accessors when it is initialised.
package backstage

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// A Call is the hidden part of a mesh.Action.
type Call struct {
	// Ancestors are the ids of the calls above this one, the root first.
	Ancestors []string
	// Headers has lower-case names. It is replaced, never changed in place.
	Headers map[string]string
	// Log is where the handler's log goes, or nil for the process logger.
	Log *Log
	// Inputs and Outputs follow the order of the action's schema.
	Inputs, Outputs []*queue.Queue
	// WaitForWorker keeps the call waiting when nobody serves its action.
	WaitForWorker bool
	// Inline, if set, runs the handler on the caller's goroutine, even past its
	// grace. It cancels the context of the call.
	Inline context.CancelFunc
	// Late names the input that takes values after the call has been submitted as
	// a durable one. It must be empty until then.
	Late string
	// Verified says that a verifier has checked the scopes of the action.
	Verified bool
	// Serving marks the handler's view of a call.
	Serving bool
	// Once says that a serving side has had the call, and that its action is not
	// idempotent there.
	Once bool
	// Abandoned is set if a handler has outlasted its grace, and gives its result.
	Abandoned <-chan error
}

// A Catalog is the hidden part of a mesh.Registry.
type Catalog struct {
	// Service marks the registry of the discovery service. It may hold reserved
	// names, and its worker serves them for the whole mesh and is not announced.
	Service bool
	// Changed returns a channel that is closed by the registry's next change.
	Changed func() <-chan struct{}
	// Runnable reports whether the registry has a handler for an action.
	Runnable func(name string) bool
	// Accepts is Schema.Accepts for an action's whole schema, autofills included.
	Accepts func(name string, inputs, outputs []string) error
}

var (
	// CallOf takes a *mesh.Action.
	CallOf func(action any) *Call
	// CatalogOf takes a *mesh.Registry.
	CatalogOf func(registry any) *Catalog
	// NewAction returns a *mesh.Action for a valid *mesh.Schema. nested is a
	// mesh.Executor or nil.
	NewAction func(schema any, id string, nested any) any
	// ContextError returns the status of work ended by ctx, which must be done.
	ContextError func(ctx context.Context) error
	// Portable returns err as it would arrive from another process.
	Portable func(err error) error
	// InputCheck returns the check that a worker makes of each value of an input,
	// a *mesh.Port, or nil if there is none.
	InputCheck func(action string, port any) (func(mediaType string, data []byte) error, error)
)

// InUse appends to inputs and outputs the ports that a handler must have for
// this call: all but optional inputs that ended empty and discarded outputs.
func (c *Call) InUse(inputs, outputs []*queue.Queue) (_, _ []*queue.Queue) {
	for _, input := range c.Inputs {
		state := input.State()
		if input.Port().Required || state.Written > 0 || state.End == queue.Open || state.End == queue.Aborted {
			inputs = append(inputs, input)
		}
	}
	for _, output := range c.Outputs {
		if !output.State().Discarding {
			outputs = append(outputs, output)
		}
	}
	return inputs, outputs
}

// Names appends the names of ports to names.
func Names(names []string, ports []*queue.Queue) []string {
	for _, port := range ports {
		names = append(names, port.Port().Name)
	}
	return names
}

// Retain keeps the inputs for another attempt.
func (c *Call) Retain() {
	for _, input := range c.Inputs {
		input.Retain(limit.Replay)
	}
}

// Restart prepares the ports for another attempt, and reports whether it could:
// every input must be replayable, and no output may have reached a reader.
func (c *Call) Restart() bool {
	for _, output := range c.Outputs {
		if output.State().Seen {
			return false
		}
	}
	for _, input := range c.Inputs {
		if input.State().End == queue.Aborted || !input.Rewind() {
			return false
		}
	}
	for _, output := range c.Outputs {
		if !output.Unwrite() {
			return false
		}
	}
	return true
}
