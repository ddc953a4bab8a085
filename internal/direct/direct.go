// Package direct is the socket on which two peers send each other batches without the
// broker. The broker only introduces them: it carries an [Invitation], whose fingerprint pins
// the listener's certificate, and whose token admits one peer.
package direct

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// handshakeTime bounds all that comes before the first batch.
	handshakeTime = 5 * time.Second
	// handshakes is how many connections may be unproven at once. A further one ends the oldest.
	handshakes = 128
	// welcome is the listener's answer to a token that it knows.
	welcome = 1
)

// A Token admits one peer.
type Token [32]byte

// NewToken returns a token that nobody can guess.
func NewToken() (token Token) {
	_, _ = rand.Read(token[:]) // it never fails
	return token
}

// An Invitation is all that a peer needs to dial another.
type Invitation struct {
	Address     string
	Fingerprint []byte
	Token       []byte
}

// A Listener takes the sockets of invited peers.
type Listener struct {
	tcp         net.Listener
	config      *tls.Config
	fingerprint [sha256.Size]byte
	routines    sync.WaitGroup

	mu       sync.Mutex
	unproven []net.Conn // the oldest first
}

// Listen listens at HOST:PORT, on loopback if the host is empty. Its certificate lasts as long as it does.
func Listen(address string) (*Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness never fails
	template := &x509.Certificate{NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	l := &Listener{fingerprint: sha256.Sum256(certificate), config: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:   tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}}
	l.tcp, err = net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	return l, err
}

// Address returns where others reach the listener. If that listens on every interface, it
// is at own, the address from which this process reaches its broker.
func (l *Listener) Address(own string) string {
	at := l.tcp.Addr().(*net.TCPAddr)
	if !at.IP.IsUnspecified() {
		return at.String()
	}
	host, _, _ := net.SplitHostPort(own) // an embedded broker has none
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), fmt.Sprint(at.Port))
}

// Invite returns the invitation for the peer that is given token.
func (l *Listener) Invite(own string, token Token) Invitation {
	return Invitation{l.Address(own), l.fingerprint[:], token[:]}
}

// Serve runs until the listener is closed. admit reports whether it knows the token and has
// taken the socket, which it must then run.
func (l *Listener) Serve(admit func(Token, *Socket) bool) {
	defer l.routines.Wait()
	for {
		raw, err := l.tcp.Accept()
		if errors.Is(err, net.ErrClosed) {
			l.dropUnproven(0)
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // the process may be out of descriptors
			continue
		}
		l.dropUnproven(handshakes - 1)
		l.mu.Lock()
		l.unproven = append(l.unproven, raw)
		l.mu.Unlock()
		l.routines.Go(func() {
			if socket, token, err := l.greet(raw); err != nil || !admit(token, socket) {
				_ = raw.Close()
			}
		})
	}
}

// dropUnproven keeps idle strangers from shutting out a peer, which proves itself in a moment.
func (l *Listener) dropUnproven(keep int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unproven) > keep {
		_ = l.unproven[0].Close()
		l.unproven = l.unproven[1:]
	}
}

func (l *Listener) greet(raw net.Conn) (_ *Socket, token Token, err error) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unproven = slices.DeleteFunc(l.unproven, func(other net.Conn) bool { return other == raw })
	}()
	wire := newWire(raw)
	conn := tls.Server(wire, l.config)
	_ = raw.SetDeadline(time.Now().Add(handshakeTime)) // fails only on a closed connection
	if _, err := io.ReadFull(conn, token[:]); err != nil {
		return nil, token, err
	}
	socket := newSocket(conn, wire)
	socket.greeting = []byte{welcome}
	return socket, token, raw.SetDeadline(time.Time{})
}

// Close stops taking sockets. Those that have been admitted stay open.
func (l *Listener) Close() { _ = l.tcp.Close() }

// Dial returns a socket that the listener has admitted. It sends the token only to the
// holder of the pinned certificate.
func Dial(ctx context.Context, to Invitation) (*Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	wire := newWire(raw)
	conn := tls.Client(wire, &tls.Config{
		MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // the pin stands in for an authority
		VerifyConnection: func(state tls.ConnectionState) error {
			if sum := sha256.Sum256(state.PeerCertificates[0].Raw); !bytes.Equal(sum[:], to.Fingerprint) {
				return errors.New("its certificate is not the peer's")
			}
			return nil
		},
	})
	if _, err = conn.Write(to.Token); err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	if !stop() || err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("no handshake with %s: %w", to.Address, cmp.Or(ctx.Err(), err))
	}
	return newSocket(conn, wire), nil
}
