package wire

import (
	"errors"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// An Inspection asks for calls, and with Calls answers. It is a map on the wire.
type Inspection struct {
	Version    int `msgpack:"version"`
	CallFilter `msgpack:",inline"`
	// Cancel also cancels the live call with the filter's ID, if the filter selects it.
	Cancel bool `msgpack:"cancel,omitempty"`

	Calls []CallView `msgpack:"calls,omitempty"`
	// Omitted counts the selected calls that did not fit, and Crowded names some of their actions.
	Omitted int      `msgpack:"omitted,omitempty"`
	Crowded []string `msgpack:"crowded,omitempty"`

	size int
}

// A CallFilter selects calls. A field that is empty selects all. Peers of revision 0 know only ID.
type CallFilter struct {
	// ID selects one call and its children.
	ID      string   `msgpack:"id,omitempty"`
	Actions []string `msgpack:"actions,omitempty"`
	// State is "waiting" or "running".
	State string `msgpack:"state,omitempty"`
	// Caller is one of the names that [Callers] gives.
	Caller string `msgpack:"caller,omitempty"`
	Owner  string `msgpack:"owner,omitempty"`
	// Live leaves out durable calls.
	Live bool `msgpack:"live,omitempty"`
}

// Callers returns the names by which the caller of a call is found: the peer, the owner,
// and the owner without the kind of its credential.
func Callers(peer, owner string) []string {
	_, subject, _ := strings.Cut(owner, ":")
	return []string{peer, owner, subject}
}

// Selects reports whether a call may be one that is asked for. A worker knows no owners.
func (f *CallFilter) Selects(call CallView) bool {
	running := call.Serving || call.Other != ""
	switch {
	case f.ID != "" && f.ID != call.ID && f.ID != call.Parent,
		len(f.Actions) > 0 && !slices.Contains(f.Actions, call.Action),
		f.State != "" && running != (f.State == "running"),
		f.Live && call.Durable:
		return false
	case call.Serving:
		return true
	}
	return (f.Owner == "" || f.Owner == call.Owner) && (f.Caller == "" || slices.Contains(Callers(call.Peer, call.Owner), f.Caller))
}

// Cancels reports whether the side of a call that has this id and owner is to cancel it.
func (i *Inspection) Cancels(id, owner string) bool {
	return i.Cancel && i.ID == id && (i.Owner == "" || i.Owner == owner)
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
	// Other is the peer on the call's other side, if it has one.
	Other string `msgpack:"other,omitempty"`
	// Owner is the client for which a gateway makes the call.
	Owner string `msgpack:"owner,omitempty"`
	// Unserved says that the call waits, and that no worker which could serve it has been heard.
	Unserved bool `msgpack:"unserved,omitempty"`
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
	const callRoom, portRoom, crowdedRoom = 160, 72, 12 << 10
	if len(ancestors) > 0 {
		call.Parent = ancestors[len(ancestors)-1]
	}
	if !i.Selects(call) {
		return
	}
	size := callRoom + len(call.ID) + len(call.Action) + len(call.Parent) + len(call.Peer) + len(call.Tenant) + len(call.Version) + len(call.Other) + len(call.Owner)
	if i.ID == call.ID {
		for side, ports := range [][]*queue.Queue{inputs, outputs} {
			for _, port := range ports[:min(len(ports), 100)] {
				call.Ports = append(call.Ports, viewOf(port, side == 1))
				size += portRoom + len(port.Port().Name)
			}
		}
		// It goes first, so that children never crowd it out.
		i.Calls = append([]CallView{call}, i.Calls...)
	} else if i.size+size < announcementLimit/8 || i.ID == "" && i.size+size < announcementLimit-crowdedRoom {
		i.Calls = append(i.Calls, call)
	} else {
		i.Omitted++
		if len(i.Crowded) < crowdedRoom/(limit.Name+8) && !slices.Contains(i.Crowded, call.Action) {
			i.Crowded = append(i.Crowded, call.Action)
		}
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
