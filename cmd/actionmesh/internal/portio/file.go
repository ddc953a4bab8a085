package portio

import (
	"fmt"
	"os"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/mesh"
)

// open opens path for user, a port or a flag. asOne says that it is one value.
func (in *Inputs) open(user, path string, asOne bool) (portfile.File, error) {
	if path == "-" {
		if in.stdin != "" {
			return portfile.File{}, fmt.Errorf("standard input is already read by %s", in.stdin)
		}
		in.stdin = user
		return portfile.File{Name: "standard input", Reader: in.terminal.In}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return portfile.File{}, fmt.Errorf("%w; for a value that begins with @, write @@", err)
	}
	in.files = append(in.files, file)
	switch info, err := file.Stat(); {
	case err != nil:
		return portfile.File{}, err
	case info.IsDir():
		return portfile.File{}, fmt.Errorf("%s is a folder, not a file", path)
	case asOne && info.Size() > limit.Value:
		return portfile.File{}, portfile.OverLimit(path)
	default:
		return portfile.File{Name: path, Reader: in.progress.track(file, info.Size())}, nil
	}
}

func (in *Inputs) fileSource(port mesh.Port, path string) (invoke.Source, error) {
	file, err := in.open(port.Name, path, port.Unary)
	if in.untyped {
		port.Type = portfile.Untyped
	}
	return func(put func(mesh.Chunk) error) error { return file.Values(port, put) }, err
}
