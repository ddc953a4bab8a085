package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/mesh"
)

// listed is the most calls of each kind in a list.
const listed = 100

type activeCall struct {
	ID       string                   `json:"id"`
	Action   string                   `json:"action"`
	State    dispatcher.State         `json:"state"`
	Parent   string                   `json:"parent,omitempty"`
	Caller   string                   `json:"caller,omitempty"`
	Worker   string                   `json:"worker,omitempty"`
	Durable  bool                     `json:"durable"`
	Waited   float64                  `json:"waited"`
	Ran      float64                  `json:"ran"`
	Ports    []discovery.PortActivity `json:"ports,omitempty"`
	Priority int                      `json:"priority"`
	Tenant   string                   `json:"tenant,omitempty"`
	Version  string                   `json:"version,omitempty"`
}

type callsView struct {
	Operator bool              `json:"operator"`
	Active   []activeCall      `json:"active"`
	Durable  []door.CallStatus `json:"durable"`
	// More says that there are active calls beyond those listed.
	More bool `json:"more"`
	// Next is the place of the next page of durable calls, if there may be one.
	Next string `json:"next,omitempty"`
}

// active asks every peer, and keeps the calls of actions that the caller may call.
func (c console) active(ctx context.Context, caller *door.Caller, id string) (calls []activeCall, more bool, _ error) {
	found, omitted, err := discovery.Calls(ctx, c.core.Conn, id)
	calls = []activeCall{}
	for _, call := range found {
		state := dispatcher.Running
		if call.Worker == "" {
			state = dispatcher.Waiting
		}
		if sees(ctx, caller, call.Action) {
			calls = append(calls, activeCall{
				call.ID, call.Action, state, call.Parent, call.Caller, call.Worker, call.Durable, call.Waited.Seconds(), call.Ran.Seconds(), call.Ports,
				call.Priority, call.Tenant, call.Version,
			})
		}
	}
	return calls, omitted > 0, err
}

// listCalls shows live calls, which have no owner, only to operators.
func (c console) listCalls(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	ctx, view := r.Context(), callsView{Operator: caller.IsOperator(), Active: []activeCall{}, Durable: []door.CallStatus{}}
	filter := dispatcher.ListFilter{
		State: dispatcher.State(r.FormValue("state")), Action: r.FormValue("action"), Limit: listed,
		Parent: r.FormValue("parent"), NeedsSignal: r.FormValue("needs_signal") == "true", After: r.FormValue("after"),
	}
	if !view.Operator {
		filter.Owner = caller.Owner
	}
	visible := job.WithVisible(ctx, func(action string) bool { return sees(ctx, caller, action) })
	statuses, err := c.core.Dispatcher.List(visible, filter)
	if err == nil && view.Operator && !filter.State.Final() && !filter.NeedsSignal && filter.Parent == "" {
		view.Active, view.More, err = c.active(ctx, caller, "")
	}
	if err != nil {
		return err
	}
	for _, status := range statuses {
		view.Durable = append(view.Durable, door.CallStatusOf(status))
	}
	view.Next = filter.Next(statuses)
	view.Active = slices.DeleteFunc(view.Active, func(call activeCall) bool {
		return call.Durable || cmp.Or(filter.State, call.State) != call.State || cmp.Or(filter.Action, call.Action) != call.Action
	})
	if len(view.Active) > listed {
		view.Active, view.More = view.Active[:listed], true
	}
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}

// inspectCall answers with a call and its children. To know the id of a live call
// is to have the right to look at it.
func (c console) inspectCall(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	ctx, id, view := r.Context(), r.PathValue("id"), callsView{Operator: caller.IsOperator(), Active: []activeCall{}, Durable: []door.CallStatus{}}
	status, err := c.core.Dispatcher.Status(ctx, id)
	if err == nil {
		if status, err = caller.As(status.Owner).Status(ctx, id); err != nil {
			return noCall(id, err)
		}
		view.Durable = append(view.Durable, door.CallStatusOf(status))
	}
	if status.State == dispatcher.Running || mesh.CodeOf(err) == mesh.NotFound {
		view.Active, view.More, err = c.active(ctx, caller, id)
	}
	if err != nil || len(view.Durable)+len(view.Active) == 0 {
		return noCall(id, err)
	}
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}

// noCall gives one answer for a call that is absent and one that is another's.
func noCall(id string, err error) error {
	if err != nil && mesh.CodeOf(err) != mesh.NotFound {
		return err
	}
	return mesh.Errorf(mesh.NotFound, "there is no call %.140q: the id is unknown, a live call has finished, or a durable one has expired", id)
}

// asOwner lets an operator use a route on another's durable call.
func (c console) asOwner(handler door.Handler) door.Handler {
	return func(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
		if status, err := c.core.Dispatcher.Status(r.Context(), r.PathValue("id")); err == nil {
			caller = caller.As(status.Owner)
		}
		return handler(w, r, caller)
	}
}
