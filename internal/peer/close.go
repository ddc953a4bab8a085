package peer

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// goodbyeTime bounds each step of closing that waits for others.
const goodbyeTime = 2 * time.Second

// closeMachines ends the peer's workers and dispatchers.
func (p *Peer) closeMachines(now time.Duration, err error) {
	if p.closed != nil {
		return
	}
	p.closed = err
	for m := range p.machines {
		m.Closed(now, err)
	}
}

// Flush waits until callers have acknowledged every result that has been sent,
// or are lost, or ctx ends. With no broker in reach it does not wait.
func (p *Peer) Flush(ctx context.Context) {
	if !p.bus.NATS.IsConnected() {
		return
	}
	for !p.flushed() && !p.hurried.Load() {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return
		case <-p.stop:
			return
		}
	}
}

// Hurry ends the waiting of every [Peer.Flush], now and later.
func (p *Peer) Hurry() { p.hurried.Store(true) }

func (p *Peer) flushed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.remotes {
		if r.Mux.FinishQueued() || r.link.Acked() < r.lastFinish {
			return false
		}
	}
	return true
}

// Close fails the peer's calls on both sides, and removes its mailbox.
func (p *Peer) Close() { p.closing.Do(p.close) }

func (p *Peer) close() {
	gone := mesh.Errorf(mesh.Unavailable, "peer %s has closed its connection", p.bus.ID)
	p.Do(func(now time.Duration) { p.closeMachines(now, gone) })
	p.attached.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTime)
	defer cancel()
	p.Flush(ctx)
	var published <-chan struct{}
	p.Do(func(now time.Duration) {
		for _, r := range p.remotes {
			r.giveUp(now, gone)
		}
		published = p.pump.nextRound()
	})
	<-published

	p.closeDirect()
	p.history.Close()
	p.mailbox.close()
	for _, sub := range p.subscriptions {
		_ = sub.Unsubscribe() // fails only on a closed connection
	}
	if p.ownsConn {
		p.bus.NATS.Close()
	}
	close(p.stop)
	p.routines.Wait()
}
