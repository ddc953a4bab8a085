package direct

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	// maxMessage is more than any batch.
	maxMessage = 1 << 20
	// bufferBytes lets one system call carry many TLS records.
	bufferBytes = 128 << 10
)

var errOversize = errors.New("a message is over its limit")

// A wire is a TCP connection that gets buffers after the handshake.
type wire struct {
	net.Conn
	in *bufio.Reader

	mu  sync.Mutex
	out *bufio.Writer
}

func newWire(raw net.Conn) *wire { return &wire{Conn: raw} }

func (w *wire) Read(into []byte) (int, error) {
	if w.in == nil {
		return w.Conn.Read(into)
	}
	return w.in.Read(into)
}

func (w *wire) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.out == nil {
		return w.Conn.Write(data)
	}
	return w.out.Write(data)
}

func (w *wire) flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Flush()
}

// A Socket carries messages, each behind its length in four bytes. It is safe for concurrent use.
type Socket struct {
	conn     *tls.Conn
	wire     *wire
	greeting []byte
	woken    wait.Signal

	mu sync.Mutex
	// unwritten has the messages that wait, behind those that are being written.
	unwritten [][]byte
	closed    bool
}

func newSocket(conn *tls.Conn, w *wire) *Socket {
	return &Socket{conn: conn, wire: w, woken: wait.NewSignal()}
}

// Send never waits. The link bounds what is in flight. Do not change message while [Socket.Holds] it.
func (s *Socket) Send(message []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.unwritten = append(s.unwritten, message)
		s.woken.Wake()
	}
}

// Holds reports whether the socket may still read message. A nil socket holds nothing.
func (s *Socket) Holds(message []byte) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.unwritten, func(other []byte) bool { return &other[0] == &message[0] })
}

// IsOpen is false for a nil socket.
func (s *Socket) IsOpen() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.closed
}

// Close never waits, and does nothing to a nil socket.
func (s *Socket) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.woken.Wake()
	_ = s.wire.Close() // TLS would wait to say goodbye
}

// Run gives receive each message, which it may keep, and calls drained whenever all that was
// sent has been written. It returns why the socket has ended.
func (s *Socket) Run(receive func([]byte), drained func()) error {
	// Only a proven peer is worth the memory.
	s.wire.in, s.wire.out = bufio.NewReaderSize(s.wire.Conn, bufferBytes), bufio.NewWriterSize(s.wire.Conn, bufferBytes)
	var writing sync.WaitGroup
	writing.Go(func() {
		defer s.Close()
		s.write(drained)
	})
	err := s.read(receive)
	s.Close()
	writing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwritten = nil
	return err
}

func (s *Socket) read(receive func([]byte)) error {
	var length [4]byte
	for {
		if _, err := io.ReadFull(s.conn, length[:]); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(length[:])
		if size > maxMessage {
			return errOversize
		}
		message := make([]byte, size)
		if _, err := io.ReadFull(s.conn, message); err != nil {
			return err
		}
		receive(message)
	}
}

// write returns at the first error, which the reader meets too.
func (s *Socket) write(drained func()) {
	records := bufio.NewWriter(s.conn) // small messages share a record
	_, _ = records.Write(s.greeting)   // Flush reports it
	for records.Flush() == nil && s.wire.flush() == nil {
		drained()
		<-s.woken
		for message, open := s.next(false); message != nil || !open; message, open = s.next(true) {
			if !open {
				return
			}
			_, _ = records.Write(binary.BigEndian.AppendUint32(records.AvailableBuffer(), uint32(len(message))))
			_, _ = records.Write(message)
		}
	}
}

// next returns the first message that is not written, or nil. written says that the one before has been.
func (s *Socket) next(written bool) (message []byte, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if written {
		s.unwritten[0], s.unwritten = nil, s.unwritten[1:]
	}
	if len(s.unwritten) > 0 {
		message = s.unwritten[0]
	}
	return message, !s.closed
}
