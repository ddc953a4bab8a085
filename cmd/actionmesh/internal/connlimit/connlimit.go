// Package connlimit bounds the connections of an HTTP server by closing idle ones,
// so that clients that send nothing cannot keep others from connecting.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// A Listener makes room for each new connection by closing the one that has been
// idle longest. A connection is idle unless it is in a handler of [Busy], so also
// while it sends its headers.
type Listener struct {
	net.Listener
	most int

	mu   sync.Mutex
	open int
	idle list.List // of *conn, the longest idle first
	// headerBytes is what the idle connections have sent, which the server holds.
	headerBytes int
}

// New returns a listener with at most that many connections.
func New(listener net.Listener, most int) *Listener { return &Listener{Listener: listener, most: most} }

type conn struct {
	net.Conn
	listener *Listener
	// The listener's lock guards these. place is nil unless the connection is idle.
	place       *list.Element
	headerBytes int
	closed      bool
}

// Accept returns the next connection. If all others are busy, that is the one to be closed.
func (l *Listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open++
	c.place = l.idle.PushBack(c)
	if l.open > l.most {
		l.idle.Front().Value.(*conn).shed()
	}
	return c, nil
}

// shed, forget and leaveIdle need the lock.
func (c *conn) shed() {
	c.forget()
	_ = c.Conn.Close() // the server sees its read fail
}

func (c *conn) forget() {
	if !c.closed {
		c.closed = true
		c.listener.open--
		c.leaveIdle()
	}
}

func (c *conn) leaveIdle() {
	if c.place != nil {
		c.listener.idle.Remove(c.place)
		c.listener.headerBytes -= c.headerBytes
		c.place, c.headerBytes = nil, 0
	}
}

func (c *conn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.place != nil {
		c.headerBytes += count
		l.headerBytes += count
	}
	for place := l.idle.Front(); place != nil && l.headerBytes > limit.GatewayHeaders; {
		oldest := place.Value.(*conn)
		place = place.Next()
		if oldest.headerBytes > limit.GatewayHeaders/l.idle.Len() { // one within its even share is no cause
			oldest.shed()
		}
	}
	return count, err
}

func (c *conn) Close() error {
	c.listener.mu.Lock()
	c.forget()
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets the server deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) setBusy(busy bool) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.leaveIdle()
	if !busy && !c.closed {
		c.place = c.listener.idle.PushBack(c)
	}
}

type connKey struct{}

// Configure prepares a server for a [Listener] and [Busy].
func Configure(server *http.Server) {
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	server.ConnState = func(accepted net.Conn, state http.ConnState) {
		if c, limited := accepted.(*conn); limited && state == http.StateIdle {
			c.setBusy(false) // also after a request outside Busy, it is idle anew
		}
	}
}

// Busy keeps a connection from being closed while it is in handler, which must
// bound its own requests.
func Busy(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, limited := r.Context().Value(connKey{}).(*conn); limited {
			c.setBusy(true)
			defer c.setBusy(false)
		}
		handler.ServeHTTP(w, r)
	})
}
