package job

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// parallelReads is how many records a list fetches at once.
const parallelReads = 16

// List returns up to count calls that match, the one that changed last first.
// It reads the label of every stored call.
func (s *Store) List(ctx context.Context, count int, match func(*Summary) bool) ([]*Call, error) {
	calls, err := s.listLabels(ctx, count, match)
	if err != nil {
		return nil, err
	}
	return calls, s.readFailures(ctx, calls)
}

// readFailures fetches the errors of the calls that have one, which labels lack.
func (s *Store) readFailures(ctx context.Context, calls []*Call) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, listed := range calls {
		if listed.Code == mesh.OK {
			continue
		}
		group.Go(func() error {
			whole, err := s.load(ctx, listed.ID)
			if err == nil {
				listed.failure = whole.Err() // nil if it has just expired
			}
			return err
		})
	}
	return group.Wait()
}

func (s *Store) listLabels(ctx context.Context, count int, match func(*Summary) bool) (calls []*Call, _ error) {
	var consumer jetstream.Consumer
	err := s.retry(ctx, func(ctx context.Context) (err error) {
		consumer, err = s.js.CreateConsumer(ctx, s.journals, jetstream.ConsumerConfig{
			FilterSubject: s.logOf("*"), DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, HeadersOnly: true,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
		})
		return err
	})
	if jet.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer s.js.DeleteConsumer(ctx, s.journals, consumer.CachedInfo().Name) //nolint:errcheck // else it expires
	byID, read := map[string]*Call{}, uint64(0)
	for pending := consumer.CachedInfo().NumPending; read < pending; {
		batch, err := consumer.Fetch(jet.PullSize(consumer, int(min(pending-read, 1024))), jetstream.FetchMaxWait(jet.RequestTimeout))
		if err != nil {
			return nil, mesh.Errorf(mesh.Unavailable, "list the durable calls: %w", err)
		}
		before := read
		for msg := range batch.Messages() {
			read++
			meta, _ := msg.Metadata() // the broker writes it
			if last, err := readRecord(msg.Headers(), meta.Sequence.Stream, meta.Timestamp, nil); err == nil && last.Call.State != "" {
				delete(byID, IDOf(msg))
				if match(&last.Call) {
					byID[IDOf(msg)] = s.callAt(IDOf(msg), last)
				}
			}
			if meta.NumPending == 0 {
				pending = read // some have expired
			}
		}
		if read == before {
			return nil, mesh.Errorf(mesh.Unavailable, "the store stopped answering after %d of %d calls: %v", read, pending, batch.Error())
		}
		calls = newest(byID, count)
	}
	return calls, nil
}

// newest returns the last count calls, and drops the others from byID.
func newest(byID map[string]*Call, count int) []*Call {
	calls := slices.SortedFunc(maps.Values(byID), func(a, b *Call) int { return cmp.Compare(b.at.After, a.at.After) })
	for _, c := range calls[min(count, len(calls)):] {
		delete(byID, c.ID)
	}
	return calls[:min(count, len(calls))]
}
