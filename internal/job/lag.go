package job

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// In a cluster, even the leader's answer can be out of date. A replica may apply a write
// sooner than the leader does, and a leader that is cut off goes on answering until it
// notices. longestLag outlasts that, which takes nats-server up to 20 seconds.
const longestLag = 25 * time.Second

var errLagging = mesh.Errorf(mesh.Unavailable, "the store's leader is behind its queue")

// mayLag reports whether the store may still lack something that was written before then.
func (s *Store) mayLag(ctx context.Context, then time.Time) bool {
	now, _ := s.readSettings(ctx) // a store that is gone has none
	return now.replicated && time.Since(then) < longestLag
}

// getSeen is get for one who has seen the subject's record with a sequence. It takes an
// answer that lacks the record only once no lag can explain that.
func (s *Store) getSeen(ctx context.Context, request getRequest, sequence uint64) (record, error) {
	for began, pause := time.Now(), jet.RetryDelay/10; ; pause *= 2 {
		r, err := s.get(ctx, request)
		lacks := err == errAbsent || err == nil && r.sequence < sequence
		if !lacks || !s.mayLag(ctx, began) || s.hasDeleted(ctx, request.subject(), sequence) {
			return r, err
		}
		wait.Sleep(ctx, min(pause, longestLag/10))
	}
}

// hasDeleted reports whether a server that has come as far as the sequence has nothing on the subject.
func (s *Store) hasDeleted(ctx context.Context, subject string, sequence uint64) bool {
	info, err := s.streamInfo(ctx, s.journals, subject)
	return jet.IsMissing(err) || err == nil && info.State.LastSeq >= sequence && len(info.State.Subjects) == 0
}

// LoadFor is Load for the call of a ticket or a timer. Those are written after the record
// that they are for, so one that is ahead of its call must not be taken for spent.
func (s *Store) LoadFor(ctx context.Context, t Ticket) (*Call, error) {
	c, err := s.Load(ctx, t.ID)
	if s.outruns(ctx, t, c, err) {
		return nil, errLagging
	}
	return c, err
}

// outruns reports whether a ticket may be ahead of what was loaded for it.
func (s *Store) outruns(ctx context.Context, t Ticket, c *Call, loadErr error) bool {
	ahead := mesh.CodeOf(loadErr) == mesh.NotFound || loadErr == nil && c.Turn < t.Turn
	if !ahead {
		return false
	}
	meta, _ := t.Metadata() // the broker writes it
	return s.mayLag(ctx, meta.Timestamp)
}
