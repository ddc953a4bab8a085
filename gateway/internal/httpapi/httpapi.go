// Package httpapi is the door for plain HTTP clients. docs/http.md describes it.
package httpapi

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// callIDHeader names the call in an answer.
const callIDHeader = "Actionmesh-Call-Id"

type api struct{ core *door.Core }

// Mount opens the door.
func Mount(_ context.Context, core *door.Core) error {
	h := api{core}
	for pattern, handler := range map[string]door.Handler{
		"GET /actions":            listActions,
		"GET /actions/{$}":        listActions,
		"GET /actions/{name}":     describeAction,
		"GET /tools":              listTools,
		"GET /openapi.json":       h.openAPI,
		"POST /invoke/{name}":     h.invoke,
		"POST /submit/{name}":     h.submit,
		"GET /calls":              listCalls,
		"GET /calls/{id}":         callStatus,
		"GET /calls/{id}/events":  callEvents,
		"GET /calls/{id}/result":  callResult,
		"POST /calls/{id}/cancel": cancelCall,
	} {
		core.Handle(pattern, handler)
	}
	return nil
}

// queryOf returns the query of r, which may have only the known keys. One that
// ends in a dot is a prefix.
func queryOf(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, door.Refuse(mesh.InvalidArgument, "the query is malformed: %.200v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if prefix, _, dotted := strings.Cut(key, "."); !slices.Contains(known, key) && (!dotted || !slices.Contains(known, prefix+".")) {
			return nil, door.Refuse(mesh.InvalidArgument, "the query key %.140q is unknown; this route takes %s",
				key, strings.ReplaceAll(strings.Join(known, ", "), ".", ".NAME"))
		}
	}
	return query, nil
}
