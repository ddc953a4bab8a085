package peer

import (
	"strings"
	"time"
	"weak"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// watchDenials joins the connection's error handler, the only place where the
// broker says that it refused a publish or a subscription.
func (p *Peer) watchDenials() {
	// The handler cannot be taken out again, and the connection may outlive the peer.
	watcher := weak.Make(p)
	next := p.bus.NATS.ErrorHandler()
	p.bus.NATS.SetErrorHandler(func(nc *nats.Conn, sub *nats.Subscription, err error) {
		switch p, subject := watcher.Value(), jet.DeniedPublish(err); {
		case p == nil:
		case subject == p.mailbox.js.API("STREAM.INFO."+p.mailbox.stream), strings.Contains(subject, ".API.STREAM.UPDATE."), strings.HasPrefix(subject, "$JS.ACK."+string(p.bus.Namespace)+"_queue_"):
			return // the peer can do without the answer, a store without its upgrade, and a ticket comes back by itself
		case history.Uses(p.bus, subject):
			return // calls do without their records
		case subject != "":
			p.denied(subject)
		case jet.IsOutOfSubscriptions(err):
			p.subscriptionRefused()
		}
		if next != nil {
			next(nc, sub, err)
		}
	})
}

func (p *Peer) denied(subject string) {
	err := mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s publish on %s", p.bus.ID, subject)
	p.mailbox.denied(subject, err)
	p.Do(func(now time.Duration) {
		for _, r := range p.remotes {
			if subject == r.portSubject || subject == r.peerSubject {
				r.giveUp(now, err)
			}
		}
		for m := range p.machines {
			m.Denied(subject, err)
		}
	})
}
