package mesh

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/suggest"
)

// A Schema describes an action. Do not change one that has been given to, or
// returned by, this package; change a [Schema.Clone].
type Schema struct {
	// Name is 1 to 128 of A-Z a-z 0-9 _ -. A leading "__" is reserved.
	Name        string
	Description string
	Inputs      []Port
	Outputs     []Port
	Headers     []Header
	// OutputToJSONField names the field that each output gets in a JSON result.
	// If it is not empty, other outputs are left out. The field "$" makes its
	// port the whole result, and must be the only entry.
	OutputToJSONField map[string]string

	// Timeout bounds each run of the handler. Zero is no bound.
	Timeout time.Duration
	// Idempotent allows the action to run more than once for one call. If both
	// the caller's and the worker's schema say so, a call starts a round trip
	// sooner, and moves to another worker when its own is lost.
	Idempotent bool
	// Steps says that the handler uses package step. A durable call of it goes on
	// from its last finished step when its worker is lost.
	Steps bool
	// Resumable says that the handler can carry on from what its reader already has. A
	// call then moves to another worker when its own is lost or drained. See [Writer.Delivered].
	Resumable bool
	// Scopes are the rights that a caller needs, all of them. See package auth.
	Scopes []string

	// Title, ToolName, Version and Tags present the action as a tool.
	Title, ToolName, Version string
	Tags                     []string
	// ReadOnly hints that the action changes nothing.
	ReadOnly bool
	// Destructive hints whether it may destroy something, and OpenWorld whether
	// it reaches outside systems. nil says nothing.
	Destructive, OpenWorld *bool
	// Internal actions can be called, but are never offered as tools.
	Internal bool
	// Agent, if not nil, is the agent that the action is a tool of.
	Agent *AgentInfo
}

// An AgentInfo is what the card of an agent says of it. Package agent fills it in.
type AgentInfo struct {
	// Name is 1 to 128 of A-Z a-z 0-9 _ -.
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
	// Workspace says that its tools take a grant, and use files under it.
	Workspace bool `json:"workspace,omitempty"`
	// Egress lists the hosts that its HTTP client may reach.
	Egress []string `json:"egress,omitempty"`
	// ToolsUsed are labels for what it is built with.
	ToolsUsed []string `json:"tools_used,omitempty"`
}

// A Port describes one input or output of an action.
type Port struct {
	Name string
	// Type is the media type of the values.
	Type        string
	Description string
	// Required inputs must carry a value.
	Required bool
	// Unary ports carry one value; others carry a stream.
	Unary bool
	// Lines says that the values of a streaming output are lines without their line
	// breaks, and not pieces such as tokens. A file of them gets a break after each.
	Lines bool
	// JSONSchema, if set, is checked against each value.
	JSONSchema json.RawMessage
	// Autofilled inputs get their values, Autofill, from the side that runs the
	// handler. Callers cannot write them, and the values are never published.
	Autofilled bool
	Autofill   []Chunk
}

// A Header describes a header that an action reads. Undeclared ones pass too.
type Header struct {
	// Name is in lower case.
	Name        string
	Description string
	// Default, if not nil, is the value when a call has none.
	Default *string
	// Required headers must be present.
	Required bool
}

// Clone returns a copy of s whose fields, slices and maps can be changed.
func (s *Schema) Clone() *Schema {
	c := *s
	c.Inputs, c.Outputs = slices.Clone(s.Inputs), slices.Clone(s.Outputs)
	c.Headers, c.Tags, c.Scopes = slices.Clone(s.Headers), slices.Clone(s.Tags), slices.Clone(s.Scopes)
	c.OutputToJSONField = maps.Clone(s.OutputToJSONField)
	if s.Agent != nil {
		c.Agent = new(*s.Agent)
		c.Agent.Egress, c.Agent.ToolsUsed = slices.Clone(s.Agent.Egress), slices.Clone(s.Agent.ToolsUsed)
	}
	return &c
}

// published returns s without autofill values and, unless allPorts is set,
// without the inputs that they fill.
func (s *Schema) published(allPorts bool) *Schema {
	autofilled := func(p Port) bool { return p.Autofilled }
	if !slices.ContainsFunc(s.Inputs, autofilled) {
		return s
	}
	c := s.Clone()
	for i := range c.Inputs {
		c.Inputs[i].Autofill = nil
	}
	if !allPorts {
		c.Inputs = slices.DeleteFunc(c.Inputs, autofilled)
	}
	return c
}

// Validate returns an INVALID_ARGUMENT error for a malformed schema.
func (s *Schema) Validate() error {
	if s == nil {
		return refusef(InvalidArgument, "the schema is nil")
	}
	if err := naming.Check("action name", s.Name); err != nil {
		return refusef(InvalidArgument, "%w", err)
	}
	if err := s.check(); err != nil {
		return refusef(InvalidArgument, "action %q: %w", s.Name, err)
	}
	return nil
}

func (s *Schema) check() error {
	if ports := len(s.Inputs) + len(s.Outputs); ports > limit.Ports {
		return fmt.Errorf("%d ports are over the limit of %d", ports, limit.Ports)
	}
	if s.Timeout < 0 {
		return fmt.Errorf("the timeout %v is negative", s.Timeout)
	}
	if s.Steps && s.Resumable {
		return errors.New("it cannot both have steps and be resumable; make the resumable part an action that a step calls")
	}
	if s.ToolName != "" {
		if err := naming.Check("tool name", s.ToolName); err != nil {
			return err
		}
	}
	if s.Agent != nil {
		if err := naming.Check("agent name", s.Agent.Name); err != nil {
			return err
		}
	}
	if err := checkPorts("input", s.Inputs); err != nil {
		return err
	}
	if err := checkPorts("output", s.Outputs); err != nil {
		return err
	}
	for i, header := range s.Headers {
		if err := naming.Check("header", header.Name); err != nil {
			return err
		}
		if header.Name != strings.ToLower(header.Name) {
			return fmt.Errorf("header %q must be declared in lower case", header.Name)
		}
		if slices.ContainsFunc(s.Headers[:i], func(h Header) bool { return h.Name == header.Name }) {
			return fmt.Errorf("header %q is declared twice", header.Name)
		}
	}
	return s.checkJSONFields()
}

func checkPorts(kind string, ports []Port) error {
	for i := range ports {
		port := &ports[i]
		if err := naming.Check(kind, port.Name); err != nil {
			return err
		}
		switch {
		case naming.Reserved(port.Name):
			return fmt.Errorf(`%s %q: names that begin with "__" are reserved`, kind, port.Name)
		case portIndex(ports[:i], port.Name) >= 0:
			return fmt.Errorf("%s %q is declared twice", kind, port.Name)
		case port.Type == "" || len(port.Type) > limit.MediaType:
			return fmt.Errorf("%s %q needs a media type of 1 to %d bytes", kind, port.Name, limit.MediaType)
		case kind == "output" && port.Autofilled:
			return fmt.Errorf("output %q cannot be autofilled", port.Name)
		case len(port.Autofill) > 0 && !port.Autofilled:
			return fmt.Errorf("%s %q has Autofill values but is not Autofilled", kind, port.Name)
		case port.Unary && len(port.Autofill) > 1:
			return fmt.Errorf("unary %s %q has %d autofill values", kind, port.Name, len(port.Autofill))
		}
	}
	return nil
}

func (s *Schema) checkJSONFields() error {
	if len(s.OutputToJSONField) == 0 {
		return nil
	}
	taken := map[string]bool{}
	for port, field := range s.OutputToJSONField {
		switch {
		case portIndex(s.Outputs, port) < 0:
			return fmt.Errorf("OutputToJSONField names %q, which is not an output", port)
		case field == "" || taken[field]:
			return fmt.Errorf("OutputToJSONField needs a field of its own for %q", port)
		case field == "$" && len(s.OutputToJSONField) > 1:
			return fmt.Errorf(`OutputToJSONField maps %q to "$", so it can have no other entry`, port)
		}
		taken[field] = true
	}
	return nil
}

// Accepts reports why the action cannot serve a call that uses the named ports
// and no others, or nil if it can.
func (s *Schema) Accepts(inputs, outputs []string) error {
	for i, name := range inputs {
		switch at := portIndex(s.Inputs, name); {
		case at < 0:
			return s.noPort("input", name, s.published(false).Inputs)
		case s.Inputs[at].Autofilled:
			return s.autofillClash(name)
		case slices.Contains(inputs[:i], name):
			return refusef(InvalidArgument, "input %q of action %q is listed twice", name, s.Name)
		}
	}
	for i, name := range outputs {
		if portIndex(s.Outputs, name) < 0 {
			return s.noPort("output", name, s.Outputs)
		}
		if slices.Contains(outputs[:i], name) {
			return refusef(InvalidArgument, "output %q of action %q is listed twice", name, s.Name)
		}
	}
	for i := range s.Inputs {
		if port := &s.Inputs[i]; port.Required && !port.Autofilled && !slices.Contains(inputs, port.Name) {
			return s.missingInput(port.Name)
		}
	}
	return nil
}

func (s *Schema) noPort(kind, name string, ports []Port) error {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	hint := suggest.Nearest(name, names)
	if hint == "" && len(names) > 0 {
		hint = "; it has " + strings.Join(names, ", ")
	}
	return refusef(FailedPrecondition, "action %q has no %s %.140q%s", s.Name, kind, name, hint)
}

func (s *Schema) autofillClash(name string) error {
	return refusef(FailedPrecondition, "input %q of action %q is autofilled and cannot be set by a caller", name, s.Name)
}

func (s *Schema) missingInput(name string) error {
	return refusef(InvalidArgument, "action %q requires the input %q", s.Name, name)
}

func portIndex(ports []Port, name string) int {
	for i := range ports {
		if ports[i].Name == name {
			return i
		}
	}
	return -1
}
