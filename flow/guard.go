package flow

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/engine"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/pattern"
	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// guardFor returns the guard of the flows that the caller of a sends.
func (cfg MetaConfig) guardFor(a *mesh.Action) (engine.Guard, error) {
	caller, err := callerOf(a)
	if err != nil {
		return nil, err
	}
	isTool, err := toolsOf(a)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, action *mesh.Schema) error {
		name := action.Name
		if action.Internal || naming.Reserved(name) || slices.Contains([]string{"flow_actions", "flow_check", "flow_run"}, name) ||
			caller.Allows(&mesh.Schema{Name: name}) != nil || !isTool(name) || cfg.Allow != nil && !cfg.Allow(ctx, action) {
			return mesh.Errorf(mesh.PermissionDenied, "a flow sent as text may not use the action %.140q", name)
		}
		return nil
	}, nil
}

// callerOf returns an identity with only the patterns of [stdheader.Actions].
func callerOf(a *mesh.Action) (*auth.Identity, error) {
	caller := &auth.Identity{Actions: []string{"*"}}
	if text, limited := a.Header(stdheader.Actions); limited && json.Unmarshal([]byte(text), &caller.Actions) != nil {
		return nil, value.Invalidf("header %s is not a JSON array of patterns", stdheader.Actions)
	}
	return caller, nil
}

// toolsOf returns the test of names that [stdheader.AllowedTools] stands for.
func toolsOf(a *mesh.Action) (func(name string) bool, error) {
	text, limited := a.Header(stdheader.AllowedTools)
	if !limited {
		return func(string) bool { return true }, nil
	}
	texts := strings.Split(text, ",")
	for i := range texts {
		texts[i] = strings.TrimSpace(texts[i])
	}
	patterns, err := pattern.Compile(texts)
	if err != nil {
		return nil, value.Invalidf("header %s: %w", stdheader.AllowedTools, err)
	}
	return patterns.Matches, nil
}
