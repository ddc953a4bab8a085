package peer

import (
	"log/slog"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/wire"
)

const (
	// lingerTime is the longest that a frame waits for company.
	lingerTime = 2 * time.Millisecond
	// offersTogether is the most offers in one message.
	offersTogether = 16
	spareBuffers   = 8
)

// A wakeful port has told the pump that its queue needs attention.
type wakeful interface{ attend() }

// A letter is a message that is ready to publish.
type letter struct {
	subject, reply string
	message        []byte
	// once says that nothing refers to the message after it is published.
	once bool
}

// A pump is the state of the one goroutine that publishes.
type pump struct {
	wake   chan struct{}
	linger *time.Timer

	// mu is a leaf lock: queues take it while they hold their own.
	mu        sync.Mutex
	woken     []wakeful
	lingering bool

	// Under the peer's lock.
	remotes []*Remote
	outbox  []letter
	// The offers that are being gathered in one message.
	offers  letter
	refs    []byte
	offered int
	// spare holds the memory of offers that have been published.
	spare [][]byte
	// idle is closed after the next round.
	idle chan struct{}
}

func (u *pump) init() {
	u.wake, u.linger = make(chan struct{}, 1), time.NewTimer(time.Hour)
	u.linger.Stop()
}

func (u *pump) signal() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

func (u *pump) signalSoon() { u.notice(nil, false) }

// notice has the pump attend to port, if that is not nil, at once or soon.
func (u *pump) notice(port wakeful, urgent bool) {
	u.mu.Lock()
	if port != nil {
		u.woken = append(u.woken, port)
	}
	if !urgent && !u.lingering {
		u.lingering = true
		u.linger.Reset(lingerTime)
	}
	if u.mu.Unlock(); urgent {
		u.signal()
	}
}

func (u *pump) post(subject, reply string, message []byte) {
	u.outbox = append(u.outbox, letter{subject: subject, reply: reply, message: message})
}

func (p *Peer) newHeader() wire.Header {
	return wire.Header{From: p.idBytes, Instance: p.instance, Home: p.homeBytes, MaxPayload: p.maxPayload, Epoch: p.floor}
}

// BroadcastLimit is the largest frame that Broadcast takes.
const BroadcastLimit = 56 << 10

// Broadcast publishes an Offer or a Want. With together, it may share its
// message, and so its worker, with the offers around it. Hold the lock.
func (p *Peer) Broadcast(subject string, f *wire.Frame, together bool) {
	u := &p.pump
	size := len(f.Shape) + len(f.Call.Inputs) + len(u.offers.message)
	if u.offers.subject != subject || !together || size > 8<<10 || len(f.Call.Headers) > 8 {
		p.sealOffers()
	}
	before := len(u.offers.message)
	if u.offered == 0 {
		u.offers = letter{subject: subject, message: wire.Begin(u.buffer())}
		u.refs = append(u.refs[:0], p.inbox...)
	}
	if u.offers.message = f.Append(u.offers.message); u.offered > 0 && len(u.offers.message) > BroadcastLimit {
		u.offers.message = u.offers.message[:before]
		p.Broadcast(subject, f, false)
		return
	}
	u.refs = append(strconv.AppendInt(u.refs, f.Ref, 10), '-')
	if u.offered++; !together || u.offered == offersTogether {
		p.sealOffers()
	}
	u.signal()
}

func (u *pump) buffer() (memory []byte) {
	if last := len(u.spare) - 1; last >= 0 {
		memory, u.spare = u.spare[last], u.spare[:last]
	}
	return memory
}

func (p *Peer) sealOffers() {
	if u := &p.pump; u.offered > 0 {
		h := p.newHeader()
		u.outbox = append(u.outbox, letter{u.offers.subject, string(u.refs[:len(u.refs)-1]), h.Seal(u.offers.message), true})
		u.offers, u.offered = letter{}, 0
	}
}

func (p *Peer) runPump() {
	u := &p.pump
	defer u.linger.Stop()
	var spare round
	for {
		select {
		case <-u.wake:
			runtime.Gosched() // what is about to be sent joins this round
			p.pumpOnce(&spare, false)
		case <-u.linger.C:
			p.pumpOnce(&spare, true)
		case <-p.stop:
			return
		}
	}
}

// A round holds the lists that the pump works on, while others fill the next.
type round struct {
	woken   []wakeful
	remotes []*Remote
	outbox  []letter
	spent   [][]byte
}

func (p *Peer) pumpOnce(r *round, overdue bool) {
	u := &p.pump
	now := p.Lock()
	u.spare, r.spent = append(u.spare, r.spent[:min(len(r.spent), spareBuffers-len(u.spare))]...), r.spent[:0]
	u.mu.Lock()
	r.woken, u.woken, u.lingering = u.woken, r.woken[:0], u.lingering && !overdue
	u.mu.Unlock()
	for _, port := range r.woken {
		port.attend()
	}
	select {
	case <-u.wake: // this round sees whatever it was for
		u.mu.Lock()
		if len(u.woken) > 0 {
			u.signal()
		}
		u.mu.Unlock()
	default:
	}
	r.remotes, u.remotes = u.remotes, r.remotes[:0]
	for _, remote := range r.remotes {
		remote.listed = false
		remote.flush(now, overdue)
	}
	p.sealOffers()
	r.outbox, u.outbox = u.outbox, r.outbox[:0]
	down, idle := p.clock.paused, u.idle
	u.idle = nil
	p.Unlock()

	// What cannot be published is as good as lost on the way, and is repaired
	// likewise. Buffering it would only deliver it late.
	for i := 0; i < len(r.outbox) && !down; i++ {
		l := &r.outbox[i]
		if err := p.NATS.PublishMsg(&nats.Msg{Subject: l.subject, Reply: l.reply, Data: l.message}); err != nil {
			slog.Debug("actionmesh: a publish failed", "subject", l.subject, "error", err)
		}
		if l.once && len(r.spent) < spareBuffers {
			r.spent = append(r.spent, l.message)
		}
	}
	clear(r.woken)
	clear(r.remotes)
	clear(r.outbox)
	if idle != nil {
		close(idle)
	}
}

// nextRound returns a channel that is closed once the pump has published what
// is ready now. Hold the lock.
func (u *pump) nextRound() <-chan struct{} {
	if u.idle == nil {
		u.idle = make(chan struct{})
	}
	u.signal()
	return u.idle
}
