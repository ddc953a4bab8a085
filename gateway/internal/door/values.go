package door

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Decoded, a small JSON value takes fifty times its size. So a long array stays
// JSON until each item is sent, and large trees are decoded one at a time.
const (
	// fewValues is how many values are decoded with no such care.
	fewValues = 256
	// longArray is the attribute of a chunk that holds a whole array in [Inputs].
	// No client can give a chunk attributes there.
	longArray = "array"
)

// decoder is the right to decode a large tree. It is held only for computing.
var decoder = make(chan struct{}, 1)

func awaitDecoder(values, size int) (release func()) {
	if values <= fewValues && size <= limit.GatewayEnvelope {
		return func() {}
	}
	decoder <- struct{}{}
	return func() { <-decoder }
}

// valuesIn returns about the most values that decoding a chunk can give.
func valuesIn(chunk mesh.Chunk) int {
	if len(chunk.Data) <= fewValues {
		return len(chunk.Data)
	}
	switch portjson.KindOf(chunk.Type) {
	case portjson.JSON:
		return portjson.Count(chunk.Data)
	case portjson.Coded:
		return len(chunk.Data)
	default:
		return 1
	}
}

func countItems(port mesh.Port, member []byte) (count int) {
	if !port.Unary {
		for range portjson.Items(member) {
			count++
		}
	}
	return count
}

func tooManyValues(input string) error {
	return WithStatus(http.StatusRequestEntityTooLarge, Refuse(mesh.ResourceExhausted,
		"input %q takes the arguments over the limit of %d values; send it as a stream", input, limit.GatewayValues))
}

func (e *Entry) decodeMember(port mesh.Port, member []byte, items int) ([]mesh.Chunk, error) {
	if items > fewValues {
		return []mesh.Chunk{{Data: member, Attributes: map[string]string{longArray: ""}}}, nil
	}
	return convert(e, port, member, portjson.Chunks)
}

// convert applies a conversion of portjson, which for a codec decodes a whole tree.
func convert[T any](e *Entry, port mesh.Port, text []byte, conversion func(mesh.Port, json.RawMessage) (T, error)) (converted T, err error) {
	if len(text) > fewValues && portjson.KindOf(port.Type) == portjson.Coded {
		count := portjson.Count(text)
		if count > limit.GatewayValues {
			return converted, tooManyValues(port.Name)
		}
		defer awaitDecoder(count, len(text))()
	}
	if converted, err = conversion(port, text); err != nil {
		return converted, e.BadInput(port.Name, err)
	}
	return converted, nil
}

// DecodeValue reads one value of port from valid JSON.
func (e *Entry) DecodeValue(port mesh.Port, value []byte) (mesh.Chunk, error) {
	return convert(e, port, value, portjson.Chunk)
}

func isLongArray(values []mesh.Chunk) bool {
	if len(values) != 1 {
		return false
	}
	_, marked := values[0].Attributes[longArray]
	return marked
}

// items decodes and checks the items of an array, one at a time.
func (e *Entry) items(port mesh.Port, array []byte) invoke.Source {
	return func(put func(mesh.Chunk) error) error {
		for item := range portjson.Items(array) {
			value, err := e.DecodeValue(port, item)
			if err == nil {
				value, err = e.checked(port, value)
			}
			if err == nil {
				err = put(value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (e *Entry) feed(ctx context.Context, input *mesh.Node, port mesh.Port, values []mesh.Chunk) {
	if isLongArray(values) {
		go invoke.Stream(ctx, input, e.items(port, values[0].Data))
	} else {
		invoke.Give(ctx, input, values)
	}
}
