package peer

import (
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// forgetAfter is how long an idle remote is remembered.
	forgetAfter = 2 * time.Minute
	maxRemotes  = 1 << 16
	// These begin the last token of the reply subject of a batch, and of a probe.
	batchReply, probeReply = "b", "p"
)

// A Remote is another peer, or this one, as the far end of a link.
type Remote struct {
	// Mux holds the calls that run on the link.
	Mux *exchange.Mux

	peer                            *Peer
	id                              string
	instance                        int64
	maxPayload                      int
	peerSubject, portSubject, reply string

	// revision, window and lag are what the remote last said in a header.
	revision, window int
	lag              time.Duration
	// sendsBulk says that it has sent a large batch lately, the last at bulkAt.
	sendsBulk bool
	bulkAt    time.Duration

	link     link.Link
	lastSeen time.Duration
	listed   bool // in the pump's list
	// absent says that the broker has found no subscription of it since it was last heard.
	absent bool
	// reason is why this side ended the last epoch, and trouble what the stream
	// said to the last batch, if it refused it.
	reason, trouble error

	sender
	shortcut
}

// ID returns the remote's peer id.
func (r *Remote) ID() string { return r.id }

// Revision returns the remote's wire.Revision.
func (r *Remote) Revision() int { return r.revision }

// Vanished reports whether the remote may be dead. A link can also end while both of its
// peers are heard, as when JetStream has no leader.
func (r *Remote) Vanished(now time.Duration) bool {
	return r.absent || r.peer.Connected() && now-r.lastSeen >= r.peer.bus.Lease/2
}

// remoteOf returns the sender of a message, or nil if it is not acceptable.
func (p *Peer) remoteOf(now time.Duration, h *wire.Header) *Remote {
	if r := p.remotes[h.Instance]; r != nil {
		if r.id != string(h.From) {
			return nil
		}
		// The epoch of an offer is its sender's first epoch. A sender that may have
		// forgotten this link would take anything lower as stale.
		if h.To == 0 && h.Epoch > r.link.Epoch() && now-r.lastSeen > forgetAfter/2 {
			r.reset(now, h.Epoch, r.gaveUp())
		}
		r.hear(now, h)
		return r
	}
	id, home := string(h.From), string(h.Home)
	if naming.Check("id", id) != nil || naming.Check("home", home) != nil ||
		h.MaxPayload < limit.MinPayload || len(p.remotes) >= maxRemotes {
		return nil
	}
	r := &Remote{
		peer: p, id: id, instance: h.Instance,
		peerSubject: p.bus.Namespace.Peer(id, p.bus.ID), portSubject: p.bus.Namespace.Port(home, id, p.bus.ID),
		reply: p.inbox + batchReply + strconv.FormatInt(h.Instance, 10),
		link:  link.New(now, p.bus.Lease, max(p.firstEpoch, h.Epoch)),
	}
	r.Mux = exchange.NewMux((*carrier)(r), p.budget)
	r.Mux.Wakeups = &p.wakeups
	r.hear(now, h)
	p.remotes[h.Instance] = r
	return r
}

// hear takes what a header says of its sender.
func (r *Remote) hear(now time.Duration, h *wire.Header) {
	r.lastSeen, r.lag, r.revision = now, h.Lag, h.Revision
	r.maxPayload = max(h.MaxPayload, limit.MinPayload)
	if r.absent {
		r.setAbsent(now, false)
	}
	// The window in an offer or a want is for strangers, and may be the smaller one.
	if h.To != 0 || r.Mux.Sessions() == 0 {
		r.window = h.Window
	}
}

// A Watcher is a [Machine] that wants to know when the broker has no subscription of a
// remote, and when that is heard again. The remote may only be reconnecting, so its
// calls keep their lease.
type Watcher interface {
	Absent(now time.Duration, r *Remote, absent bool)
}

func (r *Remote) setAbsent(now time.Duration, absent bool) {
	r.absent = absent
	for m := range r.peer.machines {
		if watcher, ok := m.(Watcher); ok {
			watcher.Absent(now, r, absent)
		}
	}
}

// unheard takes the broker's word that nobody got a probe. After a restart of the broker,
// that only says who has reconnected first.
func (r *Remote) unheard(now time.Duration) {
	if now >= r.peer.settledAt && r.link.Silence(now) > 0 {
		r.setAbsent(now, true)
	}
}

// follow takes the epoch and the acknowledgement of a message, and reports
// whether the message belongs to the current epoch.
func (r *Remote) follow(now time.Duration, h *wire.Header, body []byte) bool {
	switch epoch := r.link.Epoch(); {
	case h.Epoch < epoch:
		if len(r.core) == 0 {
			r.tellReset()
		}
		return false
	case h.Epoch > epoch:
		var first wire.Frame
		if _, err := first.Read(body); err == nil && first.Kind == wire.Reset && first.Status.Code != 0 {
			r.reset(now, h.Epoch, exchange.ErrorOf(first.Status))
		} else {
			r.reset(now, h.Epoch, r.gaveUp())
		}
	}
	before := r.link.Acked()
	r.resend(r.link.Heard(now, h.Ack, r.recycle))
	if r.link.Acked() > before {
		r.acknowledged(now)
	}
	return true
}

func (r *Remote) gaveUp() error {
	return mesh.Errorf(mesh.Unavailable, "peer %s gave up on its link to peer %s", r.id, r.peer.bus.ID)
}

// giveUp fails the link's calls on both sides.
func (r *Remote) giveUp(now time.Duration, err error) {
	r.closeSockets()
	r.reset(now, r.link.Epoch()+1, err)
	r.reason = err
	r.tellReset()
}

func (r *Remote) tellReset() {
	r.Tell(&wire.Frame{Kind: wire.Reset, Status: exchange.StatusOf(r.reason)})
}

// reset begins a new epoch, and fails the calls of the old one with err.
func (r *Remote) reset(now time.Duration, epoch int64, err error) {
	r.link = link.New(now, r.peer.bus.Lease, epoch)
	r.reason, r.trouble = nil, nil
	r.sender = sender{}
	r.Mux.Reset(now, err)
}

func (r *Remote) tick(now time.Duration) {
	p := r.peer
	r.expireBulk(now)
	slack := p.bus.Lease/20 - p.allowance(r.lag)
	switch due := r.link.Tick(now, slack, r.Mux.Sessions() > 0); {
	case due.Silent && !p.Connected():
		r.giveUp(now, mesh.Errorf(mesh.Unavailable, "peer %s has lost its connection to the broker", p.bus.ID))
	case due.Silent:
		r.giveUp(now, mesh.Errorf(mesh.Unavailable, "peer %s has not answered peer %s within the lease of %v", r.id, p.bus.ID, p.bus.Lease))
	case due.Stalled && r.trouble != nil:
		r.giveUp(now, r.trouble)
	case due.Stalled:
		r.giveUp(now, mesh.Errorf(mesh.Unavailable,
			"peer %s is alive, but its mailbox has delivered nothing for %v", r.id, link.StallLeases*p.bus.Lease))
	default:
		if len(due.Resend) > 0 && !r.leaveSocket() {
			r.resend(due.Resend)
		}
		if due.Probe {
			r.probing = true
			r.Tell(&wire.Frame{Kind: wire.Probe})
		} else if due.Ack {
			r.acknowledge()
		}
	}
	if _, batches := r.link.InFlight(); batches == 0 && r.Mux.Sessions() == 0 && now-r.lastSeen > forgetAfter {
		p.firstEpoch = max(p.firstEpoch, r.link.Epoch()+1)
		delete(p.remotes, r.instance)
		r.closeSockets()
	}
}

// stored takes the stream's answer to a batch.
func (r *Remote) stored(noResponders bool, answer []byte) {
	switch refusal := jet.PublishError(answer); {
	case noResponders:
		r.trouble = mesh.Errorf(mesh.Unavailable, "no JetStream stream takes %s: JetStream is off or has no leader", r.portSubject)
	case refusal == nil:
		r.trouble = nil
	case jet.IsFull(refusal):
		r.trouble = mesh.Errorf(mesh.ResourceExhausted, "the stream for %s is full: %s", r.portSubject, jet.Description(refusal))
	default:
		r.trouble = mesh.Errorf(mesh.Unavailable, "JetStream refuses %s: %s", r.portSubject, jet.Description(refusal))
	}
	r.sent()
}

// sent lets the next batch leave.
func (r *Remote) sent() {
	r.storing = false
	if r.urgent {
		r.schedule(true)
	}
}
