package discovery

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/variant"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Catalog is the mesh at one moment. It may be shared: do not change it.
type Catalog struct {
	// Actions are sorted by name, and Workers by id.
	Actions []Action
	Workers []Worker
	// Departures are the latest workers that have gone and not come back, the last one first.
	// Only a service or a watch that has seen them go knows of them.
	Departures []Departure
}

// A Departure is a worker that has gone.
type Departure struct {
	ID   string    `json:"id"`
	Home string    `json:"home"`
	Time time.Time `json:"time"`
	// Lost says that it fell silent, as a killed worker does. Otherwise it said that it stopped.
	Lost bool `json:"lost"`
	// Actions are the names that it had a handler for.
	Actions []string `json:"actions"`
}

// An Action is one name that some worker has registered.
type Action struct {
	// Schema is the one that most workers have. It shows autofilled inputs,
	// flagged, and never their values.
	Schema *mesh.Schema
	// Workers counts those that have a handler for the action, Slots adds up
	// the slots of the healthy ones, and Running their live calls of it.
	Workers, Slots, Running int
	// Rate and ErrorRate are calls a second, and Latency their mean time in the
	// handler, over the last fifth of a lease.
	Rate, ErrorRate float64
	Latency         time.Duration
	// Conflicts lists the variants that have one version and differ for a caller, the
	// commonest first. Differences says in what, each as the end of "they differ in".
	Conflicts   []Variant
	Differences []string
	// Variants lists every schema, the commonest first, if there are several. Versions
	// side by side are no conflict.
	Variants []Variant
}

// A Variant is one of the schemas that workers have for an action.
type Variant struct {
	Schema *mesh.Schema
	// Workers are the ids of those that have it.
	Workers []string
}

// A Worker is a live worker and its load.
type Worker struct {
	ID       string `json:"id"`
	Home     string `json:"home"`
	Slots    int    `json:"slots"`
	Running  int    `json:"running"`
	Draining bool   `json:"draining"`
	// Actions are the names that it has a handler for, sorted.
	Actions []string `json:"actions"`
	// Unhealthy, if not empty, says why it takes no calls just now.
	Unhealthy string `json:"unhealthy,omitempty"`
	// Steers is false for a worker of a release that knows no priorities, tenants or versions.
	Steers bool `json:"steers,omitempty"`
	// JobHome names the store whose durable calls it takes. It is empty if it takes only live calls.
	JobHome string `json:"job_home,omitempty"`
}

// Schemas returns every schema of the action, the commonest first.
func (a *Action) Schemas() []*mesh.Schema {
	schemas := []*mesh.Schema{a.Schema}
	for _, variant := range a.Variants[min(len(a.Variants), 1):] {
		schemas = append(schemas, variant.Schema)
	}
	return schemas
}

// Document returns the catalogue's actions as a describe document.
func (c *Catalog) Document() *mesh.Document {
	document := &mesh.Document{Actions: make([]mesh.Description, len(c.Actions))}
	for i, action := range c.Actions {
		document.Actions[i] = mesh.Description{Schema: action.Schema, Runnable: action.Workers > 0}
	}
	return document
}

// A snapshot is the answer to "__catalog". Workers that run the same program
// share a document, so its size grows with workers plus actions.
type snapshot struct {
	Workers    []workerState             `json:"workers"`
	Documents  map[string]*mesh.Document `json:"documents"` // by fingerprint
	Departures []Departure               `json:"departures,omitempty"`
}

type workerState struct {
	ID          string                `json:"id"`
	Home        string                `json:"home"`
	Fingerprint string                `json:"fingerprint"`
	Slots       int                   `json:"slots"`
	Running     int                   `json:"running"`
	Load        map[string]int        `json:"load,omitempty"`
	Draining    bool                  `json:"draining,omitempty"`
	Finished    map[string]wire.Tally `json:"finished,omitempty"`
	// Window is the seconds that Finished covers.
	Window    float64 `json:"window"`
	Unhealthy string  `json:"unhealthy,omitempty"`
	Steers    bool    `json:"steers,omitempty"`
	JobHome   string  `json:"job_home,omitempty"`
}

// A load is the running calls of an action, and what finishes in a second.
type load struct {
	running               int
	calls, errors, micros float64
}

func (w *workerState) addTo(loads map[string]load) {
	for name, calls := range w.Load {
		l := loads[name]
		l.running += calls
		loads[name] = l
	}
	for name, tally := range w.Finished {
		l, window := loads[name], max(w.Window, 0.001)
		l.calls, l.errors, l.micros = l.calls+float64(tally.Calls)/window, l.errors+float64(tally.Errors)/window, l.micros+float64(tally.Micros)/window
		loads[name] = l
	}
}

// A pool is the workers that have the same document.
type pool struct {
	ids, runnable []string
	slots         int
}

// A listing is an action in the document of one pool.
type listing struct {
	mesh.Description
	pool *pool
}

func (s *snapshot) catalog() *Catalog {
	c := &Catalog{Workers: []Worker{}, Departures: s.Departures}
	pools, listings, loads := map[string]*pool{}, map[string][]listing{}, map[string]load{}
	for _, w := range s.Workers {
		p := pools[w.Fingerprint]
		if p == nil {
			p = &pool{runnable: []string{}}
			pools[w.Fingerprint] = p
			for _, action := range cmp.Or(s.Documents[w.Fingerprint], &mesh.Document{}).Actions {
				name := action.Schema.Name
				if listings[name] = append(listings[name], listing{action, p}); action.Runnable {
					p.runnable = append(p.runnable, name)
				}
			}
		}
		p.ids = append(p.ids, w.ID)
		if w.Unhealthy == "" {
			p.slots += w.Slots
		}
		w.addTo(loads)
		c.Workers = append(c.Workers, Worker{w.ID, w.Home, w.Slots, w.Running, w.Draining, p.runnable, w.Unhealthy, w.Steers, w.JobHome})
	}
	for _, name := range slices.Sorted(maps.Keys(listings)) {
		action := merge(listings[name])
		l := loads[name]
		if action.Running, action.Rate, action.ErrorRate = l.running, l.calls, l.errors; l.calls > 0 {
			action.Latency = time.Duration(l.micros/l.calls) * time.Microsecond
		}
		c.Actions = append(c.Actions, action)
	}
	return c
}

// merge joins the listings of one name. Schema-only entries count only if no
// worker has a handler.
func merge(listings []listing) (action Action) {
	if slices.ContainsFunc(listings, func(l listing) bool { return l.Runnable }) {
		listings = slices.DeleteFunc(listings, func(l listing) bool { return !l.Runnable })
		for _, l := range listings {
			action.Workers, action.Slots = action.Workers+len(l.pool.ids), action.Slots+l.pool.slots
		}
	}
	if action.Schema = listings[0].Schema; len(listings) > 1 {
		variants := variantsOf(listings)
		if action.Schema = variants[0].Schema; len(variants) > 1 {
			action.Variants = variants
			action.findConflicts()
		}
	}
	return action
}

// findConflicts compares each variant with the commonest of its version.
func (a *Action) findConflicts() {
	conflicting := map[string]bool{} // by version
	for _, v := range a.Variants {
		first := a.Variants[slices.IndexFunc(a.Variants, func(other Variant) bool { return other.Schema.Version == v.Schema.Version })]
		for _, difference := range variant.Differences(first.Schema, v.Schema) {
			conflicting[v.Schema.Version] = true
			if !slices.Contains(a.Differences, difference) {
				a.Differences = append(a.Differences, difference)
			}
		}
	}
	for _, v := range a.Variants {
		if conflicting[v.Schema.Version] {
			a.Conflicts = append(a.Conflicts, v)
		}
	}
}

func variantsOf(listings []listing) (variants []Variant) {
	at := map[string]int{}
	for _, l := range listings {
		encoded, _ := json.Marshal(l.Description) // it was read from JSON
		i, seen := at[string(encoded)]
		if !seen {
			i, at[string(encoded)] = len(variants), len(variants)
			variants = append(variants, Variant{Schema: l.Schema})
		}
		variants[i].Workers = append(variants[i].Workers, l.pool.ids...)
	}
	for _, variant := range variants {
		slices.Sort(variant.Workers)
	}
	slices.SortStableFunc(variants, func(a, b Variant) int { return cmp.Compare(len(b.Workers), len(a.Workers)) })
	return variants
}
