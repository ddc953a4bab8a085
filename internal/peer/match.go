package peer

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// An Asker is the calling side of matching. It runs under the peer's lock.
type Asker interface {
	// Answered takes a Claim, Busy, Unfit, Present or Started frame, and reports whether
	// it has a use for it.
	Answered(now time.Duration, from *Remote, f *wire.Frame) bool
	// NoResponders says that nobody got the offer or want with ref.
	NoResponders(now time.Duration, ref int64)
}

// A Server is the serving side of matching. It runs under the peer's lock.
type Server interface {
	// Serve takes an Offer, Want, Release or Start frame.
	Serve(now time.Duration, from *Remote, f *wire.Frame)
}

// NewRef returns a new ref, whose answers go to asker unless that is nil. Call it under
// the lock.
func (p *Peer) NewRef(asker Asker) int64 {
	p.lastRef++
	if asker != nil {
		p.askers[p.lastRef] = asker
	}
	return p.lastRef
}

// Forget ends the answers to ref. Call it under the lock.
func (p *Peer) Forget(ref int64) { delete(p.askers, ref) }

// answer passes on a worker's answer, and frees what an unwanted one holds.
func (p *Peer) answer(now time.Duration, r *Remote, f *wire.Frame) {
	if asker := p.askers[-f.Ref]; asker != nil && asker.Answered(now, r, f) {
		return
	}
	switch f.Kind { // the others hold nothing
	case wire.Claim:
		r.Tell(&wire.Frame{Kind: wire.Release, Ref: -f.Ref, Worker: f.Worker, Token: f.Token})
	case wire.Started:
		r.Mux.Send(&wire.Frame{Kind: wire.Cancel, Ref: -f.Ref, Status: wire.Status{Code: int(mesh.Canceled), Message: "the caller no longer needs this attempt"}})
	}
}

// AddServer numbers a worker, and sends it the frames that name it. Call it under the lock.
func (p *Peer) AddServer(server Server) int64 {
	p.lastServer++
	p.servers[p.lastServer] = server
	return p.lastServer
}

// RemoveServer undoes AddServer. Call it under the lock.
func (p *Peer) RemoveServer(number int64) { delete(p.servers, number) }

// serve passes a caller's frame to server or, if that is nil, to the worker that
// it names. It answers for a worker that is gone.
func (p *Peer) serve(now time.Duration, r *Remote, f *wire.Frame, server Server) {
	if server == nil {
		server = p.servers[f.Worker]
	}
	switch {
	case f.Ref <= 0:
	case server != nil:
		server.Serve(now, r, f)
	case f.Kind == wire.Start:
		r.Mux.Send(&wire.Frame{Kind: wire.Finish, Ref: -f.Ref, Outcome: wire.Requeue})
	case f.Kind != wire.Release:
		gone := wire.Status{Code: int(mesh.NotFound), Message: "there is no worker " + wire.WorkerID(p.bus.ID, f.Worker)}
		r.Tell(&wire.Frame{Kind: wire.Unfit, Ref: -f.Ref, Status: gone})
	}
}

// Subscribe sends the frames on subject to server. group may be empty.
func (p *Peer) Subscribe(subject, group string, server Server) (*nats.Subscription, error) {
	sub, err := p.bus.NATS.ChanQueueSubscribe(subject, group, p.inbound)
	if err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "subscribe to %s: %w", subject, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routes[sub] = server
	return sub, nil
}

// Unsubscribe undoes Subscribe.
func (p *Peer) Unsubscribe(sub *nats.Subscription) {
	_ = sub.Unsubscribe() // fails only on a closed connection
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.routes, sub)
}
