package console

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/waiting"
)

// A plansView has the routes and the schedules.
type plansView struct {
	Operator  bool       `json:"operator"`
	Routes    []share    `json:"routes"`
	Schedules []schedule `json:"schedules"`
	Unknown   unknown    `json:"unknown"`
}

// A share is one version's part of a route.
type share struct {
	Action  string `json:"action"`
	Version string `json:"version"`
	Weight  int    `json:"weight"`
	// Unserved says why the version gets no calls, if it does not.
	Unserved string `json:"unserved,omitempty"`
}

type schedule struct {
	Name     string    `json:"name"`
	Action   string    `json:"action"`
	Cron     string    `json:"cron"`
	Zone     string    `json:"zone,omitempty"`
	Paused   bool      `json:"paused"`
	Next     time.Time `json:"next,omitzero"`
	LastCall string    `json:"last_call,omitempty"`
	Made     int       `json:"made"`
	Missed   int       `json:"missed"`
	Skipped  int       `json:"skipped"`
}

// plans shows schedules only to operators, since their calls are no client's.
func (c console) plans(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	catalog, err := caller.Catalog(r.Context())
	if err != nil {
		return err
	}
	view := plansView{Operator: caller.IsOperator(), Routes: []share{}, Schedules: []schedule{}}
	view.Unknown = gather(r.Context(), parts{
		"routes": func(ctx context.Context) error {
			routes, err := c.core.Dispatcher.Routes(ctx)
			maps.DeleteFunc(routes, func(action string, _ map[string]int) bool { return !sees(caller)(action) })
			for _, action := range slices.Sorted(maps.Keys(routes)) {
				for _, version := range slices.Sorted(maps.Keys(routes[action])) {
					view.Routes = append(view.Routes, share{action, version, routes[action][version], waiting.Unserved(catalog, waiting.Call{Action: action, Version: version})})
				}
			}
			return err
		},
		"schedules": func(ctx context.Context) error {
			if !view.Operator {
				return nil
			}
			schedules, err := c.core.Dispatcher.Schedules(ctx)
			for _, s := range schedules {
				if sees(caller)(s.Action) {
					view.Schedules = append(view.Schedules, schedule{s.Name, s.Action, s.Cron, s.Zone, s.Paused, s.Next, s.LastCall, s.Made, s.Missed, s.Skipped})
				}
			}
			return err
		},
	})
	door.WriteJSON(w, http.StatusOK, view)
	return nil
}
