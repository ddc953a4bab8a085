// Package httpapi is the door for plain HTTP clients. docs/reference/http.md describes it.
package httpapi

import (
	"context"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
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
		"GET /calls/{id}/result":  callResult,
		"GET /calls/{id}/steps":   callSteps,
		"POST /calls/{id}/cancel": cancelCall,

		"POST /calls/{id}/signals/{name}": h.signalCall,
	} {
		core.Handle(pattern, handler)
	}
	core.HandleLink("GET /calls/{id}/events", callEvents)
	return nil
}
