package job

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// A need is what a write is for. In a store that has a size, each need leaves room for
// the more pressing ones, so that an accepted call can always start and end.
type need struct {
	// The write must leave one part in share of the store free, and perCall bytes for
	// each unfinished call.
	share, perCall int64
}

var (
	forNewCall = need{share: 4, perCall: 4 << 10}
	forWork    = need{share: 6, perCall: 3 << 9}
	// forState is the short record that starts or ends a call.
	forState = need{}
)

// recordOverhead is about what the broker counts for a record beside its body.
const recordOverhead = 768

// room is what this process knows of the store's free space.
type room struct {
	mu               sync.Mutex
	free, unfinished int64
	read             time.Time
	// spent has been claimed since then, and writing is still on its way.
	spent   int64
	writing atomic.Int64
}

// claimRoom fails if a write would take room that others need. Call release after the write.
func (s *Store) claimRoom(ctx context.Context, need need, bodyBytes int) (release func(), _ error) {
	if need == forState {
		return func() {}, nil
	}
	now, err := s.readSettings(ctx)
	if err != nil || now.maxBytes <= 0 {
		return func() {}, err
	}
	r, size := &s.room, int64(bodyBytes+recordOverhead)
	if need == forNewCall {
		size += need.perCall
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	spare := func() int64 { return r.free - r.unfinished*need.perCall - now.maxBytes/need.share }
	// Other processes spend too, so each takes only a little before it looks again.
	if time.Since(r.read) > time.Second || (r.spent+size)*32 > spare() {
		err = s.measureRoom(ctx)
	}
	if err == nil && r.spent+size > spare() && s.sweepForRoom(ctx) {
		err = s.measureRoom(ctx)
	}
	if err != nil {
		return nil, err
	}
	if r.spent+size > spare() {
		return nil, s.full("what is left of it is kept for the calls that are unfinished")
	}
	r.spent += size
	r.writing.Add(size)
	return func() { r.writing.Add(-size) }, nil
}

// measureRoom asks the broker. Hold the room's lock.
func (s *Store) measureRoom(ctx context.Context) error {
	r := &s.room
	writing := r.writing.Load()
	journals, err := s.streamInfo(ctx, s.journals, "")
	if err != nil {
		return err
	}
	queues, err := s.streamInfo(ctx, s.queues, "")
	if err != nil {
		return err
	}
	r.free, r.unfinished = journals.Config.MaxBytes-int64(journals.State.Bytes), int64(queues.State.Msgs)
	r.read, r.spent = time.Now(), writing
	return nil
}

func (s *Store) full(detail string) error {
	return mesh.Errorf(mesh.ResourceExhausted, "the store of durable calls, %s, is full: %s", s.journals, detail)
}

func isFull(err error) bool { return mesh.CodeOf(err) == mesh.ResourceExhausted }

// checkRoom returns an error if the store has no room left for any record, as can
// happen if an older release writes to it.
func (s *Store) checkRoom(ctx context.Context) error {
	const margin = 4 << 10
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	if now, err := s.readSettings(ctx); err != nil || now.maxBytes <= 0 {
		return nil // the reader's own requests find out about the broker
	}
	if info, err := s.streamInfo(ctx, s.journals, ""); err == nil && int64(info.State.Bytes)+margin > info.Config.MaxBytes {
		return s.full("the call cannot record anything; attach again when there is room")
	}
	return nil
}
