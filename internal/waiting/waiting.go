// Package waiting says why no worker has taken a call.
package waiting

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/actionmesh/actionmesh/discovery"
)

// A Call waits for a worker.
type Call struct {
	// Version is the one that it is pinned or routed to, if any.
	Action, Version string
	// JobHome names the store of a durable call, and is empty for a live one.
	JobHome string
}

// Reason returns a sentence that says what the call waits for.
func Reason(catalog *discovery.Catalog, call Call) string {
	workers, lack := candidates(catalog, call)
	if lack == "" && slices.ContainsFunc(workers, func(w discovery.Worker) bool { return w.Running < w.Slots }) {
		return "A worker had a free slot a moment ago. The action may be at its own limit of slots, or the call is about to start."
	}
	return cmp.Or(lack, "Every worker of its action is full.")
}

// Unserved is [Reason] if a free slot would not help the call, and otherwise "".
func Unserved(catalog *discovery.Catalog, call Call) string {
	_, lack := candidates(catalog, call)
	return lack
}

// candidates returns the workers that could take the call, or why there are none.
func candidates(catalog *discovery.Catalog, call Call) (workers []discovery.Worker, lack string) {
	workers = slices.Clone(catalog.Workers)
	versioned, durable := workersOfVersion(catalog, call), call.JobHome != ""
	for _, need := range []struct {
		met  func(discovery.Worker) bool
		lack string
	}{
		{func(w discovery.Worker) bool { return slices.Contains(w.Actions, call.Action) }, "No worker serves its action."},
		{func(w discovery.Worker) bool { return call.Version == "" || versioned[w.ID] }, fmt.Sprintf("No worker has the version %q of its action.", call.Version)},
		{func(w discovery.Worker) bool { return !durable || w.JobHome != "" }, "Its workers take only live calls (--live-only)."},
		{func(w discovery.Worker) bool { return !durable || w.JobHome == call.JobHome }, "Its workers take durable calls from another store (--job-domain)."},
		{func(w discovery.Worker) bool { return !w.Draining && w.Unhealthy == "" }, "Its workers are draining or unhealthy."},
	} {
		workers = slices.DeleteFunc(workers, func(w discovery.Worker) bool { return !need.met(w) })
		if len(workers) == 0 {
			return nil, need.lack
		}
	}
	return workers, ""
}

func workersOfVersion(catalog *discovery.Catalog, call Call) map[string]bool {
	ids := map[string]bool{}
	at, found := slices.BinarySearchFunc(catalog.Actions, call.Action, func(a discovery.Action, name string) int { return cmp.Compare(a.Schema.Name, name) })
	if !found {
		return ids
	}
	action := catalog.Actions[at]
	for _, w := range catalog.Workers {
		ids[w.ID] = len(action.Variants) == 0 && action.Schema.Version == call.Version
	}
	for _, variant := range action.Variants {
		for _, id := range variant.Workers {
			ids[id] = variant.Schema.Version == call.Version
		}
	}
	return ids
}
