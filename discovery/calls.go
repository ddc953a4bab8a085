package discovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// A Call is a call that waits in its caller or runs on a worker.
type Call struct {
	ID, Action string
	// Parent is the id of the call that this one is nested in, if any.
	Parent string
	// Caller is the id of the calling peer. Worker is empty while the call waits.
	Caller, Worker string
	Durable        bool
	// Waited is the time before a worker took the call, and Ran the time since.
	Waited, Ran time.Duration
	// Ports are given only for the call that was asked for by its id.
	Ports []PortActivity
	// Version is the one that the call is pinned or routed to.
	Priority        int
	Tenant, Version string
}

// A PortActivity is what a worker has seen of one port.
type PortActivity struct {
	Name   string `json:"name"`
	Output bool   `json:"output"`
	Values int64  `json:"values"`
	Bytes  int64  `json:"bytes"`
	Ended  bool   `json:"ended"`
	// WaitsFor says whose move it is: "caller", "handler", or "" for nobody's.
	WaitsFor string `json:"waits_for,omitempty"`
}

// Calls asks every peer for its unfinished calls: all of them, or the one with
// id and its children. It takes half a second, and returns the oldest first.
// A peer gives some hundreds at most, and omitted counts the views that it left
// out. Nested calls that run within their parent's process are not seen.
func Calls(ctx context.Context, conn *transport.Conn, id string) (calls []Call, omitted int, err error) {
	p := connection.Bus(conn)
	sub, err := p.NATS.SubscribeSync(p.Namespace.Inspected() + rand.Text())
	if err != nil {
		return nil, 0, mesh.Errorf(mesh.Unavailable, "ask for calls: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	byID := map[string]Call{}
	// The question goes out twice, because a first answer can be lost between clusters.
	for _, patience := range []time.Duration{tick, settleTime} {
		if err := p.NATS.PublishRequest(p.Namespace.Inspect(), sub.Subject, wire.Inspection{ID: id}.Encode()); err != nil {
			return nil, 0, mesh.Errorf(mesh.Unavailable, "ask for calls: %w", err)
		}
		omitted = 0
		for until := time.Now().Add(patience); time.Now().Before(until) && ctx.Err() == nil && sub.IsValid(); {
			var answer wire.Inspection
			if msg, err := sub.NextMsg(time.Until(until)); err == nil && answer.Read(msg.Data) == nil {
				omitted += answer.Omitted
				for _, view := range answer.Calls {
					byID[view.ID] = byID[view.ID].with(view)
				}
			}
		}
	}
	if ctx.Err() != nil {
		return nil, 0, backstage.ContextError(ctx)
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b Call) int { return cmp.Compare(b.Waited+b.Ran, a.Waited+a.Ran) }), omitted, nil
}

// with adds what one side knows.
func (c Call) with(view wire.CallView) Call {
	c.ID, c.Action, c.Parent, c.Durable = view.ID, view.Action, view.Parent, view.Durable
	c.Waited, c.Ran = max(c.Waited, time.Duration(view.Waited)*time.Microsecond), max(c.Ran, time.Duration(view.Ran)*time.Microsecond)
	c.Priority, c.Tenant = steer.Share{Priority: view.Priority}.Level(), view.Tenant
	if !view.Serving {
		c.Caller, c.Version = view.Peer, view.Version
		return c
	}
	c.Worker, c.Ports = view.Peer, nil
	for _, port := range view.Ports {
		c.Ports = append(c.Ports, PortActivity(port))
	}
	return c
}
