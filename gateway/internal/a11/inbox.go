package a11

import (
	"bytes"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/budget"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// remembered is how many calls and nodes are known to be over.
const remembered = 8192

// An inbox routes fragments to the inputs of calls, and holds those that come
// before their call. Only the session's loop uses it.
type inbox struct {
	claimed, early map[string]*input // by node
	outputs        map[string]bool   // the other nodes of open calls
	awaited        map[string]*call  // those that the client serves, by their status nodes
	over           *simplelru.LRU[string, struct{}]
	// markers wait for the messages that theirs has overtaken.
	markers    []a11wire.Fragment
	earlyBytes int
	gauge
}

// A gauge is how much unread input a session holds.
type gauge struct {
	held     atomic.Int64
	relieved wait.Signal
	account  *budget.Account
}

func (g *gauge) full() bool { return g.held.Load() > limit.A11Input }

func (g *gauge) change(by int) {
	g.account.Adjust(int64(by))
	if now := g.held.Add(int64(by)); by < 0 && now-int64(by) > limit.A11Input {
		g.relieved.Wake()
	}
}

func newInbox(account *budget.Account) *inbox {
	b := &inbox{claimed: map[string]*input{}, early: map[string]*input{}, outputs: map[string]bool{}, awaited: map[string]*call{}}
	b.relieved, b.account = wait.NewSignal(), account
	b.over, _ = simplelru.NewLRU[string, struct{}](remembered, nil) // the size is positive
	return b
}

// add takes the fragments of a message. Its error ends the session.
func (b *inbox) add(fragments []a11wire.Fragment, overtakes bool) error {
	if !overtakes {
		fragments, b.markers = append(fragments, b.markers...), nil
	}
	for i := range fragments {
		f := &fragments[i]
		f.Chunk.Data = bytes.Clone(f.Chunk.Data) // or a small chunk would keep all of its message
		if overtakes && f.Chunk.Kind() == a11wire.Marker {
			b.markers = append(b.markers, *f)
		} else if b.awaited[f.Node] != nil {
			b.answer(f.Node, statusOf(f))
		} else if in := b.route(f); in != nil {
			in.add(f)
		}
	}
	if b.earlyBytes+sizeOf(b.markers...) > limit.A11Input || len(b.early)+len(b.markers) > limit.A11EarlyNodes {
		return mesh.Errorf(mesh.ResourceExhausted, "input that came before its call is over the limit of %d nodes, or of %d bytes", limit.A11EarlyNodes, limit.A11Input)
	}
	return nil
}

// route returns the input for f, or nil if nobody will read it.
func (b *inbox) route(f *a11wire.Fragment) *input {
	if in := b.claimed[f.Node]; in != nil {
		return in
	}
	callID := f.Node[:max(strings.LastIndexByte(f.Node, '#'), 0)]
	if b.outputs[f.Node] || b.over.Contains(f.Node) || b.over.Contains(callID+"#") {
		return nil
	}
	if b.early[f.Node] == nil {
		b.early[f.Node] = newInput(&b.gauge)
	}
	in, size := b.early[f.Node], f.Chunk.Size()
	in.earlyBytes += size
	b.earlyBytes += size
	return in
}

func (b *inbox) inUse(node string) bool { return b.claimed[node] != nil || b.outputs[node] }

// take returns what has come for a node that no call has.
func (b *inbox) take(node string) *input {
	in := b.early[node]
	if in == nil {
		return newInput(&b.gauge)
	}
	delete(b.early, node)
	b.earlyBytes -= in.earlyBytes
	return in
}

// claim gives a call its nodes, none of which is in use.
func (b *inbox) claim(c *call) {
	for _, r := range c.inputRoutes {
		in := b.take(r.node)
		in.call, in.port = c, r.port
		b.claimed[r.node] = in
		c.inputs = append(c.inputs, in)
	}
	for _, r := range c.outputRoutes {
		b.outputs[r.node] = true
	}
}

// await is claim for a call that the client serves. Its log is dropped.
func (b *inbox) await(c *call) {
	b.claim(c)
	b.awaited[nodeOf(c.id, statusPort)] = c
	b.over.Add(c.id+"#", struct{}{})
}

// answer takes the status of a call that the client serves. Only a failure ends its outputs,
// because A11's Python runtime can send the status before the last of their values.
func (b *inbox) answer(statusNode string, status error) {
	if c := b.awaited[statusNode]; c != nil {
		delete(b.awaited, statusNode)
		for _, in := range c.inputs {
			if status != nil {
				in.abort(status)
			}
		}
		c.status <- status
	}
}

func statusOf(f *a11wire.Fragment) error {
	status, err := a11wire.DecodeStatus(f.Chunk.Data)
	if err != nil {
		return mesh.Errorf(mesh.Internal, "the A11 client has answered with no status: %w", err)
	} else if status != nil {
		return status
	}
	return nil
}

// release drops the input of a call that has finished, now and later.
func (b *inbox) release(c *call) {
	for _, r := range c.inputRoutes {
		b.claimed[r.node].drop()
		delete(b.claimed, r.node)
		b.over.Add(r.node, struct{}{})
	}
	for _, r := range c.outputRoutes {
		delete(b.outputs, r.node)
	}
	delete(b.awaited, nodeOf(c.id, statusPort))
	b.over.Add(c.id+"#", struct{}{})
}

// turnAway is release for a call that has claimed nothing.
func (b *inbox) turnAway(request *a11wire.Action) {
	for _, port := range request.Inputs {
		b.take(port.Node).drop()
		b.over.Add(port.Node, struct{}{})
	}
	b.over.Add(request.ID+"#", struct{}{})
}

// endAll ends the inputs that the client has left open for good.
func (b *inbox) endAll() {
	for node := range b.awaited {
		b.answer(node, errHalfClosed)
	}
	for _, in := range b.claimed {
		in.abandon()
	}
}

// shed makes room by failing the call of the input that holds the most.
func (b *inbox) shed() {
	var largest *input
	for _, in := range b.claimed {
		if largest == nil || in.size() > largest.size() {
			largest = in
		}
	}
	if largest != nil && b.full() {
		largest.fail(mesh.Errorf(mesh.ResourceExhausted,
			"input %q is not being read, and the connection holds over %d bytes of unread input, which is its limit", largest.port.Name, limit.A11Input))
	}
}
