package python

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/transport"
)

var (
	errNoConn = mesh.Errorf(mesh.FailedPrecondition, "durable calls and workspaces need a mesh; load the tools with Config.Conn")
	// An action has only its context, which offers nothing else.
	errNotOffered = mesh.Errorf(mesh.Unimplemented, "a tool can only call, submit and attach; for the rest, use actionmesh.connect")
)

// A host is the mesh as the actions of a [Server] see it.
type host struct {
	// conn may be nil, and then so is durable.
	conn    *transport.Conn
	durable *dispatcher.Dispatcher
	// latest is the executor of the latest call. It answers for schemas, which the
	// SDK asks for on behalf of all its calls.
	latest atomic.Pointer[mesh.Executor]
}

func (h *host) open() (err error) {
	if h.conn != nil {
		h.durable, err = dispatcher.New(h.conn, dispatcher.Config{})
	}
	return err
}

func (h *host) remember(executor mesh.Executor) { h.latest.Store(&executor) }

func (h *host) Execute(ctx context.Context, a *mesh.Action) error {
	if parent := mesh.FromContext(ctx); parent != nil {
		return parent.Executor().Execute(ctx, a)
	}
	return errNotOffered
}

func (h *host) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	if executor := h.latest.Load(); executor != nil {
		return (*executor).Schema(ctx, name)
	}
	return nil, errNotOffered
}

func (h *host) Variants(ctx context.Context, action string) ([]*mesh.Schema, error) {
	if h.conn == nil {
		return nil, nil
	}
	return discovery.Schemas(ctx, h.conn, action)
}

// Vouch has nothing to do: a nested call has the identity of its parent.
func (h *host) Vouch(context.Context, *mesh.Action) error { return nil }

// Admit refuses nothing: each call bounds its own children.
func (h *host) Admit() (func(), error) { return func() {}, nil }

func (h *host) Submit(ctx context.Context, a *mesh.Action, opts dispatcher.SubmitOptions) (string, error) {
	if h.durable == nil {
		return "", errNoConn
	}
	return h.durable.Submit(ctx, a, opts)
}

func (h *host) Attach(ctx context.Context, id string, from dispatcher.Cursor) iter.Seq2[dispatcher.Event, error] {
	if h.durable == nil {
		return func(yield func(dispatcher.Event, error) bool) { yield(dispatcher.Event{}, errNoConn) }
	}
	return h.durable.Attach(ctx, id, from)
}

// Files never fails, so that an agent's tools can be listed with no mesh.
func (h *host) Files() (agent.Store, error) {
	if h.conn == nil {
		return noFiles{}, nil
	}
	return h.conn.Objects(), nil
}

func (h *host) Document(context.Context) (*mesh.Document, error) { return nil, errNotOffered }
func (h *host) Resubmit(context.Context, string) (string, error) { return "", errNotOffered }

func (h *host) Find(context.Context, string) (dispatcher.Status, error) {
	return dispatcher.Status{}, errNotOffered
}

func (h *host) Cancel(context.Context, string) (dispatcher.Status, error) {
	return dispatcher.Status{}, errNotOffered
}

func (h *host) Signal(context.Context, string, string, json.RawMessage) error { return errNotOffered }

func (h *host) Steps(context.Context, string) ([]dispatcher.Step, error) { return nil, errNotOffered }

func (h *host) List(context.Context, dispatcher.ListFilter) ([]dispatcher.Status, error) {
	return nil, errNotOffered
}

type noFiles struct{}

func (noFiles) Get(context.Context, string, string, io.Writer) error { return errNoConn }
func (noFiles) Put(context.Context, string, string, io.Reader) error { return errNoConn }
func (noFiles) Delete(context.Context, string, string) error         { return errNoConn }
func (noFiles) List(context.Context, string) ([]string, error)       { return nil, errNoConn }
