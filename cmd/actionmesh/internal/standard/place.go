package standard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// An access is what an action does with a path.
type access int

const (
	reads access = iota
	writes
	// unlinks removes or renames the path itself, and not what a link there points to.
	unlinks
)

// A place is a path that the policy allows. It is used only through its root, which
// refuses a link that leads out, even one that has appeared since the check.
type place struct {
	root *os.Root
	// name is relative to the root, and path is absolute.
	name, path string
}

// place returns the path that an input names.
func (h *Host) place(c *call, input string, use access) (place, error) {
	var given string
	if err := c.read(input, &given); err != nil {
		return place{}, err
	}
	return h.resolve(c, given, use)
}

// resolve returns a place whose root is open until the call ends.
func (h *Host) resolve(c *call, given string, use access) (place, error) {
	if use != reads && !h.Write {
		return place{}, denied("write files", "--allow-write")
	}
	if given == "" {
		return place{}, invalidf("the path for %s is empty", c.Name())
	}
	path, err := filepath.Abs(given)
	if err != nil {
		return place{}, err
	}
	if use == unlinks {
		path = filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
	} else {
		path = followLinks(path)
	}
	for _, folder := range h.roots(path) {
		if folder, err = filepath.Abs(folder); err != nil {
			return place{}, err
		}
		folder = followLinks(folder)
		if name, err := filepath.Rel(folder, path); err == nil && filepath.IsLocal(name) {
			root, err := os.OpenRoot(folder)
			if err == nil {
				c.OnDone(func(error) { _ = root.Close() })
			}
			return place{root, name, path}, err
		}
	}
	return place{}, denied(fmt.Sprintf("use %q, which is outside its roots", path), "--root DIR")
}

func (h *Host) roots(path string) []string {
	if h.Unrestricted {
		return []string{filepath.VolumeName(path) + string(filepath.Separator)}
	} else if len(h.Roots) == 0 {
		return []string{"."}
	}
	return h.Roots
}

// followLinks resolves as much of an absolute path as exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(followLinks(parent), filepath.Base(path))
	}
	return path
}

func (p place) join(name string) place {
	return place{p.root, filepath.Join(p.name, name), filepath.Join(p.path, name)}
}

// An info is what a flow learns of a path.
type info struct {
	Path     string    `json:"path"`
	Name     string    `json:"name"`
	Kind     string    `json:"kind"`
	Exists   bool      `json:"exists"`
	Size     *int64    `json:"size,omitempty"`
	Modified time.Time `json:"modified,omitzero"`
	Mode     string    `json:"mode,omitempty"`
	Depth    *int      `json:"depth,omitempty"`
}

var kinds = map[fs.FileMode]string{
	0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink", fs.ModeNamedPipe: "fifo", fs.ModeSocket: "socket",
	fs.ModeDevice: "device", fs.ModeDevice | fs.ModeCharDevice: "device", fs.ModeIrregular: "other",
}

// info has no error for a path that is absent.
func (p place) info() (info, error) {
	found := info{Path: p.path, Name: filepath.Base(p.path), Kind: "absent"}
	stat, err := p.root.Lstat(p.name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	found.Kind, found.Exists = kinds[stat.Mode().Type()], true
	found.Modified, found.Mode = stat.ModTime().UTC(), fmt.Sprintf("%04o", stat.Mode().Perm())
	if stat.Mode().IsRegular() {
		found.Size = new(stat.Size())
	}
	return found, nil
}

// withCode gives an error of the operating system the code that a flow can test for.
func withCode(err error) error {
	if _, coded := errors.AsType[*mesh.Error](err); err == nil || coded {
		return err
	}
	for _, known := range []struct {
		cause error
		code  mesh.Code
	}{
		{fs.ErrNotExist, mesh.NotFound}, {fs.ErrPermission, mesh.PermissionDenied}, {syscall.ENOTEMPTY, mesh.FailedPrecondition}, {fs.ErrExist, mesh.AlreadyExists},
		{syscall.EISDIR, mesh.FailedPrecondition}, {syscall.ENOTDIR, mesh.FailedPrecondition}, {syscall.ENOSPC, mesh.ResourceExhausted},
	} {
		if errors.Is(err, known.cause) {
			return mesh.Errorf(known.code, "%w", err)
		}
	}
	return err
}
