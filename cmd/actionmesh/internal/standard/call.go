package standard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

type ports = []mesh.Port

// An input takes any media type, because a value that a flow only moves keeps its own.
func required(name string) mesh.Port {
	return mesh.Port{Name: name, Type: mesh.TypeAny, Unary: true, Required: true}
}
func optional(name string) mesh.Port { return one(name, mesh.TypeAny) }

func one(name, mediaType string) mesh.Port {
	return mesh.Port{Name: name, Type: mediaType, Unary: true}
}
func stream(name, mediaType string) mesh.Port { return mesh.Port{Name: name, Type: mediaType} }

// A call is one run of a standard action.
type call struct {
	*mesh.Action
	ctx     context.Context
	omitted []string
}

// define returns an action that also has the input "options", which is read over defaults.
func define[Options any](name string, inputs, outputs ports, defaults Options, run func(*call, Options) error) mesh.Binding {
	schema := &mesh.Schema{Name: name, Inputs: append(inputs, optional("options")), Outputs: outputs}
	return mesh.Bind(schema, func(ctx context.Context, a *mesh.Action) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		c, options := &call{Action: a, ctx: ctx}, defaults
		if err := c.readOptions(&options); err != nil {
			return invalidf("the options of %s: %w", name, err)
		}
		return withCode(run(c, options))
	}, mesh.InternalOnly())
}

type noOptions struct{}

// readOptions refuses an unknown option, so that a misspelt "append" replaces no file.
func (c *call) readOptions(options any) error {
	var given map[string]json.RawMessage
	if err := c.read("options", &given); err != nil {
		return err
	}
	var omitted names
	if omit, ok := given["omit"]; ok && json.Unmarshal(omit, &omitted) != nil {
		return errors.New("omit is not a list of outputs")
	}
	c.omitted = omitted
	delete(given, "omit")
	delete(given, "encoding") // values reach the flow decoded, however A11 would send them
	own, _ := json.Marshal(given)
	decoder := json.NewDecoder(bytes.NewReader(own))
	decoder.DisallowUnknownFields()
	return decoder.Decode(options)
}

// read decodes the value of an input, and leaves target alone if there is none.
func (c *call) read(input string, target any) error {
	chunk, err := c.Input(input).Next(c.ctx)
	if err == io.EOF {
		return nil
	} else if err != nil {
		return err
	}
	if err := decode(chunk, target); err != nil {
		return invalidf("input %q: %w", input, err)
	}
	return nil
}

// decode reads a chunk as JSON, in which text and bytes are strings.
func decode(chunk mesh.Chunk, target any) error {
	if portjson.KindOf(chunk.Type) == portjson.Bytes {
		chunk.Type = mesh.TypeText
	}
	data, err := portjson.Value(chunk)
	return cmp.Or(err, json.Unmarshal(data, target))
}

// copyInput writes the values of an input to w. A string loses its quotes.
func (c *call) copyInput(w io.Writer, input string) (written int64, _ error) {
	for chunk, err := range c.Input(input).All(c.ctx) {
		if err != nil {
			return written, err
		}
		var text string
		if kind := portjson.KindOf(chunk.Type); (kind == portjson.JSON || kind == portjson.Coded) && decode(chunk, &text) == nil {
			chunk.Data = []byte(text)
		}
		size, err := w.Write(chunk.Data)
		written += int64(size)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// wants reports whether the flow reads an output.
func (c *call) wants(output string) bool {
	return !slices.Contains(c.omitted, output) && !(*queue.Queue)(c.Output(output)).State().Discarding
}

// put writes one value of a stream. Strings are text, and all but bytes is JSON.
func (c *call) put(output string, value any) (err error) {
	if !c.wants(output) {
		return nil
	}
	var chunk mesh.Chunk
	switch value := value.(type) {
	case string:
		chunk = mesh.Text(value)
	case []byte:
		chunk = mesh.Chunk{Type: mesh.TypeBytes, Data: value}
	default:
		if chunk, err = mesh.Encode(mesh.TypeJSON, value); err != nil {
			return err
		}
	}
	return c.Output(output).Put(c.ctx, chunk)
}

// give writes the one value of an output and ends it, so that the flow can use it at once.
func (c *call) give(output string, value any) error {
	return cmp.Or(c.put(output, value), c.Output(output).Finalize(c.ctx))
}

// names are a list of strings, or one string.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if strings.HasPrefix(string(data), `"`) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(n))
}
