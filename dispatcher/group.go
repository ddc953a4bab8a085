package dispatcher

import (
	"cmp"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/roster"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A group holds calls that can take each other's claims, until each has a worker.
// All of it runs under the peer's lock.
type group struct {
	groupKey
	*pool
	// pinned is the pool's shape, with the group's version.
	pinned    []byte
	ancestors []string
	// addressee is the only worker that gets its offers and wants, if there is one.
	addressee                 roster.Address
	offerSubject, wantSubject string
	waitlist                  *sched.Waitlist[*call]

	// weight is that of its latest call, and turns are for a shared group.
	weight int
	turns  turns
	// revision is that of the route by which its calls were steered.
	revision int64
	// lastOffered is the worker that the latest offer was sent to, if to a certain one.
	lastOffered roster.Address
	lastOffer   int64
	// unfit is what the last worker that cannot serve the group said.
	unfit error
}

func newGroup(p *pool, key groupKey, ancestors []string) *group {
	d := p.d
	g := &group{groupKey: key, pool: p, pinned: p.shape, ancestors: ancestors}
	if key.version != "" {
		var shape wire.Shape
		_ = shape.Read(p.shape) // it was written here
		shape.Pin(key.version)
		g.pinned = shape.Append(nil)
	}
	g.waitlist = sched.NewWaitlist(g, d.bus.Lease, d.peer.SettledAt())
	g.addressee = cmp.Or(key.worker, roster.Address{Peer: p.target.peer, Number: p.target.worker})
	if g.addressee.Peer == "" {
		g.offerSubject, g.wantSubject = d.bus.Namespace.Call(p.target.action), d.bus.Namespace.Want(p.target.action)
	} else {
		g.offerSubject = d.bus.Namespace.Peer(g.addressee.Peer, d.bus.ID)
		g.wantSubject = g.offerSubject
		g.waitlist.Tries = 1
	}
	if r := p.roster(); r != nil {
		g.revision = r.Revision()
	}
	return g
}

// prefersWorker reports whether its calls wait for their affinity key's worker.
func (g *group) prefersWorker() bool { return g.worker.Peer != "" }

// provisional reports whether its calls can go elsewhere, and so never fail here.
func (g *group) provisional() bool { return g.prefersWorker() || g.routed && g.version != "" }

func (g *group) waiting(now time.Duration) int {
	waiting, _ := g.waitlist.Backlog(now)
	return waiting
}

func (g *group) add(now time.Duration, c *call) {
	g.weight = c.steering.Weight
	c.waiter.WaitsForWorker = c.waitsForWorker || g.provisional() || c.seeking() != ""
	c.waiter.Rank = int64(c.began)
	if g.shared {
		c.waiter.Rank = g.turns.join(c.steering.Share)
	}
	if g.mayUseVacancy(now, c) {
		if slot, ok := g.vacancies.take(now, max(g.offers, g.offersBefore)); ok {
			g.offers++
			g.start(now, c, slot.remote, &wire.Frame{Worker: slot.worker})
			return
		}
	}
	g.waitlist.Add(now, &c.waiter)
}

// mayUseVacancy reports whether any worker will do for a call, and none waits before it. An
// idempotent call has no use for one, since its offer starts it.
func (g *group) mayUseVacancy(now time.Duration, c *call) bool {
	return c.pool == nil && !c.action.Schema().Idempotent && g.addressee.Peer == "" && g.version == "" && g.parent == "" &&
		g.waiting(now) == 0 && g.roster() == nil
}

// start commits a call to the worker that has sent claim, which for a vacancy has no token.
func (g *group) start(now time.Duration, c *call, to *peer.Remote, claim *wire.Frame) {
	start := wire.Frame{
		Kind: wire.Start, Ref: g.d.peer.NewRef(nil), Worker: claim.Worker, Token: claim.Token,
		Shape: g.pinned, Ancestors: g.ancestors, Call: c.invocation(), Steering: g.steering(c.steering.Share),
	}
	start.Waiting, start.Age = g.waitlist.Standing(now)
	c.pool, c.worker = g.pool, claim.Worker
	c.bind(now, to, start.Ref, claim.Idempotent, claim.Resumable)
	to.Mux.Send(&start)
}

func (g *group) tick(now time.Duration) {
	g.waitlist.Tick(now)
	r := g.roster()
	if r == nil || g.waiting(now) == 0 {
		return
	}
	g.useRoster(now)
	var moved []*sched.Waiter[*call]
	// A route's version may have lost its workers, or have got some.
	misrouted := g.routed && (r.Revision() != g.revision || g.version == "" && r.Version(0) != "" || g.version != "" && !r.Serves(g.version))
	if misrouted || g.prefersWorker() && !r.Has(g.worker) {
		g.revision = r.Revision()
		moved = g.waitlist.RemoveWaiting(func(*sched.Waiter[*call]) bool { return true })
	} else if g.prefersWorker() {
		moved = g.waitlist.RemoveWaiting(func(w *sched.Waiter[*call]) bool {
			w.Call.spilled = now >= w.Call.spillAt
			return w.Call.spilled
		})
	}
	steerAgain(now, moved)
}

// steerAgain finds new groups for calls that have left their waitlist.
func steerAgain(now time.Duration, waiters []*sched.Waiter[*call]) {
	for _, w := range waiters {
		w.Call.leftGroup()
		w.Call.join(now)
	}
}

// steering returns that of a frame for a call with share.
func (g *group) steering(share steer.Share) wire.Steering {
	return wire.Steering{Share: share, Routed: g.routed || g.target.peer != ""}
}

// share returns the standing of the group's want.
func (g *group) share() steer.Share {
	if g.shared {
		// No tenant's name has a control character, and each caller's shared group is one tenant.
		return steer.Share{Priority: g.priority, Tenant: "\x00" + g.d.name, Weight: g.turns.weight}
	}
	return steer.Share{Priority: g.priority, Tenant: g.tenant, Weight: g.weight}
}

func (g *group) clear(err error) {
	for _, w := range g.waitlist.Clear() {
		w.Call.leftGroup()
		if w.Call.seeking() != "" {
			w.Call.stopSeeking()
		} else {
			w.Call.refuse(err)
		}
	}
}

// Offer implements sched.Effects.
func (g *group) Offer(w *sched.Waiter[*call]) int64 {
	f := wire.Frame{Kind: wire.Offer, Ref: g.d.peer.NewRef(g), Worker: g.addressee.Number, Shape: g.pinned, Ancestors: g.ancestors}
	f.Steering = g.steering(w.Call.steering.Share)
	if w.Eager {
		f.Call = w.Call.invocation()
	}
	g.offers++
	subject := g.offerSubject
	g.lastOffer, g.lastOffered = f.Ref, g.worker
	// The queue group would as likely pick a worker of another version.
	if g.version != "" && g.addressee.Peer == "" && g.roster() != nil {
		if m := g.roster().Any(g.version); m != nil {
			subject, f.Worker = g.d.bus.Namespace.Peer(m.Peer, g.d.bus.ID), m.Number
			g.lastOffered = m.Address
		}
	}
	g.d.peer.Broadcast(subject, &f, g.offersBefore >= hotOffers)
	return f.Ref
}

// Want implements sched.Effects.
func (g *group) Want(ref int64, waiting int, age time.Duration) int64 {
	if ref == 0 {
		ref = g.d.peer.NewRef(g)
	}
	g.d.peer.Broadcast(g.wantSubject, &wire.Frame{
		Kind: wire.Want, Ref: ref, Worker: g.addressee.Number, Waiting: waiting, Age: age, Shape: g.pinned, Ancestors: g.ancestors,
		Steering: g.steering(g.share()),
	}, false)
	return ref
}

// Forget implements sched.Effects.
func (g *group) Forget(ref int64) { g.d.peer.Forget(ref) }

// Fail implements sched.Effects.
func (g *group) Fail(w *sched.Waiter[*call], reason sched.Reason) {
	c := w.Call
	c.leftGroup()
	switch {
	case reason == sched.Cancelled:
		c.refuse(c.cancelled)
	case c.lost != nil:
		c.refuse(c.lost) // the cause is the lost worker, not the lack of another
	case g.version != "" && (reason == sched.NoWorker || reason == sched.Unfit && g.unfit == nil):
		c.refuse(mesh.Errorf(mesh.NotFound, "no worker serves version %q of the action %q", g.version, c.action.Name()))
	case reason == sched.Unfit:
		c.refuse(g.unfit)
	case reason == sched.NoWorker && g.target.peer != "":
		c.refuse(mesh.Errorf(mesh.NotFound, "there is no worker %s", wire.WorkerID(g.target.peer, g.target.worker)))
	case reason == sched.NoWorker:
		c.refuse(mesh.Errorf(mesh.NotFound, "no worker serves the action %q", g.target.action))
	case !g.d.peer.Connected():
		c.refuse(mesh.Errorf(mesh.Unavailable, "cannot call %q: the connection to the broker is down", c.action.Name()))
	default:
		c.refuse(mesh.Errorf(mesh.Unavailable, "no worker of %q has answered within the lease of %v", c.action.Name(), g.d.bus.Lease))
	}
}

// Answered implements peer.Asker.
func (g *group) Answered(now time.Duration, from *peer.Remote, f *wire.Frame) bool {
	switch ref := -f.Ref; f.Kind { // a peer.Asker gets these
	case wire.Busy:
		g.vacancies.noteFullWorker(now)
		g.waitlist.Busy(now, ref)
	case wire.Unfit:
		g.refused(now, from, ref, exchange.ErrorOf(f.Status))
	case wire.Present: // the action has a route
		g.useRoster(now).Answered(now, from, f)
		steerAgain(now, g.waitlist.Recall(ref))
	case wire.Started:
		w := g.waitlist.Started(ref)
		if w == nil {
			return false
		}
		w.Call.bind(now, from, ref, true, f.Resumable)
		w.Call.started(f.Name)
	case wire.Claim:
		w := g.waitlist.Claimed(now, ref)
		if w == nil || w.Call.seeking() != "" && !w.Call.switchWorkers() {
			return false
		}
		g.start(now, w.Call, from, f)
	}
	return true
}

func (g *group) refused(now time.Duration, from *peer.Remote, ref int64, reason error) {
	g.forgetAddressee(ref)
	// That one worker has another version says nothing of why the call finds none.
	otherVersion := g.version != "" && (mesh.CodeOf(reason) == mesh.NotFound || from.Revision() == 0)
	if !otherVersion {
		g.unfit = cmp.Or(reason, mesh.Errorf(mesh.FailedPrecondition, "worker %s cannot serve the call", from.ID()))
	}
	g.waitlist.Refused(now, ref, mesh.CodeOf(reason) == mesh.Unavailable)
}

// NoResponders implements peer.Asker.
func (g *group) NoResponders(now time.Duration, ref int64) {
	g.forgetAddressee(ref)
	g.waitlist.NoResponders(now, ref)
}

// forgetAddressee takes a worker off the roster if it was sent ref, and is gone or refuses.
func (g *group) forgetAddressee(ref int64) {
	if r := g.roster(); r != nil && (ref == g.lastOffer || g.prefersWorker()) {
		r.Remove(g.lastOffered)
	}
}
