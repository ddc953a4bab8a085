// Package job stores durable calls in JetStream. docs/reference/durable.md describes the
// format.
//
// A journal is a subject whose messages, its records, are numbered. Each large
// input has one, and each call has one as its log. Every write to a log is a
// compare-and-set. Whoever writes a record thereby shuts out all who knew only of
// the ones before, so a replaced worker can neither write nor finish. A ticket in
// the action's queue only says that a log needs a worker; the log alone says what
// has happened.
package job

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Monitor says how this process stands with the broker. The peer is one.
type Monitor interface {
	// Clock returns the time of a clock that stops while the broker is out of
	// reach, and whether a worker's silence counts against it just now.
	Clock() (now time.Duration, settled bool)
	// Done is closed when the connection is, and Err then says why.
	Done() <-chan struct{}
	Err() error
}

// A Store is the durable calls of a namespace. It is safe for concurrent use.
type Store struct {
	bus     *bus.Conn
	js      *jet.Client
	monitor Monitor
	history *history.Recorder
	// subjects is a prefix, and journals and queues name the two streams.
	subjects, journals, queues string

	// ensured holds when the queue of each action was last made sure of.
	ensured  sync.Map
	settings settingsCache
	room     room
	sweeper  sweeper
	ledger   func() *Ledger
}

// Open returns the store that conn is configured for. It asks nothing of the broker.
func Open(conn *bus.Conn, monitor Monitor, recorder *history.Recorder) *Store {
	s := &Store{
		bus: conn, js: conn.JetStream(conn.JobDomain), monitor: monitor, history: recorder, subjects: conn.Namespace.Job(conn.JobHome),
		journals: string(conn.Namespace) + "_job_" + conn.JobHome, queues: string(conn.Namespace) + "_queue_" + conn.JobHome,
	}
	s.ledger = sync.OnceValue(func() *Ledger { return &Ledger{store: s, turn: make(chan struct{}, 1), table: ledger.New()} })
	return s
}

// whileOpen returns a context that also ends with the connection.
func (s *Store) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.monitor.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// retry repeats a request through an election or a restart, and gives its error
// a code. A refusal that will not pass is returned as it is.
func (s *Store) retry(ctx context.Context, request func(context.Context) error) error {
	switch err := s.js.Retry(ctx, []string{s.subjects, s.journals, s.queues}, request); {
	case jet.IsFull(err):
		return s.full(jet.Description(err))
	case err == nil, jet.IsPermanent(err), errors.As(err, new(*mesh.Error)):
		return err
	case jet.IsDenied(err):
		return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s use durable calls: %w", s.bus.ID, err)
	default:
		return mesh.Errorf(mesh.Unavailable, "the store of durable calls, %s, does not answer: %v", s.journals, err)
	}
}

// purge deletes what the journals hold on a subject. If below is not 0, it leaves the
// messages from that sequence on.
func (s *Store) purge(ctx context.Context, subject string, below uint64) error {
	return s.retry(ctx, func(ctx context.Context) error {
		return s.js.Request(ctx, "STREAM.PURGE."+s.journals, jetstream.StreamPurgeRequest{Subject: subject, Sequence: below}, nil)
	})
}

// discard is purge for what somebody else deletes later if this fails.
func (s *Store) discard(ctx context.Context, subject string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jet.RequestTimeout)
	defer cancel()
	_ = s.purge(ctx, subject, 0)
}

// Name returns the name of the stream that holds the calls.
func (s *Store) Name() string { return s.journals }
