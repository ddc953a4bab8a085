// Package proxy is a TCP proxy on loopback that injects faults and delay.
package proxy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"
)

// A Proxy forwards connections to one address. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	target   string
	delay    time.Duration
	routines sync.WaitGroup

	mu       sync.Mutex
	thawed   *sync.Cond
	conns    map[net.Conn]bool
	frozen   bool
	refusing bool
}

// Start forwards to target, and holds data for delay in each direction.
func Start(target string, delay time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, delay: delay, conns: map[net.Conn]bool{}}
	p.thawed = sync.NewCond(&p.mu)
	p.routines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.routines.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// handedOut holds the results of FreeAddress, which may not be in use yet.
var handedOut sync.Map

// FreeAddress returns a loopback address on which a server can listen, also after
// a restart: it lies below the ports that the system hands out.
func FreeAddress() (address string) {
	for range 1000 {
		address = fmt.Sprint("127.0.0.1:", 10000+rand.IntN(20000))
		if _, taken := handedOut.LoadOrStore(address, true); !taken && canListen(address) {
			break
		}
	}
	return address
}

func canListen(address string) bool {
	// A process that is forked just now would keep the socket open until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	refusing := p.refusing
	p.conns[client], p.conns[server] = true, true
	p.mu.Unlock()
	if !refusing {
		p.routines.Go(func() { p.forward(server, client) })
		p.forward(client, server)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, client)
	delete(p.conns, server)
}

type packet struct {
	due  time.Time
	data []byte
}

func (p *Proxy) forward(to, from net.Conn) {
	packets := make(chan packet, 1024)
	p.routines.Go(func() {
		defer close(packets)
		for buffer := make([]byte, 64<<10); ; {
			size, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{time.Now().Add(p.delay), bytes.Clone(buffer[:size])}
		}
	})
	defer to.Close()
	for next := range packets {
		time.Sleep(time.Until(next.due))
		p.mu.Lock()
		for p.frozen {
			p.thawed.Wait()
		}
		p.mu.Unlock()
		if _, err := to.Write(next.data); err != nil {
			_ = from.Close()
		}
	}
}

// Drop closes every connection, and loses what is on its way.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
}

// Cut is Drop, and refuses new connections until Mend.
func (p *Proxy) Cut() {
	p.mu.Lock()
	p.refusing = true
	p.mu.Unlock()
	p.Drop()
}

// Freeze keeps connections open and forwards nothing, until Mend.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = true
}

// Mend undoes Cut and Freeze.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen, p.refusing = false, false
	p.thawed.Broadcast()
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
	p.mu.Lock()
	p.frozen = false
	p.thawed.Broadcast()
	p.mu.Unlock()
	p.routines.Wait()
}
