package door

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/remember"
	"github.com/actionmesh/actionmesh/mesh"
)

// recallPatience is how long a gateway that has just started keeps a request
// waiting for the remembered actions.
const recallPatience = 2 * time.Second

// A recollection keeps the schemas of actions in the store, for when their pools are at zero.
type recollection struct {
	catalogue *catalogue
	store     *remember.Store
	known     map[string]*Entry
}

// rememberActions runs until ctx ends. Other gateways and `actionmesh forget` also
// write to the store, so it is read again five times a lease.
func (c *Core) rememberActions(ctx context.Context) {
	conn := connection.Bus(c.Conn)
	m := &recollection{catalogue: c.catalogue, store: remember.Open(conn), known: map[string]*Entry{}}
	ticker := time.NewTicker(conn.Lease / 5)
	defer ticker.Stop()
	for {
		live := c.catalogue.current.Load()
		err := m.read(ctx)
		c.catalogue.markRecalled()
		if err == nil {
			err = m.write(ctx, live)
		}
		if jet.IsDenied(err) || jet.IsPermanent(err) {
			slog.Warn("actionmesh: the gateway cannot remember actions, so it takes no calls for pools that are at zero", "error", err)
			return
		}
		select {
		case <-ticker.C:
		case <-live.outdated:
		case <-ctx.Done():
			return
		}
	}
}

func (m *recollection) read(ctx context.Context) error {
	changes, err := m.store.Changes(ctx)
	for name, action := range changes {
		delete(m.known, name)
		if action != nil {
			m.known[name] = NewEntry(action.Description)
			m.known[name].steers = action.Steers
		}
	}
	if len(changes) > 0 {
		m.catalogue.remembered.Store(new(maps.Clone(m.known)))
	}
	return err
}

// write stores the live actions that differ from what is remembered. Any of an action's
// variants will do, or gateways that count workers differently would write in turn.
func (m *recollection) write(ctx context.Context, live *snapshot) error {
	for _, entry := range live.entries {
		known := m.known[entry.Schema.Name]
		if !entry.Description.Runnable || known != nil && known.steers == entry.steers && entry.hasVariant(known.Description) {
			continue
		}
		if err := m.store.Put(ctx, entry.Description, entry.steers); err != nil && mesh.CodeOf(err) != mesh.OutOfRange {
			return err
		}
	}
	return m.read(ctx)
}

// dormant returns a remembered action, or nil.
func (c *catalogue) dormant(name string) *Entry {
	if remembered := c.remembered.Load(); remembered != nil {
		return (*remembered)[name]
	}
	return nil
}

// Callable is [Caller.Lookup] for a call. It also finds an action whose pool is at
// zero: a submission then queues, and a live call fails with NOT_FOUND unless it waits.
func (c *Caller) Callable(ctx context.Context, name string) (*Entry, error) {
	entry, err := c.Lookup(ctx, name)
	if mesh.CodeOf(err) != mesh.NotFound || !c.knowsOf(name) {
		return entry, err
	}
	patience := time.NewTimer(recallPatience)
	defer patience.Stop()
	select {
	case <-c.core.catalogue.recalled:
	case <-patience.C:
	case <-ctx.Done():
	}
	if entry = c.core.catalogue.dormant(name); entry == nil {
		return nil, err
	}
	if err := c.Allows(entry.Schema); err != nil {
		return nil, err
	}
	return entry, nil
}

// DormantTool returns the caller's tool of that name whose pool is at zero, or nil.
func (c *Caller) DormantTool(ctx context.Context, name string) *Entry {
	if entry, err := c.Callable(ctx, name); err == nil && entry.isTool() && entry.ToolName() == name {
		return entry
	}
	if remembered := c.core.catalogue.remembered.Load(); remembered != nil {
		for _, entry := range *remembered {
			if entry.Schema.ToolName == name && entry.isTool() && c.Allows(entry.Schema) == nil {
				return entry
			}
		}
	}
	return nil
}
