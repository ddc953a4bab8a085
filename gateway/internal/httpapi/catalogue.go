package httpapi

import (
	"net/http"
	"net/url"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// listActions takes the query that an A11 server does, and like one ignores the rest.
func listActions(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	document, err := caller.Document(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	return writeDocument(w, document, mesh.Filter{
		Names: query["name"], Exact: query["exact"], AllPorts: query.Get("ports") == "all", RunnableOnly: isSet(query, "runnable"),
	})
}

func isSet(query url.Values, key string) bool {
	return query.Has(key) && query.Get(key) != "0" && query.Get(key) != "false"
}

func describeAction(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entry, err := caller.Lookup(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	return writeDocument(w, &mesh.Document{Actions: []mesh.Description{entry.Description}}, mesh.Filter{AllPorts: true})
}

func writeDocument(w http.ResponseWriter, document *mesh.Document, filter mesh.Filter) error {
	selected, err := document.Select(filter)
	if err == nil {
		door.WriteJSON(w, http.StatusOK, selected)
	}
	return err
}
