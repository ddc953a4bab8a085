// Package socket is the engine's end of the protocol that the SDKs speak, which
// docs/reference/socket-protocol.md describes. It makes an SDK's calls on a [Host], and
// runs the SDK's actions as handlers.
//
// One mutex guards a connection's mux and calls. Two goroutines do the work: one
// reads batches, and one writes them. Neither the carrier nor the host's blocking
// methods are called under the mutex.
package socket

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// Version is that of the socket protocol.
const Version = 1

const (
	// A batch stays in memory while its SDK does not read.
	batchBytes, untrustedBatchBytes = 512 << 10, 64 << 10
	// lingerTime is the longest that a frame waits for company.
	lingerTime = time.Millisecond
	// maxQueued is how many bytes of answers may wait for an SDK that does not read
	// them, before the engine stops reading its requests.
	maxQueued = 4 << 20
	// lastWord is how long the Reset frame may take to leave.
	lastWord = time.Second
)

// A Carrier moves batches of frames, in order and once.
type Carrier interface {
	// Read returns the next batch, which the caller then owns, or io.EOF.
	Read() ([]byte, error)
	// Write sends a batch, and does not keep it. One call runs at a time.
	Write(batch []byte) error
	// Close ends a Read and a Write that wait.
	Close() error
}

// A Config is how the engine serves one SDK.
type Config struct {
	Host Host
	// Info is the answer to Hello.
	Info   Info
	Budget *exchange.Budget
	// MaxValue is the largest value that the SDK may send, if it is one of many that
	// are not trusted. Those also get smaller batches.
	MaxValue int
	// Probes is how often the SDK is sent a sign of life, or 0 for never.
	Probes time.Duration
	// Relay, if not nil, is given the handler of each action that the SDK serves, and
	// returns the one to bind in its place. file is where the SDK says it is defined.
	Relay func(action, file string, handler mesh.Handler) mesh.Handler
	// Draining, if not nil, ends when the host begins to drain the SDK's workers.
	Draining context.Context
	// Hold, if not nil, keeps the host from closing until release is called. A call of
	// an action holds until its last frame has been written.
	Hold func() (release func())
}

// Info tells an SDK what it is connected to.
type Info struct {
	Peer       string `json:"peer"`
	Version    string `json:"version"`
	NATSURL    string `json:"nats_url,omitempty"`
	GatewayURL string `json:"gateway_url,omitempty"`
	// ExpiresIn is the seconds that the credential has left, since a page's clock may be wrong.
	ExpiresIn float64 `json:"expires_in,omitempty"`
}

// An Opener takes the credential of an SDK's Hello, which may be empty.
type Opener func(credential string) (Config, error)

// A conn is one SDK's socket. It implements exchange.Carrier.
type conn struct {
	Config
	carrier Carrier
	// base has the values of the context given to Serve, and never ends. Each call
	// is cancelled through its session.
	base context.Context
	// unfinished counts the SDK's calls, services too.
	unfinished sync.WaitGroup

	wake, written wait.Signal
	linger        *time.Timer
	// wokenMu is a leaf lock: queues take it while they hold their own.
	wokenMu   sync.Mutex
	woken     []exchange.Poller
	lingering bool

	mu  sync.Mutex
	mux *exchange.Mux
	// lost is why the socket has ended, or nil.
	lost    error
	schemas schemaCache
	// starting holds the calls of the batch that is being read.
	starting []*call
	lastRef  int64
	handlers map[int64]*handler // by ref
	// releaseTail, if not nil, ends the hold of calls whose last frames are still queued.
	releaseTail func()
}

// Serve serves one SDK until it leaves, breaks the protocol, or ctx ends. It closes
// carrier, and returns once the SDK's calls and workers have ended. The error is
// nil if the SDK has left.
func Serve(ctx context.Context, carrier Carrier, open Opener) error {
	defer carrier.Close()
	stop := context.AfterFunc(ctx, func() { _ = carrier.Close() })
	cfg, early, err := greet(carrier, open)
	stop()
	if err != nil {
		return refuse(carrier, err)
	}
	c := newConn(ctx, carrier, cfg)
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var loops sync.WaitGroup
	loops.Go(func() { end(c.readLoop(ctx, early)) })
	loops.Go(func() { end(c.writeLoop(ctx)) })

	<-ctx.Done()
	cause := context.Cause(ctx)
	c.reset(cause)
	hangUp := time.AfterFunc(lastWord, func() { _ = carrier.Close() })
	defer hangUp.Stop()
	loops.Wait()
	c.unfinished.Wait()
	return unlessLeft(cause)
}

func unlessLeft(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// greet reads Hello and answers it. It returns the frames that followed Hello.
func greet(carrier Carrier, open Opener) (cfg Config, rest []byte, _ error) {
	batch, err := carrier.Read()
	if err != nil {
		return cfg, nil, err
	}
	var hello wire.Frame
	var options struct{ Credential string }
	rest, err = hello.Read(batch)
	if err == nil {
		err = readOptions(hello.Options, &options)
	}
	if err != nil || hello.Kind != wire.Hello {
		return cfg, nil, mesh.Errorf(mesh.InvalidArgument, "the first frame on a socket must be Hello")
	}
	if hello.Version != Version {
		return cfg, nil, mesh.Errorf(mesh.FailedPrecondition,
			"the SDK speaks version %d of the socket protocol, and this actionmesh speaks %d", hello.Version, Version)
	}
	cfg, err = open(options.Credential)
	if err != nil {
		return cfg, nil, err
	}
	info, _ := json.Marshal(cfg.Info) // strings always encode
	answer := wire.Frame{Kind: wire.Hello, Version: Version, Options: info}
	return cfg, rest, carrier.Write(answer.Append(nil))
}

func readOptions[T any](text []byte, into *T) error {
	if len(text) == 0 {
		return nil
	}
	return json.Unmarshal(text, into)
}

// refuse tells the SDK why its socket ends, unless it has left.
func refuse(carrier Carrier, cause error) error {
	cause = unlessLeft(cause)
	if cause != nil {
		reset := wire.Frame{Kind: wire.Reset, Status: exchange.StatusOf(cause)}
		_ = carrier.Write(reset.Append(nil)) // the socket may be what has failed
	}
	return cause
}

func newConn(ctx context.Context, carrier Carrier, cfg Config) *conn {
	c := &conn{
		Config: cfg, carrier: carrier, base: context.WithoutCancel(ctx),
		wake: wait.NewSignal(), written: wait.NewSignal(), handlers: map[int64]*handler{},
	}
	c.linger = time.AfterFunc(time.Hour, c.wake.Wake)
	c.mux = exchange.NewMux(c, cfg.Budget)
	if cfg.MaxValue > 0 {
		c.mux.MaxValue, c.mux.Untrusted = cfg.MaxValue, true
	}
	return c
}

// reset ends every call of the socket, in both directions.
func (c *conn) reset(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = mesh.Errorf(mesh.Unavailable, "the SDK's process has ended, or closed its connection")
	if unlessLeft(cause) != nil {
		c.lost = mesh.Errorf(mesh.Unavailable, "the connection to the SDK has ended: %s", mesh.ErrorOf(cause).Message)
	}
	c.mux.Reset(0, c.lost)
	c.endTail()
}

// holdTail takes over the hold of a call that has queued its last frame. Hold mu.
func (c *conn) holdTail(release func()) {
	if c.releaseTail == nil && c.lost == nil {
		c.releaseTail = release
	} else {
		release()
	}
}

// endTail ends that hold. Hold mu.
func (c *conn) endTail() {
	if c.releaseTail != nil {
		c.releaseTail()
		c.releaseTail = nil
	}
}

// wrote is called when a batch has left.
func (c *conn) wrote() {
	c.written.Wake()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.mux.FinishQueued() {
		c.endTail()
	}
}

func (c *conn) readLoop(ctx context.Context, batch []byte) (err error) {
	for err == nil {
		if err := c.receive(batch); err != nil {
			return mesh.Errorf(mesh.InvalidArgument, "the SDK sent a bad frame: %w", err)
		}
		for c.congested() {
			select {
			case <-c.written:
			case <-ctx.Done():
				return nil
			}
		}
		batch, err = c.carrier.Read()
	}
	return err
}

func (c *conn) congested() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mux.Queued() > maxQueued
}

// receive takes a batch. Its calls start only at its end, so that the inputs
// which came with them can ride to the worker.
func (c *conn) receive(batch []byte) error {
	c.mu.Lock()
	err := c.deliver(batch)
	starting := c.starting
	c.starting = c.starting[:0] // only this goroutine appends
	c.mu.Unlock()
	for _, call := range starting {
		call.start()
	}
	clear(starting)
	return err
}

func (c *conn) deliver(batch []byte) (err error) {
	var f wire.Frame
	for size := len(batch); len(batch) > 0 && c.lost == nil; {
		if batch, err = f.Read(batch); err != nil {
			return err
		}
		c.Budget.Detach(&f, size)
		if f.Kind == wire.Start {
			err = c.accept(&f)
		} else {
			_, err = c.mux.Receive(0, &f) // frames for a call that has ended are skipped
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Wake implements exchange.Carrier.
func (c *conn) Wake(port exchange.Poller, urgent bool) {
	c.wokenMu.Lock()
	if port != nil {
		c.woken = append(c.woken, port)
	}
	if !urgent && !c.lingering {
		c.lingering = true
		c.linger.Reset(lingerTime)
	}
	c.wokenMu.Unlock()
	if urgent {
		c.wake.Wake()
	}
}

// Schedule implements exchange.Carrier.
func (c *conn) Schedule(urgent bool) { c.Wake(nil, urgent) }

func (c *conn) writeLoop(ctx context.Context) error {
	defer c.carrier.Close()
	defer c.linger.Stop()
	probes := time.Tick(c.Probes)
	var buffer []byte
	for {
		select {
		case <-c.wake:
			runtime.Gosched() // what is about to be sent joins this batch
			buffer = c.gather(buffer[:0])
		case <-probes:
			buffer = (&wire.Frame{Kind: wire.Probe}).Append(nil)
		case <-ctx.Done():
			return refuse(c.carrier, context.Cause(ctx))
		}
		if len(buffer) == 0 {
			continue
		}
		if err := c.carrier.Write(buffer); err != nil {
			return err
		}
		c.wrote()
	}
}

// gather appends the next batch to buffer.
func (c *conn) gather(buffer []byte) []byte {
	c.wokenMu.Lock()
	woken := c.woken
	c.woken, c.lingering = nil, false
	c.wokenMu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, port := range woken {
		port.Poll()
	}
	batch := exchange.Batch{Buffer: buffer, Limit: batchBytes}
	if c.mux.Untrusted {
		batch.Limit = untrustedBatchBytes
	}
	c.mux.Fill(0, &batch, true)
	if small, bulk := c.mux.Pending(); small || bulk {
		c.wake.Wake()
	}
	return batch.Buffer
}
