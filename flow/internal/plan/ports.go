package plan

import (
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
)

// FindPort returns the port of schema that a call's channel of the given kind
// stands for, or else says what is wrong.
func FindPort(schema *mesh.Schema, name string, kind Kind) (_ mesh.Port, problem string) {
	side, ports := "output", schema.Outputs
	if kind == CallInput {
		side, ports = "input", schema.Inputs
	}
	var names []string
	for _, port := range ports {
		if port.Name == name {
			return port, ""
		}
		names = append(names, port.Name)
	}
	hint := suggest.Nearest(name, names)
	if hint == "" && len(names) > 0 {
		hint = "; it has " + strings.Join(names, ", ")
	}
	return mesh.Port{}, fmt.Sprintf("%q has no %s %.140q%s", schema.Name, side, name, hint)
}

// Port is [FindPort] for c, which is a port of a call.
func (c *Channel) Port(schema *mesh.Schema) (_ mesh.Port, problem string) {
	port, problem := FindPort(schema, c.Name, c.Kind)
	if problem != "" && c.Undecided {
		if input, none := FindPort(schema, c.Name, CallInput); none == "" {
			return input, ""
		}
	}
	return port, problem
}
