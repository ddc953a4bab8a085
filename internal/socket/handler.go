package socket

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// A served is an action that the SDK has registered.
type served struct {
	*serving
	shape []byte
	// inputs and outputs count the ports that the SDK knows of, which come first.
	inputs, outputs int
}

// A handler is one call that the SDK runs. It implements exchange.Owner.
type handler struct {
	conn    *conn
	ref     int64
	action  *mesh.Action
	ctx     context.Context // for its nested calls
	session *exchange.Session
	// steps are its open calls of "__step__". They are under the connection's mu.
	steps map[*call]struct{}
	// readings counts its open calls of "__delivered__", also under mu.
	readings int

	// These are set before done is closed.
	status error
	lost   bool
	done   chan struct{}
}

// handlerOptions are the options of the engine's Start frame.
type handlerOptions struct {
	Identity    *identity        `json:"identity,omitempty"`
	Priority    int              `json:"priority,omitempty"`
	Tenant      string           `json:"tenant,omitempty"`
	StoresSteps bool             `json:"stores_steps,omitempty"`
	Delivered   map[string]int64 `json:"delivered,omitempty"`
}

type identity struct {
	Subject string    `json:"subject"`
	Actors  []string  `json:"actors,omitempty"`
	Actions []string  `json:"actions,omitempty"`
	Scopes  []string  `json:"scopes,omitempty"`
	Expires time.Time `json:"expires"`
}

// handle is the mesh.Handler of the action. It returns only when the SDK's own
// handler has, so that a handler which ignores a cancel keeps its slot.
func (s *served) handle(ctx context.Context, a *mesh.Action) error {
	h := &handler{conn: s.conn, action: a, ctx: ctx, done: make(chan struct{})}
	h.begin(s, a)
	select {
	case <-h.done:
	case <-ctx.Done():
		h.cancel(backstage.ContextError(ctx))
		<-h.done
	}
	if h.lost {
		// The worker is about to close. A call that it interrupts may move to another,
		// and one that fails before that may not.
		select {
		case <-ctx.Done():
		case <-s.closed:
		}
	}
	return h.status
}

func (s *served) startFrame(ctx context.Context, a *mesh.Action) wire.Frame {
	f := wire.Frame{Kind: wire.Start, Worker: s.ref, Shape: s.shape, Ancestors: backstage.Ancestors(a)}
	f.Call = wire.Invocation{ID: a.ID(), Attempt: a.Attempt(), Headers: telemetry.Inject(ctx, backstage.Headers(a))}
	if deadline, ok := ctx.Deadline(); ok {
		f.Call.Timeout = max(time.Until(deadline), time.Microsecond)
	}
	if log := backstage.Ports(a).Log; log != nil {
		f.Call.Log, f.Call.LogLevel = true, int(log.Level)
	}
	steering := backstage.Steering(a)
	options := handlerOptions{Priority: steering.Priority, Tenant: steering.Tenant, StoresSteps: steps.Stored(ctx)}
	options.Delivered = backstage.Ports(a).Delivered()
	if id := auth.FromContext(ctx); id != nil {
		options.Identity = &identity{id.Subject, id.Actors, id.Actions, id.Scopes, id.Expires.UTC()}
	}
	if !reflect.ValueOf(options).IsZero() {
		f.Options, _ = json.Marshal(options) // a verified token has a time that encodes
	}
	return f
}

func (h *handler) begin(s *served, a *mesh.Action) {
	c, start, ports := h.conn, s.startFrame(h.ctx, a), backstage.Ports(a)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost != nil {
		h.Ended(0, c.lost)
		return
	}
	c.lastRef++
	h.ref, start.Ref = c.lastRef, c.lastRef
	c.handlers[h.ref] = h
	c.mux.Send(&start)
	h.session = c.mux.Open(h.ref, h, ports.Outputs[:s.outputs], ports.Log)
	h.session.Transmit(ports.Inputs[:s.inputs], nil)
}

func (h *handler) cancel(cause error) {
	h.conn.mu.Lock()
	defer h.conn.mu.Unlock()
	if h.conn.handlers[h.ref] == h {
		h.session.Cancel(cause)
	}
}

// Handle implements exchange.Owner.
func (h *handler) Handle(_ time.Duration, f *wire.Frame) {
	if f.Kind == wire.Finish {
		h.session.Close()
		h.end(exchange.ErrorOf(f.Status))
	}
}

// Ended implements exchange.Owner: the socket is lost.
func (h *handler) Ended(_ time.Duration, err error) {
	h.lost = true
	h.end(err)
}

func (h *handler) end(status error) {
	delete(h.conn.handlers, h.ref)
	for step := range h.steps {
		step.cancel(mesh.Errorf(mesh.Canceled, "the handler has ended before its step"))
	}
	h.status = status
	close(h.done)
}
