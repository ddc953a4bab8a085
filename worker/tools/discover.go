package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/command"
	"github.com/actionmesh/actionmesh/worker/tools/internal/mcpclient"
	"github.com/actionmesh/actionmesh/worker/tools/internal/openai"
	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
	"github.com/actionmesh/actionmesh/worker/tools/internal/toolfile"
)

// A catalog is the tools found by one search.
type catalog struct {
	tools   []Tool
	pools   []*python.Pool
	servers []*python.Server
	models  []*openai.Server
	// mcp holds the MCP servers by the paths of their manifests.
	mcp     map[string]*mcpclient.Server
	skipped []Skipped
}

func bindingsOf(tools []Tool) (bindings []mesh.Binding) {
	for _, tool := range tools {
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
	for _, model := range c.models {
		model.Close()
	}
	for _, server := range c.mcp {
		server.Close()
	}
}

func discover(ctx context.Context, cfg Config) (*catalog, error) {
	found, err := walk(cfg.Dirs)
	if err != nil {
		return nil, err
	}
	var (
		c                  = catalog{skipped: found.skipped, mcp: map[string]*mcpclient.Server{}}
		functions, actions = scripts{}, scripts{}
		problems           []error
	)
	for _, file := range found.files {
		path := file.path
		source, err := textfile.Read(path)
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
		case namesManifest(path) && toolfile.HasKey(source, "openai"):
			err = c.addModel(cfg, path, source)
		case namesManifest(path) && toolfile.HasKey(source, "mcp"):
			err = c.addMCP(ctx, cfg, path, source)
		case namesManifest(path) || toolfile.HasKey(source, "command"):
			err = c.addCommand(path, source)
		}
		problems = append(problems, err)
	}
	problems = append(problems, c.addPython(ctx, cfg, functions, c.newPool), c.addPython(ctx, cfg, actions, c.newServer), c.checkNames())
	if err := errors.Join(problems...); err != nil {
		c.close()
		return nil, err
	}
	c.noteUnused(found.files)
	return &c, nil
}

// namesManifest is true of a file that is a manifest whatever it holds. That of a server
// needs such a name, since files of settings often have the keys "openai" and "mcp".
func namesManifest(path string) bool { return strings.Contains(filepath.Base(path), ".tool.") }

// noteUnused adds the files that have given no tool to those that were skipped.
func (c *catalog) noteUnused(files []file) {
	used := map[string]bool{}
	for _, tool := range c.tools {
		used[tool.Path] = true
	}
	for _, file := range files {
		if !used[file.path] {
			c.skipped = append(c.skipped, Skipped{file.path, c.whyUnused(file.path)})
		}
	}
	slices.SortFunc(c.skipped, func(a, b Skipped) int { return cmp.Compare(a.Path, b.Path) })
}

func (c *catalog) whyUnused(path string) string {
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".py":
		return "it defines nothing with @udf_tool or @actionmesh.action"
	case extension == ".flow":
		return "it has no flow"
	case c.mcp[path] != nil:
		return "its server has no tools"
	default:
		return `it has no top-level "command", and is not named *.tool.yml, as the manifest of a server must be`
	}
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

func (c *catalog) sort() {
	slices.SortStableFunc(c.tools, func(a, b Tool) int { return cmp.Compare(strings.ToLower(a.name()), strings.ToLower(b.name())) })
}

// checkNames sorts the tools, and reports those that no registry would take.
func (c *catalog) checkNames() error {
	c.sort()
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
