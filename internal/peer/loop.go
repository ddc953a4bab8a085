package peer

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// burst is how many core messages are handled under one hold of the lock.
const burst = 64

func (p *Peer) loop(statuses chan nats.Status) {
	defer p.bus.NATS.RemoveStatusListener(statuses)
	ticker := time.NewTicker(min(p.bus.Lease/40, 50*time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case msg := <-p.inbound:
			p.Do(func(now time.Duration) {
				p.receiveCore(now, msg)
				for range min(len(p.inbound), burst) {
					p.receiveCore(now, <-p.inbound)
				}
			})
		case msg := <-p.mailbox.arrived:
			p.Do(func(now time.Duration) { p.receiveStored(now, msg) })
		case <-ticker.C:
			p.lag.tick()
			p.Do(p.tick)
		case status := <-statuses:
			p.connectionChanged(status)
		case <-p.stop:
			return
		}
	}
}

func (p *Peer) tick(now time.Duration) {
	for _, r := range p.remotes {
		r.tick(now)
	}
	for m := range p.machines {
		m.Tick(now)
	}
}

func (p *Peer) connectionChanged(status nats.Status) {
	switch status { // the listener asks for these three
	case nats.RECONNECTING:
		p.Do(func(time.Duration) { p.clock.pause() })
	case nats.CONNECTED:
		maxPayload := int(p.bus.NATS.MaxPayload())
		p.Do(func(now time.Duration) { p.reconnected(now, maxPayload) })
		p.routines.Go(p.settleMaxPayload)
	case nats.CLOSED:
		message := "the connection to the broker is closed"
		if cause := p.bus.NATS.LastError(); cause != nil {
			message += "; its last error was: " + cause.Error()
		}
		p.Do(func(now time.Duration) {
			p.clock.pause()
			p.closeMachines(now, mesh.Errorf(mesh.Unavailable, "%s", message))
		})
		go p.Close()
	}
}

func (p *Peer) reconnected(now time.Duration, maxPayload int) {
	p.clock.paused = false
	p.settledAt = now + p.bus.Lease
	p.maxPayload = max(min(p.maxPayload, maxPayload), limit.MinPayload)
	p.mailbox.suspected.Wake()
	for _, r := range p.remotes {
		r.link.Resume(now)
	}
	for m := range p.machines {
		m.Reconnected(now)
	}
}
