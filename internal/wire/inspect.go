package wire

import (
	"errors"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/queue"
)

// An Inspection asks for calls, and with Calls answers. It is a map on the wire.
type Inspection struct {
	Version int `msgpack:"version"`
	// ID selects one call and its children. If it is empty, all are selected.
	ID    string     `msgpack:"id,omitempty"`
	Calls []CallView `msgpack:"calls,omitempty"`
	// Omitted counts the selected calls that did not fit.
	Omitted int `msgpack:"omitted,omitempty"`

	size int
}

// A CallView is one side of a call: its worker's if Serving, else its caller's.
type CallView struct {
	ID      string `msgpack:"id"`
	Action  string `msgpack:"action"`
	Parent  string `msgpack:"parent,omitempty"`
	Peer    string `msgpack:"peer"`
	Serving bool   `msgpack:"serving,omitempty"`
	Durable bool   `msgpack:"durable,omitempty"`
	// How long the call waited for a worker, and has had one, in microseconds.
	Waited int64      `msgpack:"waited"`
	Ran    int64      `msgpack:"ran"`
	Ports  []PortView `msgpack:"ports,omitempty"`
	// Priority is 0 if the call gives none. Version is the one that it is pinned or routed to.
	Priority int    `msgpack:"priority,omitempty"`
	Tenant   string `msgpack:"tenant,omitempty"`
	Version  string `msgpack:"version,omitempty"`
}

// A PortView is a port as a worker sees it.
type PortView struct {
	Name   string `msgpack:"name"`
	Output bool   `msgpack:"output,omitempty"`
	Values int64  `msgpack:"values"`
	Bytes  int64  `msgpack:"bytes"`
	Ended  bool   `msgpack:"ended,omitempty"`
	// WaitsFor is "caller" or "handler" if the other one is held up.
	WaitsFor string `msgpack:"waits_for,omitempty"`
}

// Add adds a call if it is selected and fits. inputs and outputs may be nil.
func (i *Inspection) Add(call CallView, ancestors []string, inputs, outputs []*queue.Queue) {
	const callRoom, portRoom = 128, 72
	if len(ancestors) > 0 {
		call.Parent = ancestors[len(ancestors)-1]
	}
	if i.ID != "" && i.ID != call.ID && i.ID != call.Parent {
		return
	}
	size := callRoom + len(call.ID) + len(call.Action) + len(call.Parent) + len(call.Peer) + len(call.Tenant) + len(call.Version)
	if i.ID == call.ID {
		for side, ports := range [][]*queue.Queue{inputs, outputs} {
			for _, port := range ports[:min(len(ports), 100)] {
				call.Ports = append(call.Ports, viewOf(port, side == 1))
				size += portRoom + len(port.Port().Name)
			}
		}
		// It goes first, so that children never crowd it out.
		i.Calls = append([]CallView{call}, i.Calls...)
	} else if i.size+size < announcementLimit/8 || i.ID == "" && i.size+size < announcementLimit {
		i.Calls = append(i.Calls, call)
	} else {
		i.Omitted++
		return
	}
	i.size += size
}

func viewOf(port *queue.Queue, output bool) PortView {
	view := PortView{Name: port.Port().Name, Output: output}
	var readerWaits, full bool
	view.Values, view.Bytes, view.Ended, readerWaits, full = port.Activity()
	switch {
	case view.Ended:
	case output && full, !output && readerWaits:
		view.WaitsFor = "caller"
	case output || full:
		view.WaitsFor = "handler"
	}
	return view
}

// Encode returns the message for i.
func (i Inspection) Encode() []byte {
	i.Version = Version
	data, _ := msgpack.Marshal(&i) // all of its types can be encoded
	return data
}

// Read replaces i with the inspection in message.
func (i *Inspection) Read(message []byte) error {
	*i = Inspection{}
	err := readMap(message, i)
	if err == nil && i.Version != Version {
		return errors.New("not an inspection of this protocol version")
	}
	return err
}
