package job

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/ledger"
)

const (
	// ledgerBatch is how many labels one pull asks for.
	ledgerBatch = 2048
	// readerIdle is how long the broker keeps the consumer of a process that has died.
	readerIdle = 10 * time.Second
)

var errBehind = errors.New("the reader of its labels gets no more")

// A Ledger keeps a table of the store's calls, by reading the labels of all records
// in order. It reads only when it is asked, and is safe for concurrent use.
type Ledger struct {
	store *Store
	// rounds counts the updates that have begun.
	rounds atomic.Uint64
	// turn is a lock that a waiter can give up on. It guards all below.
	turn chan struct{}

	// round is the last update that succeeded.
	round     uint64
	table     *ledger.Table
	retention string
	// The table has the records up to read. The last that it has seen is mark, whose
	// time tells whether the stream still is the one that was read.
	read, mark uint64
	markTime   time.Time

	// The consumer outlives an update only while the ledger is followed.
	followers int
	consumer  jetstream.Consumer
	delivered uint64
}

// Ledger returns the one ledger of this connection.
func (s *Store) Ledger() *Ledger { return s.ledger() }

// Page is [ledger.Table.Page], with every record that was stored before it was called.
func (l *Ledger) Page(ctx context.Context, q ledger.Query) (page []uint64, _ error) {
	err := l.updated(ctx, func() { page = l.table.Page(q) })
	return page, err
}

// Update reads what is new, and reports whether the store has ever had a record.
func (l *Ledger) Update(ctx context.Context) (used bool, _ error) {
	err := l.updated(ctx, func() { used = l.read > 0 })
	return used, err
}

// Follow keeps the consumer between updates, until stop is called.
func (l *Ledger) Follow() (stop func()) {
	l.turn <- struct{}{}
	l.followers++
	<-l.turn
	return func() {
		l.turn <- struct{}{}
		l.followers--
		l.release()
		<-l.turn
	}
}

// updated calls use on a table that is up to date. Those who wait together share one
// update, and what an abandoned update has read is kept.
func (l *Ledger) updated(ctx context.Context, use func()) error {
	arrived := l.rounds.Load()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return backstage.ContextError(ctx)
	}
	if l.round <= arrived {
		round := l.rounds.Add(1)
		err := l.update(ctx)
		if l.followers == 0 {
			l.release()
		}
		if err != nil {
			return err
		}
		l.round = round
	}
	use()
	return nil
}

func (l *Ledger) update(ctx context.Context) error {
	var stream jetstream.Stream
	err := l.store.retry(ctx, func(ctx context.Context) (err error) {
		stream, err = l.store.js.Stream(ctx, l.store.journals)
		return err
	})
	if jet.IsMissing(err) {
		l.reset()
		return nil
	} else if err != nil {
		return err
	}
	state, retention := stream.CachedInfo().State, stream.CachedInfo().Config.Metadata[retentionKey]
	if state.LastSeq < l.read || state.LastSeq == l.mark && state.Msgs > 0 && state.LastTime.After(l.markTime) || retention != l.retention {
		l.reset()
	}
	l.retention = retention
	for l.read < state.LastSeq {
		if ctx.Err() != nil {
			return backstage.ContextError(ctx)
		}
		if err := l.store.retry(ctx, func(ctx context.Context) error { return l.advance(ctx, state.LastSeq) }); jet.IsMissing(err) {
			l.reset()
			return nil
		} else if err != nil {
			return err
		}
	}
	l.table.Trim(state.FirstSeq)
	if kept, err := time.ParseDuration(retention); err == nil && kept > 0 {
		l.table.Expire(stream.CachedInfo().TimeStamp.Add(-kept))
	}
	return nil
}

// reset starts over, for a stream that has been deleted or restored, or keeps its calls for another time.
func (l *Ledger) reset() {
	l.release()
	l.table, l.read, l.mark = ledger.New(), 0, 0
}

// advance reads one batch on the way to the sequence last. After a failure, the next
// batch comes from a new consumer.
func (l *Ledger) advance(ctx context.Context, last uint64) error {
	if l.consumer == nil {
		// With a filter, or for the last record of each subject, the broker would walk
		// all subjects while it holds up writers.
		// A request that was given up would leave a consumer that nobody knows.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jet.RequestTimeout)
		defer cancel()
		consumer, err := l.store.js.CreateConsumer(ctx, l.store.journals, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: max(l.mark, 1), HeadersOnly: true,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: readerIdle,
		})
		if err != nil {
			return err
		}
		l.consumer, l.delivered = consumer, 0
	}
	if l.fetch() {
		return nil
	}
	// The rest may have been deleted. Only the leader can say.
	_, err := l.store.get(ctx, getRequest{Next: l.store.logOf("*"), From: l.read + 1})
	if err == errAbsent {
		l.read = last
		return nil
	}
	l.release()
	return errBehind
}

// fetch applies the records that the consumer has now, and reports whether it got anywhere.
func (l *Ledger) fetch() bool {
	batch, err := l.consumer.FetchNoWait(jet.PullSize(l.consumer, ledgerBatch))
	if err != nil {
		return false
	}
	progress := false
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		switch {
		case l.consumer == nil: // the rest of the batch is void
		case err != nil || meta.Sequence.Consumer != l.delivered+1: // one was lost on its way
			l.release()
		case meta.Sequence.Stream == l.mark && !meta.Timestamp.Equal(l.markTime):
			l.reset()
			progress = true
		default:
			l.delivered++
			if meta.Sequence.Stream > l.mark {
				l.apply(msg, meta)
			}
			progress = true
		}
	}
	return progress
}

func (l *Ledger) apply(msg jetstream.Msg, meta *jetstream.MsgMetadata) {
	l.mark, l.markTime, l.read = meta.Sequence.Stream, meta.Timestamp, max(l.read, meta.Sequence.Stream)
	if id := IDOf(msg); msg.Subject() == l.store.logOf(id) {
		if r, err := readRecord(msg.Headers(), l.mark, l.markTime, nil); err == nil && r.Call.State != "" {
			l.table.Apply(changeOf(id, r))
		}
	}
}

// release deletes the consumer.
func (l *Ledger) release() {
	if l.consumer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), jet.RequestTimeout)
	defer cancel()
	if l.store.bus.NATS.IsConnected() {
		_ = l.store.js.DeleteConsumer(ctx, l.store.journals, l.consumer.CachedInfo().Name) // else it expires
	}
	l.consumer = nil
}

func changeOf(id string, r record) ledger.Change {
	call, final := &r.Call, r.Call.State.Final()
	return ledger.Change{
		ID: id, Owner: call.Owner, Parent: call.Parent, Sequence: r.sequence, Time: r.time,
		Kind: ledger.Kind{Action: call.Action, State: string(call.State), Final: final, NeedsSignal: !final && call.Waits != Position{}},
	}
}
