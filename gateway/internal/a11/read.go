package a11

import (
	"context"
	"errors"
	"time"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// strangerBytes is how much a client can send before it has shown a credential.
const strangerBytes = 1 << 20

const (
	// messageCopies is how often a message is in memory while it is decoded or encoded.
	messageCopies = 2
	// starvedAfter is how long the reader waits for memory before the writer stops
	// counting on it for pongs.
	starvedAfter = 50 * time.Millisecond
)

// An arrival is a message from the client, or why no more can be read.
type arrival struct {
	message *a11wire.Message
	// overtakes says that pieces of another message are still to come.
	overtakes bool
	// reserved is the memory that the message holds until it has been received.
	reserved int64
	err      error
}

// read passes on what the client sends until over is closed. It then reads on
// until the socket closes, since only a reader sees pongs.
func (s *session) read(ctx context.Context, arrivals chan<- arrival, over <-chan struct{}) {
	var packets a11wire.Assembler
	for total, failed := 0, false; ; {
		kind, packet, err := s.readPacket(ctx, packets.Pending())
		next := arrival{}
		total += len(packet)
		if total > strangerBytes && total-len(packet) <= strangerBytes {
			s.challenge.Wake()
		}
		switch {
		case err != nil:
			s.outbox.abandon() // which ends the calls
			return
		case failed:
			continue
		case kind != websocket.MessageBinary:
			next.err = mesh.Errorf(mesh.InvalidArgument, "A11 has only binary WebSocket messages")
		default:
			next = s.take(ctx, &packets, packet)
			if next.message == nil && next.err == nil {
				continue
			}
		}
		select {
		case arrivals <- next:
			failed = next.err != nil
		case <-over:
			failed = true
		}
	}
}

// readPacket drops a client that stalls in a message, on memory that others wait for.
func (s *session) readPacket(ctx context.Context, inMessage bool) (websocket.MessageType, []byte, error) {
	if inMessage {
		defer s.inbox.account.AwaitClient(s.outbox.drop)()
	}
	return s.socket.Read(ctx)
}

// take assembles a packet, and waits until there is room for it.
func (s *session) take(ctx context.Context, packets *a11wire.Assembler, packet []byte) arrival {
	before := packets.Held()
	next := assemble(packets, packet)
	size := packets.Held() - before
	if next.message != nil {
		next.reserved = messageCopies * int64(len(packet)-size)
		size = len(packet)
	}
	if next.err != nil {
		return arrival{err: next.err}
	}
	slow := time.AfterFunc(starvedAfter, func() {
		s.outbox.starved.Store(true)
		s.outbox.woken.Wake()
	})
	defer s.outbox.starved.Store(false)
	defer slow.Stop()
	if err := s.inbox.account.Reserve(ctx, messageCopies*int64(size), messageCopies*int64(packets.Awaited())); err != nil {
		return arrival{err: door.NoRoom(err, true)}
	}
	return next
}

func assemble(packets *a11wire.Assembler, packet []byte) (next arrival) {
	data, err := packets.Add(packet)
	if data != nil {
		next.message, err = a11wire.Decode(data)
	}
	if _, coded := errors.AsType[*mesh.Error](err); err != nil && !coded {
		err = mesh.Errorf(mesh.InvalidArgument, "the client sent what is not A11: %w", err)
	}
	next.overtakes, next.err = packets.Pending(), err
	return next
}
