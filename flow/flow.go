// Package flow builds actions out of other actions, from text.
//
// A flow declares its own ports and is its own handler:
//
//	flow shout {
//	  in  lines: string stream
//	  out loud:  string stream
//	  for line in lines | where it != "" {
//	    u = call upper(text: line)
//	    u.result -> loud
//	  }
//	}
//
// [Compile] gives a [Program], whose [Program.Bindings] go into a
// [mesh.Registry] like any others. In a flow, "run" starts a handler of that
// registry, and "call" goes to the mesh: the executor that the worker, or
// [mesh.WithNestedExecutor], names. docs/reference/flow.md describes the language.
package flow

import (
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/check"
	"github.com/actionmesh/actionmesh/flow/internal/engine"
	"github.com/actionmesh/actionmesh/flow/internal/graph"
	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
)

// MaxSource is the size in bytes of the largest source that [Compile] takes: 1 MiB.
const MaxSource = limits.Source

// A Program is a compiled source. It is safe for concurrent use.
type Program struct {
	filename, source string
	flows            []*plan.Flow
}

// Compile checks source, which filename names in diagnostics. Its error is a
// [*CompileError]. Actions outside the source are looked up when a flow runs, or
// by [Program.Check].
func Compile(filename string, source []byte) (*Program, error) {
	return compile(filename, source, false)
}

func compile(filename string, source []byte, untrusted bool) (*Program, error) {
	p, errors := &Program{filename: filename}, new(syntax.Errors)
	if len(source) > MaxSource {
		errors.Addf(syntax.Pos{Line: 1, Column: 1}, "the source is over the limit of %d MiB", MaxSource>>20)
	} else {
		p.source = syntax.Normalize(source)
		p.flows = check.File(syntax.Parse(p.source, errors), untrusted, errors)
	}
	if err := p.report(errors); err != nil {
		return nil, err
	}
	return p, nil
}

// Bindings returns an action for each flow that has a name.
func (p *Program) Bindings() (bindings []mesh.Binding) {
	for _, flow := range p.flows {
		if flow.Name != "" {
			bindings = append(bindings, (&Flow{flow}).Binding())
		}
	}
	return bindings
}

// Flow returns the named flow, or NOT_FOUND. For "" it returns the flow that
// has no name, or else the only one, or else "main".
func (p *Program) Flow(name string) (*Flow, error) {
	var names []string
	for _, flow := range p.flows {
		names = append(names, flow.Name)
	}
	at := slices.Index(names, name)
	if at < 0 && name == "" {
		at = slices.Index(names, "main")
		if len(names) == 1 {
			at = 0
		}
	}
	switch {
	case at >= 0:
		return &Flow{p.flows[at]}, nil
	case names == nil:
		return nil, mesh.Errorf(mesh.NotFound, "%s has no flow", p.filename)
	case name == "":
		return nil, mesh.Errorf(mesh.NotFound, "%s has several flows; name one of %.400s", p.filename, strings.Join(names, ", "))
	}
	return nil, mesh.Errorf(mesh.NotFound, "%s has no flow %.140q%s", p.filename, name, suggest.Nearest(name, names))
}

// Check compares the actions and ports that the program names with those in
// actions. Its error is a [*CompileError].
func (p *Program) Check(actions *mesh.Document) error {
	errors, schemas := new(syntax.Errors), map[string]*mesh.Schema{}
	var names []string
	for _, action := range actions.Actions {
		if name := action.Schema.Name; schemas[name] == nil {
			schemas[name], names = action.Schema, append(names, name)
		}
	}
	for _, flow := range p.flows {
		for _, call := range flow.Calls {
			if call.Flow != nil || errors.Full() {
				continue
			}
			if name := call.Action.Text; schemas[name] == nil {
				errors.Addf(call.Action.Pos, "unknown action %.140q%s", name, suggest.Nearest(name, names))
			} else {
				checkPorts(call, schemas[name], errors)
			}
		}
	}
	return p.report(errors)
}

func checkPorts(call *plan.Call, schema *mesh.Schema, errors *syntax.Errors) {
	written, misnamed := map[string]bool{}, false
	for _, port := range call.Ports {
		if _, problem := port.Port(schema); problem != "" {
			errors.Addf(port.Pos, "%s", problem)
			misnamed = true
		}
		written[port.Name] = written[port.Name] || port.Writers > 0
	}
	for _, port := range schema.Inputs {
		if port.Required && !port.Autofilled && !written[port.Name] && !misnamed {
			errors.Addf(call.Action.Pos, "%q requires the input %q", schema.Name, port.Name)
		}
	}
}

// A Flow is one flow of a [Program].
type Flow struct{ plan *plan.Flow }

// Name returns the flow's name, which is empty for the entry of a file.
func (f *Flow) Name() string { return f.plan.Name }

// Schema returns the flow's ports and headers. A flow with no name is "flow".
func (f *Flow) Schema() *mesh.Schema { return f.plan.Schema }

// Binding returns the flow as an action.
func (f *Flow) Binding(opts ...mesh.Option) mesh.Binding {
	return mesh.Bind(f.plan.Schema, engine.Handler(f.plan, nil), append([]mesh.Option{mesh.WithMaxChildren(limits.Steps)}, opts...)...)
}

// Mermaid draws the flow as a Mermaid flowchart.
func (f *Flow) Mermaid() string { return graph.Mermaid(f.plan) }
