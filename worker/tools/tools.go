// Package tools turns the files of a folder into actions: Python functions
// marked @udf_tool or @actionmesh.action, commands described by a YAML manifest,
// flows, and the model servers and MCP servers that manifests name.
//
// [Load] finds them, and [Set.Bindings] gives them to a registry. Python is
// needed only if there are Python tools.
package tools

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
)

// DefaultTimeout is the default of [Config.Timeout].
const DefaultTimeout = 10 * time.Minute

// A Config says where tools are, and how they run.
type Config struct {
	// Dirs are the folders to search, with all below them.
	Dirs []string
	// Python is the interpreter. By default it is python3, or else python.
	Python string
	// Timeout bounds each call of a Python tool that has no timeout of its own, and
	// importing them all. It does the same for an MCP server, and bounds the silence of
	// a model server.
	Timeout time.Duration
	// Conn, if set, lets the actions of the Python SDK make durable calls and keep
	// workspaces. Their nested calls go where those of any handler do.
	Conn *transport.Conn
	// Log gets what belongs to no call, such as reloads. It is [slog.Default]
	// by default.
	Log *slog.Logger
}

// A Kind is a way to write a tool.
type Kind string

// The kinds of tools.
const (
	PythonRecord Kind = "python"
	PythonFile   Kind = "python-file"
	PythonAction Kind = "python-action"
	Command      Kind = "command"
	Flow         Kind = "flow"
	OpenAI       Kind = "openai"
	MCP          Kind = "mcp"
)

// A Tool is one action of a [Set].
type Tool struct {
	Binding mesh.Binding
	Kind    Kind
	// Path is the file that defines it.
	Path string
}

func (t Tool) name() string { return t.Binding.Schema().Name }

// A Skipped is a file or a folder that the search has passed over.
type Skipped struct {
	Path, Reason string
}

// A Set is the tools of some folders, and the interpreters that they keep warm.
// It is safe for concurrent use.
type Set struct {
	config Config

	mu      sync.Mutex
	current *catalog
	stops   []func() // of watchers
	// replaced holds the servers of earlier catalogs that may still have calls.
	replaced []*python.Server
}

// Load finds the tools in the folders of cfg. It skips files whose names begin
// with "_", "." or "test_", and runs only those Python files that use a tool
// decorator. The error lists every file that cannot be served, and every name
// that two tools share in any letter case. ctx bounds only the loading.
func Load(ctx context.Context, cfg Config) (*Set, error) {
	cfg.Dirs, cfg.Timeout, cfg.Log = slices.Clone(cfg.Dirs), cmp.Or(cfg.Timeout, DefaultTimeout), cmp.Or(cfg.Log, slog.Default())
	found, err := discover(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Set{config: cfg, current: found}, nil
}

// Tools returns the tools, sorted by name.
func (s *Set) Tools() []Tool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.current.tools)
}

// Skipped returns what the folders hold besides tools, sorted by path.
func (s *Set) Skipped() []Skipped {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.current.skipped)
}

// Bindings returns the tools as actions for a registry.
func (s *Set) Bindings() []mesh.Binding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bindingsOf(s.current.tools)
}

// Close stops watching, and ends each interpreter and MCP server once its calls
// have ended. The error is always nil.
func (s *Set) Close() error {
	s.mu.Lock()
	stops := s.stops
	s.stops = nil
	s.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
	s.mu.Lock()
	current, replaced := s.current, s.replaced
	s.mu.Unlock()
	current.close() // waits for MCP servers, which take the lock when their lists change
	for _, server := range replaced {
		server.Close()
	}
	return nil
}
