package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/mcpclient"
	"github.com/actionmesh/actionmesh/worker/tools/internal/openai"
)

func (c *catalog) addModel(cfg Config, path string, source []byte) error {
	server, err := openai.Load(path, source, cfg.Timeout)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.models = append(c.models, server)
	c.tools = append(c.tools, Tool{server.Binding(), OpenAI, path})
	return nil
}

func (c *catalog) addMCP(ctx context.Context, cfg Config, path string, source []byte) error {
	server, bindings, err := mcpclient.Start(ctx, path, source, cfg.Timeout, cfg.Log.With("manifest", path))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.mcp[path] = server
	for _, binding := range bindings {
		c.tools = append(c.tools, Tool{binding, MCP, path})
	}
	return nil
}

// Health returns nil if every model server of the set answers, and otherwise why not.
// Give it to worker.Config.Health. The worker then takes no calls while one is down, and
// the idempotent and resumable calls that lose their server move to another worker.
func (s *Set) Health(ctx context.Context) error {
	s.mu.Lock()
	models := s.current.models
	s.mu.Unlock()
	var checks sync.WaitGroup
	problems := make([]error, len(models))
	for i, model := range models {
		checks.Go(func() { problems[i] = model.Health(ctx) })
	}
	checks.Wait()
	return errors.Join(problems...)
}

// Follow keeps registry, which holds the set's bindings, in step with the tools of its
// MCP servers until the set is closed. A set follows for one registry.
func (s *Set) Follow(registry *mesh.Registry) {
	s.mu.Lock()
	c := s.current
	s.mu.Unlock()
	for path, server := range c.mcp {
		server.OnChange(func(bindings []mesh.Binding) { s.relist(registry, c, path, bindings) })
	}
}

// relist replaces the tools of the MCP server at path. A server cannot take a name that
// something else has.
func (s *Set) relist(registry *mesh.Registry, c *catalog, path string, bindings []mesh.Binding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c != s.current {
		return
	}
	var old, others, next []Tool
	taken := map[string]bool{}
	for _, name := range registry.Names() {
		taken[strings.ToLower(name)] = true
	}
	for _, tool := range c.tools {
		if tool.Path == path {
			old = append(old, tool)
			delete(taken, strings.ToLower(tool.name()))
		} else {
			others = append(others, tool)
		}
	}
	for _, binding := range bindings {
		tool := Tool{binding, MCP, path}
		if taken[strings.ToLower(tool.name())] {
			s.config.Log.Warn("a new tool of an MCP server is not served, because its name is in use", "manifest", path, "tool", tool.name())
			continue
		}
		taken[strings.ToLower(tool.name())] = true
		next = append(next, tool)
	}
	if err := replace(registry, old, next); err != nil {
		s.config.Log.Error("the new tools of an MCP server cannot be served; the old ones still are", "manifest", path, "error", err)
		return
	}
	c.tools = slices.Concat(others, next)
	c.sort()
}
