package dispatcher

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// recordPatience is how long the record of a call that has been cancelled is waited for.
const recordPatience = 2 * time.Second

func (d *Dispatcher) findLive(ctx context.Context, id string) (Status, error) {
	calls, _, err := inspect.Ask(ctx, d.bus, wire.CallFilter{ID: id, Owner: inspect.OwnerOf(ctx), Live: true}, nil)
	if err != nil {
		return Status{}, err
	}
	for _, call := range calls {
		if call.ID == id {
			return statusOfUnfinished(call), nil
		}
	}
	return d.findFinished(ctx, id, history.Delay)
}

// findFinished gives a record that may be on its way some time to arrive.
func (d *Dispatcher) findFinished(ctx context.Context, id string, patience time.Duration) (Status, error) {
	for until := time.Now().Add(patience); ; wait.Sleep(ctx, history.Delay/2) {
		isLast := time.Now().After(until)
		record, err := d.peer.History().Store().Find(ctx, id, inspect.OwnerOf(ctx))
		switch code := mesh.CodeOf(err); {
		case record != nil && !record.Durable:
			return statusOfFinished(record), nil
		case code == mesh.PermissionDenied || code == mesh.FailedPrecondition:
			return Status{}, mesh.Errorf(mesh.NotFound, "there is no durable or unfinished call %s; whether it has finished is not known, because %s", id, mesh.ErrorOf(err).Message)
		case err != nil:
			return Status{}, err
		case record != nil || isLast:
			return Status{}, history.NoCall(id)
		}
	}
}

func (d *Dispatcher) cancelLive(ctx context.Context, id string) (Status, error) {
	call, err := inspect.Cancel(ctx, d.bus, id, inspect.OwnerOf(ctx))
	if err != nil {
		return Status{}, err
	} else if call == nil {
		return d.findFinished(ctx, id, history.Delay)
	}
	// It may have finished by itself meanwhile.
	if status, err := d.findFinished(ctx, id, recordPatience); err == nil {
		return status, nil
	}
	status, err := d.findLive(ctx, id)
	if mesh.CodeOf(err) == mesh.NotFound {
		status, err = statusOfUnfinished(*call), nil
		status.State, status.Err = Cancelled, inspect.ErrCancelled
	} else if err == nil && !status.State.Final() {
		err = mesh.Errorf(mesh.FailedPrecondition, "call %s goes on: its peers are of a release that cannot cancel a call by its id", id)
	}
	return status, err
}

func statusOfUnfinished(c inspect.Call) Status {
	now := time.Now()
	status := Status{
		ID: c.ID, Action: c.Action, Owner: c.Owner, State: Waiting, Worker: c.Worker, Submitted: now.Add(-c.Waited - c.Ran), Updated: now.Add(-c.Ran),
		Priority: steer.Share{Priority: c.Priority}.Level(), Tenant: c.Tenant, Version: c.Version, Parent: c.Parent,
		Live: true, Caller: c.Caller, Waited: c.Waited, Ran: c.Ran,
	}
	if c.Worker != "" {
		status.State, status.Attempt = Running, 1
	}
	return status
}

func statusOfFinished(r *history.Record) Status {
	return Status{
		ID: r.ID, Action: r.Action, Owner: r.Owner, State: State(r.State()), Attempt: r.Attempts, Worker: r.Worker,
		Submitted: r.Ended.Add(-r.Waited - r.Ran), Updated: r.Ended, Err: r.Err(),
		Priority: steer.Share{Priority: r.Priority}.Level(), Tenant: r.Tenant, Version: r.Version, Parent: r.Parent,
		Live: true, Caller: r.Caller, TraceID: r.Trace, Waited: r.Waited, Ran: r.Ran,
	}
}
