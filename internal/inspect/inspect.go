// Package inspect asks every peer about its unfinished calls. That costs a call nothing
// until somebody asks.
package inspect

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// patiences are the times for which answers are awaited. The question goes out twice,
// because a first answer can be lost between clusters.
var patiences = []time.Duration{100 * time.Millisecond, 300 * time.Millisecond}

// ErrCancelled is the status of a live call that [Cancel] has ended.
var ErrCancelled = mesh.Errorf(mesh.Canceled, "the call was cancelled by its id")

// A Call is what the two sides of a call have said of it.
type Call struct {
	ID, Action, Parent string
	Caller, Owner      string
	// Worker is empty while the call waits. WorkerSilent says that its caller has kept
	// speaking of it, and that its worker has said nothing.
	Worker       string
	WorkerSilent bool
	// Unserved says that it waits, and that no worker which could serve it has been heard.
	Unserved        bool
	Durable         bool
	Waited, Ran     time.Duration
	Ports           []wire.PortView
	Priority        int
	Tenant, Version string
}

// Ask returns the selected calls, the oldest first, and counts the views that did not
// fit in their peers' answers. visible, if not nil, says which actions the asker may see.
func Ask(ctx context.Context, conn *bus.Conn, filter wire.CallFilter, visible func(action string) bool) (calls []Call, omitted int, _ error) {
	answers, err := ask(ctx, conn, wire.Inspection{CallFilter: filter})
	if visible != nil {
		// Calls that the asker may not see must not crowd out those that it may.
		filter.Actions = slices.DeleteFunc(slices.Collect(maps.Keys(answers.crowded)), func(action string) bool { return !visible(action) })
		filter.Actions, answers.omitted = filter.Actions[:min(len(filter.Actions), wire.AnnouncedActions)], 0
		if len(filter.Actions) > 0 && err == nil {
			var more gathering
			more, err = ask(ctx, conn, wire.Inspection{CallFilter: filter})
			maps.Copy(answers.calls, more.calls)
			answers.omitted = more.omitted
		}
	}
	for _, call := range answers.calls {
		if visible == nil || visible(call.Action) {
			calls = append(calls, call)
		}
	}
	slices.SortFunc(calls, func(a, b Call) int { return cmp.Compare(b.Waited+b.Ran, a.Waited+a.Ran) })
	return calls, answers.omitted, err
}

// Cancel cancels the live call with that id, and returns it as it was, or nil if no peer has
// it. An owner that is not empty must be the call's.
func Cancel(ctx context.Context, conn *bus.Conn, id, owner string) (*Call, error) {
	answers, err := ask(ctx, conn, wire.Inspection{CallFilter: wire.CallFilter{ID: id, Owner: owner}, Cancel: true})
	if call, found := answers.calls[id]; found && !call.Durable {
		return &call, nil
	}
	return nil, err
}

// A gathering is the answers to one question.
type gathering struct {
	calls   map[string]Call
	omitted int
	crowded map[string]bool
	// spoken has the workers that have answered, and claims how often each call's caller has named a worker.
	spoken map[string]bool
	claims map[string]int
}

func newGathering() gathering {
	return gathering{calls: map[string]Call{}, crowded: map[string]bool{}, spoken: map[string]bool{}, claims: map[string]int{}}
}

func ask(ctx context.Context, conn *bus.Conn, question wire.Inspection) (gathering, error) {
	g := newGathering()
	sub, err := conn.NATS.SubscribeSync(conn.Namespace.Inspected() + rand.Text())
	if err != nil {
		return g, mesh.Errorf(mesh.Unavailable, "ask for calls: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	for _, patience := range patiences {
		if err := conn.NATS.PublishRequest(conn.Namespace.Inspect(), sub.Subject, question.Encode()); err != nil {
			return g, mesh.Errorf(mesh.Unavailable, "ask for calls: %w", err)
		}
		g.omitted = 0
		for until := time.Now().Add(patience); time.Now().Before(until) && ctx.Err() == nil && sub.IsValid(); {
			var answer wire.Inspection
			if msg, err := sub.NextMsg(time.Until(until)); err == nil && answer.Read(msg.Data) == nil {
				g.add(&answer, &question.CallFilter)
			}
		}
	}
	if ctx.Err() != nil {
		return g, backstage.ContextError(ctx)
	}
	// Silence says that there is no such call only if the question has reached the broker.
	if err := conn.NATS.FlushTimeout(conn.Lease / 2); err != nil {
		return g, mesh.Errorf(mesh.Unavailable, "ask for calls: the broker does not answer: %w", err)
	}
	maps.DeleteFunc(g.calls, func(_ string, c Call) bool { return !question.Selects(c.view()) })
	g.excuseWorkers()
	return g, nil
}

// excuseWorkers keeps a worker from looking dead because a call began or ended between
// the two sides' answers, or did not fit in the worker's.
func (g *gathering) excuseWorkers() {
	for id, call := range g.calls {
		if g.spoken[call.Worker] || g.claims[id] < len(patiences) {
			call.WorkerSilent = false
			g.calls[id] = call
		}
	}
}

func (g *gathering) add(answer *wire.Inspection, filter *wire.CallFilter) {
	g.omitted += answer.Omitted
	for _, action := range answer.Crowded {
		g.crowded[action] = true
	}
	for _, view := range answer.Calls {
		if view.Serving {
			g.spoken[view.Peer] = true
		} else if view.Other != "" {
			g.claims[view.ID]++
		}
		call := g.calls[view.ID]
		// A peer of an older release answers with the calls of every owner.
		if view.Serving || filter.Selects(view) {
			g.calls[view.ID] = call.with(view)
		}
	}
}

// with adds what one side knows.
func (c Call) with(view wire.CallView) Call {
	c.ID, c.Action, c.Parent, c.Durable = view.ID, view.Action, view.Parent, view.Durable
	c.Waited, c.Ran = max(c.Waited, time.Duration(view.Waited)*time.Microsecond), max(c.Ran, time.Duration(view.Ran)*time.Microsecond)
	c.Priority, c.Tenant = view.Priority, view.Tenant
	if view.Serving {
		c.Worker, c.WorkerSilent, c.Unserved, c.Ports = view.Peer, false, false, view.Ports
		c.Caller = cmp.Or(c.Caller, view.Other)
		return c
	}
	c.Caller, c.Owner, c.Version = view.Peer, view.Owner, view.Version
	if c.Worker == "" || c.WorkerSilent {
		c.Worker, c.WorkerSilent, c.Unserved = view.Other, view.Other != "", view.Unserved
	}
	return c
}

// view returns c as a caller that knows all of it would say it.
func (c Call) view() wire.CallView {
	return wire.CallView{ID: c.ID, Action: c.Action, Parent: c.Parent, Peer: c.Caller, Other: c.Worker, Owner: c.Owner, Durable: c.Durable}
}

type ownerKey struct{}

// AsOwner returns a context in which a dispatcher finds and cancels only the live calls of one owner.
func AsOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

// OwnerOf returns the owner that [AsOwner] has given, or "".
func OwnerOf(ctx context.Context) string {
	owner, _ := ctx.Value(ownerKey{}).(string)
	return owner
}
