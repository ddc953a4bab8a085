package portio

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/invoke"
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

	gathered invoke.Result // for --json

	mu    sync.Mutex
	shown bool
}

// PlanOutputs takes targets of the form PORT=FILE and PORT=-. asJSON gathers
// the other outputs in one object. inputs may be nil. Its errors are the user's
// mistakes. Call [Outputs.Finish] on the result.
func PlanOutputs(schema *mesh.Schema, targets []string, asJSON bool, inputs *Inputs, terminal Terminal) (*Outputs, error) {
	inputs = cmp.Or(inputs, new(Inputs))
	out := &Outputs{
		schema: schema, terminal: terminal, asJSON: asJSON, files: map[string]*outputFile{},
		printed: terminal.Out, progress: &inputs.progress, gathered: invoke.Result{Limit: invoke.NoLimit},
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
	port, err := findPort(out.schema, "output", out.schema.Outputs, name)
	if err != nil {
		return err
	}
	switch {
	case out.files[name] != nil:
		return fmt.Errorf("output %q is given twice", name)
	case path == "-" && (out.asJSON || out.printed != out.terminal.Out):
		return errors.New("standard output takes --json or one -o PORT=-, not more")
	case path == "-":
		out.files[name], out.printed = &outputFile{Writer: out.terminal.Out, lines: port.Lines}, out.terminal.Err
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
	file.lines = port.Lines
	out.files[name] = file
	return nil
}

// Restart takes back what has been written, and reports whether it could.
func (out *Outputs) Restart() bool {
	out.gathered.Reset()
	for _, file := range out.files {
		if !file.restart() {
			return false
		}
	}
	return !out.shown
}

// Write delivers one value. It may be called for several ports at once.
func (out *Outputs) Write(port string, chunk mesh.Chunk) (err error) {
	if file := out.files[port]; file != nil {
		out.progress.yieldTo(file.Writer)
		err = file.writeValue(chunk.Data)
	} else if out.asJSON {
		err = out.gathered.Add(port, chunk)
	} else {
		err = out.print(port, chunk)
	}
	if err != nil {
		return mesh.Errorf(mesh.Aborted, "cannot write the output %q: %w", port, err)
	}
	return nil
}

// print writes a value on a line of its own. Bytes that have the stream to
// themselves pass unchanged, unless they would garble a terminal.
func (out *Outputs) print(port string, chunk mesh.Chunk) (err error) {
	shared := len(out.schema.Outputs)-len(out.files) > 1 || out.printed != out.terminal.Out
	line, raw := chunk.Data, false
	switch portjson.KindOf(chunk.Type) {
	case portjson.Text:
	case portjson.JSON, portjson.Coded:
		if line, err = portjson.Value(chunk); err != nil {
			return err
		}
	case portjson.Bytes, portjson.Any:
		raw = !shared && (!IsTerminal(out.printed) || utf8.Valid(line) && !bytes.ContainsAny(line, "\x00\x1b"))
		if !raw {
			line = fmt.Appendf(nil, "(%d bytes of %q; save them with -o %s=FILE)", len(line), chunk.Type, port)
		}
	}
	if shared {
		line = append([]byte(port+": "), line...)
	}
	if !raw && !bytes.HasSuffix(line, []byte("\n")) {
		line = append(line, '\n')
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	out.shown = true
	if raw {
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
	object := map[string]json.RawMessage{}
	for _, port := range out.schema.Outputs {
		if member := out.gathered.JSON(port); member != nil && out.files[port.Name] == nil {
			object[port.Name] = member
		}
	}
	encoder := json.NewEncoder(out.terminal.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(object)
}
