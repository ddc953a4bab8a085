package a11wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/actionmesh/actionmesh/mesh"
)

// The limits that every A11 peer has by default.
const (
	// MaxPacket is the longest WebSocket message.
	MaxPacket = 65536
	// MaxMessage is the longest encoded [Message].
	MaxMessage = 32 << 20

	maxPartials     = 64
	maxPartialBytes = 64 << 20
)

// A packet is a payload and a trailer, whose last byte is one of these.
const (
	wholePacket = iota // id
	laterPiece         // index, id
	firstPiece         // count, index, id
)

var trailerSize = [...]int{wholePacket: 9, laterPiece: 13, firstPiece: 17}

// pieceCost is counted for each piece, so that empty ones are not free.
const pieceCost = 64

var little = binary.LittleEndian

// Packets cuts an encoded message, the sender's id-th from 0, into packets. Each
// is valid until the next.
func Packets(message []byte, id uint64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		packet := make([]byte, 0, min(len(message)+trailerSize[wholePacket], MaxPacket))
		seal := func(kind byte) bool { return yield(append(little.AppendUint64(packet, id), kind)) }
		if len(message)+trailerSize[wholePacket] <= MaxPacket {
			packet = append(packet, message...)
			seal(wholePacket)
			return
		}
		first, later := MaxPacket-trailerSize[firstPiece], MaxPacket-trailerSize[laterPiece]
		count := 1 + (len(message)-first+later-1)/later
		packet = little.AppendUint32(little.AppendUint32(append(packet, message[:first]...), uint32(count)), 0)
		for index, more := 1, seal(firstPiece); more && index < count; index++ {
			start := first + (index-1)*later
			packet = little.AppendUint32(append(packet[:0], message[start:min(start+later, len(message))]...), uint32(index))
			more = seal(laterPiece)
		}
	}
}

// An Assembler joins packets into messages. Pieces may come in any order, and
// those of several messages mixed. The zero Assembler is ready.
type Assembler struct {
	partials map[uint64]*partial
	held     int
}

type partial struct {
	pieces         map[uint32][]byte
	count, highest uint32 // count is 0 until the first piece has come
	size           int
}

// Add takes over a packet, and returns the message that it completes, or nil.
func (a *Assembler) Add(packet []byte) ([]byte, error) {
	if len(packet) == 0 || packet[len(packet)-1] > firstPiece || len(packet) < trailerSize[packet[len(packet)-1]] {
		return nil, errors.New("a packet has no valid trailer")
	}
	end := len(packet)
	kind, id := packet[end-1], little.Uint64(packet[end-9:])
	payload := packet[:end-trailerSize[kind]]
	if kind == wholePacket {
		return payload, nil
	}
	index, count := little.Uint32(packet[end-13:]), uint32(0)
	if kind == firstPiece {
		count = little.Uint32(packet[end-17:])
	}
	if (kind == firstPiece) != (index == 0) || kind == firstPiece && count == 0 {
		return nil, fmt.Errorf("a piece of message %d has a wrong index or count", id)
	}
	return a.addPiece(id, index, count, payload)
}

func (a *Assembler) addPiece(id uint64, index, count uint32, payload []byte) ([]byte, error) {
	if a.partials == nil {
		a.partials = map[uint64]*partial{}
	}
	p := a.partials[id]
	if p == nil {
		p = &partial{pieces: map[uint32][]byte{}}
		a.partials[id] = p
	}
	_, repeated := p.pieces[index]
	p.pieces[index] = payload
	p.count, p.highest = max(p.count, count), max(p.highest, index)
	p.size += len(payload)
	a.held += len(payload) + pieceCost
	switch {
	case repeated || p.count > 0 && p.highest >= p.count:
		return nil, fmt.Errorf("a piece of message %d is repeated, or lies beyond its count", id)
	case p.size > MaxMessage:
		return nil, mesh.Errorf(mesh.ResourceExhausted, "a message is over the limit of %d bytes", MaxMessage)
	case len(a.partials) > maxPartials || a.held > maxPartialBytes:
		return nil, mesh.Errorf(mesh.ResourceExhausted, "unfinished messages are over the limit of %d, or of %d bytes", maxPartials, maxPartialBytes)
	case len(p.pieces) != int(p.count):
		return nil, nil
	}
	delete(a.partials, id)
	a.held -= p.size + len(p.pieces)*pieceCost
	return p.joined(), nil
}

func (p *partial) joined() []byte {
	message := make([]byte, 0, p.size)
	for index := range p.count {
		message = append(message, p.pieces[index]...)
	}
	return message
}

// Held returns the bytes of the messages that have begun and not ended.
func (a *Assembler) Held() int { return a.held }

// Awaited returns about how many bytes those messages still lack.
func (a *Assembler) Awaited() (size int) {
	for _, p := range a.partials {
		size += int(min(max(int64(p.count)-int64(len(p.pieces)), 0)*(MaxPacket+pieceCost), MaxMessage))
	}
	return min(size, maxPartialBytes)
}

// Pending reports whether some message has begun and not ended.
func (a *Assembler) Pending() bool { return len(a.partials) > 0 }
