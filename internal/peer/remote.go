package peer

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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
	// batchReply begins the last token of a batch's reply subject.
	batchReply = "b"
	// streamFull is JetStream's error code for a message that it cannot store.
	streamFull jetstream.ErrorCode = 10077
)

// A Remote is another peer, or this one, as the far end of a link.
type Remote struct {
	peer                            *Peer
	id                              string
	instance                        int64
	maxPayload                      int
	peerSubject, portSubject, reply string

	link     link.Link
	active   time.Duration
	sessions map[int64]*Session // by the ref that this side sends
	// reason is why the last epoch ended, and trouble what the stream said to
	// the last batch, if it refused it.
	reason, trouble error
	// finishedAt is the last batch that may hold a Finish frame.
	finishedAt int64

	outgoing
}

// ID returns the remote's peer id.
func (r *Remote) ID() string { return r.id }

// remoteOf returns the sender of a message, or nil if it is not acceptable.
func (p *Peer) remoteOf(now time.Duration, h *wire.Header) *Remote {
	if r := p.remotes[h.Instance]; r != nil {
		if r.id != string(h.From) {
			return nil
		}
		// The epoch of an offer is its sender's floor. A sender that may have
		// forgotten this link would take anything lower as stale.
		if h.To == 0 && h.Epoch > r.link.Epoch() && now-r.active > forgetAfter/2 {
			r.reset(now, h.Epoch, r.gaveUp())
		}
		r.active = now
		return r
	}
	id, home := string(h.From), string(h.Home)
	if naming.Check("id", id) != nil || naming.Check("home", home) != nil ||
		h.MaxPayload < limit.MinPayload || len(p.remotes) >= maxRemotes {
		return nil
	}
	r := &Remote{
		peer: p, id: id, instance: h.Instance, maxPayload: h.MaxPayload, active: now,
		peerSubject: p.Namespace.Peer(id, p.ID), portSubject: p.Namespace.Port(home, id, p.ID),
		reply: p.inbox + batchReply + strconv.FormatInt(h.Instance, 10),
		link:  link.New(now, p.Lease, max(p.floor, h.Epoch)), sessions: map[int64]*Session{},
	}
	p.remotes[h.Instance] = r
	return r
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
			r.reset(now, h.Epoch, ErrorOf(first.Status))
		} else {
			r.reset(now, h.Epoch, r.gaveUp())
		}
	}
	before := r.link.Acked()
	r.resend(r.link.Heard(now, h.Ack, recycle))
	if r.link.Acked() > before {
		r.acknowledged(now)
	}
	return true
}

func (r *Remote) gaveUp() error {
	return mesh.Errorf(mesh.Unavailable, "peer %s gave up on its link to peer %s", r.id, r.peer.ID)
}

// giveUp fails the link's calls on both sides.
func (r *Remote) giveUp(now time.Duration, err error) {
	r.reset(now, r.link.Epoch()+1, err)
	r.reason = err
	r.tellReset()
}

func (r *Remote) tellReset() { r.Tell(&wire.Frame{Kind: wire.Reset, Status: StatusOf(r.reason)}) }

// reset begins a new epoch, and fails the calls of the old one with err.
func (r *Remote) reset(now time.Duration, epoch int64, err error) {
	lost := r.sessions
	r.link, r.sessions = link.New(now, r.peer.Lease, epoch), map[int64]*Session{}
	r.reason, r.trouble, r.finishedAt = nil, nil, 0
	r.outgoing = outgoing{listed: r.listed}
	for _, s := range lost {
		s.Close()
		s.owner.Ended(now, err)
	}
}

func (r *Remote) tick(now time.Duration) {
	p := r.peer
	switch due := r.link.Tick(now, p.Lease/20, len(r.sessions) > 0); {
	case due.Silent && !p.Connected():
		r.giveUp(now, mesh.Errorf(mesh.Unavailable, "peer %s has lost its connection to the broker", p.ID))
	case due.Silent:
		r.giveUp(now, mesh.Errorf(mesh.Unavailable, "peer %s has not answered peer %s within the lease of %v", r.id, p.ID, p.Lease))
	case due.Stalled && r.trouble != nil:
		r.giveUp(now, r.trouble)
	case due.Stalled:
		r.giveUp(now, mesh.Errorf(mesh.Unavailable,
			"peer %s is alive, but its mailbox has delivered nothing for %v", r.id, link.StallLeases*p.Lease))
	default:
		r.resend(due.Resend)
		if due.Probe {
			r.Tell(&wire.Frame{Kind: wire.Probe})
		} else if due.Ack {
			r.acknowledge()
		}
	}
	if _, batches := r.link.InFlight(); batches == 0 && len(r.sessions) == 0 && now-r.active > forgetAfter {
		p.floor = max(p.floor, r.link.Epoch()+1)
		delete(p.remotes, r.instance)
	}
}

// stored takes the stream's answer to a batch, which clocks the next one.
func (r *Remote) stored(noResponders bool, answer []byte) {
	var refusal struct{ Error *jetstream.APIError }
	switch r.trouble = nil; {
	case noResponders:
		r.trouble = mesh.Errorf(mesh.Unavailable, "no JetStream stream takes %s: JetStream is off or has no leader", r.portSubject)
	case !bytes.Contains(answer, []byte(`"error"`)) || json.Unmarshal(answer, &refusal) != nil || refusal.Error == nil:
	case refusal.Error.ErrorCode == streamFull:
		r.trouble = mesh.Errorf(mesh.ResourceExhausted, "the stream for %s is full: %s", r.portSubject, refusal.Error.Description)
	default:
		r.trouble = mesh.Errorf(mesh.Unavailable, "JetStream refuses %s: %s", r.portSubject, refusal.Error.Description)
	}
	if r.clocked = false; r.urgent {
		r.schedule(true)
	}
}
