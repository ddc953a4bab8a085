package history

import (
	"context"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	followInterval = 250 * time.Millisecond
	// twinPatience is how long a worker's account of a call waits for its caller's.
	twinPatience = 3 * Delay
)

// A follower reads what is added to the streams of records.
type follower struct {
	store *Store
	query Query
	// at says, for each stream, how far it has been read.
	at [2]extent
	// given has the calls that have been given, with when their callers saw them end.
	given *lru.LRU[string, time.Time]
	held  []heldRecord
}

type heldRecord struct {
	Record
	until time.Time
}

// Follow gives show the records that a search with q finds, if it has a Since, and then each
// selected one that is stored, the oldest first. It returns when ctx ends or show fails.
func (s *Store) Follow(ctx context.Context, q Query, show func([]Record) error) (err error) {
	f := &follower{store: s, query: q}
	f.given, _ = lru.NewLRU[string, time.Time](2*limit.HistoryPending+q.Limit, nil) // fails only for a size under 1
	for k := range f.at {
		if f.at[k], err = s.extentOf(ctx, stream(k)); err != nil {
			return err
		}
	}
	var records []Record
	if !q.Since.IsZero() {
		records, _, err = s.Search(ctx, q)
	}
	for ; err == nil; records, err = f.next(ctx) {
		if err := show(f.fresh(records)); err != nil {
			return err
		}
		if !wait.Sleep(ctx, followInterval) {
			return backstage.ContextError(ctx)
		}
	}
	return err
}

func (f *follower) next(ctx context.Context) (records []Record, _ error) {
	for k := range f.at {
		e, err := f.store.extentOf(ctx, stream(k))
		if err != nil {
			return nil, err
		}
		at := &f.at[k]
		if !at.created.Equal(e.created) {
			*at = extent{created: e.created}
		}
		from := max(at.last+1, e.first)
		batches, err := f.store.read(ctx, stream(k), from, min(e.last, from+pageBatches))
		if err != nil {
			return nil, err
		}
		for _, b := range batches {
			at.last = b.sequence
			records = append(records, f.selected(b.Records)...)
		}
	}
	for len(f.held) > 0 && time.Now().After(f.held[0].until) {
		records, f.held = append(records, f.held[0].Record), f.held[1:]
	}
	return records, nil
}

// selected returns the callers' records that the query selects, and holds the workers'.
func (f *follower) selected(entries []entry) (records []Record) {
	for _, e := range entries {
		switch {
		case !f.query.selects(&e.Record):
		case e.ByWorker:
			f.held = append(f.held, heldRecord{e.Record, time.Now().Add(twinPatience)})
		default:
			records = append(records, e.Record)
		}
	}
	return records
}

// fresh sorts records, and drops those of calls that have been given.
func (f *follower) fresh(records []Record) []Record {
	records = slices.DeleteFunc(withoutTwins(records), func(r Record) bool {
		ended, given := f.given.Get(r.ID)
		f.given.Add(r.ID, r.Ended)
		return given && (r.ByWorker || ended.Equal(r.Ended))
	})
	slices.SortStableFunc(records, func(a, b Record) int { return a.Ended.Compare(b.Ended) })
	return records
}
