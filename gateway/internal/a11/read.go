package a11

import (
	"context"
	"errors"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// strangerBytes is how much a client can send before it has shown a credential.
const strangerBytes = 1 << 20

// An arrival is a message from the client, or why no more can be read.
type arrival struct {
	message *a11wire.Message
	// overtakes says that pieces of another message are still to come.
	overtakes bool
	err       error
}

// read passes on what the client sends until over is closed. It then reads on
// until the socket closes, since only a reader sees pongs.
func (s *session) read(ctx context.Context, arrivals chan<- arrival, over <-chan struct{}) {
	var packets a11wire.Assembler
	for total, failed := 0, false; ; {
		kind, packet, err := s.socket.Read(ctx)
		next := arrival{}
		if total += len(packet); total > strangerBytes && total-len(packet) <= strangerBytes {
			wake(s.challenge)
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
			if next = assemble(&packets, packet); next.message == nil && next.err == nil {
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
