package console

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/waiting"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// listed is the most calls of each kind in a list.
const listed = 100

type activeCall struct {
	ID           string                   `json:"id"`
	Action       string                   `json:"action"`
	State        dispatcher.State         `json:"state"`
	Parent       string                   `json:"parent,omitempty"`
	Caller       string                   `json:"caller,omitempty"`
	Owner        string                   `json:"owner,omitempty"`
	Worker       string                   `json:"worker,omitempty"`
	WorkerSilent bool                     `json:"worker_silent,omitempty"`
	Durable      bool                     `json:"durable"`
	Waited       float64                  `json:"waited_seconds"`
	Ran          float64                  `json:"ran_seconds"`
	Ports        []discovery.PortActivity `json:"ports,omitempty"`
	Priority     int                      `json:"priority"`
	Tenant       string                   `json:"tenant,omitempty"`
	Version      string                   `json:"version,omitempty"`
	// Reason says why no worker has taken a call that waits for one.
	Reason string `json:"reason,omitempty"`
}

type durableCall struct {
	door.CallStatus
	Owner  string `json:"owner,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// A callsView has what the peers, the store of durable calls and the history say of some
// calls. One call may be in several of its lists.
type callsView struct {
	Operator bool               `json:"operator"`
	Now      time.Time          `json:"now"`
	Active   []activeCall       `json:"active"`
	Durable  []durableCall      `json:"durable"`
	Finished []history.CallJSON `json:"finished"`
	Unknown  unknown            `json:"unknown"`
	// More says that there are active calls beyond those listed.
	More bool `json:"more"`
	// After and Before select the next page of durable and of finished calls, if there may be one.
	After  string    `json:"after,omitempty"`
	Before time.Time `json:"before,omitzero"`
}

// A search fills in a view for one caller.
type search struct {
	console
	caller  *door.Caller
	catalog *discovery.Catalog
	view    callsView
}

func (c console) newSearch(ctx context.Context, caller *door.Caller) (*search, error) {
	if err := c.reachBroker(); err != nil {
		return nil, err
	}
	catalog, err := caller.Catalog(ctx)
	view := callsView{Operator: caller.IsOperator(), Active: []activeCall{}, Durable: []durableCall{}, Finished: []history.CallJSON{}}
	return &search{c, caller, catalog, view}, err
}

// owner returns whose calls the caller may see, or "" for everybody's.
func (s *search) owner() string {
	if s.view.Operator {
		return ""
	}
	return s.caller.Owner
}

func (s *search) askPeers(ctx context.Context, filter wire.CallFilter) error {
	found, omitted, err := inspect.Ask(ctx, connection.Bus(s.core.Conn), filter, sees(s.caller))
	s.view.More = omitted > 0 || len(found) > listed
	for _, c := range found[:min(len(found), listed)] {
		call := activeCall{
			ID: c.ID, Action: c.Action, State: dispatcher.Running, Parent: c.Parent, Caller: c.Caller, Owner: c.Owner, Worker: c.Worker, WorkerSilent: c.WorkerSilent,
			Durable: c.Durable, Waited: c.Waited.Seconds(), Ran: c.Ran.Seconds(), Priority: steer.Share{Priority: c.Priority}.Level(), Tenant: c.Tenant, Version: c.Version,
		}
		if c.Worker == "" {
			call.State, call.Reason = dispatcher.Waiting, waiting.Reason(s.catalog, waiting.Call{Action: c.Action, Version: c.Version})
		}
		for _, port := range c.Ports {
			call.Ports = append(call.Ports, discovery.PortActivity(port))
		}
		s.view.Active = append(s.view.Active, call)
	}
	return err
}

func (s *search) listDurable(ctx context.Context, filter dispatcher.ListFilter) error {
	filter.Limit = listed
	statuses, err := s.core.Dispatcher.List(job.WithVisible(ctx, sees(s.caller)), filter)
	for _, status := range statuses {
		s.addDurable(status)
	}
	s.view.After = filter.Next(statuses)
	return err
}

func (s *search) addDurable(status dispatcher.Status) {
	call := durableCall{CallStatus: door.CallStatusOf(status), Owner: status.Owner}
	if status.State == dispatcher.Waiting && !status.Dormant {
		call.Reason = waiting.Reason(s.catalog, waiting.Call{Action: status.Action, Version: status.Version, JobHome: connection.Bus(s.core.Conn).JobHome})
	}
	s.view.Durable = append(s.view.Durable, call)
}

func (s *search) searchHistory(ctx context.Context, query history.Query) error {
	query.Limit, query.Visible = listed, sees(s.caller)
	records, more, err := connection.History(s.core.Conn).Search(ctx, query)
	s.view.Finished = append(s.view.Finished, history.JSON(records)...)
	if more {
		s.view.Before = records[len(records)-1].Ended
	}
	return err
}

func (s *search) answer(w http.ResponseWriter) error {
	s.view.Now = time.Now()
	door.WriteJSON(w, http.StatusOK, s.view)
	return nil
}

// listCalls gives every filter and right to the sources, so that limits come after them.
func (c console) listCalls(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	s, err := c.newSearch(r.Context(), caller)
	if err != nil {
		return err
	}
	state, action, name := dispatcher.State(r.FormValue("state")), r.FormValue("action"), r.FormValue("caller")
	live := wire.CallFilter{State: string(state), Caller: name, Owner: s.owner(), Live: true}
	if action != "" {
		live.Actions = []string{action}
	}
	stored := dispatcher.ListFilter{State: state, Action: action, Owner: s.owner(), NeedsSignal: r.FormValue("needs_signal") == "true", After: r.FormValue("after")}
	if s.view.Operator {
		stored.Owner = name
	}
	ended := history.Query{State: string(state), Action: action, Caller: name, Owner: s.owner()}
	if ended.Since, ended.Before, err = spanOf(r); err != nil {
		return err
	}
	sources := parts{"durable": func(ctx context.Context) error { return s.listDurable(ctx, stored) }}
	if !stored.NeedsSignal && !state.Final() {
		sources["active"] = func(ctx context.Context) error { return s.askPeers(ctx, live) }
	}
	if !stored.NeedsSignal && (state == "" || state.Final()) {
		sources["finished"] = func(ctx context.Context) error { return s.searchHistory(ctx, ended) }
	}
	s.view.Unknown = gather(r.Context(), sources)
	return s.answer(w)
}

func spanOf(r *http.Request) (since, before time.Time, err error) {
	if text := r.FormValue("since"); text != "" {
		age, err := time.ParseDuration(text)
		if err != nil {
			return since, before, door.Refuse(mesh.InvalidArgument, "since is %.40q; want a duration such as 10m", text)
		}
		since = time.Now().Add(-age)
	}
	if text := r.FormValue("before"); text != "" && before.UnmarshalText([]byte(text)) != nil {
		return since, before, door.Refuse(mesh.InvalidArgument, "before is %.40q; want a time in RFC 3339", text)
	}
	return since, before, nil
}

// inspectCall answers with a call and its children.
func (c console) inspectCall(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	s, err := c.newSearch(r.Context(), caller)
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	s.view.Unknown = gather(r.Context(), parts{
		"active": func(ctx context.Context) error { return s.askPeers(ctx, wire.CallFilter{ID: id}) },
		"durable": func(ctx context.Context) error {
			status, err := caller.AsOwnerOf(ctx, id).Status(ctx, id)
			if mesh.CodeOf(err) == mesh.NotFound {
				return nil
			} else if err != nil {
				return err
			}
			s.addDurable(status)
			return s.listDurable(ctx, dispatcher.ListFilter{Parent: id})
		},
		"finished": func(ctx context.Context) error {
			if err := s.searchHistory(ctx, history.Query{ID: id, Owner: s.owner()}); err != nil {
				return err
			}
			return s.searchHistory(ctx, history.Query{Parent: id})
		},
	})
	if !s.keepFamily(id) {
		if len(s.view.Unknown) == 0 {
			return history.NoCall(id)
		}
		s.view = callsView{Active: []activeCall{}, Durable: []durableCall{}, Finished: []history.CallJSON{}, Unknown: s.view.Unknown}
	}
	return s.answer(w)
}

// keepFamily drops the calls of other owners, and reports whether the caller may see the call
// with that id. Its children and its worker's account of it may have no owner.
func (s *search) keepFamily(id string) (found bool) {
	v := &s.view
	found = len(v.Durable) > 0
	isForeign := func(callID, owner string) bool {
		own := v.Operator || owner == s.caller.Owner
		found = found || own && callID == id
		return !own && owner != ""
	}
	v.Active = slices.DeleteFunc(v.Active, func(c activeCall) bool { return isForeign(c.ID, c.Owner) })
	v.Finished = slices.DeleteFunc(v.Finished, func(c history.CallJSON) bool { return isForeign(c.ID, c.Owner) })
	return found
}

// asOwner lets an operator use a route on another's durable call.
func asOwner(handler door.Handler) door.Handler {
	return func(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
		return handler(w, r, caller.AsOwnerOf(r.Context(), r.PathValue("id")))
	}
}
