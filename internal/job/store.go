// Package job stores durable calls in JetStream. docs/durable.md describes the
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
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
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
	// subjects is a prefix, and journals and queues name the two streams.
	subjects, journals, queues string

	// ensured holds when the queue of each action was last made sure of.
	ensured sync.Map
}

// Open returns the store that conn is configured for. It asks nothing of the broker.
func Open(conn *bus.Conn, monitor Monitor) *Store {
	return &Store{
		bus: conn, js: conn.JetStream(conn.JobDomain), monitor: monitor, subjects: conn.Namespace.Job(conn.JobHome),
		journals: string(conn.Namespace) + "_job_" + conn.JobHome, queues: string(conn.Namespace) + "_queue_" + conn.JobHome,
	}
}

func (s *Store) createStreams(ctx context.Context, waited time.Duration) error {
	s.ensured.Clear()
	journals := jetstream.StreamConfig{
		Name: s.journals, Description: "actionmesh durable calls", Subjects: []string{s.subjects + "log.*", s.subjects + "input.*.*"},
		AllowDirect: true, MaxBytes: cmp.Or(s.bus.JobBytes, -1),
	}
	queues := jetstream.StreamConfig{
		Name: s.queues, Description: "actionmesh durable calls that are unfinished", Subjects: []string{s.subjects + "queue.*.*"},
		Retention: jetstream.WorkQueuePolicy,
	}
	for _, cfg := range []jetstream.StreamConfig{journals, queues} {
		cfg.Storage, cfg.Discard, cfg.MaxAge, cfg.MaxConsumers = jetstream.FileStorage, jetstream.DiscardNew, s.bus.Retention, 10000
		if err := s.js.EnsureStream(ctx, cfg, waited); err != nil {
			return err
		}
	}
	return nil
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

func (s *Store) full(detail string) error {
	return mesh.Errorf(mesh.ResourceExhausted, "the store of durable calls, %s, is full: %s", s.journals, detail)
}

// checkRoom returns an error if the store has no room left for a record.
func (s *Store) checkRoom(ctx context.Context) error {
	const margin = 16 << 10
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	if stream, err := s.js.Stream(ctx, s.journals); err == nil {
		if info := stream.CachedInfo(); info.Config.MaxBytes > 0 && int64(info.State.Bytes)+margin > info.Config.MaxBytes {
			return s.full("the call cannot record anything; attach again when there is room")
		}
	}
	return nil
}

// purge deletes what a stream holds on a subject, if it can. Else that expires.
func (s *Store) purge(ctx context.Context, stream, subject string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jet.RequestTimeout)
	defer cancel()
	if handle, err := s.js.Stream(ctx, stream); err == nil {
		_ = handle.Purge(ctx, jetstream.WithPurgeSubject(subject))
	}
}

// Name returns the name of the stream that holds the calls.
func (s *Store) Name() string { return s.journals }
