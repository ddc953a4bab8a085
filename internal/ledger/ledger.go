// Package ledger is a table in memory of the stored durable calls, from which a page
// of a list is read at a cost that does not grow with their number. It knows a call
// by the stream sequence of its last record, and has no clock and no network.
package ledger

import (
	"crypto/sha256"
	"slices"
	"time"
	"unique"

	"github.com/tidwall/btree"
)

// A Kind is what the filters other than owner and parent see of a call.
type Kind struct {
	Action, State      string
	Final, NeedsSignal bool
}

// A Change is a record of a call's log.
type Change struct {
	ID, Owner, Parent string
	Kind
	Sequence uint64
	Time     time.Time
}

// A key stands for an id, in less memory. The zero key is no call's.
type key [16]byte

func keyOf(id string) key {
	if id == "" {
		return key{}
	}
	sum := sha256.Sum256([]byte(id))
	return key(sum[:len(key{})])
}

// A scope is the calls of an owner, the children of a parent, or if it is zero, all calls.
type scope struct {
	owner  string
	parent key
}

// A class is the calls that no filter tells apart.
type class struct {
	scope
	Kind
}

// scopes returns those that the calls of the class are indexed in.
func (c class) scopes() []scope {
	return slices.Compact([]scope{{owner: c.owner}, {}, {parent: c.parent}})
}

type call struct {
	id       key
	sequence uint64
	changed  int64 // in nanoseconds since the Unix epoch
	class    unique.Handle[class]
}

// An index is calls in the order of their last change.
type index = btree.BTreeG[*call]

func newIndex() *index {
	return btree.NewBTreeGOptions(func(a, b *call) bool { return a.sequence < b.sequence }, btree.Options{NoLocks: true})
}

// A Table is not safe for concurrent use.
type Table struct {
	byID    map[key]*call
	order   *index
	indexes map[scope]map[class]*index
	// expired is the sequence up to which Expire has looked.
	expired uint64
}

// New returns an empty table.
func New() *Table {
	return &Table{byID: map[key]*call{}, order: newIndex(), indexes: map[scope]map[class]*index{}}
}

// Apply records a change, which must be later than all before it.
func (t *Table) Apply(change Change) {
	id, of := keyOf(change.ID), class{scope{change.Owner, keyOf(change.Parent)}, change.Kind}
	if earlier := t.byID[id]; earlier != nil {
		t.remove(earlier)
	}
	c := &call{id, change.Sequence, change.Time.UnixNano(), unique.Make(of)}
	t.byID[id] = c
	t.order.Load(c)
	for _, s := range of.scopes() {
		if t.indexes[s] == nil {
			t.indexes[s] = map[class]*index{}
		}
		name := s.narrow(of)
		if t.indexes[s][name] == nil {
			t.indexes[s][name] = newIndex()
		}
		t.indexes[s][name].Load(c)
	}
}

// narrow returns what names the index of a class within the scope. Only a parent's
// indexes are split by owner, so that no list merges an index for each owner.
func (s scope) narrow(c class) class {
	if s.parent != (key{}) {
		return c
	}
	return class{s, c.Kind}
}

func (t *Table) remove(c *call) {
	delete(t.byID, c.id)
	t.order.Delete(c)
	of := c.class.Value()
	for _, s := range of.scopes() {
		name := s.narrow(of)
		calls := t.indexes[s][name]
		calls.Delete(c)
		if calls.Len() == 0 {
			delete(t.indexes[s], name)
		}
		if len(t.indexes[s]) == 0 {
			delete(t.indexes, s)
		}
	}
}

// Trim drops the calls whose last record is before the sequence first.
func (t *Table) Trim(first uint64) {
	for c, found := t.order.Min(); found && c.sequence < first; c, found = t.order.Min() {
		t.remove(c)
	}
}

// Expire drops the calls that ended before a time, which must not go back. A child
// stays for as long as its parent.
func (t *Table) Expire(before time.Time) {
	var ended []*call
	t.order.Ascend(&call{sequence: t.expired + 1}, func(c *call) bool {
		if c.changed >= before.UnixNano() {
			return false
		}
		t.expired = c.sequence
		if of := c.class.Value(); of.Final && t.byID[of.parent] == nil {
			ended = append(ended, c)
		}
		return true
	})
	for i := 0; i < len(ended); i++ {
		for of, children := range t.indexes[scope{parent: ended[i].id}] {
			if of.Final {
				ended = append(ended, children.Items()...)
			}
		}
		t.remove(ended[i])
	}
}
