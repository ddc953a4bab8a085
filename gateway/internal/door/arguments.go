package door

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Inputs are the values of a call's inputs, by port.
type Inputs map[string][]mesh.Chunk

// membersOf returns the members of a JSON object, as slices of it. Nothing and null
// have none. what names the text in an error.
func membersOf(what string, object []byte) (map[string][]byte, error) {
	object = bytes.TrimSpace(object)
	switch {
	case len(object) == 0 || string(object) == "null":
		return nil, nil
	case !utf8.Valid(object):
		return nil, Refuse(mesh.InvalidArgument, "%s must be UTF-8", what)
	case !json.Valid(object):
		return nil, Refuse(mesh.InvalidArgument, "%s must be valid JSON: %v", what, json.Unmarshal(object, new(struct{})))
	case object[0] != '{':
		return nil, Refuse(mesh.InvalidArgument, "%s must be a JSON object, not %.40s", what, object)
	}
	members := map[string][]byte{}
	for name, value := range portjson.Members(object) {
		members[name] = value
		if len(members) > limit.Ports {
			break // one of these is unknown, and will be refused
		}
	}
	return members, nil
}

// DecodeRequest is [Entry.Decode] for the body {"arguments":{...}}, or none.
func (e *Entry) DecodeRequest(body []byte) (Inputs, error) {
	members, err := membersOf("the body", body)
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
	members, err := membersOf("the arguments", arguments)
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
		count := countItems(port, members[name])
		room -= count
		if room < 0 {
			return nil, tooManyValues(name)
		}
		if inputs[name], err = e.decodeMember(port, members[name], count); err != nil {
			return nil, err
		}
	}
	return inputs, nil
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
func (c *Caller) Prepare(ctx context.Context, e *Entry, inputs Inputs, headers map[string]string, open ...string) (*mesh.Action, error) {
	a, err := e.prepare(ctx, inputs, headers, open...)
	return a, c.Refused(ctx, e.Schema.Name, err)
}

func (e *Entry) prepare(ctx context.Context, inputs Inputs, headers map[string]string, open ...string) (*mesh.Action, error) {
	if err := e.Check(inputs, open...); err != nil {
		return nil, err
	}
	a := mesh.NewAction(e.Schema)
	for name, value := range headers {
		a.SetHeader(name, value)
	}
	if e.pin != "" {
		a.SetHeader(VersionHeader, e.pin)
	}
	for _, port := range e.Schema.Inputs {
		if !slices.Contains(open, port.Name) {
			e.feed(ctx, a.Input(port.Name), port, inputs[port.Name])
		}
	}
	return a, nil
}

// Check is the part of [Caller.Prepare] that refuses missing and invalid inputs.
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

func (e *Entry) check(port mesh.Port, values []mesh.Chunk) (err error) {
	if port.Unary && len(values) > 1 {
		return Refuse(mesh.InvalidArgument, "input %q of action %q takes one value, not %d", port.Name, e.Schema.Name, len(values))
	}
	if isLongArray(values) {
		return e.items(port, values[0].Data)(func(mesh.Chunk) error { return nil })
	}
	for i := 0; err == nil && i < len(values); i++ {
		values[i], err = e.checked(port, values[i])
	}
	return err
}

// checked validates a value. A strict-mode model writes null for an optional field
// that it leaves out, so a value that is valid only without those loses them.
func (e *Entry) checked(port mesh.Port, value mesh.Chunk) (mesh.Chunk, error) {
	check := e.checks()[port.Name]
	if check == nil {
		return value, nil
	}
	count := valuesIn(value)
	if count > limit.GatewayDecoded {
		return value, nil // the worker checks it
	}
	defer awaitDecoder(count, len(value.Data))()
	if check(value.Type, value.Data) == nil {
		return value, nil
	}
	if len(value.Data) <= limit.GatewayEnvelope { // no model writes more, and pruning makes several copies
		value = portjson.WithoutOptionalNulls(port, value)
	}
	if err := check(value.Type, value.Data); err != nil {
		return value, Refuse(mesh.InvalidArgument, "%s", mesh.ErrorOf(err).Message)
	}
	return value, nil
}
