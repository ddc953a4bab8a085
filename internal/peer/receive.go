package peer

import (
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

func (p *Peer) receiveCore(now time.Duration, msg *nats.Msg) {
	if token, ok := strings.CutPrefix(msg.Subject, p.inbox); ok {
		p.brokerAnswered(now, token, msg)
	} else if msg.Subject == p.inspectSubject {
		p.answerInspection(now, msg)
	} else {
		p.receive(now, msg.Subject, msg.Data, p.routes[msg.Sub])
	}
}

// receiveStored takes a message from the mailbox, and all that wait behind it. So a peer
// that has fallen behind gives each reader many values at once, and catches up.
func (p *Peer) receiveStored(now time.Duration, msg jetstream.Msg) {
	p.receive(now, msg.Subject(), msg.Data(), nil)
	for range len(p.mailbox.arrived) {
		msg = <-p.mailbox.arrived
		p.receive(now, msg.Subject(), msg.Data(), nil)
	}
}

func (p *Peer) answerInspection(now time.Duration, msg *nats.Msg) {
	var view wire.Inspection
	if view.Read(msg.Data) != nil || !strings.HasPrefix(msg.Reply, p.bus.Namespace.Inspected()) {
		return
	}
	view = wire.Inspection{CallFilter: view.CallFilter, Cancel: view.Cancel}
	for m := range p.machines {
		m.Inspect(now, &view)
	}
	if len(view.Calls) > 0 {
		p.Publish(msg.Reply, wire.Inspection{Calls: view.Calls, Omitted: view.Omitted, Crowded: view.Crowded}.Encode())
	}
}

// brokerAnswered takes what the broker says to a publish: a stream's answer to
// a batch, or that nobody got a probe, some offers or a want.
func (p *Peer) brokerAnswered(now time.Duration, token string, msg *nats.Msg) {
	noResponders := jet.NoResponders(msg)
	if r := p.remoteIn(token, batchReply); r != nil {
		r.stored(noResponders, msg.Data)
		return
	}
	if r := p.remoteIn(token, probeReply); r != nil && noResponders {
		r.unheard(now)
		return
	}
	for text := range strings.SplitSeq(token, string(refSeparator)) {
		if ref, _ := strconv.ParseInt(text, 10, 64); noResponders && p.askers[ref] != nil {
			p.askers[ref].NoResponders(now, ref)
		}
	}
}

// remoteIn returns the remote that the last token of a reply subject names after a prefix, or nil.
func (p *Peer) remoteIn(token, prefix string) *Remote {
	instance, ok := strings.CutPrefix(token, prefix)
	if !ok {
		return nil
	}
	number, _ := strconv.ParseInt(instance, 10, 64)
	return p.remotes[number]
}

// receive takes any message of another peer. server is the worker whose
// subscription it came by, or nil. Malformed messages are dropped.
func (p *Peer) receive(now time.Duration, subject string, message []byte, server Server) {
	h := &p.header
	body, err := h.Read(message)
	if err != nil || h.To != 0 && h.To != p.instance {
		return
	}
	// Permissions can vouch for a subject's last token, and not for a header.
	if server == nil && subject[strings.LastIndexByte(subject, '.')+1:] != string(h.From) {
		return
	}
	r := p.remoteOf(now, h)
	if r == nil {
		return
	}
	r.heardOn = nil
	current := h.To != 0 && r.follow(now, h, body)
	switch {
	case h.Seq == 0:
		p.receiveFrames(now, r, body, server)
	case current:
		r.noteCarried(now, len(body))
		r.receiveBatch(now, h, body, byBroker)
	}
}

func (p *Peer) receiveFrames(now time.Duration, r *Remote, body []byte, server Server) {
	size, f := len(body), &p.frame
	for len(body) > 0 {
		var err error
		if body, err = f.Read(body); err != nil {
			return
		}
		switch f.Kind { // others are skipped
		case wire.Offer, wire.Want, wire.Release:
			p.budget.Detach(f, size)
			p.serve(now, r, f, server)
		case wire.Claim, wire.Busy, wire.Unfit, wire.Present:
			p.answer(now, r, f)
		case wire.Probe:
			r.acknowledge()
		case wire.Invite:
			if server == nil { // an offer's subject does not vouch for its sender
				r.invited(now, f)
			}
		}
	}
}

func (r *Remote) receiveBatch(now time.Duration, h *wire.Header, body []byte, path string) {
	telemetry.Metrics().LinkBytes("received", path, len(body))
	r.noteBatch(now, len(body))
	err := r.link.Receive(h.Seq, body, h.More, func(body []byte) error { return r.deliverAll(now, body) })
	if err != nil {
		// Skipping part of a link could make a cut stream look complete.
		r.giveUp(now, mesh.Errorf(mesh.DataLoss, "peer %s sent a malformed batch: %w", r.id, err))
	} else if r.link.AckDue(r.peer.leastWindow()) {
		r.acknowledge()
	}
}

func (r *Remote) deliverAll(now time.Duration, body []byte) (err error) {
	size, f := len(body), &r.peer.frame
	for len(body) > 0 {
		if body, err = f.Read(body); err != nil {
			return err
		}
		r.peer.budget.Detach(f, size)
		if err := r.deliver(now, f); err != nil {
			return err
		}
	}
	return nil
}

func (r *Remote) deliver(now time.Duration, f *wire.Frame) error {
	if known, err := r.Mux.Receive(now, f); known {
		return err
	}
	switch f.Kind { // others are for a call that has ended
	case wire.Start:
		r.peer.serve(now, r, f, nil)
	case wire.Started:
		r.peer.answer(now, r, f)
	}
	return nil
}
