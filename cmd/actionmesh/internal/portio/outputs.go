package portio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// Outputs say where a call's outputs go.
type Outputs struct {
	schema   *mesh.Schema
	terminal Terminal
	asJSON   bool
	files    map[string]*outputFile // by port
	// printed takes the ports that have no file. If it is shared, their values
	// are labelled.
	printed  io.Writer
	progress *progress

	mu       sync.Mutex
	gathered map[string][]json.RawMessage
	shown    bool
}

// PlanOutputs takes targets of the form PORT=FILE and PORT=-. asJSON gathers
// the other outputs in one object. inputs may be nil. Its errors are the user's
// mistakes. Call [Outputs.Finish] on the result.
func PlanOutputs(schema *mesh.Schema, targets []string, asJSON bool, inputs *Inputs, terminal Terminal) (*Outputs, error) {
	inputs = cmp.Or(inputs, new(Inputs))
	out := &Outputs{
		schema: schema, terminal: terminal, asJSON: asJSON, files: map[string]*outputFile{},
		printed: terminal.Out, progress: &inputs.progress, gathered: map[string][]json.RawMessage{},
	}
	for _, target := range targets {
		if err := out.add(target, inputs); err != nil {
			return nil, out.Finish(err)
		}
	}
	return out, nil
}

func (out *Outputs) add(target string, inputs *Inputs) error {
	name, path, _ := strings.Cut(target, "=")
	if path == "" {
		return fmt.Errorf("-o %.140q is not PORT=FILE or PORT=-", target)
	}
	if _, err := findPort(out.schema, "output", out.schema.Outputs, name); err != nil {
		return err
	}
	switch {
	case out.files[name] != nil:
		return fmt.Errorf("output %q is given twice", name)
	case path == "-" && (out.asJSON || out.printed != out.terminal.Out):
		return errors.New("standard output takes --json or one -o PORT=-, not more")
	case path == "-":
		out.files[name], out.printed = &outputFile{Writer: out.terminal.Out}, out.terminal.Err
		return nil
	}
	inUse := inputs.files
	if stdin, ok := out.terminal.In.(*os.File); ok && inputs.stdin != "" {
		inUse = append(inUse, stdin)
	}
	for _, other := range out.files {
		inUse = append(inUse, other.file)
	}
	file, err := createOutput(path, inUse)
	if err != nil {
		return fmt.Errorf("output %q: %w", name, err)
	}
	out.files[name] = file
	return nil
}

// Deliver reads every output of a, which has started, to its end. If a value
// cannot be written, it cancels a and returns why.
func (out *Outputs) Deliver(ctx context.Context, a *mesh.Action) error {
	ctx = context.WithoutCancel(ctx) // the ports end with the call, after its last words
	var readers sync.WaitGroup
	readErrs, writeErrs := make([]error, len(out.schema.Outputs)), make([]error, len(out.schema.Outputs))
	for i, port := range out.schema.Outputs {
		readers.Go(func() {
			for chunk, err := range a.Output(port.Name).All(ctx) {
				if readErrs[i] = err; err == nil && writeErrs[i] == nil {
					if writeErrs[i] = out.Write(port, chunk); writeErrs[i] != nil {
						a.Cancel()
					}
				}
			}
		})
	}
	readers.Wait()
	return cmp.Or(cmp.Or(writeErrs...), a.Wait(ctx), cmp.Or(readErrs...))
}

// Restart takes back what has been written, and reports whether it could.
func (out *Outputs) Restart() bool {
	clear(out.gathered)
	for _, file := range out.files {
		if !file.restart() {
			return false
		}
	}
	return !out.shown
}

// Write delivers one value. It may be called for several ports at once.
func (out *Outputs) Write(port mesh.Port, chunk mesh.Chunk) (err error) {
	if file := out.files[port.Name]; file != nil {
		out.progress.yieldTo(file.Writer)
		err = file.write(chunk.Data)
	} else if out.asJSON {
		err = out.gather(port, chunk)
	} else {
		err = out.print(port, chunk)
	}
	if err != nil {
		return mesh.Errorf(mesh.Aborted, "cannot write the output %q: %w", port.Name, err)
	}
	return nil
}

func (out *Outputs) gather(port mesh.Port, chunk mesh.Chunk) error {
	value, err := portjson.Value(chunk)
	out.mu.Lock()
	defer out.mu.Unlock()
	out.gathered[port.Name] = append(out.gathered[port.Name], value)
	return err
}

// print writes a value on a line of its own. Bytes that have the stream to
// themselves pass unchanged, unless they would garble a terminal.
func (out *Outputs) print(port mesh.Port, chunk mesh.Chunk) (err error) {
	shared := len(out.schema.Outputs)-len(out.files) > 1 || out.printed != out.terminal.Out
	line, raw := chunk.Data, false
	switch portjson.KindOf(chunk.Type) {
	case portjson.Text:
	case portjson.JSON, portjson.Coded:
		if line, err = portjson.Value(chunk); err != nil {
			return err
		}
	case portjson.Bytes, portjson.Any:
		if raw = !shared && (!IsTerminal(out.printed) || utf8.Valid(line) && !bytes.ContainsAny(line, "\x00\x1b")); !raw {
			line = fmt.Appendf(nil, "(%d bytes of %q; save them with -o %s=FILE)", len(line), chunk.Type, port.Name)
		}
	}
	if shared {
		line = append([]byte(port.Name+": "), line...)
	}
	if !raw && !bytes.HasSuffix(line, []byte("\n")) {
		line = append(line, '\n')
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.shown = true; raw {
		out.progress.yieldTo(out.printed)
	}
	_, err = above{out.progress, out.printed}.Write(line)
	return err
}

// Finish closes the files and, if status is nil, prints the object of --json.
// It returns the status of the whole.
func (out *Outputs) Finish(status error) error {
	out.progress.stop()
	failed := status != nil
	for _, port := range out.schema.Outputs {
		if file := out.files[port.Name]; file != nil {
			if err := file.close(failed); status == nil && err != nil {
				status = mesh.Errorf(mesh.Aborted, "cannot write the output %q: %w", port.Name, err)
			}
			if failed && file.begun && file.regular {
				status = fmt.Errorf("%w\n%s may be incomplete", status, file.file.Name())
			}
		}
	}
	if status != nil || !out.asJSON {
		return status
	}
	object := map[string]any{}
	for _, port := range out.schema.Outputs {
		switch values := out.gathered[port.Name]; {
		case out.files[port.Name] != nil:
		case !port.Unary:
			object[port.Name] = append([]json.RawMessage{}, values...)
		case len(values) > 0:
			object[port.Name] = values[0]
		}
	}
	encoder := json.NewEncoder(out.terminal.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(object)
}
