package peer

import (
	"context"
	"time"
)

// What is in flight to a peer lies in its home's stream, and stays there for a
// minute if the peer dies. So each peer tells the others how much they may have
// in flight to it, and keeps the sum to a quarter of the stream.
const (
	// maxInbound keeps that sum well under a broker's max_pending.
	maxInbound = 32 << 20
	minWindow  = 128 << 10
	// A remote sends bulk for bulkTime after a batch of bulkBytes.
	bulkBytes = 16 << 10
	bulkTime  = time.Second
	// soloTime is how long a peer must have sent for one call alone, before that may fill its window.
	soloTime = 100 * time.Millisecond
)

// windows shares a peer's part of the stream among those who send to it. Half
// goes to the remotes that send bulk, and half to the rest, who may begin to.
type windows struct {
	// streamBytes is the size of the stream, and asked whether the broker was asked for it.
	streamBytes int64
	asked       bool
	bulkSenders int
}

// window returns how much r may have in flight to this peer. r is nil for a
// remote that is not known yet.
func (p *Peer) window(r *Remote) int {
	senders := len(p.remotes) + 1
	if r != nil && r.sendsBulk {
		senders = p.windows.bulkSenders
	}
	half := int(min(p.windows.streamBytes/4, maxInbound)) / 2
	return max(half/senders, minWindow)
}

// leastWindow returns the window that any remote may be keeping to. One that sends bulk has
// a wider one, but may have last heard an offer, which gives the window of a stranger.
func (p *Peer) leastWindow() int { return p.window(nil) }

func (r *Remote) noteBatch(now time.Duration, size int) {
	if size < bulkBytes {
		return
	}
	r.bulkAt = now
	if !r.sendsBulk {
		r.sendsBulk = true
		r.peer.windows.bulkSenders++
	}
	r.peer.learnStreamSize()
}

func (r *Remote) expireBulk(now time.Duration) {
	if r.sendsBulk && now-r.bulkAt > bulkTime {
		r.sendsBulk = false
		r.peer.windows.bulkSenders--
	}
}

// learnStreamSize asks the broker once, when it first matters. A peer that may not
// ask goes by its own setting.
func (p *Peer) learnStreamSize() {
	if p.windows.asked || p.closed != nil {
		return
	}
	p.windows.asked = true
	p.routines.Go(func() {
		ctx, cancel := context.WithTimeout(p.mailbox.ctx, p.bus.Lease)
		defer cancel()
		stream, err := p.mailbox.js.Stream(ctx, p.mailbox.stream)
		if err != nil {
			return
		}
		if size := stream.CachedInfo().Config.MaxBytes; size > 0 {
			p.Do(func(time.Duration) { p.windows.streamBytes = size })
		}
	})
}

// A solo is a stretch of time in which a peer sends for only one call. What is in flight
// then delays no other call of the peer, so there may be more of it.
type solo struct {
	remote *Remote
	since  time.Duration
	// lasts says that it has gone on for soloTime.
	lasts bool
}

func (s *solo) noteSending(now time.Duration, r *Remote) {
	if s.remote != r || r.Mux.Sessions() > 1 {
		s.remote, s.since = r, now
	}
	s.lasts = now-s.since >= soloTime
}

// flight returns how many bytes this peer may have in flight to r, and how many
// more for small frames, so that bulk never shuts those out.
func (r *Remote) flight() (bulk, reserve int) {
	bulk = int(min(r.roundTrip, time.Second).Seconds() * flightRate)
	bulk = min(max(bulk, minFlight), maxFlight)
	if r.window > 0 {
		if s := &r.peer.solo; s.remote == r && s.lasts {
			bulk = maxFlight
		}
		bulk = min(bulk, max(r.window, minWindow))
	}
	return bulk, min(bulk/2, flightReserve)
}
