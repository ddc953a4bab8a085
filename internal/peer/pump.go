package peer

import (
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// lingerTime is the longest that a frame waits for company.
const lingerTime = 2 * time.Millisecond

// A publication is a message that is ready to publish.
type publication struct {
	subject, reply string
	message        []byte
	// reusable says that nothing refers to the message after it is published.
	reusable bool
}

// A pump is the state of the one goroutine that publishes. It works in rounds:
// it gathers messages under the peer's lock, and publishes them without it.
type pump struct {
	wake   wait.Signal
	linger *time.Timer

	// mu is a leaf lock: queues take it while they hold their own.
	mu        sync.Mutex
	woken     []exchange.Poller
	lingering bool

	// Under the peer's lock.
	remotes []*Remote // that may have something to send
	outbox  []publication
	offers  offerGroup
	// roundDone, if not nil, is closed after the next round.
	roundDone chan struct{}
}

func (u *pump) init() {
	u.wake = wait.NewSignal()
	u.linger = time.NewTimer(time.Hour)
	u.linger.Stop()
}

func (u *pump) wakeSoon() { u.notice(nil, false) }

// notice has the pump poll port, if that is not nil, at once or soon.
func (u *pump) notice(port exchange.Poller, urgent bool) {
	u.mu.Lock()
	if port != nil {
		u.woken = append(u.woken, port)
	}
	if !urgent && !u.lingering {
		u.lingering = true
		u.linger.Reset(lingerTime)
	}
	u.mu.Unlock()
	if urgent {
		u.wake.Wake()
	}
}

func (u *pump) post(subject, reply string, message []byte) {
	u.outbox = append(u.outbox, publication{subject: subject, reply: reply, message: message})
}

// nextRound returns a channel that is closed once the pump has published what
// is ready now. Call it under the peer's lock.
func (u *pump) nextRound() <-chan struct{} {
	if u.roundDone == nil {
		u.roundDone = make(chan struct{})
	}
	u.wake.Wake()
	return u.roundDone
}

// Publish has the pump send a message. Call it under the lock.
func (p *Peer) Publish(subject string, message []byte) {
	p.pump.post(subject, "", message)
	p.pump.wake.Wake()
}

func (p *Peer) newHeader() wire.Header {
	return wire.Header{
		From: p.idBytes, Instance: p.instance, Home: p.homeBytes, MaxPayload: p.maxPayload, Epoch: p.firstEpoch,
		Window: p.window(nil), Lag: p.lag.current(), Revision: wire.Revision,
	}
}

// A round holds the lists that the pump works on, while others fill the next.
// They are swapped with the pump's, so that a round allocates nothing.
type round struct {
	// overdue says that the linger timer began the round.
	overdue bool
	// busy says that the last round saw several calls, so the next may have company.
	busy    bool
	woken   []exchange.Poller
	remotes []*Remote
	outbox  []publication
	spent   [][]byte // the reusable messages of the round before
	down    bool     // the broker is out of reach
	done    chan struct{}
}

func (p *Peer) runPump() {
	u := &p.pump
	defer u.linger.Stop()
	var r round
	for {
		select {
		case <-u.wake:
			if r.busy && p.lag.current() == 0 {
				runtime.Gosched() // what is about to be sent joins this round
			}
			r.overdue = false
		case <-u.linger.C:
			r.overdue = true
		case <-p.stop:
			return
		}
		p.Do(func(now time.Duration) { p.gather(now, &r) })
		p.publish(&r)
	}
}

func (p *Peer) gather(now time.Duration, r *round) {
	u := &p.pump
	u.offers.recycle(r.spent)
	r.spent = r.spent[:0]
	u.pollPorts(r)
	r.remotes, u.remotes = u.remotes, r.remotes[:0]
	calls := len(p.askers)
	for _, remote := range r.remotes {
		calls += remote.Mux.Sessions()
		remote.listed = false
		remote.flush(now, r.overdue)
	}
	clear(r.remotes)
	r.busy = calls > 1
	p.sealOffers()
	r.outbox, u.outbox = u.outbox, r.outbox[:0]
	r.down = p.clock.paused
	r.done, u.roundDone = u.roundDone, nil
}

func (u *pump) pollPorts(r *round) {
	u.mu.Lock()
	r.woken, u.woken = u.woken, r.woken[:0]
	if r.overdue {
		u.lingering = false
	}
	u.mu.Unlock()
	for _, port := range r.woken {
		port.Poll()
	}
	clear(r.woken)
	// Polling has woken the pump for work that this round does anyway. Only ports
	// that were woken meanwhile need another.
	select {
	case <-u.wake:
		u.mu.Lock()
		if len(u.woken) > 0 {
			u.wake.Wake()
		}
		u.mu.Unlock()
	default:
	}
}

func (p *Peer) publish(r *round) {
	// What cannot be published is as good as lost on the way, and is repaired
	// likewise. Buffering it would only deliver it late.
	for i := 0; i < len(r.outbox) && !r.down; i++ {
		out := &r.outbox[i]
		err := p.bus.NATS.PublishMsg(&nats.Msg{Subject: out.subject, Reply: out.reply, Data: out.message})
		if errors.Is(err, nats.ErrMaxPayload) {
			p.overMaxPayload(out.subject)
		} else if err != nil {
			slog.Debug("actionmesh: a publish failed", "subject", out.subject, "error", err)
		}
		if out.reusable && len(r.spent) < spareBuffers {
			r.spent = append(r.spent, out.message)
		}
	}
	clear(r.outbox)
	if r.done != nil {
		close(r.done)
	}
}
