// Package bus is a process's connection to the broker, with the settings of its
// mesh. The peer, the store of durable calls and discovery share one.
package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/jet"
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
func New(nc *nats.Conn, cfg Config) (*Conn, error) {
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
	for _, sub := range subs {
		if jet.DeniesSubscription(refusal, sub.Subject) {
			return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s subscribe to %s", c.ID, sub.Subject)
		}
	}
	return nil
}
