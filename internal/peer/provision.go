package peer

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// consumerTimeout is shorter than that of other requests, since calls wait
	// while the mailbox is gone.
	consumerTimeout = jet.RequestTimeout / 2
	// openTimeout outlasts an election.
	openTimeout    = 20 * time.Second
	smallestStream = 16 << 20
)

// provision creates the consumer, and the stream only if that is missing, so a
// peer needs no rights to a stream that an operator has made.
func (m *mailbox) provision(ctx context.Context, waited time.Duration) (jetstream.Consumer, error) {
	consumer, err := m.createConsumer(ctx)
	if !jet.IsMissing(err) {
		return consumer, err
	}
	if err := m.createStream(ctx, waited); err != nil {
		return nil, err
	}
	return m.createConsumer(ctx)
}

func (m *mailbox) createConsumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, consumerTimeout)
	defer cancel()
	b := m.bus
	return m.js.CreateOrUpdateConsumer(ctx, m.stream, jetstream.ConsumerConfig{
		Name: b.ID, FilterSubject: b.Namespace.Port(b.Home, b.ID, ">"),
		AckPolicy: jetstream.AckAllPolicy, AckWait: 5 * time.Second, MaxAckPending: -1,
		InactiveThreshold: max(time.Minute, 2*link.StallLeases*b.Lease),
	})
}

func (m *mailbox) createStream(ctx context.Context, waited time.Duration) error {
	b := m.bus
	cfg := jetstream.StreamConfig{
		Name: m.stream, Description: "actionmesh mailboxes", Subjects: []string{b.Namespace.Port(b.Home, "*", "*")},
		Retention: jetstream.InterestPolicy, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		MaxMsgsPerSubject: 4 * link.MaxUnacked, MaxBytes: cmp.Or(b.StreamBytes, limit.StreamBytes), MaxAge: 5 * time.Minute, MaxConsumers: 10000,
		Storage: jetstream.MemoryStorage,
	}
	if b.FileStorage {
		cfg.Storage = jetstream.FileStorage
	}
	// The default size shrinks to what a small broker has.
	for ; ; cfg.MaxBytes /= 2 {
		err := m.js.EnsureStream(ctx, cfg, waited)
		if b.StreamBytes != 0 || cfg.MaxBytes <= smallestStream || !jet.IsFull(err) {
			return err
		}
	}
}

// explain gives an error of the JetStream API a code and says what to do.
func (m *mailbox) explain(err error) error {
	m.mu.Lock()
	denial := m.denial
	m.denial = nil
	m.mu.Unlock()
	switch {
	case denial != nil:
		return denial
	case jet.IsOutOfSubscriptions(m.bus.NATS.LastError()) && !m.bus.HasRoomToSubscribe(m.ctx):
		return m.bus.ErrSubscriptions()
	case jet.IsOff(err):
		return mesh.Errorf(mesh.FailedPrecondition, "JetStream is off on the broker at %s, or for this account or domain; "+
			"start nats-server with -js, or run `actionmesh broker`", m.bus.NATS.ConnectedUrlRedacted())
	case jet.IsFull(err), jet.IsOutOfConsumers(err):
		return mesh.Errorf(mesh.ResourceExhausted, "the broker has no room for the stream %s, or for a mailbox in it: %s; "+
			"raise its JetStream limits, or set --stream-bytes or --file-storage", m.stream, jet.Description(err))
	case jet.IsPermanent(err) && !jet.IsMissing(err): // a stream that was just made may not be known everywhere
		return mesh.Errorf(mesh.FailedPrecondition, "the broker refuses a mailbox in the stream %s: %s", m.stream, jet.Description(err))
	}
	return mesh.Errorf(mesh.Unavailable, "cannot create a mailbox in the stream %s: %v", m.stream, err)
}
