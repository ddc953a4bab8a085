package peer

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"weak"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/mesh"
)

var deniedPublish = regexp.MustCompile(`(?i)publish to "([^"]+)"`)

// watchDenials joins the connection's error handler, the only place where the
// broker says that it refused a publish.
func (p *Peer) watchDenials() {
	// The handler cannot be taken out again, and the connection may outlive the peer.
	next, watcher := p.NATS.ErrorHandler(), weak.Make(p)
	p.NATS.SetErrorHandler(func(nc *nats.Conn, sub *nats.Subscription, err error) {
		p, match := watcher.Value(), deniedPublish.FindStringSubmatch(err.Error())
		if p != nil && match != nil && errors.Is(err, nats.ErrPermissionViolation) {
			p.denied(match[1])
		}
		if next != nil {
			next(nc, sub, err)
		}
	})
}

func (p *Peer) denied(subject string) {
	err := mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s publish on %s", p.ID, subject)
	p.mailbox.denied(subject, err)
	now := p.Lock()
	defer p.Unlock()
	for _, r := range p.remotes {
		if subject == r.portSubject || subject == r.peerSubject {
			r.giveUp(now, err)
		}
	}
	for m := range p.machines {
		m.Denied(subject, err)
	}
}

// Confirm waits until the broker has the subscriptions, or has refused one. It
// sees only the last refusal, so publish nothing between subscribing and this.
func (p *Peer) Confirm(ctx context.Context, subs ...*nats.Subscription) error {
	ctx, cancel := context.WithTimeout(ctx, p.Lease+requestTimeout)
	defer cancel()
	if err := p.NATS.FlushWithContext(ctx); err != nil {
		return mesh.Errorf(mesh.Unavailable, "the broker does not answer: %w", err)
	}
	if err := p.NATS.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		for _, sub := range subs {
			if strings.Contains(err.Error(), "Subscription to "+strconv.Quote(sub.Subject)) {
				return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s subscribe to %s", p.ID, sub.Subject)
			}
		}
	}
	return nil
}
