package peer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// requestTimeout is short because a cluster with a server down leaves some
	// requests unanswered for good, and answers their repeats.
	requestTimeout = time.Second
	// openTimeout outlasts an election.
	openTimeout = 20 * time.Second
	// replicaPatience is how long a cluster gets to offer three servers.
	replicaPatience = 5 * time.Second
	smallestStream  = 16 << 20

	noSuitablePeers, notClustered        jetstream.ErrorCode = 10005, 10074
	noMemory, noDisk                     jetstream.ErrorCode = 10028, 10047
	tooManyConsumers                     jetstream.ErrorCode = 10026
	sizeRequired, sizeTooLarge           jetstream.ErrorCode = 10113, 10122
	accountFull, serverFull, storeFailed jetstream.ErrorCode = 10002, 10023, 10077
)

// JetStream returns a client for a domain, or for the broker's own if that is empty.
func (p *Peer) JetStream(domain string) (js jetstream.JetStream, err error) {
	if domain != "" {
		js, err = jetstream.NewWithDomain(p.NATS, domain)
	} else {
		js, err = jetstream.New(p.NATS)
	}
	if err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	return js, nil
}

// provision creates the consumer, and the stream only if that is missing, so a
// peer needs no rights to a stream that an operator has made.
func (m *mailbox) provision(ctx context.Context, waited time.Duration) (jetstream.Consumer, error) {
	consumer, err := m.createConsumer(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err = m.createStream(ctx, waited); err == nil {
			consumer, err = m.createConsumer(ctx)
		}
	}
	if err != nil {
		return nil, m.explain(err)
	}
	return consumer, nil
}

func (m *mailbox) createConsumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	p := m.peer
	return m.js.CreateOrUpdateConsumer(ctx, m.stream, jetstream.ConsumerConfig{
		Name: p.ID, FilterSubject: p.Namespace.Port(p.Home, p.ID, ">"),
		AckPolicy: jetstream.AckAllPolicy, AckWait: 5 * time.Second, MaxAckPending: -1,
		InactiveThreshold: max(time.Minute, 2*link.StallLeases*p.Lease),
	})
}

func (m *mailbox) createStream(ctx context.Context, waited time.Duration) error {
	p := m.peer
	cfg := jetstream.StreamConfig{
		Name: m.stream, Description: "actionmesh mailboxes", Subjects: []string{p.Namespace.Port(p.Home, "*", "*")},
		Retention: jetstream.InterestPolicy, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
		MaxMsgsPerSubject: 4 * link.MaxUnacked, MaxBytes: cmp.Or(p.StreamBytes, limit.StreamBytes), MaxAge: 5 * time.Minute, MaxConsumers: 10000,
		Storage: jetstream.MemoryStorage,
	}
	if p.FileStorage {
		cfg.Storage = jetstream.FileStorage
	}
	// The default size shrinks to what a small broker has.
	for ; ; cfg.MaxBytes /= 2 {
		err := p.CreateStream(ctx, m.js, cfg, waited)
		if p.StreamBytes != 0 || cfg.MaxBytes <= smallestStream || !IsFull(err) {
			return err
		}
	}
}

// CreateStream makes sure of a stream, with the configured replicas or else
// three where there are that many. waited is how long the caller has tried.
func (p *Peer) CreateStream(ctx context.Context, js jetstream.JetStream, cfg jetstream.StreamConfig, waited time.Duration) error {
	if cfg.Replicas = p.Replicas; cfg.Replicas == 0 && (p.NATS.ConnectedClusterName() != "" || js.Options().Domain != "") {
		cfg.Replicas = 3
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, 2*requestTimeout)
		_, err := js.CreateStream(attempt, cfg)
		cancel()
		switch code := ErrorCode(err); {
		case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
			return nil
		case code == tooManyConsumers && cfg.MaxConsumers > 0:
			cfg.MaxConsumers = -1 // the account's own limit is lower
			continue
		case code == sizeRequired && p.JobBytes == 0:
			return mesh.Errorf(mesh.FailedPrecondition, "the account requires a size for the stream %s; set --job-bytes, or JobBytes", cfg.Name)
		case code == sizeRequired && cfg.MaxBytes <= 0:
			cfg.MaxBytes = p.JobBytes
			continue
		case p.Replicas != 0 || cfg.Replicas <= 1:
			return err
		case code == noSuitablePeers && waited > replicaPatience:
			slog.Warn("actionmesh: the cluster has no three servers for a stream, so it gets one", "stream", cfg.Name)
		case code != notClustered:
			return err
		}
		cfg.Replicas = 1
	}
}

// ErrorCode returns the code of an error of the JetStream API, or 0.
func ErrorCode(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// IsFull reports whether err is JetStream's refusal of a stream or a message for
// lack of room.
func IsFull(err error) bool {
	switch ErrorCode(err) {
	case noMemory, noDisk, sizeTooLarge, accountFull, serverFull:
		return true
	case storeFailed:
		return strings.Contains(err.Error(), "maximum")
	}
	return false
}

// PullSize returns wanted, or as many messages as the broker lets one pull ask for.
func PullSize(consumer jetstream.Consumer, wanted int) int {
	return min(wanted, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, wanted))
}

// explain gives an error of the JetStream API a code and says what to do.
func (m *mailbox) explain(err error) error {
	m.mu.Lock()
	denial := m.denial
	m.denial = nil
	m.mu.Unlock()
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch code := ErrorCode(err); {
	case denial != nil:
		return denial
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled),
		errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return mesh.Errorf(mesh.FailedPrecondition, "JetStream is off on the broker at %s, or for this account or domain; "+
			"start nats-server with -js, or run `actionmesh broker`", m.peer.NATS.ConnectedUrlRedacted())
	case IsFull(err), code == tooManyConsumers:
		return mesh.Errorf(mesh.ResourceExhausted, "the broker has no room for the stream %s, or for a mailbox in it: %s; "+
			"raise its JetStream limits, or set --stream-bytes or --file-storage", m.stream, refusal.Description)
	case refused && refusal.Code == 400 && code != noSuitablePeers, code == notClustered:
		return mesh.Errorf(mesh.FailedPrecondition, "the broker refuses a mailbox in the stream %s: %s", m.stream, refusal.Description)
	}
	return mesh.Errorf(mesh.Unavailable, "cannot create a mailbox in the stream %s: %v", m.stream, err)
}
