package child

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// JSON returns a value of the input port as JSON. It goes by the value's own
// media type, which a flow that only moves it does not change to the port's.
func JSON(port string, chunk mesh.Chunk) ([]byte, error) {
	if chunk.Type == mesh.TypeJSON {
		return chunk.Data, nil
	}
	if !isCoded(chunk) && portjson.KindOf(chunk.Type) != portjson.Text {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q takes JSON or text, not %.140s", port, chunk.Type)
	}
	data, err := portjson.Value(chunk)
	if err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q: %w", port, err)
	}
	return data, nil
}

// Text is [JSON] for text. Text and bytes stay as they are, a string loses its
// quotes, null is empty, and any other value is its JSON.
func Text(port string, chunk mesh.Chunk) ([]byte, error) {
	if chunk.Type == mesh.TypeText || !isCoded(chunk) {
		return chunk.Data, nil
	}
	data, err := JSON(port, chunk)
	if text := ""; json.Unmarshal(data, &text) == nil {
		return []byte(text), nil
	}
	return OneLine(bytes.TrimSpace(data)), err
}

func isCoded(chunk mesh.Chunk) bool {
	kind := portjson.KindOf(chunk.Type)
	return kind == portjson.JSON || kind == portjson.Coded
}

// OneLine returns JSON with no line break, which it can have only as spacing.
func OneLine(data []byte) []byte {
	if !bytes.ContainsAny(data, "\r\n") {
		return data
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r"), nil), []byte("\n"), []byte(" "))
}

// OneJSON is [JSON] for the value of a unary input of a. It is nil if there is none.
func OneJSON(ctx context.Context, a *mesh.Action, port string) ([]byte, error) {
	chunk, err := a.Input(port).Next(ctx)
	if err == io.EOF {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return JSON(port, chunk)
}
