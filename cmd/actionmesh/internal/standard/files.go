package standard

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/actionmesh/actionmesh/mesh"
)

func (h *Host) fileActions() []mesh.Binding {
	return []mesh.Binding{
		define("read_file", ports{required("path")},
			ports{one("info", mesh.TypeJSON), stream("bytes", mesh.TypeBytes), one("text", mesh.TypeText), stream("lines", mesh.TypeText)},
			readOptions{ChunkBytes: defaultChunk}, h.readFile),
		define("write_file", ports{required("path"), stream("content", mesh.TypeAny)},
			ports{one("resolved", mesh.TypeText), one("bytes_written", mesh.TypeJSON), one("info", mesh.TypeJSON)}, writeOptions{}, h.writeFile),
	}
}

type readOptions struct {
	ChunkBytes int   `json:"chunk_bytes"`
	Offset     int64 `json:"offset"`
	Length     int64 `json:"length"`
	MaxBytes   int64 `json:"max_bytes"`
}

func (h *Host) readFile(c *call, o readOptions) error {
	p, err := h.place(c, "path", reads)
	if err != nil {
		return err
	}
	file, err := p.root.Open(p.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := c.giveInfo(p); err != nil {
		return err
	}
	if o.Offset != 0 {
		if _, err := file.Seek(o.Offset, io.SeekStart); err != nil {
			return err
		}
	}
	var from io.Reader = file
	if o.Length > 0 {
		from = io.LimitReader(file, o.Length)
	}
	return c.spread(from, o.ChunkBytes, o.MaxBytes, "max_bytes", "bytes", c.lines("lines"), c.whole("text"))
}

func (c *call) giveInfo(p place) error {
	found, err := p.info()
	if err != nil {
		return err
	}
	return c.give("info", found)
}

type writeOptions struct {
	Append        bool        `json:"append"`
	Atomic        *bool       `json:"atomic"`
	CreateParents bool        `json:"create_parents"`
	Sync          bool        `json:"sync"`
	Mode          fs.FileMode `json:"mode"`
	MaxBytes      int64       `json:"max_bytes"`
}

func (h *Host) writeFile(c *call, o writeOptions) error {
	if o.Append && o.Atomic != nil && *o.Atomic {
		return invalidf("the options append and atomic exclude each other")
	}
	p, err := h.place(c, "path", writes)
	if err == nil && o.CreateParents {
		err = p.root.MkdirAll(filepath.Dir(p.name), 0o777)
	}
	if err != nil {
		return err
	}
	var written int64
	err = p.write(o, func(w io.Writer) (err error) {
		written, err = c.copyInput(bounded(w, o.MaxBytes, "max_bytes"), "content")
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(c.give("resolved", p.path), c.give("bytes_written", written), c.giveInfo(p))
}

// write by default fills a file beside p and renames it, so that a failure leaves p as it was.
func (p place) write(o writeOptions, fill func(io.Writer) error) error {
	name, flags := p.name, os.O_TRUNC
	if o.Append {
		flags = os.O_APPEND
	} else if o.Atomic == nil || *o.Atomic {
		name, flags = filepath.Join(filepath.Dir(p.name), ".flow-"+rand.Text()), os.O_EXCL
		defer func() { _ = p.root.Remove(name) }() // it is gone if all went well
	}
	// A private file that is replaced stays private.
	if old, err := p.root.Stat(p.name); err == nil && o.Mode == 0 {
		o.Mode = old.Mode()
	}
	file, err := p.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|flags, cmp.Or(o.Mode.Perm(), 0o644))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", p.path, cmp.Or(errors.Unwrap(err), err))
	}
	if err = fill(file); err == nil && o.Sync {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil || name == p.name {
		return err
	}
	return p.root.Rename(name, p.name)
}
