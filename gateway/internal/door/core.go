// Package door is what the doors of a gateway share.
//
// A door is a [Mount] function. It declares its routes on the [Core], which has
// checked the origin, the limits and the credential before a handler runs. The
// handler gets a [Caller], the only way to the mesh:
//
//	entry, err := caller.Callable(ctx, name)        // the catalogue
//	entry, inputs, err := caller.Accept(entry, ...) // JSON to values, by any variant
//	a, err := caller.Prepare(ctx, entry, inputs, headers) // values to ports, validated
//	result := caller.NewResult(ctx, entry.Schema)   // ports to JSON, bounded
//	err = caller.Run(ctx, a, result.Add)            // or Submit, and Follow
//	WriteError(w, err)                              // the table of errors
//
// A [Handler] gets requests that have a place in their caller's share, and a
// [Memory]. A door that authenticates by itself calls [Caller.Admit] for each
// connection, and [Caller.AdmitCall] for each call on it.
package door

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/budget"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
)

// A Mount opens one door. ctx bounds only that.
type Mount func(ctx context.Context, core *Core) error

// A Config is gateway.Config, which documents it.
type Config struct {
	APIKeys              []APIKey
	JWT                  *JWT
	Tokens               *auth.Verifier
	SigningKey           ed25519.PrivateKey
	AllowUnauthenticated bool
	Origins              []string
	DisableNATSRequests  bool
	DisableRemembering   bool
	Limits               Limits
}

// Limits bound what one client can take.
type Limits struct {
	// Body bounds a request that is held in memory, and Result a gathered answer.
	Body, Result int64
	// Memory bounds those of all clients together.
	Memory int64
	// Requests bounds the open requests and streams of all doors together.
	Requests int
	// Idle bounds a session with no requests, and a read or write that stalls.
	Idle time.Duration
}

func (l Limits) withDefaults() (Limits, error) {
	if l.Body < 0 || l.Result < 0 || l.Memory < 0 || l.Requests < 0 || l.Idle < 0 {
		return l, Refuse(mesh.InvalidArgument, "a limit of the gateway is negative")
	}
	return Limits{
		Body: cmp.Or(l.Body, limit.GatewayBody), Result: cmp.Or(l.Result, limit.GatewayResult), Memory: cmp.Or(l.Memory, limit.GatewayMemory),
		Requests: cmp.Or(l.Requests, limit.GatewayRequests), Idle: cmp.Or(l.Idle, limit.GatewayIdle),
	}, nil
}

// A Core is one gateway without its doors. It is safe for concurrent use.
type Core struct {
	// Config has its defaults filled in.
	Config
	// Conn and Dispatcher check no rights. Work for a client goes through its [Caller].
	Conn       *transport.Conn
	Dispatcher *dispatcher.Dispatcher

	life            context.Context
	end             context.CancelCauseFunc
	mux             *http.ServeMux
	routes          []string
	resources       []string                     // the paths that have OAuth metadata
	wordings        map[string]func(Problem) any // by the prefix of their paths
	keys            *keyring
	catalogue       *catalogue
	load            *load
	shares          shares
	inputs, outputs *budget.Budget
	closers         []func()
	closing         sync.Once
}

// Open starts a core, and mounts doors on it.
func Open(ctx context.Context, conn *transport.Conn, cfg Config, doors ...Mount) (*Core, error) {
	c := newCore(conn, cfg)
	err := c.open(ctx)
	for i := 0; err == nil && i < len(doors); i++ {
		err = doors[i](ctx, c)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	go func() {
		select {
		case <-conn.Done():
			c.Close()
		case <-c.life.Done():
		}
	}()
	return c, nil
}

func newCore(conn *transport.Conn, cfg Config) *Core {
	c := &Core{Config: cfg, Conn: conn, mux: http.NewServeMux(), load: newLoad(), shares: shares{byOwner: map[string]int{}}}
	c.wordings = map[string]func(Problem) any{}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// configure checks the Config and sets up the guards, which need no mesh.
func (c *Core) configure() (err error) {
	if c.Limits, err = c.Limits.withDefaults(); err != nil {
		return err
	}
	if c.Origins, err = canonicalOrigins(c.Origins); err != nil {
		return err
	}
	c.openBudgets()
	c.keys, err = newKeyring(c)
	return err
}

func (c *Core) open(ctx context.Context) (err error) {
	defer context.AfterFunc(ctx, func() { c.end(errClosed) })() // a JWK Set may be slow to fetch
	if err := c.configure(); err != nil {
		return err
	}
	if c.Dispatcher, err = dispatcher.New(c.Conn, dispatcher.Config{}); err != nil {
		return err
	}
	c.OnClose(func() { _ = c.Dispatcher.Close() })
	c.catalogue = newCatalogue()
	c.Go(func(life context.Context) { c.catalogue.follow(life, c.Conn) })
	c.Go(connection.Jobs(c.Conn).Tend)
	if c.DisableRemembering {
		c.catalogue.markRecalled()
	} else {
		c.Go(c.rememberActions)
	}
	return nil
}

// OnClose has closer called when the core closes, after its requests have been
// cancelled. Only a [Mount] may call it.
func (c *Core) OnClose(closer func()) { c.closers = append(c.closers, closer) }

// Go runs work until the core closes, which waits for it. Only a [Mount] may call it.
func (c *Core) Go(work func(life context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { work(c.life) })
	c.OnClose(running.Wait)
}

// Context returns a context that ends when the core closes.
func (c *Core) Context() context.Context { return c.life }

// Draining returns a context that ends when the core stops taking requests.
func (c *Core) Draining() context.Context { return c.load.serving }

// Ready returns nil if the core can take calls, and otherwise why not.
func (c *Core) Ready(ctx context.Context) error {
	if c.Draining().Err() != nil {
		return errDraining
	}
	if _, err := c.catalogue.snapshot(ctx); err != nil {
		return err
	}
	return c.Conn.Err()
}

// Drain closes the core once its work is done, or ctx has ended.
func (c *Core) Drain(ctx context.Context) error {
	defer c.Close()
	c.load.refuse()
	return c.load.wait(ctx, &c.load.work)
}

// Close cancels every request, and gives each a moment to tell its client.
func (c *Core) Close() {
	c.closing.Do(func() {
		c.load.refuse()
		c.end(errClosed)
		ctx, cancel := context.WithTimeout(context.Background(), lastWord)
		defer cancel()
		_ = c.load.wait(ctx, &c.load.requests)
		for _, closer := range slices.Backward(c.closers) {
			closer()
		}
	})
}
