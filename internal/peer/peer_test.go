package peer

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/natstest"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An end is one side of a call with one output. It is the least Asker, Server and
// exchange.Owner that a peer can drive.
type end struct {
	*Peer
	port  queue.Queue
	bound chan *Remote
	ended chan error
}

func open(t *testing.T, b natstest.Broker, cfg bus.Config) *end {
	p, err := Open(check.Context(t), b.Connect(cfg), false)
	check.OK(t, err)
	t.Cleanup(p.Close)
	e := &end{Peer: p, bound: make(chan *Remote, 1), ended: make(chan error, 1)}
	e.port.Init(queue.Port{Name: "out"})
	return e
}

func (e *end) Serve(_ time.Duration, from *Remote, f *wire.Frame) {
	from.Mux.Send(&wire.Frame{Kind: wire.Started, Ref: -f.Ref})
	from.Mux.Open(-f.Ref, e, nil, nil).Transmit([]*queue.Queue{&e.port}, nil)
}

func (e *end) Answered(_ time.Duration, from *Remote, f *wire.Frame) bool {
	from.Mux.Open(-f.Ref, e, []*queue.Queue{&e.port}, nil)
	e.bound <- from
	return true
}

func (e *end) NoResponders(time.Duration, int64) { e.bound <- nil }
func (*end) Handle(time.Duration, *wire.Frame)   {}
func (e *end) Ended(_ time.Duration, err error)  { e.ended <- err }

func (e *end) offer(t *testing.T) *Remote {
	e.Do(func(time.Duration) { e.Broadcast("work", &wire.Frame{Kind: wire.Offer, Ref: e.NewRef(e)}, false) })
	return check.Receive(t, e.bound)
}

func linked(t *testing.T, b natstest.Broker, cfg bus.Config) (caller, worker *end) {
	caller, worker = open(t, b, cfg), open(t, b, cfg)
	sub, err := worker.Subscribe("work", "", worker)
	check.OK(t, err)
	check.OK(t, worker.bus.Confirm(check.Context(t), sub))
	check.Equal(t, caller.offer(t).ID(), worker.bus.ID)
	return caller, worker
}

func TestAnOfferThatNobodyGetsIsReported(t *testing.T) {
	check.True(t, open(t, natstest.Start(t), bus.Config{}).offer(t) == nil, "somebody has answered")
}

func TestALinkResendsWhatTheMailboxLoses(t *testing.T) {
	caller, worker := linked(t, natstest.Start(t), bus.Config{})
	ctx := check.Context(t)
	// Messages for a mailbox that is gone are acknowledged, and dropped.
	check.OK(t, caller.mailbox.js.DeleteConsumer(ctx, caller.mailbox.stream, caller.bus.ID))
	value := bytes.Repeat([]byte("0123456789"), 300_000)
	check.OK(t, worker.port.Put(ctx, mesh.TypeBytes, nil, value))
	got, err := caller.port.Next(ctx)
	check.OK(t, err)
	check.True(t, bytes.Equal(got.Data, value), "the value has changed")
}

func TestCallsEndWhenTheOtherPeerClosesOrFallsSilent(t *testing.T) {
	b := natstest.Start(t)
	caller, worker := linked(t, b, bus.Config{})
	worker.Close()
	check.Fails(t, check.Receive(t, caller.ended), mesh.Unavailable, "has closed its connection")

	caller, worker = linked(t, natstest.Start(t), bus.Config{Lease: time.Second})
	worker.bus.NATS.Close()
	check.Fails(t, check.Receive(t, caller.ended), mesh.Unavailable, "within the lease")
}

func TestASenderKeepsToTheWindowOfAPeerThatHasDied(t *testing.T) {
	const streamBytes = 2 << 20
	b := natstest.Start(t)
	caller, worker := linked(t, b, bus.Config{StreamBytes: streamBytes, Lease: time.Second})
	var sent atomic.Int64
	_, err := worker.bus.NATS.Subscribe(worker.bus.Namespace.Port("*", caller.bus.ID, "*"), func(msg *nats.Msg) { sent.Add(int64(len(msg.Data))) })
	check.OK(t, err)
	caller.bus.NATS.Close()
	check.OK(t, worker.port.Put(check.Context(t), mesh.TypeBytes, nil, make([]byte, 8<<20)))
	check.Fails(t, check.Receive(t, worker.ended), mesh.Unavailable)
	check.True(t, sent.Load() > 0 && sent.Load() <= streamBytes/4, "%d bytes were sent to the dead peer", sent.Load())
}

func TestAPeerAcknowledgesWithinTheWindowOfItsOffers(t *testing.T) {
	caller := open(t, natstest.Start(t), bus.Config{})
	caller.Do(func(now time.Duration) {
		var r *Remote
		for instance := range int64(200) {
			r = caller.remoteOf(now, &wire.Header{From: []byte("other"), Home: []byte("home"), Instance: instance + 1, MaxPayload: 1 << 20})
		}
		stray := wire.Frame{Kind: wire.Data, Ref: 1, Data: make([]byte, caller.newHeader().Window/2)}
		r.receiveBatch(now, &wire.Header{Seq: 1}, stray.Append(nil), byBroker)
		check.True(t, r.sendsBulk && r.ackDue, "a sender of bulk would wait for a tick")
	})
}

func TestOnlyACallThatIsAloneMayFillItsWindow(t *testing.T) {
	e := open(t, natstest.Start(t), bus.Config{})
	e.Do(func(now time.Duration) {
		remote := func(instance int64, window int) *Remote {
			r := e.remoteOf(now, &wire.Header{From: []byte("other"), Home: []byte("home"), Instance: instance, MaxPayload: 1 << 20, Window: window})
			r.Mux.Open(1, e, nil, nil)
			return r
		}
		flights := func(r *Remote) (got []int) {
			for range 2 {
				now += soloTime
				r.flush(now, false)
				bulk, _ := r.flight()
				got = append(got, bulk)
			}
			return got
		}
		wide, narrow, released := remote(1, 2*maxFlight), remote(2, minFlight+1), remote(3, 0)
		check.Equal(t, flights(wide), []int{minFlight, maxFlight})
		check.Equal(t, flights(narrow), []int{minFlight, minFlight + 1})
		check.Equal(t, flights(released), []int{minFlight, minFlight})
		wide.Mux.Open(2, e, nil, nil)
		check.Equal(t, flights(wide), []int{minFlight, minFlight})
		for _, r := range e.remotes {
			r.Mux = exchange.NewMux((*carrier)(r), e.budget) // nothing reads the ends of these calls
		}
	})
}

func TestTheClockLeavesOutTimeInWhichThePeerCouldNotHear(t *testing.T) {
	c := clock{maxStep: time.Second, maxPause: 2 * time.Second}
	check.Equal(t, c.advance(time.Hour), time.Second) // the process was frozen
	c.pause()
	for second, want := range []time.Duration{1, 1, 2} {
		check.Equal(t, c.advance(time.Hour+time.Duration(second+1)*time.Second).Round(time.Second), want*time.Second)
	}
}
