package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/command"
	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
)

// A catalog is the tools found by one search.
type catalog struct {
	tools   []Tool
	pools   []*python.Pool
	servers []*python.Server
}

func (c *catalog) bindings() (bindings []mesh.Binding) {
	for _, tool := range c.tools {
		bindings = append(bindings, tool.Binding)
	}
	return bindings
}

func (c *catalog) close() {
	for _, pool := range c.pools {
		pool.Close()
	}
	for _, server := range c.servers {
		server.Close()
	}
}

func discover(ctx context.Context, cfg Config) (*catalog, error) {
	_, files, err := walk(cfg.Dirs)
	if err != nil {
		return nil, err
	}
	var (
		c                  catalog
		functions, actions = scripts{}, scripts{}
		problems           []error
	)
	for _, file := range files {
		path := file.path
		source, err := os.ReadFile(path)
		switch extension := strings.ToLower(filepath.Ext(path)); {
		case err != nil:
		case extension == ".py":
			if mayDeclareTools.Match(source) {
				functions.add(file, source)
			}
			if mayDeclareActions.Match(source) {
				actions.add(file, source)
			}
		case extension == ".flow":
			err = c.addFlows(path, source)
		case command.IsManifest(source) || strings.Contains(filepath.Base(path), ".tool."):
			err = c.addCommand(path, source)
		}
		problems = append(problems, err)
	}
	problems = append(problems, c.addPython(ctx, cfg, functions, c.newPool), c.addPython(ctx, cfg, actions, c.newServer), c.checkNames())
	if err := errors.Join(problems...); err != nil {
		c.close()
		return nil, err
	}
	return &c, nil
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

// A file is one that may hold tools, and the folder in which its search began.
type file struct{ path, root string }

// walk returns the folders to search and the files that may hold tools, each
// once however often it is reached.
func walk(dirs []string) (folders []string, files []file, _ error) {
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
					seen[target], files = true, append(files, file{path, root})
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
