// Package check resolves the names of a parsed file, refuses what cannot run,
// and gives the plan of the rest.
package check

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
)

// A checker checks one file. After a mistake it goes on with a stand-in, so
// that later ones are found too; the plan is then of no use.
type checker struct {
	*syntax.Errors
	untrusted bool
	structs   map[string]*builtin.Struct
	flows     map[string]*plan.Flow
	portTypes map[portKey]*builtin.Type
	terms     int

	flow  *plan.Flow
	scope *scope
	// reads, writes and closes grow with each mention in the flow. A statement
	// owns the part that was added while it was checked.
	reads          []*plan.Read
	writes, closes []*plan.Channel
	// uses and feeds are those of the innermost statement alone.
	uses, feeds []*plan.Channel
}

type portKey struct {
	flow *plan.Flow
	name string
}

// File returns the flows of file, and adds its mistakes to errors. An untrusted
// file may not touch the headers that carry identity.
func File(file *syntax.File, untrusted bool, errors *syntax.Errors) []*plan.Flow {
	c := &checker{
		Errors: errors, untrusted: untrusted,
		structs: map[string]*builtin.Struct{}, flows: map[string]*plan.Flow{}, portTypes: map[portKey]*builtin.Type{},
	}
	c.declareStructs(file.Structs)
	flows := make([]*plan.Flow, len(file.Flows))
	for i, flow := range file.Flows {
		flows[i] = c.declareFlow(flow)
	}
	for i, flow := range file.Flows {
		c.flow, c.reads, c.writes, c.closes = flows[i], nil, nil, nil
		c.flow.Body = c.body(flow.Body, func() { c.bindPorts(flow) })
	}
	return flows
}

// spend counts terms, and reports whether checking should go on.
func (c *checker) spend(at syntax.Pos, terms int) bool {
	if c.terms <= limits.Terms && c.terms+terms > limits.Terms {
		c.Addf(at, "the file has more terms than the limit of %d; split it", limits.Terms)
	}
	c.terms += terms
	return c.terms <= limits.Terms
}

// unknown reports a name that is not among known.
func (c *checker) unknown(name syntax.Name, what string, known iter.Seq[string]) {
	if !c.Full() {
		c.Addf(name.Pos, "unknown %s %.140q%s", what, name.Text, suggest.Nearest(name.Text, slices.Compact(slices.Sorted(known))))
	}
}

// validate reports at a place what makes a schema invalid.
func (c *checker) validate(at syntax.Pos, schema mesh.Schema) {
	if err := schema.Validate(); err != nil {
		c.Addf(at, "%s", strings.TrimPrefix(mesh.ErrorOf(err).Message, `action "flow": `))
	}
}

func (c *checker) declareFlow(declared *syntax.Flow) *plan.Flow {
	name := declared.Text
	flow := &plan.Flow{Name: name, Schema: &mesh.Schema{Name: cmp.Or(name, "flow"), Description: declared.Description}, Readings: map[string]value.Reading{}}
	if c.flows[name] != nil {
		c.Addf(declared.Pos, "the flow %q is declared twice", flow.Schema.Name)
	} else {
		c.flows[name] = flow
	}
	if strings.HasPrefix(name, "__") {
		c.Addf(declared.Pos, `names that begin with "__" are reserved`)
	}
	c.validate(declared.Pos, *flow.Schema)
	if name == "" {
		declared.Ports = append(entryPorts(declared.Pos), declared.Ports...)
	}
	for _, port := range declared.Ports {
		c.declarePort(flow, port)
	}
	for _, header := range declared.Headers {
		c.declareHeader(flow, header)
	}
	c.validate(declared.Pos, *flow.Schema)
	return flow
}

func entryPorts(at syntax.Pos) []*syntax.Port {
	name := func(text string) syntax.Name { return syntax.Name{Pos: at, Text: text} }
	return []*syntax.Port{
		{Name: name("argc"), Type: &syntax.Type{Name: name("integer")}},
		{Name: name("argv"), Type: &syntax.Type{Name: name("string")}, Stream: true},
	}
}

func (c *checker) declarePort(flow *plan.Flow, declared *syntax.Port) {
	t, key := c.typeOf(declared.Type), portKey{flow, declared.Text}
	if c.portTypes[key] != nil {
		c.Addf(declared.Pos, "the port %q is declared twice", declared.Text)
		return
	}
	c.portTypes[key] = t
	port := mesh.Port{
		Name: declared.Text, Type: t.MediaType(), Description: declared.Description,
		Required: declared.Required, Unary: !declared.Stream,
	}
	if c.spend(declared.Pos, 0) {
		port.JSONSchema = t.JSONSchema()
		c.spend(declared.Pos, len(port.JSONSchema)/64)
		if t.HoldsTimes() {
			flow.Readings[port.Name] = reading(t, port.Name, flow.Schema.Name)
		}
	}
	alone := mesh.Schema{Name: "flow"}
	if declared.Output {
		flow.Schema.Outputs, alone.Outputs = append(flow.Schema.Outputs, port), []mesh.Port{port}
	} else {
		flow.Schema.Inputs, alone.Inputs = append(flow.Schema.Inputs, port), []mesh.Port{port}
	}
	c.validate(declared.Pos, alone)
	if alone.Validate() != nil {
		flow.Schema.Inputs, flow.Schema.Outputs = withoutPort(flow.Schema.Inputs, port.Name), withoutPort(flow.Schema.Outputs, port.Name)
	}
}

func reading(t *builtin.Type, port, flow string) value.Reading {
	return func(v value.Value) (value.Value, error) {
		v, err := t.ReadTimes(v)
		if err != nil {
			return nil, value.Invalidf("port %q of flow %q: %w", port, flow, err)
		}
		return v, nil
	}
}

// withoutPort keeps a port that has been reported from being reported again.
func withoutPort(ports []mesh.Port, name string) []mesh.Port {
	return slices.DeleteFunc(ports, func(port mesh.Port) bool { return port.Name == name })
}

// headerName checks the name of a header, and returns it in lower case.
func (c *checker) headerName(name syntax.Name) string {
	lower := strings.ToLower(name.Text)
	if c.untrusted && strings.HasPrefix(lower, plan.InheritedPrefix) {
		c.Addf(name.Pos, "a flow sent as text cannot read or set the %s* headers; its calls inherit them", plan.InheritedPrefix)
	}
	return lower
}

func (c *checker) declareHeader(flow *plan.Flow, declared *syntax.Header) {
	header := plan.Header{Name: c.headerName(declared.Name)}
	if declared.Default != nil {
		header.Default = c.constant(declared.Default, "a default")
	}
	flow.Headers = append(flow.Headers, header)
	if !c.spend(declared.Pos, len(flow.Headers)) {
		return
	}
	published := mesh.Header{Name: header.Name, Description: declared.Description}
	if _, isText := header.Default.(string); isText {
		published.Default = new(value.Text(header.Default)) // the mesh would turn any other kind into text
	}
	alone := mesh.Schema{Name: "flow", Headers: []mesh.Header{published}}
	if !strings.Contains(header.Name, ".") {
		c.validate(declared.Pos, alone)
	}
	if alone.Validate() == nil && !slices.ContainsFunc(flow.Schema.Headers, func(h mesh.Header) bool { return h.Name == header.Name }) {
		flow.Schema.Headers = append(flow.Schema.Headers, published)
	}
}

func (c *checker) bindPorts(declared *syntax.Flow) {
	for _, port := range declared.Ports {
		kind, ports := plan.Input, &c.flow.Inputs
		if port.Output {
			kind, ports = plan.Output, &c.flow.Outputs
		}
		channel := c.channel(port.Name, kind, !port.Stream)
		*ports = append(*ports, channel)
		c.bind(port.Name, &symbol{channel: channel, shape: shapeOf(c.portTypes[portKey{c.flow, port.Text}])})
		if port.Output {
			deliver(channel)
		}
	}
	for i, header := range declared.Headers {
		c.flow.Headers[i].Channel = c.channel(header.Alias, plan.Given, true)
		c.bind(header.Alias, &symbol{channel: c.flow.Headers[i].Channel})
	}
}

// deliver gives a channel the read that carries its values out of the flow.
func deliver(channel *plan.Channel) { channel.Reads = []*plan.Read{{Channel: channel}} }

func both[A, B any](a map[string]A, b map[string]B) iter.Seq[string] {
	return slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))
}
