package flow

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/engine"
	"github.com/actionmesh/actionmesh/mesh"
)

// A MetaConfig sets up [MetaActions]. The zero value works.
type MetaConfig struct {
	// Mesh is asked for the actions that "call" reaches: give it the worker's
	// executor. Without it, flow_actions and flow_check know only the registry.
	Mesh mesh.Executor
	// Allow, if set, says whether the caller may use an action. ctx is that of
	// a handler, whose action has the caller's headers.
	Allow func(ctx context.Context, action *mesh.Schema) bool
	// Timeout bounds each run of a sent flow. It is 10 minutes by default.
	Timeout time.Duration
	// CallBack adds the action flow_run_duplex, with which a gateway lets a flow
	// call the actions of the A11 client that has sent it.
	CallBack bool
}

// MetaActions returns the actions that let a caller, such as a model, send a
// flow as text: flow_actions lists what it can use, flow_check reports its
// mistakes, and flow_run runs it.
//
// The calls of a sent flow carry its caller's "x-a11-" headers, which it can
// neither read nor set, and pass the same interceptors as the caller's own. It
// cannot use internal or reserved actions, nor these three, nor any that a
// gateway or the header "x-a11-allowed-llm-actions" keeps from its caller.
func MetaActions(cfg MetaConfig) []mesh.Binding {
	bindings := []mesh.Binding{
		mesh.Func("flow_actions", cfg.list, mesh.ReadOnly(), mesh.Idempotent(),
			mesh.WithDescription("Lists the actions that a flow can use, with their ports.")),
		mesh.Func("flow_check", cfg.check, mesh.ReadOnly(), mesh.Idempotent(),
			mesh.WithDescription("Reports the mistakes in the text of a flow, without running it.")),
		mesh.Func("flow_run", cfg.run, mesh.WithTimeout(cmp.Or(cfg.Timeout, 10*time.Minute)), mesh.WithDescription(runDescription)),
	}
	if cfg.CallBack {
		bindings = append(bindings, mesh.Bind(duplexSchema, cfg.runDuplex, mesh.InternalOnly()))
	}
	return bindings
}

const runDescription = `Runs a composition of actions, written in Flow, and returns its outputs. Example:
flow main {
  in  words: string stream
  out loud:  string stream
  for word in words | where len(it) > 2 {
    u = call upper(text: word)
    u.result -> loud
  }
}
Statements run concurrently. "a | stage -> b" pipes values; stages include map, where, first, sort, collect, count and join. ` +
	`flow_actions lists the actions, and flow_check finds mistakes.`

type (
	listResult struct {
		Actions *mesh.Document `json:"actions" jsonschema:"An a11.actions/v1 document. Runnable actions can be started with run, as well as call."`
	}
	checkRequest struct {
		Source string `json:"source" jsonschema:"The text of one or more flows."`
	}
	checkResult struct {
		OK          bool         `json:"ok"`
		Diagnostics []Diagnostic `json:"diagnostics"`
	}
	runRequest struct {
		Source string `json:"source" jsonschema:"The text of one or more flows."`
		Flow   string `json:"flow,omitempty" jsonschema:"Which to run, if there are several."`
		Inputs object `json:"inputs,omitempty" jsonschema:"Values by in port, with an array for each stream."`
	}
	runResult struct {
		Outputs object `json:"outputs" jsonschema:"Values by out port, with an array for each stream."`
	}
)

// sentName is the file name in the diagnostics of a sent flow.
const sentName = "source"

func (cfg MetaConfig) list(ctx context.Context, _ struct{}) (listResult, error) {
	guard, err := cfg.guardFor(mesh.FromContext(ctx))
	if err != nil {
		return listResult{}, err
	}
	usable, seen := new(mesh.Document), map[string]bool{}
	for i, ex := range []mesh.Executor{mesh.FromContext(ctx).Executor(), cfg.Mesh} {
		if ex == nil {
			continue
		}
		listed, err := mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{})
		if err != nil {
			return listResult{}, err
		}
		for _, action := range listed.Document.Actions {
			if !seen[action.Schema.Name] && guard(ctx, action.Schema) == nil {
				action.Runnable = action.Runnable && i == 0
				usable.Actions = append(usable.Actions, action)
			}
			seen[action.Schema.Name] = true
		}
	}
	return listResult{usable}, nil
}

func (cfg MetaConfig) check(ctx context.Context, in checkRequest) (checkResult, error) {
	program, err := compile(sentName, []byte(in.Source), true)
	if err == nil {
		var usable listResult
		if usable, err = cfg.list(ctx, struct{}{}); err == nil {
			err = program.Check(usable.Actions)
		}
	}
	if mistakes, ok := errors.AsType[*CompileError](err); ok {
		return checkResult{Diagnostics: mistakes.Diagnostics}, nil
	}
	return checkResult{OK: true, Diagnostics: []Diagnostic{}}, err
}

func (cfg MetaConfig) run(ctx context.Context, in runRequest) (out runResult, err error) {
	program, err := compile(sentName, []byte(in.Source), true)
	if err != nil {
		return out, err
	}
	flow, err := program.Flow(in.Flow)
	if err != nil {
		return out, err
	}
	guard, err := cfg.guardFor(mesh.FromContext(ctx))
	if err != nil {
		return out, err
	}
	// The sender names the flow, so it runs under a name that claims nothing.
	schema := flow.Schema().Clone()
	schema.Name = "flow_run"
	action := mesh.FromContext(ctx).Nested(schema, mesh.ForwardPrefix(""))
	out.Outputs, err = exchange(ctx, action, in.Inputs, func() error { return action.Run(ctx, engine.Handler(flow.plan, guard)) })
	return out, err
}
