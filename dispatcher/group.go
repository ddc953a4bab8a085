package dispatcher

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// hotOffers is how many offers in one tick make a group put several in a message.
// Below that rate each picks its own worker, which spreads a burst evenly.
const hotOffers = 256

// A groupKey tells apart calls that cannot take each other's claims.
type groupKey struct {
	route  route
	shape  string
	parent string
}

// A group holds calls that can take each other's claims, until each has a worker. All of it runs under
// the peer's lock.
type group struct {
	d                         *Dispatcher
	route                     route
	shape                     []byte
	ancestors                 []string
	offerSubject, wantSubject string
	waitlist                  *sched.Waitlist[*call]

	// unfit is what the last worker that cannot serve the group said.
	unfit error
	// The offers in this tick and the one before.
	offers, offersBefore int
}

func (d *Dispatcher) groupOf(c *call) *group {
	var parent string
	if ancestors := backstage.Ancestors(c.action); len(ancestors) > 0 {
		parent = ancestors[len(ancestors)-1]
	}
	if g := d.groups[groupKey{c.route, string(c.shape), parent}]; g != nil {
		return g
	}
	g := &group{d: d, route: c.route, shape: []byte(string(c.shape)), ancestors: backstage.Ancestors(c.action)}
	g.offerSubject, g.wantSubject = d.bus.Namespace.Call(c.route.action), d.bus.Namespace.Want(c.route.action)
	if c.route.peer != "" {
		g.offerSubject = d.bus.Namespace.Peer(c.route.peer, d.bus.ID)
		g.wantSubject = g.offerSubject
	}
	g.waitlist = sched.NewWaitlist(g, d.bus.Lease, d.peer.SettledAt())
	d.groups[groupKey{c.route, string(c.shape), parent}] = g
	return g
}

func (g *group) tick(now time.Duration) {
	g.offersBefore, g.offers = g.offers, 0
	g.waitlist.Tick(now)
}

func (g *group) idle() bool { return g.offersBefore == 0 && g.waitlist.Empty() }

func (g *group) clear(err error) {
	for _, w := range g.waitlist.Clear() {
		w.Call.leftGroup()
		w.Call.refuse(err)
	}
}

// Offer implements sched.Effects.
func (g *group) Offer(w *sched.Waiter[*call]) int64 {
	f := wire.Frame{Kind: wire.Offer, Ref: g.d.peer.NewRef(g), Worker: g.route.worker, Shape: g.shape, Ancestors: g.ancestors}
	if w.Eager {
		f.Call = w.Call.invocation()
	}
	g.offers++
	g.d.peer.Broadcast(g.offerSubject, &f, g.offersBefore >= hotOffers)
	return f.Ref
}

// Want implements sched.Effects.
func (g *group) Want(ref int64, waiting int, age time.Duration) int64 {
	if ref == 0 {
		ref = g.d.peer.NewRef(g)
	}
	g.d.peer.Broadcast(g.wantSubject, &wire.Frame{
		Kind: wire.Want, Ref: ref, Worker: g.route.worker, Waiting: waiting, Age: age, Shape: g.shape, Ancestors: g.ancestors,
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
	case reason == sched.Unfit:
		c.refuse(g.unfit)
	case reason == sched.NoWorker && g.route.peer != "":
		c.refuse(mesh.Errorf(mesh.NotFound, "there is no worker %s", wire.WorkerID(g.route.peer, g.route.worker)))
	case reason == sched.NoWorker:
		c.refuse(mesh.Errorf(mesh.NotFound, "no worker serves the action %q", g.route.action))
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
		g.waitlist.Busy(now, ref)
	case wire.Unfit:
		g.unfit = exchange.ErrorOf(f.Status)
		if g.unfit == nil {
			g.unfit = mesh.Errorf(mesh.FailedPrecondition, "worker %s cannot serve the call", from.ID())
		}
		g.waitlist.Refused(now, ref, mesh.CodeOf(g.unfit) == mesh.Unavailable)
	case wire.Started:
		w := g.waitlist.Started(ref)
		if w == nil {
			return false
		}
		w.Call.bind(now, from.Mux, ref, true)
		w.Call.started()
	case wire.Claim:
		w := g.waitlist.Claimed(now, ref)
		if w == nil {
			return false
		}
		start := wire.Frame{
			Kind: wire.Start, Ref: g.d.peer.NewRef(nil), Worker: f.Worker, Token: f.Token,
			Shape: g.shape, Ancestors: g.ancestors, Call: w.Call.invocation(),
		}
		start.Waiting, start.Age = g.waitlist.Backlog(now)
		w.Call.bind(now, from.Mux, start.Ref, f.Idempotent)
		from.Mux.Send(&start)
	}
	return true
}

// NoResponders implements peer.Asker.
func (g *group) NoResponders(now time.Duration, ref int64) { g.waitlist.NoResponders(now, ref) }
