package peer

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// goodbyeTime bounds each step of closing that waits for others.
const goodbyeTime = 2 * time.Second

// shut ends the peer's workers and dispatchers.
func (p *Peer) shut(now time.Duration, err error) {
	if p.closed == nil {
		p.closed = err
		for m := range p.machines {
			m.Closed(now, err)
		}
	}
}

// Flush waits until callers have acknowledged every result that has been sent,
// or are lost, or ctx ends.
func (p *Peer) Flush(ctx context.Context) {
	for !p.flushed() {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return
		case <-p.stop:
			return
		}
	}
}

func (p *Peer) flushed() bool {
	p.Lock()
	defer p.Unlock()
	for _, r := range p.remotes {
		// A Finish frame that was cut, or queued behind others, is in a later batch.
		if r.finishedAt > 0 && (r.link.Acked() < r.link.Numbered() && len(r.sessions) == 0 || r.link.Acked() < r.finishedAt || len(r.control) > 0) {
			return false
		}
	}
	return true
}

// Close fails the peer's calls on both sides, and removes its mailbox.
func (p *Peer) Close() { p.closing.Do(p.close) }

func (p *Peer) close() {
	gone := mesh.Errorf(mesh.Unavailable, "peer %s has closed its connection", p.ID)
	p.shut(p.Lock(), gone)
	p.Unlock()
	p.Farewells.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTime)
	defer cancel()
	if p.NATS.IsConnected() {
		p.Flush(ctx)
	}
	now := p.Lock()
	for _, r := range p.remotes {
		r.giveUp(now, gone)
	}
	published := p.pump.nextRound()
	p.Unlock()
	<-published

	p.mailbox.close()
	for _, sub := range p.own {
		_ = sub.Unsubscribe() // fails only on a closed connection
	}
	if p.OwnsConn {
		p.NATS.Close()
	}
	close(p.stop)
	p.routines.Wait()
}
