package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/command"
	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
)

// mayDeclareTools spares Python the files that cannot; it parses the rest.
var mayDeclareTools = regexp.MustCompile(`(?m)^[^#\r\n]*\budf_tool\b`)

// A catalog is the tools found by one search.
type catalog struct {
	tools []Tool
	pool  *python.Pool // nil without Python tools
}

func (c *catalog) bindings() (bindings []mesh.Binding) {
	for _, tool := range c.tools {
		bindings = append(bindings, tool.Binding)
	}
	return bindings
}

func (c *catalog) close() {
	if c.pool != nil {
		c.pool.Close()
	}
}

func discover(ctx context.Context, cfg Config) (*catalog, error) {
	_, files, err := walk(cfg.Dirs)
	if err != nil {
		return nil, err
	}
	var (
		c        catalog
		scripts  = map[string][]byte{}
		problems []error
	)
	for _, path := range files {
		source, err := os.ReadFile(path)
		switch extension := strings.ToLower(filepath.Ext(path)); {
		case err != nil:
		case extension == ".py":
			if mayDeclareTools.Match(source) {
				scripts[path] = source
			}
		case extension == ".flow":
			err = c.addFlows(path, source)
		case command.IsManifest(source) || strings.Contains(filepath.Base(path), ".tool."):
			err = c.addCommand(path, source)
		}
		problems = append(problems, err)
	}
	problems = append(problems, c.addPython(ctx, cfg, scripts), c.checkNames())
	return &c, errors.Join(problems...)
}

func (c *catalog) addFlows(path string, source []byte) error {
	program, err := flow.Compile(path, source)
	if err != nil {
		return err
	}
	for _, binding := range program.Bindings() {
		c.tools = append(c.tools, Tool{binding, Flow, path})
	}
	return nil
}

func (c *catalog) addCommand(path string, source []byte) error {
	binding, err := command.Load(path, source)
	if err == nil {
		c.tools = append(c.tools, Tool{binding, Command, path})
	}
	return err
}

func (c *catalog) addPython(ctx context.Context, cfg Config, scripts map[string][]byte) error {
	if len(scripts) == 0 {
		return nil
	}
	program, err := exec.LookPath(cmp.Or(cfg.Python, "python3"))
	if err != nil && cfg.Python == "" {
		program, err = exec.LookPath("python")
	}
	if err != nil {
		return fmt.Errorf("%s needs Python: %w", slices.Sorted(maps.Keys(scripts))[0], err)
	}
	c.pool = python.NewPool(program, cfg.Timeout, cfg.Log)
	functions, err := c.pool.Scan(ctx, scripts)
	for _, f := range functions {
		kind := PythonRecord
		if f.File {
			kind = PythonFile
		}
		c.tools = append(c.tools, Tool{c.pool.Bind(f), kind, f.Path})
	}
	return err
}

// checkNames sorts the tools, and reports those that no registry would take.
func (c *catalog) checkNames() error {
	slices.SortStableFunc(c.tools, func(a, b Tool) int { return cmp.Compare(strings.ToLower(a.name()), strings.ToLower(b.name())) })
	var problems []error
	for i, tool := range c.tools {
		if i > 0 && strings.EqualFold(tool.name(), c.tools[i-1].name()) {
			problems = append(problems, fmt.Errorf("DuplicateFunctionError: the tool %q is in both %s and %s; rename one", tool.name(), c.tools[i-1].Path, tool.Path))
		}
		if err := mesh.NewRegistry().Register(tool.Binding); err != nil {
			problems = append(problems, fmt.Errorf("%s: %s", tool.Path, mesh.ErrorOf(err).Message))
		}
	}
	return errors.Join(problems...)
}

// walk returns the folders to search and the files that may hold tools, each
// once however often it is reached.
func walk(dirs []string) (folders, files []string, _ error) {
	seen := map[string]bool{}
	for _, dir := range dirs {
		root, err := resolve(dir)
		if err != nil {
			return nil, nil, fmt.Errorf("UDFLoadError: the tools folder %s: %w", dir, err)
		}
		err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && path != root && holdsNoTools(path):
				return fs.SkipDir
			case entry.IsDir():
				folders = append(folders, path)
			case mayHoldTools(path):
				if target, err := resolve(path); err == nil && !seen[target] {
					seen[target], files = true, append(files, path)
				}
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return folders, files, nil
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// holdsNoTools is true of hidden folders, caches and installed packages.
func holdsNoTools(folder string) bool {
	name := filepath.Base(folder)
	_, err := os.Stat(filepath.Join(folder, "pyvenv.cfg"))
	return err == nil || strings.HasPrefix(name, ".") || name == "__pycache__" || name == "node_modules"
}

func mayHoldTools(path string) bool {
	name := filepath.Base(path)
	return !strings.HasPrefix(name, "_") && !strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "test_") &&
		slices.Contains([]string{".py", ".yml", ".yaml", ".flow"}, strings.ToLower(filepath.Ext(name)))
}
