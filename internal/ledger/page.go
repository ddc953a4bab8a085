package ledger

import (
	"cmp"
	"math"
	"slices"
)

// A Query asks for a page of calls. A filter that is empty selects all.
type Query struct {
	Owner       string `json:"owner,omitempty"`
	Parent      string `json:"parent,omitempty"`
	Action      string `json:"action,omitempty"`
	State       string `json:"state,omitempty"`
	NeedsSignal bool   `json:"needs_signal,omitempty"`
	// Except names actions whose calls are left out.
	Except []string `json:"except,omitempty"`
	// Before, unless it is 0, selects the calls whose last record is before that sequence.
	Before uint64 `json:"before,omitempty"`
	Limit  int    `json:"limit"`
}

// Selects reports whether the call passes the filters, whatever its sequence.
func (q Query) Selects(c Change) bool {
	return cmp.Or(q.Owner, c.Owner) == c.Owner && cmp.Or(q.Parent, c.Parent) == c.Parent && q.selectsKind(c.Kind)
}

func (q Query) selectsKind(k Kind) bool {
	if cmp.Or(q.Action, k.Action) != k.Action || cmp.Or(q.State, k.State) != k.State || q.NeedsSignal && !k.NeedsSignal {
		return false
	}
	return !slices.Contains(q.Except, k.Action)
}

// Page returns the sequences of the calls that q selects, the highest first. Its cost
// grows with the limit and with the number of actions.
func (t *Table) Page(q Query) (page []uint64) {
	within := scope{owner: q.Owner}
	if q.Parent != "" {
		within = scope{parent: keyOf(q.Parent)}
	}
	from := &call{sequence: cmp.Or(q.Before, math.MaxUint64) - 1}
	var floor uint64 // a full page has nothing lower
	for of, calls := range t.indexes[within] {
		if cmp.Or(q.Owner, of.owner) != of.owner || !q.selectsKind(of.Kind) {
			continue
		}
		before := len(page)
		calls.Descend(from, func(c *call) bool {
			if c.sequence < floor || len(page)-before >= q.Limit {
				return false
			}
			page = append(page, c.sequence)
			return true
		})
		if len(page) > before && len(page) >= q.Limit {
			slices.Sort(page)
			page = page[len(page)-q.Limit:]
			floor = page[0]
		}
	}
	slices.Sort(page)
	slices.Reverse(page)
	return page
}
