package queue

import "github.com/actionmesh/actionmesh/internal/limit"

// Ports are the queues of one call.
type Ports struct {
	// Inputs and Outputs follow the order of the action's schema.
	Inputs, Outputs []*Queue
	// Log is where the handler's log goes, or nil for the process logger.
	Log *Log
}

// InUse appends to inputs and outputs the ports that a handler must have for
// this call: all but optional inputs that ended empty and discarded outputs.
func (p *Ports) InUse(inputs, outputs []*Queue) (_, _ []*Queue) {
	for _, input := range p.Inputs {
		state := input.State()
		if input.Port().Required || state.Written > 0 || state.End == Open || state.End == Aborted {
			inputs = append(inputs, input)
		}
	}
	for _, output := range p.Outputs {
		if !output.State().Discarding {
			outputs = append(outputs, output)
		}
	}
	return inputs, outputs
}

// Names appends the names of ports to names.
func Names(names []string, ports []*Queue) []string {
	for _, port := range ports {
		names = append(names, port.Port().Name)
	}
	return names
}

// Retain keeps the inputs for another attempt.
func (p *Ports) Retain() {
	for _, input := range p.Inputs {
		input.Retain(limit.Replay)
	}
}

// Restart prepares the ports for another attempt, and reports whether it could:
// every input must be replayable, and no output may have reached a reader.
func (p *Ports) Restart() bool {
	for _, output := range p.Outputs {
		if output.State().Seen {
			return false
		}
	}
	for _, input := range p.Inputs {
		if input.State().End == Aborted || !input.Rewind() {
			return false
		}
	}
	for _, output := range p.Outputs {
		if !output.Unwrite() {
			return false
		}
	}
	return true
}
