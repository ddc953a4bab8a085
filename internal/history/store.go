package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// A stream is one of the three. Each has its own size, so that none pushes out another.
type stream int

const (
	failures stream = iota
	samples
	figures
)

var streams = [...]struct {
	name  string
	bytes int64
	age   time.Duration
}{
	failures: {"failures", limit.HistoryBytes / 2, limit.HistoryAge},
	samples:  {"samples", limit.HistoryBytes / 4, limit.HistoryAge},
	figures:  {"figures", limit.HistoryBytes / 4, Span + time.Minute},
}

const (
	// In an account with limits, the history leaves spareStreams streams for calls,
	// and takes one part in accountShare of the disk.
	spareStreams, accountShare = 6, 16
	smallestStream             = 128 << 10
)

var errNoRoom = mesh.Errorf(mesh.ResourceExhausted, "the account has too few streams or too little disk to spare for the history of calls")

// A Store is the history of a namespace. It is safe for concurrent use.
type Store struct {
	bus *bus.Conn
	js  *jet.Client

	pages   [2]pageIndex // of failures and samples
	figures figureTable
}

// Open asks nothing of the broker.
func Open(conn *bus.Conn) *Store { return &Store{bus: conn, js: conn.JetStream(conn.JobDomain)} }

func (s *Store) nameOf(k stream) string {
	return string(s.bus.Namespace) + "_" + streams[k].name + "_" + s.bus.JobHome
}

func (s *Store) subjectOf(k stream) string {
	return s.bus.Namespace.History(s.bus.JobHome) + streams[k].name
}

// send stores a batch, and creates its stream if that is missing.
func (s *Store) send(ctx context.Context, b *outgoing) error {
	err := s.publish(ctx, b)
	if !jet.IsNoResponders(err) {
		return err
	}
	if err := s.create(ctx, b.stream); err != nil {
		return err
	}
	return s.publish(ctx, b)
}

func (s *Store) publish(ctx context.Context, b *outgoing) error {
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	header := nats.Header{jetstream.MsgIDHeader: {b.id}}
	return s.js.Send(ctx, &nats.Msg{Subject: s.subjectOf(b.stream), Header: header, Data: encode(b.records, b.tallies, time.Now())}, nil)
}

func (s *Store) create(ctx context.Context, wanted ...stream) error {
	ctx, cancel := context.WithTimeout(ctx, 2*jet.RequestTimeout)
	defer cancel()
	var account jetstream.AccountInfo
	if err := s.js.Request(ctx, "INFO", nil, &account); err != nil {
		return err
	}
	share := affordableShare(account, len(wanted))
	for _, k := range wanted {
		size := int64(share * float64(streams[k].bytes))
		if size < smallestStream {
			return errNoRoom
		}
		cfg := jetstream.StreamConfig{
			Name: s.nameOf(k), Description: "actionmesh history", Subjects: []string{s.subjectOf(k)}, Storage: jetstream.FileStorage,
			MaxBytes: size, MaxAge: streams[k].age, Discard: jetstream.DiscardOld, AllowDirect: true,
		}
		// A cluster that has no three servers just now is not waited for.
		if err := s.js.EnsureStream(ctx, cfg, time.Hour); err != nil {
			return err
		}
	}
	return nil
}

// affordableShare returns how much of its full size the history may take in an account.
func affordableShare(account jetstream.AccountInfo, newStreams int) float64 {
	share, tiers := 1.0, []jetstream.Tier{account.Tier}
	if len(account.Tiers) > 0 {
		tiers = nil
	}
	for _, tier := range account.Tiers {
		tiers = append(tiers, tier)
	}
	for _, tier := range tiers {
		if most := tier.Limits.MaxStreams; most > 0 && tier.Streams+newStreams+spareStreams > most {
			return 0
		}
		if most := tier.Limits.MaxStore; most >= 0 {
			share = min(share, float64(most)/accountShare/limit.HistoryBytes)
		}
		if most := tier.Limits.StoreMaxStreamBytes; most > 0 {
			share = min(share, float64(most)/limit.HistoryBytes)
		}
	}
	return share
}

// isRefusal reports whether err will last, and is no passing fault of the broker.
func isRefusal(err error) bool {
	return jet.IsDenied(err) || jet.IsFull(err) || jet.IsPermanent(err) || errors.Is(err, errNoRoom)
}

func (s *Store) explain(err error) error {
	switch {
	case err == nil, errors.As(err, new(*mesh.Error)):
		return err
	case jet.IsDenied(err):
		return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s use the history of calls: %w", s.bus.ID, err)
	case jet.IsFull(err):
		return mesh.Errorf(mesh.ResourceExhausted, "the broker has no room for the history of calls: %s", jet.Description(err))
	}
	return mesh.Errorf(mesh.Unavailable, "the history of calls does not answer: %v", err)
}

// Check returns why this peer cannot store its records, or nil. It creates the streams.
func (s *Store) Check(ctx context.Context) error {
	for k := range streams {
		if err := s.send(ctx, &outgoing{id: s.bus.ID, stream: stream(k)}); err != nil {
			return s.explain(err)
		}
	}
	return nil
}

// Uses reports whether the history alone publishes on subject.
func Uses(conn *bus.Conn, subject string) bool {
	if strings.HasPrefix(subject, conn.Namespace.History(conn.JobHome)) || strings.HasSuffix(subject, ".API.INFO") {
		return true
	}
	s := Store{bus: conn}
	return slices.ContainsFunc([]stream{failures, samples, figures}, func(k stream) bool { return strings.HasSuffix(subject, "."+s.nameOf(k)) })
}
