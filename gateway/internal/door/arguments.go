package door

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Inputs are the values of a call's inputs, by port.
type Inputs map[string][]mesh.Chunk

// NewAction returns a call that has not started, with the inputs in arguments.
// It is [Entry.Decode] and [Entry.Prepare].
func (e *Entry) NewAction(ctx context.Context, arguments json.RawMessage, headers map[string]string) (*mesh.Action, error) {
	inputs, err := e.Decode(arguments)
	if err != nil {
		return nil, err
	}
	return e.Prepare(ctx, inputs, headers)
}

// Members returns the members of a JSON object. Nothing and null have none.
// what names the text in an error.
func Members(what string, object []byte) (members map[string]json.RawMessage, _ error) {
	if object = bytes.TrimSpace(object); len(object) == 0 {
		return nil, nil
	}
	switch err := json.Unmarshal(object, &members); {
	case !utf8.Valid(object):
		return nil, Refuse(mesh.InvalidArgument, "%s must be UTF-8", what)
	case err != nil && json.Valid(object):
		return nil, Refuse(mesh.InvalidArgument, "%s must be a JSON object, not %.40s", what, object)
	case err != nil:
		return nil, Refuse(mesh.InvalidArgument, "%s must be valid JSON: %v", what, err)
	}
	return members, nil
}

// DecodeRequest is [Entry.Decode] for the body {"arguments":{...}}, or none.
func (e *Entry) DecodeRequest(body []byte) (Inputs, error) {
	members, err := Members("the body", body)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if name != "arguments" {
			return nil, Refuse(mesh.InvalidArgument, `the body has the unknown member %.140q; write {"arguments":{...}}`, name)
		}
	}
	return e.Decode(members["arguments"])
}

// Decode reads an object with a member for each input that is given, an array
// for a stream. null stands for an optional input that is not.
func (e *Entry) Decode(arguments json.RawMessage) (Inputs, error) {
	members, err := Members("the arguments", arguments)
	if err != nil {
		return nil, err
	}
	inputs, room := Inputs{}, limit.GatewayValues
	for _, name := range slices.Sorted(maps.Keys(members)) {
		port, err := e.Input(name)
		if err != nil {
			return nil, err
		}
		if string(members[name]) == "null" && !port.Required {
			continue
		}
		if !port.Unary {
			if room -= countUpTo(members[name], room+1); room < 0 {
				return nil, WithStatus(http.StatusRequestEntityTooLarge, Refuse(mesh.ResourceExhausted,
					"input %q takes the arguments over the limit of %d values; send it as a stream", name, limit.GatewayValues))
			}
		}
		if inputs[name], err = portjson.Chunks(port, members[name]); err != nil {
			return nil, e.BadInput(name, err)
		}
	}
	return inputs, nil
}

// countUpTo counts the items of an array. Decoded, each takes about 100 bytes.
func countUpTo(array json.RawMessage, most int) (count int) {
	gjson.ParseBytes(array).ForEach(func(_, _ gjson.Result) bool {
		count++
		return count < most
	})
	return count
}

// Input returns the named input, or an error with the nearest names.
func (e *Entry) Input(name string) (mesh.Port, error) {
	port, known := PortNamed(e.Schema.Inputs, name)
	if !known {
		return port, Refuse(mesh.InvalidArgument, "%s", mesh.ErrorOf(e.Schema.Accepts([]string{name}, nil)).Message)
	}
	return port, nil
}

// BadInput refuses a call for the value of an input.
func (e *Entry) BadInput(name string, cause error) error {
	return Refuse(mesh.InvalidArgument, "input %q of action %q: %v", name, e.Schema.Name, cause)
}

// Prepare checks inputs as a worker would, and returns a call that has them and
// has not started. Start, submit or cancel it. The inputs named in open are left
// for the door to write and end.
func (e *Entry) Prepare(ctx context.Context, inputs Inputs, headers map[string]string, open ...string) (*mesh.Action, error) {
	if err := e.Check(inputs, open...); err != nil {
		return nil, err
	}
	a := mesh.NewAction(e.Schema)
	for name, value := range headers {
		a.SetHeader(name, value)
	}
	for _, port := range e.Schema.Inputs {
		if !slices.Contains(open, port.Name) {
			invoke.Feed(ctx, a.Input(port.Name), inputs[port.Name])
		}
	}
	return a, nil
}

// Check is the part of [Entry.Prepare] that refuses missing and invalid inputs.
func (e *Entry) Check(inputs Inputs, open ...string) error {
	for _, port := range e.Schema.Inputs {
		if port.Required && len(inputs[port.Name]) == 0 && !slices.Contains(open, port.Name) {
			return Refuse(mesh.InvalidArgument, "action %q requires the input %q", e.Schema.Name, port.Name)
		}
		if err := e.check(port, inputs[port.Name]); err != nil {
			return err
		}
	}
	return nil
}

// check validates values. A strict-mode model writes null for an optional field
// that it leaves out, so a value that is valid only without those loses them.
func (e *Entry) check(port mesh.Port, values []mesh.Chunk) error {
	if port.Unary && len(values) > 1 {
		return Refuse(mesh.InvalidArgument, "input %q of action %q takes one value, not %d", port.Name, e.Schema.Name, len(values))
	}
	check := e.checks()[port.Name]
	for i := 0; check != nil && i < len(values); i++ {
		if check(values[i].Type, values[i].Data) == nil {
			continue
		}
		values[i] = portjson.WithoutOptionalNulls(port, values[i])
		if err := check(values[i].Type, values[i].Data); err != nil {
			return Refuse(mesh.InvalidArgument, "%s", mesh.ErrorOf(err).Message)
		}
	}
	return nil
}
