package standard

import (
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

func (h *Host) pathActions() []mesh.Binding {
	single, two, resolved := ports{required("path")}, ports{required("path"), required("to")}, one("resolved", mesh.TypeText)
	return []mesh.Binding{
		define("stat_path", single, ports{one("info", mesh.TypeJSON), one("exists", mesh.TypeJSON)}, noOptions{}, h.stat),
		define("list_directory", single, ports{stream("entries", mesh.TypeJSON), one("count", mesh.TypeJSON), one("truncated", mesh.TypeJSON)}, listOptions{}, h.list),
		define("make_directory", single, ports{resolved, one("created", mesh.TypeJSON)}, makeOptions{Parents: true}, h.makeDirectory),
		define("remove_path", single, ports{one("removed", mesh.TypeJSON)}, removeOptions{MissingOK: true}, h.remove),
		define("move_path", two, ports{resolved}, moveOptions{}, h.move),
		define("copy_path", two, ports{resolved}, copyOptions{}, h.copy),
		define("make_temp", nil, ports{one("path", mesh.TypeText)}, tempOptions{Prefix: "a11-", Directory: true}, h.makeTemp),
	}
}

func (h *Host) stat(c *call, _ noOptions) error {
	p, err := h.place(c, "path", reads)
	if err != nil {
		return err
	}
	found, err := p.info()
	if err != nil {
		return err
	}
	return cmp.Or(c.give("info", found), c.give("exists", found.Exists))
}

// walk visits p and all below it, by their names relative to p. It follows no link.
func (p place) walk(c *call, visit func(name string, entry fs.DirEntry) error) error {
	return fs.WalkDir(p.root.FS(), filepath.ToSlash(p.name), func(name string, entry fs.DirEntry, err error) error {
		if err = cmp.Or(err, c.ctx.Err()); err != nil {
			return err
		}
		if name, err = filepath.Rel(p.name, filepath.FromSlash(name)); err != nil {
			return err
		}
		return visit(name, entry)
	})
}

type listOptions struct {
	Recursive  bool  `json:"recursive"`
	MaxDepth   int   `json:"max_depth"`
	Hidden     bool  `json:"hidden"`
	Match      names `json:"match"`
	Kinds      names `json:"kinds"`
	MaxEntries int   `json:"max_entries"`
}

func (o listOptions) selects(found info) bool {
	matches := func(pattern string) bool {
		ok, _ := path.Match(strings.NewReplacer(`[`, `\[`, `\`, `\\`).Replace(pattern), found.Name) // only * and ? are special
		return ok
	}
	return (o.Hidden || !strings.HasPrefix(found.Name, ".")) && (len(o.Match) == 0 || slices.ContainsFunc(o.Match, matches)) &&
		(len(o.Kinds) == 0 || slices.Contains(o.Kinds, found.Kind))
}

func (h *Host) list(c *call, o listOptions) error {
	p, err := h.place(c, "path", reads)
	if err != nil {
		return err
	}
	count, truncated := 0, false
	err = p.walk(c, func(name string, entry fs.DirEntry) error {
		if name == "." && !entry.IsDir() {
			return mesh.Errorf(mesh.FailedPrecondition, "%s is not a directory", p.path)
		}
		found, err := p.join(name).info()
		if err != nil || name == "." {
			return err
		}
		found.Depth = new(strings.Count(name, string(filepath.Separator)))
		if o.selects(found) {
			truncated = o.MaxEntries > 0 && count == o.MaxEntries
			if truncated {
				return fs.SkipAll
			}
			count++
			err = c.put("entries", found)
		}
		if err == nil && entry.IsDir() && (!o.Recursive || *found.Depth+1 == o.MaxDepth) {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return err
	}
	return cmp.Or(c.give("count", count), c.give("truncated", truncated))
}

type makeOptions struct {
	Parents bool `json:"parents"`
}

func (h *Host) makeDirectory(c *call, o makeOptions) error {
	p, err := h.place(c, "path", writes)
	if err != nil {
		return err
	}
	before, err := p.info()
	if err == nil && o.Parents {
		err = p.root.MkdirAll(p.name, 0o777)
	} else if err == nil && before.Kind != "directory" {
		err = p.root.Mkdir(p.name, 0o777)
	}
	if err != nil {
		return err
	}
	return cmp.Or(c.give("resolved", p.path), c.give("created", !before.Exists))
}

type removeOptions struct {
	Recursive bool `json:"recursive"`
	MissingOK bool `json:"missing_ok"`
}

func (h *Host) remove(c *call, o removeOptions) error {
	p, err := h.place(c, "path", unlinks)
	if err != nil {
		return err
	}
	count := 1
	switch found, failure := p.info(); {
	case failure != nil:
		return failure
	case !found.Exists && o.MissingOK:
		count = 0
	case found.Kind != "directory":
		err = p.root.Remove(p.name)
	case !o.Recursive:
		return mesh.Errorf(mesh.FailedPrecondition, "%s is a directory, which takes the option recursive", p.path)
	default:
		count = 0
		if err = p.walk(c, func(string, fs.DirEntry) error { count++; return nil }); err == nil {
			err = p.root.RemoveAll(p.name)
		}
	}
	if err != nil {
		return err
	}
	return c.give("removed", count)
}

type moveOptions struct {
	Overwrite bool `json:"overwrite"`
}

func (h *Host) move(c *call, o moveOptions) error {
	from, err := h.place(c, "path", unlinks)
	if err != nil {
		return err
	}
	to, err := h.place(c, "to", unlinks)
	if err != nil {
		return err
	}
	switch found, failure := to.info(); {
	case failure != nil:
		return failure
	case found.Exists && !o.Overwrite:
		return mesh.Errorf(mesh.AlreadyExists, "%s exists; the option overwrite replaces it", to.path)
	case from.root.Name() == to.root.Name():
		err = from.root.Rename(from.name, to.name)
	default:
		err = os.Rename(from.path, to.path)
	}
	if err != nil {
		return err
	}
	return c.give("resolved", to.path)
}

type copyOptions struct {
	Recursive bool `json:"recursive"`
	Overwrite bool `json:"overwrite"`
}

func (h *Host) copy(c *call, o copyOptions) error {
	from, err := h.place(c, "path", reads)
	if err != nil {
		return err
	}
	to, err := h.place(c, "to", writes)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(from.path, to.path); err == nil && filepath.IsLocal(inside) {
		return invalidf("%s cannot be copied into itself", from.path)
	}
	err = from.walk(c, func(name string, entry fs.DirEntry) error {
		source, target := from.join(name), to.join(name)
		switch {
		case entry.IsDir() && !o.Recursive:
			return mesh.Errorf(mesh.FailedPrecondition, "%s is a directory, which takes the option recursive", source.path)
		case entry.IsDir():
			return target.root.MkdirAll(target.name, 0o777)
		}
		if found, _ := target.info(); name == "." && found.Kind == "directory" {
			target = target.join(entry.Name())
		}
		return source.copyFile(target, o.Overwrite)
	})
	if err != nil {
		return err
	}
	return c.give("resolved", to.path)
}

// copyFile leaves a file that exists as it is, unless it may overwrite.
func (p place) copyFile(to place, overwrite bool) error {
	if found, err := to.info(); err != nil || found.Exists && !overwrite {
		return err
	}
	file, err := p.root.Open(p.name)
	if err != nil {
		return err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return err
	}
	return to.write(writeOptions{Mode: stat.Mode()}, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

type tempOptions struct {
	In        string `json:"in"`
	Prefix    string `json:"prefix"`
	Suffix    string `json:"suffix"`
	Directory bool   `json:"directory"`
}

func (h *Host) makeTemp(c *call, o tempOptions) error {
	folder := os.TempDir()
	if !h.Unrestricted {
		folder = h.roots("")[0]
	}
	p, err := h.resolve(c, filepath.Join(cmp.Or(o.In, folder), o.Prefix+rand.Text()+o.Suffix), writes)
	if err == nil && o.Directory {
		err = p.root.Mkdir(p.name, 0o700)
	} else if err == nil {
		err = p.root.WriteFile(p.name, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return c.give("path", p.path)
}
