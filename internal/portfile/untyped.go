package portfile

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// The media types under which a command line stores what it was given, for a
// worker to read by the type of its port.
const (
	// Untyped is the type of a port that takes them, and of a typed argument.
	Untyped = "application/vnd.actionmesh.argument"
	// Member is the JSON of a port's member in an object.
	Member = "application/vnd.actionmesh.member"
	// piece is a piece of a file. An empty one ends the file.
	piece = "application/vnd.actionmesh.file"
)

// untypedVersion marks a schema that stands in for the action's own.
const untypedVersion = "(untyped)"

// UntypedSchema returns a schema for storing the named inputs untyped.
func UntypedSchema(action string, inputs []string) *mesh.Schema {
	schema := &mesh.Schema{Name: action, Version: untypedVersion}
	for _, name := range inputs {
		schema.Inputs = append(schema.Inputs, mesh.Port{Name: name, Type: Untyped})
	}
	return schema
}

// IsUntyped reports whether schema came from UntypedSchema.
func IsUntyped(schema *mesh.Schema) bool { return schema.Version == untypedVersion }

// store cuts the same file in the same way each time, as a key's digest needs.
func (f File) store(put func(mesh.Chunk) error) error {
	for buffer := make([]byte, pieceBytes); ; {
		size, err := io.ReadFull(f, buffer)
		if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
			return err
		}
		if err := put(mesh.Chunk{Type: piece, Data: buffer[:size]}); err != nil || size == 0 {
			return err
		}
	}
}

// A Typer passes the stored values of a port on, and gives a type to untyped ones.
type Typer struct {
	port mesh.Port
	put  func(mesh.Chunk) error
	// The file that is being read, and the result of that.
	file *io.PipeWriter
	read chan error
}

// NewTyper returns a typer for port. Close it.
func NewTyper(port mesh.Port, put func(mesh.Chunk) error) *Typer { return &Typer{port: port, put: put} }

// Put takes the next stored value.
func (t *Typer) Put(stored mesh.Chunk) (err error) {
	var chunks []mesh.Chunk
	switch stored.Type {
	case Untyped:
		chunks = make([]mesh.Chunk, 1)
		chunks[0], err = portjson.Parse(t.port, string(stored.Data))
	case Member:
		chunks, err = portjson.Chunks(t.port, json.RawMessage(stored.Data))
	case piece:
		return t.putPiece(stored.Data)
	default:
		return t.put(stored)
	}
	for i := 0; err == nil && i < len(chunks); i++ {
		err = t.put(chunks[i])
	}
	return err
}

func (t *Typer) putPiece(data []byte) error {
	if t.file == nil {
		reader, writer := io.Pipe()
		t.file, t.read = writer, make(chan error, 1)
		go func() {
			err := File{"the file", reader}.Values(t.port, t.put)
			reader.CloseWithError(err)
			t.read <- err
		}()
	}
	if len(data) == 0 {
		return t.endFile(nil)
	}
	_, err := t.file.Write(data)
	return err
}

func (t *Typer) endFile(cause error) error {
	t.file.CloseWithError(cause)
	t.file = nil
	return <-t.read
}

// Close takes the error that ended the stored values, or nil, and returns that
// of the port.
func (t *Typer) Close(err error) error {
	if t.file != nil {
		err = cmp.Or(err, io.ErrUnexpectedEOF)
		_ = t.endFile(err) // it can only repeat err
	}
	return InputError(t.port.Name, err)
}

// InputError makes an error of reading a port's values INVALID_ARGUMENT, unless
// it has a code.
func InputError(port string, err error) error {
	if mesh.CodeOf(err) == mesh.Unknown {
		return mesh.Errorf(mesh.InvalidArgument, "input %q: %w", port, err)
	}
	return err
}
