// Package standard has A11's standard actions, with which a flow is a program: files,
// standard streams, clocks, processes and HTTP. Only "flow run" has them, and they are
// never served. docs/reference/flow-programs.md describes them.
package standard

import (
	"io"
	"slices"

	"github.com/actionmesh/actionmesh/mesh"
)

// A Policy is what the command line lets a flow do. Nothing in a flow widens it.
type Policy struct {
	// Roots are the folders that hold every path, unless that is Unrestricted. The
	// default is the working directory.
	Roots        []string
	Unrestricted bool
	Write, Run   bool
	// Net allows public addresses, and LocalNet all.
	Net, LocalNet bool
	// Env names the environment variables that can be read.
	Env []string
}

// A Host is where the actions of one flow run.
type Host struct {
	Policy
	In       io.Reader
	Out, Err io.Writer
}

// Bindings returns all actions. Those that the policy forbids name the flag that they need.
func (h *Host) Bindings() []mesh.Binding {
	return slices.Concat(h.streamActions(), h.fileActions(), h.pathActions(), h.httpActions(), clockActions(), h.valueActions(), h.processActions())
}

func denied(what, flag string) error {
	return mesh.Errorf(mesh.PermissionDenied, "the flow may not %s; allow it with %s", what, flag)
}

func invalidf(format string, args ...any) error {
	return mesh.Errorf(mesh.InvalidArgument, format, args...)
}
