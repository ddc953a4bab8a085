package httpapi

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// argumentPrefix begins the query keys that give inputs.
const argumentPrefix = "arg."

// A request is a call as a client has asked for it.
type request struct {
	entry   *door.Entry
	query   url.Values
	headers map[string]string
	inputs  door.Inputs
	// upload is the streaming input that the body holds, or nil.
	upload *upload
}

// readRequest reads all but a streamed body. more are the route's own query keys.
func (h api) readRequest(w http.ResponseWriter, r *http.Request, caller *door.Caller, more ...string) (q *request, err error) {
	q = &request{inputs: door.Inputs{}}
	if q.entry, err = lookUp(r, caller); err != nil {
		return nil, err
	}
	if q.query, err = door.QueryOf(r, append(more, "upload", "timeout", argumentPrefix)...); err != nil {
		return nil, err
	}
	q.headers = door.Headers(q.entry.Schema, r.Header)
	if q.query.Has("timeout") {
		if err := door.SetTimeout(q.headers, q.query.Get("timeout")); err != nil {
			return nil, err
		}
	}
	if q.query.Has("upload") {
		err = h.readUpload(w, r, q)
	} else {
		err = h.readArguments(w, r, q)
	}
	if err != nil {
		return nil, err
	}
	return q, q.readQueryArguments()
}

// lookUp also takes a tool's name, which is what a model answers with.
func lookUp(r *http.Request, caller *door.Caller) (*door.Entry, error) {
	entry, err := caller.Lookup(r.Context(), r.PathValue("name"))
	if mesh.CodeOf(err) == mesh.NotFound {
		if tool, _ := caller.Tool(r.Context(), r.PathValue("name")); tool != nil {
			return tool, nil
		}
	}
	return entry, err
}

func (h api) readArguments(w http.ResponseWriter, r *http.Request, q *request) error {
	body, err := h.core.ReadBody(w, r)
	if err != nil {
		return err
	}
	q.inputs, err = q.entry.DecodeRequest(body)
	return err
}

// readQueryArguments reads values by their ports' types, as the command line does.
func (q *request) readQueryArguments() error {
	for _, key := range slices.Sorted(maps.Keys(q.query)) {
		name, isArgument := strings.CutPrefix(key, argumentPrefix)
		if !isArgument {
			continue
		}
		port, err := q.entry.Input(name)
		if err != nil {
			return err
		}
		if _, given := q.inputs[name]; given {
			return door.Refuse(mesh.InvalidArgument, "input %q is given both in the query and in the body", name)
		}
		for _, text := range q.query[key] {
			if !utf8.ValidString(text) && portjson.KindOf(port.Type) != portjson.Bytes {
				return door.Refuse(mesh.InvalidArgument, "input %q must be UTF-8", name)
			}
			chunk, err := portjson.Parse(port, text)
			if err != nil {
				return q.entry.BadInput(name, err)
			}
			q.inputs[name] = append(q.inputs[name], chunk)
		}
	}
	return nil
}

// action returns the call, which has not started. Call stop before the handler returns.
func (q *request) action(w http.ResponseWriter, r *http.Request) (a *mesh.Action, stop func(), err error) {
	if q.upload == nil {
		a, err = q.entry.Prepare(r.Context(), q.inputs, q.headers)
		return a, func() {}, err
	}
	if a, err = q.entry.Prepare(r.Context(), q.inputs, q.headers, q.upload.port.Name); err != nil {
		return nil, nil, err
	}
	return a, q.upload.start(w, r, a), nil
}
