package a2aapi

import (
	"cmp"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// partType is the media type of a value that is a part as A2A writes it.
	partType = "application/vnd.actionmesh.a2a-part+json"
	// replyArtifact is the output whose parts a blocking send gets as a message.
	replyArtifact = "message"
)

// argumentsOf returns the inputs that a message gives.
func argumentsOf(schema *mesh.Schema) []mesh.Port {
	return slices.DeleteFunc(slices.Clone(schema.Inputs), func(port mesh.Port) bool { return port.Name == answersPort && asks(schema) })
}

// artifactName returns the name of an output's artifact, or "" if it has none.
func artifactName(schema *mesh.Schema, output string) string {
	switch field := door.FieldOf(schema, output); {
	case output == requestsPort && asks(schema):
		return ""
	case field == door.WholeResult:
		return output
	default:
		return field
	}
}

// artifactsOf returns the outputs that are artifacts, under the names of those.
func artifactsOf(schema *mesh.Schema) (artifacts []mesh.Port) {
	for _, port := range schema.Outputs {
		port.Name, port.Required = artifactName(schema, port.Name), false
		if port.Name != "" {
			artifacts = append(artifacts, port)
		}
	}
	return artifacts
}

// dataOf returns the one data part of the request's message, or nil, and restores
// the contents of the other parts.
func (x *exchange) dataOf(message *a2a.Message) (data json.RawMessage, _ error) {
	if len(x.contents) != len(message.Parts) || slices.Contains(message.Parts, nil) {
		return nil, refuse(a2a.ErrInvalidParams, "the parts of the message are malformed")
	}
	for i, part := range message.Parts {
		if err := x.contents[i].restore(part); err != nil {
			return nil, err
		}
		if part.Data() == nil {
			continue
		} else if data != nil {
			return nil, refuse(a2a.ErrInvalidParams, "a message can have only one data part")
		}
		data = x.contents[i].data
	}
	return data, nil
}

// inputsOf reads the arguments in a message. Text and raw parts, which are all
// that some clients send, go to the one input that the data part leaves to fill.
func (x *exchange) inputsOf(tool *door.Entry, message *a2a.Message) (door.Inputs, error) {
	data, err := x.dataOf(message)
	if err != nil {
		return nil, err
	}
	inputs, err := tool.Decode(data)
	if err != nil {
		return nil, err
	}
	free := slices.DeleteFunc(argumentsOf(tool.Schema), func(port mesh.Port) bool { return inputs[port.Name] != nil })
	if required := slices.DeleteFunc(slices.Clone(free), func(port mesh.Port) bool { return !port.Required }); len(required) > 0 {
		free = required
	}
	for _, part := range message.Parts {
		switch {
		case part.Data() != nil:
			continue
		case part.URL() != "":
			return nil, refuse(a2a.ErrUnsupportedContentType, "the gateway fetches no URL; send the content as a raw part")
		case len(free) != 1:
			return nil, refuse(a2a.ErrInvalidParams, "skill %q has no single input for a text or raw part; send its arguments as one data part", tool.ToolName())
		}
		chunk, err := chunkOf(tool, free[0], part)
		if err != nil {
			return nil, tool.BadInput(free[0].Name, err)
		}
		inputs[free[0].Name] = append(inputs[free[0].Name], chunk)
	}
	return inputs, nil
}

func chunkOf(tool *door.Entry, port mesh.Port, part *a2a.Part) (mesh.Chunk, error) {
	raw, isRaw := part.Content.(a2a.Raw)
	switch kind := portjson.KindOf(port.Type); {
	case !isRaw && kind == portjson.Coded && len(part.Text()) > limit.GatewayValues && json.Valid([]byte(part.Text())):
		return tool.DecodeValue(port, []byte(part.Text())) // which bounds the values
	case !isRaw:
		return portjson.Parse(port, part.Text())
	case kind == portjson.Any:
		return mesh.Chunk{Type: cmp.Or(part.MediaType, mesh.TypeBytes), Data: raw}, nil
	case kind == portjson.Bytes || kind == portjson.Coded:
		return mesh.Chunk{Type: port.Type, Data: raw}, nil
	case !utf8.Valid(raw):
		return mesh.Chunk{}, mesh.Errorf(mesh.InvalidArgument, "a value of %s must be UTF-8", port.Type)
	}
	return portjson.Parse(port, string(raw))
}

// partOf returns the value of an event as a part. What is not valid as its media
// type says keeps its bytes, as a raw part.
func partOf(event dispatcher.Event) *a2a.Part {
	chunk := event.Chunk
	if written := new(a2a.Part); chunk.Type == partType && json.Unmarshal(chunk.Data, written) == nil && written.Content != nil {
		return written
	}
	part := &a2a.Part{Content: a2a.Raw(chunk.Data), MediaType: chunk.Type}
	if chunk.Data == nil {
		part.Content = a2a.Raw{}
	}
	switch kind := portjson.KindOf(chunk.Type); {
	case kind == portjson.Text && utf8.Valid(chunk.Data):
		part.Content = a2a.Text(chunk.Data)
	case kind == portjson.JSON || kind == portjson.Coded:
		// A data part that is null would be read as a part with no content.
		if value, err := portjson.Value(chunk); err == nil && string(value) != "null" {
			part.Content, part.MediaType = a2a.Data{Value: value}, mesh.TypeJSON
		}
	}
	return part
}

// reply returns the message that stands for a task whose only result is one, or nil.
func (t *task) reply() *a2a.Message {
	if !t.replies || t.Status.State != a2a.TaskStateCompleted || len(t.Artifacts) != 1 {
		return nil
	}
	message := a2a.NewMessage(a2a.MessageRoleAgent, t.Artifacts[0].Parts...)
	message.ContextID = t.ContextID
	return message
}
