package dispatcher

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/claim"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// hotOffers is how many offers in one tick make a lane send them in groups.
// Below that rate each picks its own worker, which spreads a burst evenly.
const hotOffers = 256

// A laneKey tells apart calls that cannot take each other's claims.
type laneKey struct {
	route  route
	shape  string
	parent string
}

// A lane holds calls of one kind until each has a worker. All of it runs under
// the peer's lock.
type lane struct {
	d                         *Dispatcher
	route                     route
	shape                     []byte
	ancestors                 []string
	offerSubject, wantSubject string
	line                      *claim.Line[*call]

	// unfit is what the last worker that cannot serve the lane said.
	unfit error
	// The offers in this tick and the one before.
	offers, offersBefore int
}

func (d *Dispatcher) laneOf(c *call) *lane {
	var parent string
	if ancestors := c.hidden.Ancestors; len(ancestors) > 0 {
		parent = ancestors[len(ancestors)-1]
	}
	if l := d.lanes[laneKey{c.route, string(c.shape), parent}]; l != nil {
		return l
	}
	p := d.peer
	l := &lane{d: d, route: c.route, shape: []byte(string(c.shape)), ancestors: c.hidden.Ancestors}
	if l.offerSubject, l.wantSubject = p.Namespace.Call(c.route.action), p.Namespace.Want(c.route.action); c.route.peer != "" {
		l.offerSubject = p.Namespace.Peer(c.route.peer, p.ID)
		l.wantSubject = l.offerSubject
	}
	l.line = claim.NewLine(l, p.Lease, p.CalmAt())
	d.lanes[laneKey{c.route, string(c.shape), parent}] = l
	return l
}

func (l *lane) tick(now time.Duration) {
	l.offersBefore, l.offers = l.offers, 0
	l.line.Tick(now)
}

func (l *lane) idle() bool { return l.offersBefore == 0 && l.line.Empty() }

func (l *lane) clear(err error) {
	for _, t := range l.line.Clear() {
		t.Call.refuse(err)
	}
}

// Offer implements claim.Effects.
func (l *lane) Offer(t *claim.Ticket[*call]) int64 {
	f := wire.Frame{Kind: wire.Offer, Ref: l.d.peer.NewRef(l), Worker: l.route.worker, Shape: l.shape, Ancestors: l.ancestors}
	if t.AtOnce {
		f.Call = t.Call.particulars()
	}
	l.offers++
	l.d.peer.Broadcast(l.offerSubject, &f, l.offersBefore >= hotOffers)
	return f.Ref
}

// Want implements claim.Effects.
func (l *lane) Want(ref int64, waiting int, age time.Duration) int64 {
	if ref == 0 {
		ref = l.d.peer.NewRef(l)
	}
	l.d.peer.Broadcast(l.wantSubject, &wire.Frame{
		Kind: wire.Want, Ref: ref, Worker: l.route.worker, Waiting: waiting, Age: age, Shape: l.shape, Ancestors: l.ancestors,
	}, false)
	return ref
}

// Forget implements claim.Effects.
func (l *lane) Forget(ref int64) { l.d.peer.Forget(ref) }

// Fail implements claim.Effects.
func (l *lane) Fail(t *claim.Ticket[*call], reason claim.Reason) {
	c, p := t.Call, l.d.peer
	switch {
	case reason == claim.Recalled:
		c.refuse(c.cancelled)
	case c.lost != nil:
		c.refuse(c.lost) // the cause is the lost worker, not the lack of another
	case reason == claim.Unfit:
		c.refuse(l.unfit)
	case reason == claim.NoWorker && l.route.peer != "":
		c.refuse(mesh.Errorf(mesh.NotFound, "there is no worker %s", wire.WorkerID(l.route.peer, l.route.worker)))
	case reason == claim.NoWorker:
		c.refuse(mesh.Errorf(mesh.NotFound, "no worker serves the action %q", l.route.action))
	case !p.Connected():
		c.refuse(mesh.Errorf(mesh.Unavailable, "cannot call %q: the connection to the broker is down", c.action.Name()))
	default:
		c.refuse(mesh.Errorf(mesh.Unavailable, "no worker of %q has answered within the lease of %v", c.action.Name(), p.Lease))
	}
}

// Answered implements peer.Asker.
func (l *lane) Answered(now time.Duration, from *peer.Remote, f *wire.Frame) bool {
	switch ref := -f.Ref; f.Kind { // a peer.Asker gets these
	case wire.Busy:
		l.line.Busy(now, ref)
	case wire.Unfit:
		if l.unfit = peer.ErrorOf(f.Status); l.unfit == nil {
			l.unfit = mesh.Errorf(mesh.FailedPrecondition, "worker %s cannot serve the call", from.ID())
		}
		l.line.Refused(now, ref)
	case wire.Started:
		t := l.line.Started(ref)
		if t == nil {
			return false
		}
		t.Call.bind(now, from, ref, true)
		t.Call.started()
	case wire.Claim:
		t := l.line.Claimed(now, ref)
		if t == nil {
			return false
		}
		start := wire.Frame{
			Kind: wire.Start, Ref: l.d.peer.NewRef(nil), Worker: f.Worker, Token: f.Token,
			Shape: l.shape, Ancestors: l.ancestors, Call: t.Call.particulars(),
		}
		start.Waiting, start.Age = l.line.Backlog(now)
		t.Call.bind(now, from, start.Ref, f.Idempotent)
		from.Send(&start)
	}
	return true
}

// NoResponders implements peer.Asker.
func (l *lane) NoResponders(now time.Duration, ref int64) { l.line.NoResponders(now, ref) }
