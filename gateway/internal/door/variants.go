package door

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/internal/variant"
	"github.com/actionmesh/actionmesh/mesh"
)

// workersSteer says which of an action's workers are of a release that knows steering.
type workersSteer struct {
	// steers says that some are, and hasOlder that some are not.
	steers, hasOlder bool
}

func steeringOf(catalog *discovery.Catalog) map[string]workersSteer {
	byAction := make(map[string]workersSteer, len(catalog.Actions))
	for _, worker := range catalog.Workers {
		for _, name := range worker.Actions {
			so := byAction[name]
			byAction[name] = workersSteer{so.steers || worker.Steers, so.hasOlder || !worker.Steers}
		}
	}
	return byAction
}

func entryOf(action *discovery.Action, steering workersSteer) *Entry {
	var entries []*Entry
	for _, schema := range action.Schemas() {
		entries = append(entries, NewEntry(mesh.Description{Schema: schema, Runnable: action.Workers > 0}))
	}
	entries[0].others, entries[0].workersSteer = entries[1:], steering
	return entries[0]
}

func (e *Entry) variants() []*Entry { return append([]*Entry{e}, e.others...) }

// stands reports whether entryOf would give the same entry again.
func (e *Entry) stands(action *discovery.Action, steering workersSteer) bool {
	return e.workersSteer == steering && slices.EqualFunc(e.variants(), action.Schemas(), func(entry *Entry, schema *mesh.Schema) bool {
		return describes(entry.Description, mesh.Description{Schema: schema, Runnable: action.Workers > 0})
	})
}

func (e *Entry) hasVariant(description mesh.Description) bool {
	return slices.ContainsFunc(e.variants(), func(entry *Entry) bool { return describes(entry.Description, description) })
}

// Variant returns the one of an entry's variants with which to make a call. version is
// what the client has pinned, or "". accepts says why the call does not fit a variant.
func (c *Caller) Variant(e *Entry, version string, accepts func(*Entry) error) (*Entry, error) {
	if len(e.others) == 0 {
		return e, accepts(e)
	}
	entries := map[*mesh.Schema]*Entry{}
	var schemas []*mesh.Schema
	for _, entry := range e.variants() {
		entries[entry.Schema] = entry
		schemas = append(schemas, entry.Schema)
	}
	chosen, pin, err := variant.Choose(schemas, version, func(schema *mesh.Schema) error {
		if err := c.Allows(schema); err != nil {
			return err
		}
		return accepts(entries[schema])
	})
	if err != nil {
		return nil, err
	}
	entry := *entries[chosen]
	if pin && !e.hasOlder { // those take no pinned call
		entry.pin = chosen.Version
	}
	return &entry, nil
}

// Accept is [Caller.Variant] for a call whose inputs decode gives. The inputs named
// in open are still to come.
func (c *Caller) Accept(e *Entry, version string, decode func(*Entry) (Inputs, error), open ...string) (*Entry, Inputs, error) {
	decoded := map[*mesh.Schema]Inputs{}
	chosen, err := c.Variant(e, version, func(candidate *Entry) error {
		inputs, err := decode(candidate)
		if err == nil && len(e.others) > 0 { // else Prepare checks
			err = candidate.Check(inputs, open...)
		}
		decoded[candidate.Schema] = inputs
		return err
	})
	if err != nil {
		return nil, nil, c.Refused(context.Background(), e.Schema.Name, err)
	}
	return chosen, decoded[chosen.Schema], nil
}

// Schemas returns those of an entry's variants that the caller may call.
func (c *Caller) Schemas(e *Entry) (schemas []*mesh.Schema) {
	for _, entry := range e.variants() {
		if c.Allows(entry.Schema) == nil {
			schemas = append(schemas, entry.Schema)
		}
	}
	return schemas
}
