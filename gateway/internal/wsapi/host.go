package wsapi

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/preflight"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

// A host is the mesh as one caller may use it. It implements socket.Host.
type host struct {
	*session
	caller *door.Caller
}

func (h *host) Admit() (func(), error) {
	if err := h.caller.Current(); err != nil {
		return nil, err
	}
	_, release, err := h.caller.AdmitCall(context.Background())
	return release, err
}

func (h *host) Execute(ctx context.Context, a *mesh.Action) error {
	if err := h.Vouch(ctx, a); err != nil {
		return err
	}
	return h.core.Dispatcher.Execute(ctx, a)
}

// Vouch lets a nested call keep what it has inherited of its parent's standing, which
// the client's own credential might not allow.
func (h *host) Vouch(ctx context.Context, a *mesh.Action) error {
	if err := h.caller.AllowsName(a.Name()); err != nil {
		return err
	}
	steering, parent := backstage.Steering(a), mesh.FromContext(ctx)
	inherited := steering.Share
	if parent == nil || inherited == (steer.Share{}) || inherited != backstage.Steering(parent).Share {
		return h.caller.Vouch(a)
	}
	steering.Share = steer.Share{}
	backstage.SetSteering(a, steering)
	err := h.caller.Vouch(a)
	steering = backstage.Steering(a)
	steering.Share = inherited
	backstage.SetSteering(a, steering)
	return err
}

// Variants also finds the schema of a pool that is at zero.
func (h *host) Variants(ctx context.Context, name string) ([]*mesh.Schema, error) {
	entry, err := h.caller.Callable(ctx, name)
	if err != nil {
		return nil, err
	}
	return h.caller.Schemas(entry), nil
}

// Schema asks a worker, since the catalogue may not yet have one that has just started.
func (h *host) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	if err := h.caller.AllowsName(name); err != nil {
		return nil, err
	}
	if call, first := preflight.Of(ctx); first {
		call.Owner = h.caller.Owner
		ctx = preflight.For(ctx, call)
	}
	schema, err := h.core.Dispatcher.Schema(ctx, name)
	if err != nil {
		return nil, err
	}
	return schema, h.caller.Allows(schema)
}

func (h *host) Document(ctx context.Context) (*mesh.Document, error) { return h.caller.Document(ctx) }

func (h *host) Submit(ctx context.Context, a *mesh.Action, opts dispatcher.SubmitOptions) (string, error) {
	if err := h.caller.AllowsName(a.Name()); err != nil {
		return "", err
	}
	return h.caller.SubmitWith(ctx, a, opts)
}

// Resubmit is refused: the stored headers hold a token that this caller may no longer have.
func (h *host) Resubmit(context.Context, string) (string, error) {
	return "", door.Refuse(mesh.Unimplemented, "a gateway does not resubmit; submit the call again, or connect to the broker")
}

func (h *host) Find(ctx context.Context, id string) (dispatcher.Status, error) {
	return h.caller.Find(ctx, id)
}

func (h *host) Cancel(ctx context.Context, id string) (dispatcher.Status, error) {
	return h.caller.CancelAny(ctx, id)
}

func (h *host) Signal(ctx context.Context, id, name string, value json.RawMessage) error {
	return h.caller.Signal(ctx, id, name, value)
}

func (h *host) Steps(ctx context.Context, id string) ([]dispatcher.Step, error) {
	return h.caller.Steps(ctx, id)
}

func (h *host) List(ctx context.Context, filter dispatcher.ListFilter) ([]dispatcher.Status, error) {
	if filter.Limit > limit.ListedCalls {
		return nil, door.Refuse(mesh.InvalidArgument, "a gateway lists at most %d calls", limit.ListedCalls)
	}
	return h.caller.List(ctx, filter)
}

// Attach lets an operator read the calls of others, as the console does.
func (h *host) Attach(ctx context.Context, id string, from dispatcher.Cursor) iter.Seq2[dispatcher.Event, error] {
	if _, err := h.caller.AsOwnerOf(ctx, id).Status(ctx, id); err != nil {
		return func(yield func(dispatcher.Event, error) bool) { yield(dispatcher.Event{}, err) }
	}
	return h.core.Dispatcher.Attach(ctx, id, from)
}

// Files is refused, because the SDK would name the keys that open any bucket.
func (h *host) Files() (agent.Store, error) {
	return nil, door.Refuse(mesh.PermissionDenied, "an agent with a workspace must connect to the broker, and not to a gateway")
}
