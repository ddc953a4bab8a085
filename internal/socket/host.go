package socket

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// A Host is the mesh as one SDK may use it.
type Host interface {
	mesh.Executor
	// Admit counts a call, or refuses it. It must not block. release runs once the
	// call's last frame has left.
	Admit() (release func(), _ error)
	// Vouch does what Execute does before it makes a call, for a nested one that is
	// made another way: it refuses it, or gives it the SDK's identity.
	Vouch(context.Context, *mesh.Action) error
	Document(context.Context) (*mesh.Document, error)
	// Variants returns every schema that an action has. It may be slower than Schema.
	Variants(ctx context.Context, action string) ([]*mesh.Schema, error)

	Submit(context.Context, *mesh.Action, dispatcher.SubmitOptions) (string, error)
	Resubmit(ctx context.Context, id string) (string, error)
	Find(ctx context.Context, id string) (dispatcher.Status, error)
	Cancel(ctx context.Context, id string) (dispatcher.Status, error)
	Signal(ctx context.Context, id, name string, value json.RawMessage) error
	Steps(ctx context.Context, id string) ([]dispatcher.Step, error)
	List(context.Context, dispatcher.ListFilter) ([]dispatcher.Status, error)
	Attach(ctx context.Context, id string, from dispatcher.Cursor) iter.Seq2[dispatcher.Event, error]

	Serve(context.Context, []mesh.Binding, worker.Config) (Worker, error)
	// Files returns where agents keep their workspaces.
	Files() (agent.Store, error)
}

// A Worker serves an SDK's actions. Its methods are those of [worker.Worker].
type Worker interface {
	ID() string
	Ready(context.Context) error
	Drain(context.Context) error
	Close() error
}

// A Member is the host of an SDK that has the broker's credentials, and so all
// the rights of a peer.
type Member struct {
	*dispatcher.Dispatcher
	Conn *transport.Conn
	// Verifier, if not nil, checks the calls that the SDK serves.
	Verifier *auth.Verifier
	// Token, if not empty, goes with each call that has no identity of its own.
	Token string
}

func (m *Member) identify(a *mesh.Action) {
	if m.Token == "" || len(backstage.Ancestors(a)) > 0 {
		return
	}
	if _, own := a.Header(auth.Header); !own {
		a.SetHeader(auth.Header, m.Token)
	}
}

func (m *Member) Execute(ctx context.Context, a *mesh.Action) error {
	m.identify(a)
	return m.Dispatcher.Execute(ctx, a)
}

func (m *Member) Submit(ctx context.Context, a *mesh.Action, opts dispatcher.SubmitOptions) (string, error) {
	if mesh.FromContext(ctx) == nil {
		m.identify(a)
	}
	return m.Dispatcher.Submit(ctx, a, opts)
}

// Vouch has nothing to do: a nested call has the identity of its parent.
func (m *Member) Vouch(context.Context, *mesh.Action) error { return nil }

func (m *Member) Signal(ctx context.Context, id, name string, value json.RawMessage) error {
	return m.Dispatcher.Signal(ctx, id, name, value)
}

// Admit refuses nothing: the dispatcher bounds the calls that wait.
func (m *Member) Admit() (func(), error) { return func() {}, nil }

func (m *Member) Document(ctx context.Context) (*mesh.Document, error) {
	catalog, err := discovery.Get(ctx, m.Conn)
	if err != nil {
		return nil, err
	}
	return catalog.Document(), nil
}

func (m *Member) Variants(ctx context.Context, action string) ([]*mesh.Schema, error) {
	return discovery.Schemas(ctx, m.Conn, action)
}

func (m *Member) Serve(ctx context.Context, bindings []mesh.Binding, cfg worker.Config) (Worker, error) {
	registry := mesh.NewRegistry()
	if m.Verifier != nil {
		registry.Use(m.Verifier.Intercept)
	}
	if err := registry.Register(bindings...); err != nil {
		return nil, err
	}
	cfg.Executor = m.Dispatcher // for the children that are steps of a live call
	return worker.Start(ctx, m.Conn, registry, cfg)
}

func (m *Member) Files() (agent.Store, error) { return m.Conn.Objects(), nil }
