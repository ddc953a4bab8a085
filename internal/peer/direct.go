package peer

import (
	"context"
	"crypto/subtle"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/direct"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// A link that carries invitingBytes within invitingTime is worth a socket.
	invitingBytes, invitingTime = 1 << 20, time.Second
	// A socket that has failed is not dialled for a pause, which doubles from the first to the longest.
	firstDialPause, longestDialPause = time.Second, time.Minute
)

// The ways that a batch goes, as the metrics name them.
const (
	byBroker = "broker"
	bySocket = "direct"
)

var errSocketStalled = errors.New("it has stopped delivering")

// shortcut is a remote's direct path. Only batches and their acknowledgements take it, so
// what is lost there is resent through the mailbox, and the lease still goes by the broker.
type shortcut struct {
	// There are two sockets if each peer listens, and has invited the other.
	dialled, accepted *direct.Socket
	// heardOn is the socket by which the remote's last message came, or nil.
	heardOn *direct.Socket
	// failure is why the last socket has ended, or could not be had.
	failure error

	// token admits the remote, once it has been invited. carried counts the link's bytes since countedAt.
	token                *direct.Token
	carried              int
	countedAt, invitedAt time.Duration

	dialling          bool
	dialAt, dialPause time.Duration
}

// socket returns the one to send on, or nil.
func (s *shortcut) socket() *direct.Socket {
	for _, socket := range [...]*direct.Socket{s.dialled, s.accepted} {
		if socket.IsOpen() {
			return socket
		}
	}
	return nil
}

func (s *shortcut) closeSockets() {
	s.dialled.Close()
	s.accepted.Close()
}

func (p *Peer) listenDirectly() error {
	if p.bus.Direct == "" {
		return nil
	}
	listener, err := direct.Listen(p.bus.Direct)
	if err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "cannot listen for direct links at %q: %w", p.bus.Direct, err)
	}
	own := p.bus.NATS.LocalAddr()
	p.Do(func(time.Duration) { p.listener, p.localAddress = listener, own })
	p.routines.Go(func() { listener.Serve(p.admit) })
	return nil
}

func (p *Peer) closeDirect() {
	p.Do(func(time.Duration) {
		if p.listener != nil {
			p.listener.Close()
		}
		for _, r := range p.remotes {
			r.closeSockets()
		}
	})
}

// DirectAddress returns where the peer takes direct links, or "". Call it under the lock.
func (p *Peer) DirectAddress() string {
	if p.listener == nil {
		return ""
	}
	return p.listener.Address(p.localAddress)
}

// PathTo reports whether the link to the peer with that id is direct, and otherwise why its
// last socket has failed, if it has tried one.
func (p *Peer) PathTo(id string) (isDirect bool, failure error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.remotes {
		if r.id == id && r.socket() != nil {
			return true, nil
		} else if r.id == id {
			failure = r.failure
		}
	}
	return false, failure
}

// noteCarried invites a remote whose link carries much through the broker.
func (r *Remote) noteCarried(now time.Duration, size int) {
	p := r.peer
	if p.listener == nil || r.revision == 0 {
		return
	}
	if now-r.countedAt > invitingTime {
		r.carried, r.countedAt = 0, now
	}
	r.carried += size
	if r.carried < invitingBytes || r.token != nil && now-r.invitedAt < invitingTime {
		return
	}
	r.token, r.invitedAt = new(direct.NewToken()), now
	invitation := p.listener.Invite(p.localAddress, *r.token)
	r.Tell(&wire.Frame{Kind: wire.Invite, Name: invitation.Address, Type: invitation.Fingerprint, Data: invitation.Token})
}

// admit gives a socket to the remote that has been invited with token.
func (p *Peer) admit(token direct.Token, socket *direct.Socket) (known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.remotes {
		if r.token != nil && subtle.ConstantTimeCompare(r.token[:], token[:]) == 1 && p.closed == nil {
			r.accepted.Close()
			r.accepted = socket
			p.routines.Go(func() { r.runSocket(socket) })
			return true
		}
	}
	return false
}

// invited takes an Invite frame.
func (r *Remote) invited(now time.Duration, f *wire.Frame) {
	p := r.peer
	if r.dialling || now < r.dialAt || r.socket() != nil || p.closed != nil {
		return
	}
	r.dialling = true
	invitation := direct.Invitation{Address: f.Name, Fingerprint: slices.Clone(f.Type), Token: slices.Clone(f.Data)}
	p.routines.Go(func() { r.dial(p.mailbox.ctx, invitation) })
}

func (r *Remote) dial(ctx context.Context, invitation direct.Invitation) {
	p := r.peer
	socket, err := direct.Dial(ctx, invitation)
	p.Do(func(now time.Duration) {
		r.dialling, r.dialled, r.failure = false, socket, err
		if err != nil {
			r.pauseDialling(now)
		} else if p.closed != nil || p.remotes[r.instance] != r {
			socket.Close()
		}
	})
	if err != nil {
		slog.Debug("actionmesh: a link stays with the broker", "peer", r.id, "error", err)
		return
	}
	r.runSocket(socket)
}

func (r *Remote) pauseDialling(now time.Duration) {
	if now-r.dialAt > 2*longestDialPause {
		r.dialPause = 0
	}
	r.dialPause = min(max(2*r.dialPause, firstDialPause), longestDialPause)
	r.dialAt = now + r.dialPause
}

func (r *Remote) runSocket(socket *direct.Socket) {
	p := r.peer
	receive := func(message []byte) { p.Do(func(now time.Duration) { r.receiveDirect(now, socket, message) }) }
	err := socket.Run(receive, func() { p.Do(func(time.Duration) { r.sent() }) })
	p.Do(func(now time.Duration) {
		if r.failure != errSocketStalled {
			r.failure = err
		}
		r.pauseDialling(now)
		r.resend(r.link.Unacknowledged())
		r.sent()
	})
}

// receiveDirect takes only what the socket's own remote sends to this peer.
func (r *Remote) receiveDirect(now time.Duration, socket *direct.Socket, message []byte) {
	p := r.peer
	h := &p.header
	body, err := h.Read(message)
	if err != nil || h.To != p.instance || h.Instance != r.instance || p.remotes[r.instance] != r {
		socket.Close()
		return
	}
	r.hear(now, h)
	r.heardOn = socket
	if r.follow(now, h, body) && h.Seq != 0 {
		r.receiveBatch(now, h, body, bySocket)
	}
}

// leaveSocket is for a link whose batches are overdue. It reports whether they were on a
// socket, whose end has them all resent.
func (r *Remote) leaveSocket() bool {
	if r.socket() == nil {
		return false
	}
	r.failure = errSocketStalled
	r.closeSockets()
	return true
}
