package job

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// lostLeases is how many leases of silence make a durable call's worker lost.
// That outlasts an election, in which nobody can renew anything.
const lostLeases = 2

func (c *Call) ticket() string { return c.store.subjects + "queue." + c.Queue().Name() + "." + c.ID }

// enqueue puts a ticket for the call in its queue, unless one is there.
func (c *Call) enqueue(ctx context.Context) error {
	_, err := c.store.publish(ctx, &nats.Msg{Subject: c.ticket(), Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}}, true)
	if err != nil && !jet.IsConflict(err) {
		return err
	}
	return c.store.ensureQueue(ctx, c.Queue().Name(), c.Version)
}

// dequeue takes the ticket of a finished call out of the demand. If that fails,
// the next worker drops it.
func (c *Call) dequeue(ctx context.Context) { c.store.purge(ctx, c.store.queues, c.ticket()) }

// VersionKey holds, in the metadata of a queue's consumer, the version that its calls are pinned to.
const VersionKey = "version"

// ensureQueue creates a queue's consumer, and the streams if they are missing.
func (s *Store) ensureQueue(ctx context.Context, name, version string) error {
	if at, ok := s.ensured.Load(name); ok && time.Since(at.(time.Time)) < s.bus.Lease {
		return nil
	}
	began := time.Now()
	cfg := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: s.subjects + "queue." + name + ".*", AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: lostLeases * s.bus.Lease, MaxAckPending: -1, MaxWaiting: 1 << 14,
	}
	if version != "" {
		cfg.Metadata = map[string]string{VersionKey: version}
	}
	err := s.retry(ctx, func(ctx context.Context) error {
		_, err := s.js.CreateConsumer(ctx, s.queues, cfg)
		if jet.IsMissing(err) {
			if err = s.createStreams(ctx, time.Since(began)); err == nil {
				_, err = s.js.CreateConsumer(ctx, s.queues, cfg)
			}
		}
		return err
	})
	if err != nil && !jet.IsDuplicate(err) {
		if jet.IsRefusal(err) {
			return mesh.Errorf(mesh.FailedPrecondition, "the broker refuses a queue for %q: %w", name, err)
		}
		return err
	}
	s.ensured.Store(name, began)
	_ = s.bus.NATS.Publish(s.bus.Namespace.Queues(), []byte(name)) // workers also poll
	return nil
}

// Queues returns the state of each queue. It does not retry.
func (s *Store) Queues(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
	return listQueues(ctx, s, func(ctx context.Context, stream jetstream.Stream) (<-chan *jetstream.ConsumerInfo, func() error) {
		list := stream.ListConsumers(ctx)
		return list.Info(), list.Err
	})
}

// QueueNames is Queues for the names alone, which is cheaper in a cluster.
func (s *Store) QueueNames(ctx context.Context) ([]string, error) {
	return listQueues(ctx, s, func(ctx context.Context, stream jetstream.Stream) (<-chan string, func() error) {
		list := stream.ConsumerNames(ctx)
		return list.Name(), list.Err
	})
}

func listQueues[T any](ctx context.Context, s *Store, list func(context.Context, jetstream.Stream) (<-chan T, func() error)) (all []T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*jet.RequestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.queues)
	if jet.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	items, failure := list(ctx, stream)
	for item := range items {
		all = append(all, item)
	}
	return all, failure()
}

// Consumer returns the consumer of a queue. It does not retry.
func (s *Store) Consumer(ctx context.Context, queue Queue) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	return s.js.Consumer(ctx, s.queues, queue.Name())
}

// IDOf returns the id of the call that a ticket or a record belongs to.
func IDOf(msg jetstream.Msg) string {
	return msg.Subject()[strings.LastIndexByte(msg.Subject(), '.')+1:]
}
