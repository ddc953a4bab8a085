package openaiapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A request is a body, and the model that it names.
type request struct {
	kind    kind
	entry   *door.Entry
	model   string
	members map[string][]byte
}

// readRequest records its errors in the history.
func (h api) readRequest(w http.ResponseWriter, r *http.Request, caller *door.Caller, k kind) (*request, error) {
	q := &request{kind: k, members: map[string][]byte{}}
	body, err := h.core.ReadBody(w, r)
	if err == nil {
		err = q.parse(bytes.TrimSpace(body))
	}
	if err == nil {
		q.entry, err = k.find(r.Context(), caller, q.model)
	}
	return q, caller.Refused(r.Context(), "", err)
}

func (q *request) parse(body []byte) error {
	if !utf8.Valid(body) || !json.Valid(body) || body[0] != '{' {
		return door.Refuse(mesh.InvalidArgument, "the body must be a JSON object, in UTF-8")
	}
	for name, value := range portjson.Members(body) {
		q.members[name] = value
		if len(q.members) > limit.ModelRequestMembers {
			return door.Refuse(mesh.InvalidArgument, "the body has over %d members", limit.ModelRequestMembers)
		}
	}
	q.model = q.get("model").Str
	if q.model == "" {
		return door.Refuse(mesh.InvalidArgument, `the body needs "model", a name from /v1/models`)
	}
	return nil
}

func (q *request) get(name string) gjson.Result { return gjson.ParseBytes(q.members[name]) }

// take is get for a member that the door acts on, and that so is not an option.
func (q *request) take(name string) gjson.Result {
	defer delete(q.members, name)
	return q.get(name)
}

// refuse records the refusal of a request whose model is known.
func (q *request) refuse(r *http.Request, caller *door.Caller, message string) error {
	return caller.Refused(r.Context(), q.entry.Schema.Name, door.Refuse(mesh.InvalidArgument, "%s", message))
}

// arguments returns the request as those of one variant of the action. If that has no
// input for the options, they are left out.
func (q *request) arguments(variant *door.Entry) json.RawMessage {
	input := q.members[q.kind.input]
	if input == nil {
		return nil
	}
	pieces := [][]byte{[]byte(`{"` + q.kind.input + `":`), input}
	if _, takesOptions := door.PortNamed(variant.Schema.Inputs, model.Options); takesOptions {
		pieces = append(pieces, []byte(`,"`+model.Options+`":{`))
		var comma []byte
		for name, value := range q.members {
			if name != "model" && name != q.kind.input {
				quoted, _ := json.Marshal(name) // a string can be written
				pieces = append(pieces, comma, quoted, []byte(":"), value)
				comma = []byte(",")
			}
		}
		pieces = append(pieces, []byte("}"))
	}
	return slices.Concat(append(pieces, []byte("}"))...)
}

// action returns the call, which has not started, and writes only the given outputs.
// affinity is its key unless the client has sent one.
func (q *request) action(w http.ResponseWriter, r *http.Request, caller *door.Caller, affinity string, outputs ...string) (*mesh.Action, error) {
	entry, inputs, err := caller.Accept(q.entry, r.Header.Get(door.VersionHeader), func(variant *door.Entry) (door.Inputs, error) {
		if !q.kind.has(variant) {
			return nil, door.Refuse(mesh.NotFound, "this version of %q is not a %s model", variant.Schema.Name, q.kind.tag)
		}
		return variant.Decode(q.arguments(variant))
	})
	if err != nil {
		return nil, err
	}
	q.members = nil // the inputs have a copy, and the call may be long
	headers := door.Headers(entry.Schema, r.Header)
	if key := cmp.Or(headers[door.AffinityHeader], affinity); key != "" {
		headers[door.AffinityHeader] = key
	}
	a, err := caller.Prepare(r.Context(), entry, inputs, headers)
	if err != nil {
		return nil, err
	}
	for _, port := range entry.Schema.Outputs {
		if !slices.Contains(outputs, port.Name) {
			a.Output(port.Name).Discard()
		}
	}
	w.Header().Set("Actionmesh-Call-Id", a.ID())
	w.Header().Set("X-Request-Id", a.ID()) // the official clients show this one
	return a, nil
}

// conversationKey is the same for every turn of a conversation, so that they find the
// server that has it in its cache.
func (q *request) conversationKey() string {
	hash := sha256.New()
	if key := q.get("prompt_cache_key").Str; key != "" {
		hash.Write([]byte(key))
		return hex.EncodeToString(hash.Sum(nil)[:16])
	}
	// Many conversations share a system message, so the user's first counts too.
	for message := range portjson.Items(q.members[model.Messages]) {
		hash.Write(portjson.Member(message, "content"))
		if string(portjson.Member(message, "role")) == `"user"` {
			break
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
