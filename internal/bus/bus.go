// Package bus is a process's connection to the broker, with the settings of its
// mesh. The peer, the store of durable calls and discovery share one.
package bus

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Conn is safe for concurrent use. Do not change its fields.
type Conn struct {
	// Config has its defaults filled in.
	Config
	NATS *nats.Conn
}

// New checks cfg against the broker that nc is connected to.
func New(ctx context.Context, nc *nats.Conn, cfg Config) (*Conn, error) {
	// The limits of an account come in a second INFO, which a round trip waits for.
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(cfg.Lease, limit.Lease)+time.Second)
	defer cancel()
	if err := nc.FlushWithContext(ctx); err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "the broker does not answer: %w", err)
	}
	if err := cfg.complete(nc); err != nil {
		return nil, err
	}
	return &Conn{cfg, nc}, nil
}

// JetStream returns a client for a domain, or for the broker's own if that is empty.
func (c *Conn) JetStream(domain string) *jet.Client {
	return jet.New(c.NATS, jet.Config{Domain: domain, Replicas: c.Replicas, RequiredBytes: c.JobBytes, Patience: link.StallLeases * c.Lease})
}

// Confirm waits until the broker has the subscriptions, or has refused one. It
// sees only the last refusal, so publish nothing between subscribing and this.
func (c *Conn) Confirm(ctx context.Context, subs ...*nats.Subscription) error {
	ctx, cancel := context.WithTimeout(ctx, c.Lease+time.Second)
	defer cancel()
	if err := c.NATS.FlushWithContext(ctx); err != nil {
		return mesh.Errorf(mesh.Unavailable, "the broker does not answer: %w", err)
	}
	refusal := c.NATS.LastError()
	// The refusal may be an old one, since nothing clears it.
	if jet.IsOutOfSubscriptions(refusal) && !c.HasRoomToSubscribe(ctx) {
		return c.ErrSubscriptions()
	}
	for _, sub := range subs {
		if jet.DeniesSubscription(refusal, sub.Subject) {
			return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s subscribe to %s", c.ID, sub.Subject)
		}
	}
	return nil
}

// ErrSubscriptions is the error of a connection that has reached the broker's max_subs.
func (c *Conn) ErrSubscriptions() error {
	return mesh.Errorf(mesh.ResourceExhausted, "the broker refuses some of the %d subscriptions of peer %s; "+
		"raise max_subs, allowing two for each action of a worker and twenty more", c.NATS.NumSubscriptions(), c.ID)
}

// HasRoomToSubscribe reports whether one more subscription gets its messages. The
// empty message that tries it is on a subject that every peer may use, and drops.
func (c *Conn) HasRoomToSubscribe(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.Lease)
	defer cancel()
	subject, arrived := c.Namespace.Peer(c.ID, c.ID), make(chan *nats.Msg, 1024)
	sub, err := c.NATS.ChanSubscribe(subject, arrived)
	if err != nil {
		return false
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	return c.NATS.Publish(subject, nil) == nil && c.NATS.FlushWithContext(ctx) == nil && len(arrived) > 0
}
