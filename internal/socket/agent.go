package socket

import (
	"context"
	"io"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// The SDK keeps an agent's configuration and identity, so the engine's has neither.
type (
	agentSpec = agent.Spec[struct{}, struct{}]
	agentCall = agent.Call[struct{}, struct{}]
)

// asking has the two ports through which a tool asks for a wider grant.
var asking = mesh.Define[struct{ agent.Asking }, struct{}]("asking").Schema()

type workspaceRequest struct {
	Keys                 []string `json:"keys"`
	Deny                 []string `json:"deny"`
	MaxFiles             int      `json:"max_files"`
	MaxBytes             int64    `json:"max_bytes"`
	AnswerTimeoutSeconds float64  `json:"answer_timeout_seconds"`
}

type workspaceKey struct{}

// bindToAgent makes the action a tool of the agent that its schema names.
func (s *serving) bindToAgent(r registration, handle mesh.Handler, opts []mesh.Option) (_ mesh.Binding, err error) {
	schema := r.Schema.Schema
	info := schema.Agent
	spec := agentSpec{Name: info.Name, Version: info.Version, Description: info.Description, Egress: info.Egress, ToolsUsed: info.ToolsUsed}
	if r.Workspace != nil {
		if spec.Workspace, err = r.Workspace.config(s.conn.Host); err != nil {
			return mesh.Binding{}, err
		}
	}
	owner, err := agent.New(spec)
	if err != nil {
		return mesh.Binding{}, err
	}
	if r.Asking {
		schema.Inputs = append(schema.Inputs, asking.Inputs...)
		schema.Outputs = append(schema.Outputs, asking.Outputs...)
	}
	return agent.Bind(owner, schema, func(ctx context.Context, call *agentCall, a *mesh.Action) error {
		return handle(context.WithValue(ctx, workspaceKey{}, call.Workspace), a)
	}, opts...), nil
}

func (r *workspaceRequest) config(host Host) (*agent.WorkspaceConfig, error) {
	store, err := host.Files()
	if err != nil {
		return nil, err
	}
	cfg := &agent.WorkspaceConfig{
		Store: store, Deny: r.Deny, MaxFiles: r.MaxFiles, MaxBytes: r.MaxBytes,
		AnswerTimeout: time.Duration(r.AnswerTimeoutSeconds * float64(time.Second)),
	}
	for _, text := range r.Keys {
		key, err := auth.ParseKey(text)
		if err != nil {
			return nil, err
		}
		cfg.Keys = append(cfg.Keys, key)
	}
	return cfg, nil
}

type fileRequest struct {
	Op, Path, Reason string
	agent.Access
}

func useWorkspace(ctx context.Context, s *service) error {
	workspace, _ := ctx.Value(workspaceKey{}).(*agent.Workspace)
	if workspace == nil {
		return mesh.Errorf(mesh.FailedPrecondition, "only a running tool of an agent has a workspace")
	}
	request, err := first[fileRequest](ctx, s)
	if err != nil {
		return err
	}
	switch request.Op {
	case "read":
		content, err := workspace.ReadFile(ctx, request.Path)
		if err != nil {
			return err
		}
		return s.response().Put(ctx, mesh.Chunk{Type: mesh.TypeBytes, Data: content})
	case "write":
		content, err := s.call.action.Input("request").Next(ctx)
		if err == io.EOF {
			return mesh.Errorf(mesh.InvalidArgument, "a request to write needs the content as a second value")
		} else if err != nil {
			return err
		}
		return workspace.WriteFile(ctx, request.Path, content.Data)
	case "remove":
		return workspace.Remove(ctx, request.Path)
	case "list":
		paths, err := workspace.List(ctx)
		if err != nil {
			return err
		}
		return respond(ctx, s, map[string][]string{"paths": append([]string{}, paths...)})
	case "ask":
		return workspace.Ask(ctx, request.Reason, request.Access)
	}
	return mesh.Errorf(mesh.InvalidArgument, "a workspace has no operation %.40q", request.Op)
}
