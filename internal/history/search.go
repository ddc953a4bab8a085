package history

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// pageBatches is how many sequences of a stream are read, and indexed, together.
const pageBatches = 256

// A Query selects records. A field that is empty selects all.
type Query struct {
	ID, Parent, Action, State, Owner, Tenant string
	// Caller is one of the names that [wire.Callers] gives.
	Caller string
	// Live leaves out durable calls.
	Live bool
	// Since and Before bound when the call has ended.
	Since, Before time.Time
	// Visible, if not nil, says which actions the reader may see.
	Visible func(action string) bool
	Limit   int
}

// A term is one value of one field, hashed.
type term uint32

var termSeed = maphash.MakeSeed()

func termsOf(id, parent, action, state, owner, tenant string, callers ...string) (terms []term) {
	for field, value := range append([]string{id, parent, action, state, owner, tenant}, callers...) {
		if value != "" {
			terms = append(terms, term(maphash.String(termSeed, value))+term(min(field, 6)))
		}
	}
	return terms
}

func (q *Query) selects(r *Record) bool {
	for _, pair := range [][2]string{{q.ID, r.ID}, {q.Parent, r.Parent}, {q.Action, r.Action}, {q.State, r.State()}, {q.Owner, r.Owner}, {q.Tenant, r.Tenant}} {
		if pair[0] != "" && pair[0] != pair[1] {
			return false
		}
	}
	return (!q.Live || !r.Durable) && (q.Caller == "" || slices.Contains(wire.Callers(r.Caller, r.Owner), q.Caller)) &&
		!r.Ended.Before(q.Since) && (q.Before.IsZero() || r.Ended.Before(q.Before)) && (q.Visible == nil || q.Visible(r.Action))
}

// A summary says what a complete page holds, so that a search reads only the pages that
// can answer it. It takes about four bytes for each record.
type summary struct {
	terms   []term // sorted
	actions []string
	// earliest is when its first call has ended, and stored when its last batch came.
	earliest, stored time.Time
}

func summarize(batches []stored) *summary {
	s, actions := new(summary), map[string]bool{}
	for _, b := range batches {
		s.stored = b.time
		for i := range b.Records {
			r := &b.Records[i].Record
			s.terms = append(s.terms, termsOf(r.ID, r.Parent, r.Action, r.State(), r.Owner, r.Tenant, wire.Callers(r.Caller, r.Owner)...)...)
			actions[r.Action] = true
			if s.earliest.IsZero() || r.Ended.Before(s.earliest) {
				s.earliest = r.Ended
			}
		}
	}
	slices.Sort(s.terms)
	s.terms, s.actions = slices.Clone(slices.Compact(s.terms)), slices.Collect(maps.Keys(actions))
	return s
}

func (s *summary) mayAnswer(q *Query) bool {
	for _, wanted := range termsOf(q.ID, q.Parent, q.Action, q.State, q.Owner, q.Tenant, q.Caller) {
		if _, found := slices.BinarySearch(s.terms, wanted); !found {
			return false
		}
	}
	return (q.Before.IsZero() || s.earliest.Before(q.Before)) && (q.Visible == nil || slices.ContainsFunc(s.actions, q.Visible))
}

// A pageIndex has the summaries of the pages of one stream that have been read.
type pageIndex struct {
	mu        sync.Mutex
	created   time.Time
	summaries map[uint64]*summary
}

// keepOnly forgets the pages that the stream no longer has.
func (x *pageIndex) keepOnly(e extent) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.summaries == nil || !x.created.Equal(e.created) {
		x.created, x.summaries = e.created, map[uint64]*summary{}
	}
	maps.DeleteFunc(x.summaries, func(page uint64, _ *summary) bool { return page < e.first/pageBatches })
}

func (x *pageIndex) get(page uint64) *summary {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.summaries[page]
}

func (x *pageIndex) put(page uint64, s *summary) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.summaries[page] = s
}

// Search returns up to q.Limit records, the one that ended last first, and whether there are more.
func (s *Store) Search(ctx context.Context, q Query) (found []Record, more bool, _ error) {
	if !slices.Contains([]string{"", "succeeded", "failed", "cancelled", "exhausted"}, q.State) || q.Limit < 1 {
		return nil, false, mesh.Errorf(mesh.InvalidArgument,
			"the limit must be positive, and the state of a call that has ended, %.40q, must be succeeded, failed, cancelled or exhausted", q.State)
	}
	for _, k := range []stream{failures, samples} {
		var err error
		if found, err = s.searchStream(ctx, k, &q, found); err != nil {
			return nil, false, err
		}
	}
	return found[:min(len(found), q.Limit)], len(found) > q.Limit, nil
}

// searchStream goes back through the pages until none can hold a later record than found has.
func (s *Store) searchStream(ctx context.Context, k stream, q *Query, found []Record) ([]Record, error) {
	e, err := s.extentOf(ctx, k)
	if err != nil || e.last < max(e.first, 1) {
		return found, err
	}
	index := &s.pages[k]
	index.keepOnly(e)
	isTooOld := func(stored time.Time) bool {
		return stored.Before(q.Since) || len(found) > q.Limit && stored.Before(found[q.Limit].Ended) ||
			q.ID != "" && len(found) > 0 && !found[0].ByWorker && stored.Before(found[0].Ended.Add(-time.Minute))
	}
	for end := e.last/pageBatches + 1; end > e.first/pageBatches; end-- {
		page := end - 1
		known := index.get(page)
		if known != nil && isTooOld(known.stored) {
			break
		} else if known != nil && !known.mayAnswer(q) {
			continue
		}
		batches, err := s.read(ctx, k, max(page*pageBatches, e.first), min(end*pageBatches-1, e.last))
		if err != nil {
			return nil, err
		} else if len(batches) == 0 {
			continue
		}
		if known == nil && batches[len(batches)-1].sequence == end*pageBatches-1 {
			index.put(page, summarize(batches))
		}
		found = collect(found, batches, q)
		if isTooOld(batches[0].time) {
			break
		}
	}
	return found, nil
}

// collect adds the selected records, and keeps one more than the limit.
func collect(found []Record, batches []stored, q *Query) []Record {
	for _, b := range batches {
		for i := range b.Records {
			if r := &b.Records[i].Record; q.selects(r) {
				found = append(found, *r)
			}
		}
	}
	found = withoutTwins(found)
	slices.SortStableFunc(found, func(a, b Record) int { return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(a.ID, b.ID)) })
	return found[:min(len(found), q.Limit+1)]
}

// withoutTwins drops a worker's account of a call where there is its caller's.
func withoutTwins(records []Record) []Record {
	told := map[string]bool{}
	for i := range records {
		told[records[i].ID] = told[records[i].ID] || !records[i].ByWorker
	}
	return slices.DeleteFunc(records, func(r Record) bool { return r.ByWorker && told[r.ID] })
}

// Find returns the record of the call with that id, or nil. An owner that is not empty
// must be the call's.
func (s *Store) Find(ctx context.Context, id, owner string) (*Record, error) {
	found, _, err := s.Search(ctx, Query{ID: id, Owner: owner, Limit: 8})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}
