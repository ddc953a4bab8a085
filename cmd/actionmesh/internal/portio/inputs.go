// Package portio connects the ports of a call to a command line: inputs to
// arguments and files, and outputs to files and the terminal.
package portio

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Terminal is the standard streams of a command.
type Terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

// Inputs are the values for a call's inputs.
type Inputs struct {
	schema   *mesh.Schema
	terminal Terminal
	untyped  bool
	sources  map[string][]invoke.Source
	// stdin names the port that reads standard input.
	stdin    string
	files    []*os.File
	progress progress
}

// ReadInputs takes arguments of the form PORT=VALUE, PORT=@FILE and PORT=@-,
// and object, which is empty, JSON, or @ and a file of JSON. Its errors are the
// user's mistakes. Close the result.
func ReadInputs(schema *mesh.Schema, args []string, object string, terminal Terminal) (*Inputs, error) {
	return (&Inputs{schema: schema, terminal: terminal, sources: map[string][]invoke.Source{}}).read(args, object)
}

// ReadUntyped is ReadInputs for a durable call, whose worker reads the values
// by their ports' types. schema checks what it can beforehand, unless it is nil.
func ReadUntyped(action string, schema *mesh.Schema, args []string, object string, terminal Terminal) (*Inputs, error) {
	in, err := (&Inputs{schema: schema, untyped: true, terminal: terminal, sources: map[string][]invoke.Source{}}).read(args, object)
	if err == nil {
		in.schema = portfile.UntypedSchema(action, slices.Sorted(maps.Keys(in.sources)))
	}
	return in, err
}

// Schema returns the schema of the action that [Inputs.Feed] takes.
func (in *Inputs) Schema() *mesh.Schema { return in.schema }

func (in *Inputs) read(args []string, object string) (_ *Inputs, err error) {
	schema := cmp.Or(in.schema, new(mesh.Schema))
	if object != "" {
		err = in.addObject(object)
	}
	for i := 0; err == nil && i < len(args); i++ {
		err = in.addArgument(args[i])
	}
	for _, port := range schema.Inputs {
		if _, given := in.sources[port.Name]; err == nil && port.Required && !port.Autofilled && !given {
			err = fmt.Errorf("action %q requires the input %q; give it as %[2]s=VALUE", schema.Name, port.Name)
		}
	}
	if err != nil {
		in.Close()
		return nil, err
	}
	return in, nil
}

func findPort(schema *mesh.Schema, kind string, ports []mesh.Port, name string) (mesh.Port, error) {
	var names []string
	for _, port := range ports {
		if port.Name == name {
			return port, nil
		}
		names = append(names, port.Name)
	}
	hint := suggest.Nearest(name, names)
	if hint == "" && len(names) > 0 {
		hint = "; it has " + strings.Join(names, ", ")
	}
	return mesh.Port{}, fmt.Errorf("action %q has no %s %.140q%s", schema.Name, kind, name, hint)
}

// add gives the named port the source that open returns.
func (in *Inputs) add(name string, open func(mesh.Port) (invoke.Source, error)) (err error) {
	port := mesh.Port{Name: name, Type: portfile.Untyped}
	if in.schema != nil {
		if port, err = findPort(in.schema, "input", in.schema.Inputs, name); err != nil {
			return err
		}
	}
	if port.Unary && len(in.sources[name]) > 0 {
		return fmt.Errorf("input %q takes one value, and is given twice", name)
	}
	values, err := open(port)
	if err != nil {
		return fmt.Errorf("input %q: %w", name, err)
	}
	in.sources[name] = append(in.sources[name], values)
	return nil
}

func literal(chunks ...mesh.Chunk) invoke.Source {
	return func(put func(mesh.Chunk) error) (err error) {
		for i := 0; err == nil && i < len(chunks); i++ {
			err = put(chunks[i])
		}
		return err
	}
}

func (in *Inputs) addArgument(arg string) error {
	name, text, ok := strings.Cut(arg, "=")
	if !ok {
		return fmt.Errorf("the argument %.140q is not PORT=VALUE, PORT=@FILE or PORT=@-", arg)
	}
	return in.add(name, func(port mesh.Port) (invoke.Source, error) {
		text, isFile := strings.CutPrefix(text, "@")
		if isFile && !strings.HasPrefix(text, "@") {
			return in.fileSource(port, text)
		}
		chunk, err := portjson.Parse(port, text)
		if in.untyped {
			chunk = mesh.Chunk{Type: portfile.Untyped, Data: []byte(text)}
		}
		return literal(chunk), err
	})
}

func (in *Inputs) addObject(object string) error {
	data := []byte(object)
	if path, isFile := strings.CutPrefix(object, "@"); isFile {
		file, err := in.open("--input", path, true)
		if err == nil {
			data, err = file.Whole(true)
		}
		if err != nil {
			return fmt.Errorf("--input: %w", err)
		}
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return fmt.Errorf("--input must be a JSON object keyed by port: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		err := in.add(name, func(port mesh.Port) (_ invoke.Source, err error) {
			var chunks []mesh.Chunk
			if in.schema != nil {
				chunks, err = portjson.Chunks(port, members[name])
			}
			if in.untyped {
				chunks = []mesh.Chunk{{Type: portfile.Member, Data: members[name]}}
			}
			return literal(chunks...), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Feed writes and ends every input of a. Call it before a starts, so that
// small values ride with the call. A file that fails aborts its port.
func (in *Inputs) Feed(ctx context.Context, a *mesh.Action) {
	in.progress.start(in.terminal.Err)
	for _, port := range in.schema.Inputs {
		node, sources := a.Input(port.Name), in.sources[port.Name]
		if len(sources) == 0 || port.Unary && in.stdin != port.Name {
			invoke.Stream(ctx, node, sources...) // at most one value, which waits for nobody
		} else {
			go invoke.Stream(ctx, node, sources...)
		}
	}
}

// Stderr returns standard error, for whole lines that must not run into the progress bar.
func (in *Inputs) Stderr() io.Writer { return above{&in.progress, in.terminal.Err} }

// Close closes the files and removes the progress bar.
func (in *Inputs) Close() {
	in.progress.stop()
	for _, file := range in.files {
		_ = file.Close() // it was only read
	}
}

// InputNames returns the ports that arguments and an object give values, as far as
// that can be seen without using up a pipe. Mistakes are left for [ReadInputs].
func InputNames(args []string, object string) []string {
	data := []byte(object)
	if path, isFile := strings.CutPrefix(object, "@"); isFile {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= limit.Value {
			data, _ = textfile.Read(path)
		}
	}
	members := map[string]json.RawMessage{}
	_ = json.Unmarshal(data, &members)
	names := slices.Collect(maps.Keys(members))
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		names = append(names, name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
