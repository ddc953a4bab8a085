package httpapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// argumentPrefix begins the query keys that give inputs.
const argumentPrefix = "arg."

// A request is a call as a client has asked for it.
type request struct {
	caller  *door.Caller
	entry   *door.Entry
	query   url.Values
	headers map[string]string
	inputs  door.Inputs
	// upload is the streaming input that the body holds, or nil.
	upload *upload
}

// readRequest reads all but a streamed body. more are the route's own query keys.
func (h api) readRequest(w http.ResponseWriter, r *http.Request, caller *door.Caller, more ...string) (q *request, err error) {
	entry, err := lookUp(r, caller)
	if err != nil {
		return nil, caller.Refused(r.Context(), "", err)
	}
	query, err := door.QueryOf(r, append(more, "upload", "timeout", argumentPrefix)...)
	if err != nil {
		return nil, err
	}
	if q, err = h.readInputs(w, r, caller, entry, query); err != nil {
		return nil, err
	}
	q.headers = door.Headers(q.entry.Schema, r.Header)
	if query.Has("wait") {
		q.headers[door.WaitHeader] = cmp.Or(query.Get("wait"), "true")
	}
	if query.Has("timeout") {
		err = door.SetTimeout(q.headers, query.Get("timeout"))
	}
	return q, err
}

// readInputs reads the inputs by whichever variant of the action takes them.
func (h api) readInputs(w http.ResponseWriter, r *http.Request, caller *door.Caller, entry *door.Entry, query url.Values) (*request, error) {
	body := sync.OnceValues(func() ([]byte, error) { return h.core.ReadBody(w, r) })
	readings := map[*mesh.Schema]*request{}
	entry, _, err := caller.Accept(entry, r.Header.Get(door.VersionHeader), func(variant *door.Entry) (_ door.Inputs, err error) {
		q := &request{caller: caller, entry: variant, query: query, inputs: door.Inputs{}}
		readings[variant.Schema] = q
		if query.Has("upload") {
			err = q.readUpload(r, body)
		} else {
			err = q.readArguments(body)
		}
		if err == nil {
			err = q.readQueryArguments()
		}
		return q.inputs, err
	}, query.Get("upload"))
	if err != nil {
		return nil, err
	}
	q := readings[entry.Schema]
	q.entry = entry
	return q, nil
}

// lookUp also takes a tool's name, which is what a model answers with.
func lookUp(r *http.Request, caller *door.Caller) (*door.Entry, error) {
	entry, err := caller.Callable(r.Context(), r.PathValue("name"))
	if mesh.CodeOf(err) == mesh.NotFound {
		if tool, _ := caller.Tool(r.Context(), r.PathValue("name")); tool != nil {
			return tool, nil
		}
	}
	return entry, err
}

func (q *request) readArguments(readBody func() ([]byte, error)) error {
	body, err := readBody()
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
		a, err = q.caller.Prepare(r.Context(), q.entry, q.inputs, q.headers)
		return a, func() {}, err
	}
	if a, err = q.caller.Prepare(r.Context(), q.entry, q.inputs, q.headers, q.upload.port.Name); err != nil {
		return nil, nil, err
	}
	return a, q.upload.start(w, r, a), nil
}
