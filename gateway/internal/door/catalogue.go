package door

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// A snapshot is the actions of the mesh, until outdated is closed.
type snapshot struct {
	entries  []*Entry // sorted by name
	outdated chan struct{}
}

func (s *snapshot) find(name string) *Entry {
	if at, found := slices.BinarySearchFunc(s.entries, name, func(e *Entry, name string) int { return strings.Compare(e.Schema.Name, name) }); found {
		return s.entries[at]
	}
	return nil
}

// A catalogue follows discovery.
type catalogue struct {
	current atomic.Pointer[snapshot]
	filled  chan struct{}
	mesh    atomic.Pointer[discovery.Catalog]

	// remembered has the actions that the store has, with or without workers. recalled
	// is closed once it has been read.
	remembered   atomic.Pointer[map[string]*Entry]
	recalled     chan struct{}
	markRecalled func()
}

func newCatalogue() *catalogue {
	c := &catalogue{filled: make(chan struct{}), recalled: make(chan struct{})}
	c.markRecalled = sync.OnceFunc(func() { close(c.recalled) })
	c.current.Store(&snapshot{outdated: make(chan struct{})})
	return c
}

func (c *catalogue) follow(ctx context.Context, conn *transport.Conn) {
	fill := sync.OnceFunc(func() { close(c.filled) })
	defer fill()
	defer c.mesh.Store(nil)
	for found, err := range discovery.Watch(ctx, conn) {
		if err != nil {
			return
		}
		c.update(found)
		fill()
	}
}

// update keeps the entries that have not changed, so that a change of load is none.
func (c *catalogue) update(found *discovery.Catalog) {
	old, next := c.current.Load(), &snapshot{outdated: make(chan struct{})}
	steering := steeringOf(found)
	for _, action := range found.Actions {
		name := action.Schema.Name
		if entry := old.find(name); entry != nil && entry.stands(&action, steering[name]) {
			next.entries = append(next.entries, entry)
		} else if !naming.Reserved(name) {
			next.entries = append(next.entries, entryOf(&action, steering[name]))
		}
	}
	c.mesh.Store(found)
	if !slices.Equal(old.entries, next.entries) {
		c.current.Store(next)
		close(old.outdated)
	}
}

func describes(a, b mesh.Description) bool {
	if a == b {
		return true
	}
	first, _ := json.Marshal(a) // a schema that was read from a worker can be written
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

func (c *catalogue) snapshot(ctx context.Context) (*snapshot, error) {
	select {
	case <-c.filled:
	case <-ctx.Done():
		return nil, ended(ctx, backstage.ContextError(ctx))
	}
	if c.mesh.Load() == nil {
		return nil, Refuse(mesh.Unavailable, "the gateway no longer follows the mesh")
	}
	return c.current.Load(), nil
}

// known returns the entry of an action that has workers or is remembered, or nil.
func (c *catalogue) known(name string) *Entry {
	return cmp.Or(c.current.Load().find(name), c.dormant(name))
}

// Changed returns a channel that is closed when an action next comes, goes or
// changes. Take it before reading the catalogue.
func (c *Core) Changed() <-chan struct{} { return c.catalogue.current.Load().outdated }

// Entries returns the actions that the caller may call, sorted by name.
func (c *Caller) Entries(ctx context.Context) ([]*Entry, error) {
	s, err := c.core.catalogue.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(s.entries), func(e *Entry) bool { return c.Allows(e.Schema) != nil }), nil
}

// Tools returns those of the caller's entries that are offered as tools. Where
// two have one tool name, it goes to the action of that name, or else the first.
func (c *Caller) Tools(ctx context.Context) ([]*Entry, error) {
	entries, err := c.Entries(ctx)
	entries = slices.DeleteFunc(entries, func(e *Entry) bool { return !e.isTool() })
	holders := make(map[string]*Entry, len(entries))
	for _, e := range entries {
		if name := e.ToolName(); holders[name] == nil || name == e.Schema.Name {
			holders[name] = e
		}
	}
	return slices.DeleteFunc(entries, func(e *Entry) bool { return holders[e.ToolName()] != e }), err
}

// Document describes the actions that the caller may call. Its autofilled inputs
// are flagged, and [mesh.Document.Select] hides them.
func (c *Caller) Document(ctx context.Context) (*mesh.Document, error) {
	entries, err := c.Entries(ctx)
	document := &mesh.Document{}
	for _, entry := range entries {
		document.Actions = append(document.Actions, entry.Description)
	}
	return document, err
}

// Lookup returns the named action if the caller may call it, or the error of
// [Caller.Allows].
func (c *Caller) Lookup(ctx context.Context, name string) (*Entry, error) {
	s, err := c.core.catalogue.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	if entry := s.find(name); entry != nil && c.knowsOf(name) {
		if err := c.Allows(entry.Schema); err != nil {
			return nil, err
		}
		return entry, nil
	}
	visible, _ := c.Entries(ctx) // only for a hint
	return nil, noAction(name, visible)
}

func noAction(name string, known []*Entry) error {
	return notAmong("action", name, known, func(e *Entry) string { return e.Schema.Name })
}

func notAmong(kind, name string, known []*Entry, nameOf func(*Entry) string) error {
	names := make([]string, len(known))
	for i, entry := range known {
		names[i] = nameOf(entry)
	}
	return Refuse(mesh.NotFound, "there is no %s %.140q%s", kind, name, suggest.Nearest(name, names))
}

// Catalog returns the workers and the load of the mesh, as far as they concern
// actions that the caller may call.
func (c *Caller) Catalog(ctx context.Context) (*discovery.Catalog, error) {
	_, err := c.core.catalogue.snapshot(ctx)
	whole, part, visible := c.core.catalogue.mesh.Load(), &discovery.Catalog{}, map[string]bool{}
	if err != nil || whole == nil {
		return part, err
	}
	for _, action := range whole.Actions {
		if c.Allows(action.Schema) == nil {
			part.Actions = append(part.Actions, action)
			visible[action.Schema.Name] = true
		}
	}
	for _, worker := range whole.Workers {
		if worker.Actions = slices.DeleteFunc(slices.Clone(worker.Actions), func(name string) bool { return !visible[name] }); len(worker.Actions) > 0 {
			part.Workers = append(part.Workers, worker)
		}
	}
	for _, gone := range whole.Departures {
		if gone.Actions = slices.DeleteFunc(slices.Clone(gone.Actions), func(name string) bool { return c.AllowsName(name) != nil }); len(gone.Actions) > 0 {
			part.Departures = append(part.Departures, gone)
		}
	}
	return part, nil
}
