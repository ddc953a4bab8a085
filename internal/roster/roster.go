// Package roster finds out which workers serve a call, for those who must pick one:
// by an affinity key, or by the route of its action. It asks the workers themselves,
// with a roll call on the action's subject, and only while somebody needs to know.
//
// All of it runs under the peer's lock.
package roster

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
)

const (
	// interval is the time between roll calls, and so how soon a change is known.
	interval = time.Second
	// secondCall comes soon, since a first message can be lost between clusters.
	secondCall = 100 * time.Millisecond
	// memberTime is how long a member may be silent.
	memberTime = 3*interval + interval/2
	// idleTime is how long a roster is kept up after its last use.
	idleTime = time.Minute
	// A roster is settled gatherTime after its first answer, or after silenceTime with none.
	gatherTime, silenceTime = 20 * time.Millisecond, 250 * time.Millisecond

	// A call waits for a worker for patienceTurns of its slots to come free. In a
	// queue that is 70% busy, over 95% of calls get one by then.
	patienceTurns = 10
	// unknownPatience is for a worker that has finished no call yet.
	unknownPatience = 250 * time.Millisecond
)

// An Address names a worker. The zero Address is none.
type Address struct {
	Peer   string
	Number int64
}

// A Member is a worker that can serve the roster's calls.
type Member struct {
	Address
	wire.Presence

	hash    uint64
	heardAt time.Duration
}

// Patience returns how long a call should wait for m before it takes any worker.
func (m *Member) Patience(most time.Duration) time.Duration {
	if m.Turn == 0 {
		return min(unknownPatience, most)
	}
	return min(patienceTurns*m.Turn, most)
}

// A Roster is the workers that can serve one shape. It implements peer.Asker.
type Roster struct {
	peer    *peer.Peer
	subject string
	call    wire.Frame

	members  []*Member
	route    steer.Route
	revision int64

	usedAt, callAt time.Duration
	settled        chan struct{}
	settle         *time.Timer
	answered       bool
}

// Settled returns a channel that is closed once the workers have had time to answer.
func (r *Roster) Settled() <-chan struct{} { return r.settled }

func (r *Roster) isSettled() bool {
	select {
	case <-r.settled:
		return true
	default:
		return false
	}
}

// Routed reports whether the action has a route.
func (r *Roster) Routed() bool { return r.route != nil }

// Revision changes whenever the route may have.
func (r *Roster) Revision() int64 { return r.revision }

// Serves reports whether a version may have a worker.
func (r *Roster) Serves(version string) bool {
	return !r.isSettled() || slices.ContainsFunc(r.members, func(m *Member) bool { return m.Version == version })
}

// Version returns the version to which the route sends the hash of a key, or "" for any.
func (r *Roster) Version(key uint64) string { return r.route.Pick(key, r.Serves) }

// Preferred returns the worker for the hash of a key, of a version unless that is "".
// It is nil if there is none.
func (r *Roster) Preferred(key uint64, version string) (best *Member) {
	for _, m := range r.members {
		if (version == "" || m.Version == version) && (best == nil || steer.Score(key, m.hash) > steer.Score(key, best.hash)) {
			best = m
		}
	}
	return best
}

// Any returns some worker of a version, or nil.
func (r *Roster) Any(version string) *Member { return r.Preferred(rand.Uint64(), version) }

// Size returns the number of members.
func (r *Roster) Size() int { return len(r.members) }

// Has reports whether a worker is a member.
func (r *Roster) Has(worker Address) bool {
	return slices.ContainsFunc(r.members, func(m *Member) bool { return m.Address == worker })
}

// Remove forgets a worker, until it answers again.
func (r *Roster) Remove(worker Address) {
	r.members = slices.DeleteFunc(r.members, func(m *Member) bool { return m.Address == worker })
}

// Answered implements peer.Asker. It takes a Present frame for any ref.
func (r *Roster) Answered(now time.Duration, from *peer.Remote, f *wire.Frame) bool {
	if !r.answered {
		r.answered = true
		if r.settle.Stop() {
			r.settle.Reset(gatherTime)
		}
	}
	if f.Kind != wire.Present {
		return false
	}
	worker := Address{from.ID(), f.Worker}
	r.Remove(worker)
	m := &Member{Address: worker, Presence: *f.Presence, hash: steer.Hash(wire.WorkerID(worker.Peer, worker.Number)), heardAt: now}
	m.Route = slices.Clone(m.Route) // or it would keep its message
	if !m.Leaving {
		r.members = append(r.members, m)
	}
	if m.Revision > r.revision {
		r.adopt(m)
	}
	return true
}

// NoResponders implements peer.Asker.
func (r *Roster) NoResponders(time.Duration, int64) {
	if r.settle.Stop() {
		r.settle.Reset(0)
	}
}

func (r *Roster) adopt(m *Member) {
	r.route, r.revision = nil, m.Revision
	if json.Unmarshal(m.Route, &r.route) != nil || r.route.Check() != nil {
		r.route = nil
	}
}

func (r *Roster) tick(now time.Duration) {
	if now < r.callAt {
		return
	}
	r.members = slices.DeleteFunc(r.members, func(m *Member) bool { return now-m.heardAt > memberTime })
	// The route is the latest that a member knows. That goes back if the store is deleted.
	if len(r.members) > 0 {
		latest := slices.MaxFunc(r.members, func(a, b *Member) int { return cmp.Compare(a.Revision, b.Revision) })
		if latest.Revision != r.revision {
			r.adopt(latest)
		}
	}
	r.rollCall(now + interval)
}

func (r *Roster) rollCall(next time.Duration) {
	r.peer.Broadcast(r.subject, &r.call, false)
	r.callAt = next
}

// A Set holds the rosters of a dispatcher or a worker.
type Set struct {
	peer      *peer.Peer
	namespace wire.Namespace
	byShape   map[string]*Roster
}

// NewSet returns an empty set.
func NewSet(p *peer.Peer, namespace wire.Namespace) *Set {
	return &Set{p, namespace, map[string]*Roster{}}
}

// Find returns the roster of an encoded shape with no pin, or nil. It does not
// count as a use.
func (s *Set) Find(shape []byte) *Roster { return s.byShape[string(shape)] }

// Use is Find, which starts the roster if there is none, and keeps it up.
func (s *Set) Use(now time.Duration, action string, shape []byte) *Roster {
	r := s.Find(shape)
	if r == nil {
		r = &Roster{peer: s.peer, subject: s.namespace.Want(action), settled: make(chan struct{})}
		r.settle = time.AfterFunc(silenceTime, func() { close(r.settled) })
		r.call = wire.Frame{Kind: wire.Want, Ref: s.peer.NewRef(r), Shape: slices.Clone(shape), Steering: wire.Steering{RollCall: true}}
		r.rollCall(now + secondCall)
		s.byShape[string(shape)] = r
	}
	r.usedAt = now
	return r
}

// Tick repeats the roll calls, and drops the rosters that are no longer used.
func (s *Set) Tick(now time.Duration) {
	for shape, r := range s.byShape {
		if now-r.usedAt > idleTime {
			s.peer.Forget(r.call.Ref)
			delete(s.byShape, shape)
		} else {
			r.tick(now)
		}
	}
}

// Close drops all rosters.
func (s *Set) Close() {
	for _, r := range s.byShape {
		s.peer.Forget(r.call.Ref)
	}
	clear(s.byShape)
}
