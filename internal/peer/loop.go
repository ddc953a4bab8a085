package peer

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/mesh"
)

// burst is how many core messages are handled under one hold of the lock.
const burst = 64

func (p *Peer) loop(statuses chan nats.Status) {
	defer p.NATS.RemoveStatusListener(statuses)
	ticker := time.NewTicker(p.tick)
	defer ticker.Stop()
	for {
		select {
		case msg := <-p.inbound:
			now := p.Lock()
			p.receiveCore(now, msg)
			for range min(len(p.inbound), burst) {
				p.receiveCore(now, <-p.inbound)
			}
			p.Unlock()
		case <-ticker.C:
			p.advance()
		case status := <-statuses:
			p.connectionChanged(status)
		case <-p.stop:
			return
		}
	}
}

func (p *Peer) advance() {
	now := p.Lock()
	defer p.Unlock()
	for _, r := range p.remotes {
		r.tick(now)
	}
	for m := range p.machines {
		m.Tick(now)
	}
}

func (p *Peer) connectionChanged(status nats.Status) {
	maxPayload, cause := int(p.NATS.MaxPayload()), p.NATS.LastError()
	now := p.Lock()
	defer p.Unlock()
	switch status { // the listener asks for these three
	case nats.RECONNECTING:
		p.clock.pause()
	case nats.CLOSED:
		p.clock.pause()
		closed := "the connection to the broker is closed"
		if cause != nil {
			closed += "; its last error was: " + cause.Error()
		}
		p.shut(now, mesh.Errorf(mesh.Unavailable, "%s", closed))
		go p.Close()
	case nats.CONNECTED:
		p.clock.paused, p.calmAt, p.maxPayload = false, now+p.Lease, maxPayload
		p.mailbox.suspect()
		for _, r := range p.remotes {
			r.link.Resume(now)
		}
		for m := range p.machines {
			m.Reconnected(now)
		}
	}
}
