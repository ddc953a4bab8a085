// Package agent groups actions into an agent: a name and a version, with typed
// configuration and a typed identity for each call. A gateway gives each agent a
// card of its own, under /agents/NAME/.
//
// An agent can opt in to a [Workspace] of files that each caller limits with a
// [Grant], to asking for a wider grant in the middle of a call ([Asking]), and to
// an HTTP client that reaches only the hosts that it lists.
package agent

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Spec describes an agent with the configuration C, whose callers have the
// identity I. Use struct{} for one that it does without.
type Spec[C, I any] struct {
	// Name is 1 to 128 of A-Z a-z 0-9 _ -, and Version is semantic, such as 1.2.0.
	Name, Version string
	Description   string
	// Config is given to every call. If it has a method Validate() error, [New] calls it.
	Config C
	// Identify says who is calling, usually from auth.FromContext. It runs before
	// the inputs are read. Its error refuses the call, as UNAUTHENTICATED unless
	// it has a code. If Identify is nil, every caller has the zero identity.
	Identify func(context.Context) (I, error)
	// Workspace, if not nil, lets the tools use files.
	Workspace *WorkspaceConfig
	// Egress lists what [Call.HTTP] may reach: "example.com" on ports 80 and 443,
	// "example.com:8443", or "*.example.com" for every name below that one.
	Egress []string
	// ToolsUsed are labels for the card, such as "ffmpeg".
	ToolsUsed []string
}

// An Agent makes the bindings of its tools: see [Tool].
type Agent[C, I any] struct {
	info      mesh.AgentInfo
	config    C
	identify  func(context.Context) (I, error)
	workspace *WorkspaceConfig
	egress    *egress
}

// New returns the agent that spec describes, or INVALID_ARGUMENT.
func New[C, I any](spec Spec[C, I]) (*Agent[C, I], error) {
	if err := naming.Check("agent name", spec.Name); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	a := &Agent[C, I]{config: spec.Config, identify: spec.Identify, info: mesh.AgentInfo{
		Name: spec.Name, Version: spec.Version, Description: spec.Description,
		Workspace: spec.Workspace != nil, Egress: slices.Clone(spec.Egress), ToolsUsed: slices.Clone(spec.ToolsUsed),
	}}
	if err := a.prepare(spec); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "agent %q: %s", spec.Name, mesh.ErrorOf(err).Message)
	}
	return a, nil
}

func (a *Agent[C, I]) prepare(spec Spec[C, I]) (err error) {
	if release, _, _ := strings.Cut("v"+spec.Version, "+"); !semver.IsValid("v"+spec.Version) || semver.Canonical(release) != release {
		return mesh.Errorf(mesh.InvalidArgument, "the version %.40q is not of the form 1.2.0", spec.Version)
	}
	if err := validate(&a.config); err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "its configuration: %w", err)
	}
	if spec.Workspace != nil {
		if a.workspace, err = spec.Workspace.completed(); err != nil {
			return err
		}
	}
	a.egress, err = newEgress(spec.Name, spec.Egress)
	return err
}

func validate[C any](config *C) error {
	for _, candidate := range []any{config, *config} {
		if checked, ok := candidate.(interface{ Validate() error }); ok {
			return checked.Validate()
		}
	}
	return nil
}

// A Call is what a tool has for one call, beside its input.
type Call[C, I any] struct {
	// Config is shared by all calls: do not change what it points to.
	Config   C
	Identity I
	// Workspace is never nil. Without [Spec.Workspace], all of its methods fail.
	Workspace *Workspace
	// HTTP refuses, with PERMISSION_DENIED, every request and redirect that leaves
	// [Spec.Egress]. It is no sandbox: other clients are not affected, and it
	// checks names, not the addresses that they resolve to.
	HTTP *http.Client
}

type callKey struct{}

// Tool binds fn to contract as a tool of a, as [mesh.Contract.Bind] does. Callers
// use the contract as they would any other.
func Tool[C, I, In, Out any](a *Agent[C, I], contract mesh.Contract[In, Out],
	fn func(context.Context, *Call[C, I], In) (Out, error), opts ...mesh.Option,
) mesh.Binding {
	binding := contract.Bind(func(ctx context.Context, in In) (Out, error) {
		call := ctx.Value(callKey{}).(*Call[C, I])
		if ports, ok := any(in).(interface{ asking() Asking }); ok {
			call.Workspace.asker.Store(newAsker(ports.asking()))
		}
		return fn(ctx, call, in)
	}, a.options(opts)...)
	return a.own(binding)
}

// Bind is [Tool] for an untyped handler, as [mesh.Bind] is. The tool can ask for a
// wider grant if its schema has the two ports of [Asking].
func Bind[C, I any](a *Agent[C, I], schema *mesh.Schema,
	handler func(context.Context, *Call[C, I], *mesh.Action) error, opts ...mesh.Option,
) mesh.Binding {
	return a.own(mesh.Bind(schema, func(ctx context.Context, action *mesh.Action) error {
		call := ctx.Value(callKey{}).(*Call[C, I])
		call.Workspace.asker.Store(askerOf(action))
		return handler(ctx, call, action)
	}, a.options(opts)...))
}

// options puts the agent's own options before those of a tool.
func (a *Agent[C, I]) options(opts []mesh.Option) []mesh.Option {
	own := []mesh.Option{mesh.WithInterceptors(a.admit)}
	if a.workspace != nil {
		own = append(own, mesh.WithDeclaredHeader(mesh.Header{Name: GrantHeader, Description: "A signed grant for the workspace."}))
	}
	return append(own, opts...)
}

// own marks a binding as the agent's. With options, it has a schema of its own.
func (a *Agent[C, I]) own(binding mesh.Binding) mesh.Binding {
	if schema := binding.Schema(); schema != nil {
		schema.Agent = &a.info
	}
	return binding
}

// admit settles who calls, and with what grant, before the handler runs.
func (a *Agent[C, I]) admit(next mesh.Handler) mesh.Handler {
	return func(ctx context.Context, action *mesh.Action) (err error) {
		call := &Call[C, I]{Config: a.config, HTTP: &http.Client{Transport: a.egress}}
		if a.identify != nil {
			if call.Identity, err = a.identify(ctx); err != nil {
				return refusal(err, mesh.Unauthenticated)
			}
		}
		grant, _ := action.Header(GrantHeader)
		if call.Workspace, err = newWorkspace(a.info.Name, a.workspace, grant); err != nil {
			return refusal(err, mesh.PermissionDenied)
		}
		return next(context.WithValue(ctx, callKey{}, call), action)
	}
}

func refusal(err error, fallback mesh.Code) error {
	status := mesh.ErrorOf(err)
	if status.NotStarted = true; status.Code == mesh.Unknown {
		status.Code = fallback
	}
	return status
}
