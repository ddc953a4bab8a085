package discovery

import (
	"cmp"
	"context"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/transport"
)

// A Call is a call that waits in its caller, runs on a worker, or has finished.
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
	// Owner is the client for which a gateway has made the call, or "".
	Owner string
	// Unserved says that the call waits, and that no worker serves its action. WorkerSilent
	// says that it has a worker which has not answered, and may be dead.
	Unserved, WorkerSilent bool

	// Ended is zero unless the call has finished. Err is then its status, with a message of
	// at most 512 bytes, and TraceID the id of its trace, if it had one.
	Ended   time.Time
	Err     error
	TraceID string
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
	found, omitted, err := inspect.Ask(ctx, connection.Bus(conn), wire.CallFilter{ID: id}, nil)
	if err != nil {
		return nil, 0, err
	}
	for _, c := range found {
		call := Call{
			ID: c.ID, Action: c.Action, Parent: c.Parent, Caller: c.Caller, Worker: c.Worker, Durable: c.Durable, Waited: c.Waited, Ran: c.Ran,
			Priority: steer.Share{Priority: c.Priority}.Level(), Tenant: c.Tenant, Version: c.Version,
			Owner: c.Owner, Unserved: c.Unserved, WorkerSilent: c.WorkerSilent,
		}
		for _, port := range c.Ports {
			call.Ports = append(call.Ports, PortActivity(port))
		}
		calls = append(calls, call)
	}
	return calls, omitted, nil
}

// A Filter selects calls that have finished. A field that is empty selects all.
type Filter struct {
	Action, Parent, Tenant string
	// State is one of the final ones.
	State dispatcher.State
	// Caller is the id of a peer, or the name of a gateway's client.
	Caller string
	// Since and Before bound when the call has ended. For the next page, make Before the
	// last call's Ended.
	Since, Before time.Time
	// Limit is the most calls to return, 100 by default.
	Limit int
}

// Finished searches the history of live and durable calls, and returns the one that ended
// last first. The history keeps failures for a day, and a sample of the other calls.
func Finished(ctx context.Context, conn *transport.Conn, f Filter) ([]Call, error) {
	records, _, err := connection.History(conn).Search(ctx, history.Query{
		Action: f.Action, Parent: f.Parent, Tenant: f.Tenant, State: string(f.State), Caller: f.Caller, Since: f.Since, Before: f.Before, Limit: cmp.Or(f.Limit, 100),
	})
	var calls []Call
	for _, r := range records {
		calls = append(calls, Call{
			ID: r.ID, Action: r.Action, Parent: r.Parent, Caller: r.Caller, Worker: r.Worker, Durable: r.Durable, Waited: r.Waited, Ran: r.Ran,
			Priority: steer.Share{Priority: r.Priority}.Level(), Tenant: r.Tenant, Version: r.Version,
			Owner: r.Owner, Ended: r.Ended, Err: r.Err(), TraceID: r.Trace,
		})
	}
	return calls, err
}
