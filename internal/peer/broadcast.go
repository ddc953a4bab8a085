package peer

import (
	"strconv"

	"github.com/actionmesh/actionmesh/internal/wire"
)

const (
	// BroadcastLimit is the largest frame that Broadcast takes.
	BroadcastLimit = 56 << 10
	// An offer shares its message only with up to offersTogether others, and while
	// that stays under togetherBytes.
	offersTogether, togetherBytes = 16, 8 << 10
	spareBuffers                  = 8
	// refSeparator joins the refs of a message's offers in its reply subject.
	refSeparator = '-'
)

// An offerGroup is the offers that are being gathered in one message.
type offerGroup struct {
	count   int
	subject string
	message []byte
	// reply names their refs, since the broker may answer that nobody got them.
	reply []byte
	// spare holds the memory of messages that have been published.
	spare [][]byte
}

func (g *offerGroup) recycle(messages [][]byte) {
	g.spare = append(g.spare, messages[:min(len(messages), spareBuffers-len(g.spare))]...)
}

func (g *offerGroup) begin(subject, inbox string) {
	var memory []byte
	if last := len(g.spare) - 1; last >= 0 {
		memory, g.spare = g.spare[last], g.spare[:last]
	}
	g.subject = subject
	g.message = wire.Begin(memory)
	g.reply = append(g.reply[:0], inbox...)
}

// Broadcast publishes an Offer or a Want. With together, it may share its
// message, and so its worker, with the offers around it. Call it under the lock.
func (p *Peer) Broadcast(subject string, f *wire.Frame, together bool) {
	g := &p.pump.offers
	size := len(f.Shape) + len(f.Call.Inputs) + len(g.message)
	if !together || g.subject != subject || size > togetherBytes || len(f.Call.Headers) > 8 {
		p.sealOffers()
	}
	if g.count == 0 {
		g.begin(subject, p.inbox)
	}
	message := f.Append(g.message)
	if g.count > 0 && len(message) > BroadcastLimit { // its headers or ancestors were long
		p.Broadcast(subject, f, false)
		return
	}
	g.message = message
	g.reply = append(strconv.AppendInt(g.reply, f.Ref, 10), refSeparator)
	g.count++
	if !together || g.count == offersTogether {
		p.sealOffers()
	}
	p.pump.wake.Wake()
}

func (p *Peer) sealOffers() {
	g := &p.pump.offers
	if g.count == 0 {
		return
	}
	h := p.newHeader()
	reply := string(g.reply[:len(g.reply)-1])
	p.pump.outbox = append(p.pump.outbox, publication{subject: g.subject, reply: reply, message: h.Seal(g.message), reusable: true})
	g.count, g.subject, g.message = 0, "", nil
}
