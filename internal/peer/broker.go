package peer

import (
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	pingInterval = time.Second
	// pongPatience makes a peer leave a frozen server well within a lease.
	pongPatience = 3 * time.Second
)

// watchBroker leaves a server that no longer answers. The client library's own
// pings would take a busy process for a frozen server.
func (p *Peer) watchBroker() {
	nc := p.bus.NATS
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.stop:
			return
		}
		if !nc.IsConnected() {
			continue
		}
		reconnects := nc.Stats().Reconnects
		err := nc.FlushTimeout(pongPatience)
		if extra := p.allowance(0); errors.Is(err, nats.ErrTimeout) && extra > 0 {
			err = nc.FlushTimeout(extra)
		}
		if errors.Is(err, nats.ErrTimeout) && nc.IsConnected() && nc.Stats().Reconnects == reconnects {
			_ = nc.ForceReconnect() // fails only on a closed connection
		}
	}
}

// settleMaxPayload takes the limit of a new connection. A broker gives the limit of
// an account only after its first pong, so until then the last one holds.
func (p *Peer) settleMaxPayload() {
	if p.bus.NATS.FlushTimeout(p.bus.Lease) == nil {
		p.readMaxPayload()
	}
}

func (p *Peer) readMaxPayload() int {
	maxPayload := int(p.bus.NATS.MaxPayload())
	p.Do(func(time.Duration) { p.maxPayload = max(maxPayload, limit.MinPayload) })
	return maxPayload
}

// overMaxPayload is for a limit that was lowered under a running link. Its batch
// can never be sent, so the link's calls fail at once.
func (p *Peer) overMaxPayload(subject string) {
	err := mesh.Errorf(mesh.Unavailable, "the broker has lowered its max_payload to %d bytes, under a message that was on its way", p.readMaxPayload())
	p.Do(func(now time.Duration) {
		for _, r := range p.remotes {
			if _, batches := r.link.InFlight(); subject == r.portSubject && batches > 0 {
				r.giveUp(now, err)
			}
		}
	})
}

// subscriptionRefused notes that the peer has lost a subscription, and cannot tell
// which. Once the broker has room again, a reconnect makes all of them anew.
func (p *Peer) subscriptionRefused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.deaf != nil || p.closed != nil {
		return
	}
	p.deaf = p.bus.ErrSubscriptions()
	p.routines.Go(func() {
		for wait.Sleep(p.mailbox.ctx, p.bus.Lease/2) {
			if p.bus.HasRoomToSubscribe(p.mailbox.ctx) {
				p.Do(func(time.Duration) { p.deaf = nil })
				_ = p.bus.NATS.ForceReconnect() // fails only on a closed connection
				return
			}
		}
	})
}

// Deaf returns why some of the peer's subscriptions get nothing, or nil. Call it
// under the lock.
func (p *Peer) Deaf() error { return p.deaf }
