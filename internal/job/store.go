// Package job stores durable calls in JetStream. docs/durable.md describes the
// format.
//
// A call is a log: a tape on which every write is a compare-and-set. Whoever
// writes a record thereby shuts out all who knew only of the ones before, so a
// replaced worker can neither write nor finish. The queue only says that a log
// needs a worker; the log alone says what has happened.
package job

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	requestTimeout, retryDelay = 2 * time.Second, 100 * time.Millisecond

	// JetStream's error codes.
	wrongLastSequence, lastSequenceInFlux jetstream.ErrorCode = 10071, 10164
	noSuitablePeers                       jetstream.ErrorCode = 10005
)

// A Store is the durable calls of a namespace. It is safe for concurrent use.
type Store struct {
	peer *peer.Peer
	js   jetstream.JetStream
	// api and subjects are prefixes, and tapes and queues name the two streams.
	api, subjects, tapes, queues string

	// ensured holds when the queue of each action was last made sure of.
	ensured sync.Map
}

// Open returns the store that p is configured for. It asks nothing of the broker.
func Open(p *peer.Peer) (*Store, error) {
	js, err := p.JetStream(p.JobDomain)
	s := &Store{
		peer: p, js: js, api: "$JS.API.", subjects: p.Namespace.Job(p.JobHome),
		tapes: string(p.Namespace) + "_job_" + p.JobHome, queues: string(p.Namespace) + "_queue_" + p.JobHome,
	}
	if p.JobDomain != "" {
		s.api = "$JS." + p.JobDomain + ".API."
	}
	return s, err
}

func (s *Store) createStreams(ctx context.Context, waited time.Duration) error {
	p := s.peer
	s.ensured.Clear()
	common := jetstream.StreamConfig{Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, MaxAge: p.Retention, MaxConsumers: 10000}
	tapes, queues := common, common
	tapes.Name, tapes.Description, tapes.AllowDirect = s.tapes, "actionmesh durable calls", true
	tapes.Subjects, tapes.MaxBytes = []string{s.subjects + "log.*", s.subjects + "input.*.*"}, cmp.Or(p.JobBytes, -1)
	queues.Name, queues.Description, queues.Retention = s.queues, "actionmesh durable calls that are unfinished", jetstream.WorkQueuePolicy
	queues.Subjects = []string{s.subjects + "queue.*.*"}
	if err := p.CreateStream(ctx, s.js, tapes, waited); err != nil {
		return err
	}
	return p.CreateStream(ctx, s.js, queues, waited)
}

// retry repeats a request for as long as an election or a restart may take. A
// refusal of the JetStream API that will not pass is returned as it is.
func (s *Store) retry(ctx context.Context, request func(context.Context) error) error {
	for began := time.Now(); ; {
		// The time grows, for a slow way on which a large record takes longer.
		attempt, cancel := context.WithTimeout(ctx, requestTimeout+time.Since(began)/4)
		err := request(attempt)
		cancel()
		if err == nil {
			return nil
		}
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		switch code, denial := peer.ErrorCode(err), s.peer.NATS.LastError(); {
		case ctx.Err() != nil:
			return backstage.ContextError(ctx)
		case peer.IsFull(err):
			return s.full(refusal.Description)
		case refused && refusal.Code < 500 && refusal.Code != 429 && code != lastSequenceInFlux && code != noSuitablePeers, errors.As(err, new(*mesh.Error)):
			return err
		case !refused && errors.Is(denial, nats.ErrPermissionViolation) && s.concerns(denial.Error()):
			return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s use durable calls: %w", s.peer.ID, denial)
		case s.peer.NATS.IsClosed(), time.Since(began) > link.StallLeases*s.peer.Lease:
			return mesh.Errorf(mesh.Unavailable, "the store of durable calls, %s, does not answer: %v", s.tapes, err)
		}
		peer.Pause(ctx, retryDelay)
	}
}

func (s *Store) concerns(text string) bool {
	return strings.Contains(text, s.subjects) || strings.Contains(text, s.tapes) || strings.Contains(text, s.queues)
}

func (s *Store) full(detail string) error {
	return mesh.Errorf(mesh.ResourceExhausted, "the store of durable calls, %s, is full: %s", s.tapes, detail)
}

// checkRoom returns an error if the store has no room left for a record.
func (s *Store) checkRoom(ctx context.Context) error {
	const margin = 16 << 10
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if stream, err := s.js.Stream(ctx, s.tapes); err == nil {
		if info := stream.CachedInfo(); info.Config.MaxBytes > 0 && int64(info.State.Bytes)+margin > info.Config.MaxBytes {
			return s.full("the call cannot record anything; attach again when there is room")
		}
	}
	return nil
}

// purge deletes what a stream holds on a subject, if it can. Else that expires.
func (s *Store) purge(ctx context.Context, stream, subject string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if handle, err := s.js.Stream(ctx, stream); err == nil {
		_ = handle.Purge(ctx, jetstream.WithPurgeSubject(subject))
	}
}

// Name returns the name of the stream that holds the calls.
func (s *Store) Name() string { return s.tapes }
