package history

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// A stored batch has its place in its stream.
type stored struct {
	batch
	sequence uint64
	time     time.Time
}

// An extent is what a stream holds. It is zero if the stream does not exist.
type extent struct {
	first, last uint64
	// created tells a stream from an earlier one of its name, and now is the broker's time.
	created, now time.Time
}

var errOff = mesh.Errorf(mesh.FailedPrecondition, "the history of calls is turned off")

func (s *Store) extentOf(ctx context.Context, k stream) (extent, error) {
	if s.bus.DisableHistory {
		return extent{}, errOff
	}
	var info jetstream.StreamInfo
	err := s.js.Retry(ctx, []string{s.nameOf(k)}, func(ctx context.Context) error {
		return s.js.Request(ctx, "STREAM.INFO."+s.nameOf(k), nil, &info)
	})
	if jet.IsMissing(err) {
		return extent{}, nil
	}
	return extent{max(info.State.FirstSeq, 1), info.State.LastSeq, info.Created, info.TimeStamp}, s.explain(err)
}

// read returns the batches from one sequence to another. It leaves out those that have
// expired, and the last ones if it has met a replica that is behind.
func (s *Store) read(ctx context.Context, k stream, from, to uint64) (batches []stored, _ error) {
	for from <= to {
		var messages []jet.Stored
		err := s.js.Retry(ctx, []string{s.nameOf(k)}, func(ctx context.Context) (err error) {
			messages, err = s.js.GetBatch(ctx, s.nameOf(k), jet.BatchRequest{Subject: s.subjectOf(k), From: from, Count: int(min(to-from+1, pageBatches)), Bytes: 1 << 20})
			return err
		})
		if err != nil || len(messages) == 0 {
			return batches, s.explain(err)
		}
		for _, m := range messages {
			if m.Sequence <= to {
				batches = append(batches, stored{decode(m.Data, m.Time), m.Sequence, m.Time})
			}
			from = m.Sequence + 1
		}
	}
	return batches, nil
}
