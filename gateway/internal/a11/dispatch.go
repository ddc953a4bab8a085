package a11

import (
	"cmp"
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	cancelAction = "__cancel__"
	targetHeader = "__action"

	// The outputs that every call has.
	dispatchPort = "__dispatch_status__"
	statusPort   = "__status__"
	logPort      = "__log__"
	// streamsPort is read only by a client that sets streamScopeHeader.
	streamsPort       = "__streams__"
	streamScopeHeader = "x-a11-stream-scope"
)

func nodeOf(callID, port string) string { return callID + "#" + port }

// A route is a port, and the node that carries it.
type route struct {
	port mesh.Port
	node string
	// unknown says that the client has listed its ports, and not this one.
	unknown bool
}

// A target is an action that a client may call.
type target struct {
	schema *mesh.Schema
	// inputs and outputs are the client's ports, with the autofilled ones.
	inputs, outputs []mesh.Port
	// caller is whose share the call takes.
	caller *door.Caller
	start  func(context.Context, *mesh.Action) error
}

// open answers an action message, and returns its call if there is one to start.
// Its error ends the session.
func (s *session) open(ctx context.Context, request *a11wire.Action) (*call, error) {
	for len(s.finished) > 0 { // the client may know that these are over
		s.forget(<-s.finished)
	}
	switch {
	case request.Name == cancelAction:
		return nil, s.cancel(request)
	case len(nodeOf(request.ID, dispatchPort)) > a11wire.MaxName:
		return nil, mesh.Errorf(mesh.InvalidArgument, "the id %.40q... is too long for the names of its call's nodes", request.ID)
	case s.calls[request.ID] != nil:
		return nil, s.outbox.sendNow(refusal(request.ID, nil, door.Refuse(mesh.AlreadyExists, "the call %q is still running", request.ID))...)
	}
	c, err := s.admit(ctx, request)
	if err != nil {
		s.inbox.turnAway(request)
		nodes := []string{nodeOf(request.ID, logPort)}
		for _, port := range request.Outputs {
			if !s.inbox.inUse(port.Node) && !slices.Contains(nodes, port.Node) && !reservedNode(request.ID, port.Node) {
				nodes = append(nodes, port.Node)
			}
		}
		return nil, s.outbox.sendNow(refusal(request.ID, nodes, err)...)
	}
	s.calls[c.id] = c
	s.inbox.claim(c)
	return c, nil
}

func (s *session) forget(c *call) {
	delete(s.calls, c.id)
	s.inbox.release(c)
}

// refusal also aborts the outputs, whose readers would otherwise wait for ever.
func refusal(id string, outputs []string, status error) []a11wire.Fragment {
	fragments := []a11wire.Fragment{a11wire.StatusFragment(nodeOf(id, dispatchPort), status)}
	for _, node := range outputs {
		fragments = append(fragments, a11wire.StatusFragment(node, unmistakable(status)))
	}
	return append(fragments, a11wire.StatusFragment(nodeOf(id, statusPort), status))
}

// unmistakable returns the status to abort a node with. A11 readers take
// NOT_FOUND for a clean end.
func unmistakable(status error) error {
	if mesh.CodeOf(status) == mesh.NotFound {
		return mesh.Errorf(mesh.Aborted, "%v", status)
	}
	return status
}

func (s *session) cancel(request *a11wire.Action) error {
	id, named := request.Headers[targetHeader]
	if !named {
		return mesh.Errorf(mesh.InvalidArgument, "%s needs the header %s", cancelAction, targetHeader)
	}
	if c := s.calls[id]; c != nil {
		c.cancel(mesh.Errorf(mesh.Canceled, "the client cancelled the call"))
	}
	return nil
}

func (s *session) admit(ctx context.Context, request *a11wire.Action) (*call, error) {
	if len(s.calls) >= limit.A11Calls {
		return nil, door.Refuse(mesh.ResourceExhausted, "the connection has %d calls open, which is its limit", limit.A11Calls)
	}
	to, err := s.resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	c := &call{id: request.ID, begin: to.start, action: mesh.NewAction(to.schema), outbox: s.outbox}
	if err := s.routePorts(c, request, to); err != nil {
		return nil, err
	}
	for name, value := range request.Headers {
		c.action.SetHeader(name, value)
	}
	ctx, leave, err := to.caller.AdmitCall(ctx)
	if err != nil {
		return nil, err
	}
	letGo := s.core.Hold()
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.release = func() {
		leave()
		letGo()
	}
	return c, nil
}

func (s *session) resolve(ctx context.Context, request *a11wire.Action) (target, error) {
	if request.Name == authorizeSchema.Name {
		return s.identities.authorize(ctx, request.Headers)
	}
	caller, err := s.identities.callerOf(request.Headers)
	if err != nil {
		return target{}, err
	}
	if builtin, ok := s.builtins.target(request.Name, caller); ok {
		return builtin, nil
	}
	entry, err := caller.Callable(ctx, request.Name)
	if err != nil {
		return target{}, err
	}
	if flow, ok := s.flowTarget(ctx, caller, request); ok {
		return flow, nil
	}
	// If no variant has the ports, routing them by the commonest says what is wrong.
	if fitting, err := caller.Variant(entry, request.Headers[door.VersionHeader], func(variant *door.Entry) error {
		_, badInput := routes(request, "input", request.Inputs, variant.Description.Schema.Inputs)
		_, badOutput := routes(request, "output", request.Outputs, variant.Schema.Outputs)
		return cmp.Or(badInput, badOutput)
	}); err == nil {
		entry = fitting
	}
	return target{entry.Schema, entry.Description.Schema.Inputs, entry.Schema.Outputs, caller, caller.Start}, nil
}

func (s *session) routePorts(c *call, request *a11wire.Action, to target) (err error) {
	if c.inputRoutes, err = routes(request, "input", request.Inputs, to.inputs); err != nil {
		return err
	}
	if c.outputRoutes, err = routes(request, "output", request.Outputs, to.outputs); err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, r := range slices.Concat(c.inputRoutes, c.outputRoutes) {
		if !a11wire.ValidName(r.node) {
			return door.Refuse(mesh.InvalidArgument, "the node of port %q, %q, is not a name in A11", r.port.Name, r.node)
		} else if taken[r.node] || s.inbox.inUse(r.node) || reservedNode(c.id, r.node) {
			return door.Refuse(mesh.Unimplemented, "the node %q of port %q carries another port too, which is not supported", r.node, r.port.Name)
		}
		taken[r.node] = true
	}
	return nil
}

func reservedNode(id, node string) bool {
	return slices.ContainsFunc([]string{dispatchPort, statusPort, logPort, streamsPort}, func(port string) bool { return node == nodeOf(id, port) })
}

// routes gives each declared port the node that the call lists, or its default.
func routes(request *a11wire.Action, side string, listed []a11wire.Port, declared []mesh.Port) ([]route, error) {
	nodes := make(map[string]string, len(listed))
	for _, port := range listed {
		if _, known := door.PortNamed(declared, port.Name); !known {
			return nil, door.Refuse(mesh.FailedPrecondition, "action %q has no %s %q", request.Name, side, port.Name)
		} else if nodes[port.Name] != "" {
			return nil, door.Refuse(mesh.InvalidArgument, "%s %q of action %q is listed twice", side, port.Name, request.Name)
		}
		nodes[port.Name] = port.Node
	}
	all := make([]route, len(declared))
	for i, port := range declared {
		all[i] = route{port: port, node: nodes[port.Name]}
		if all[i].node == "" {
			all[i].node, all[i].unknown = nodeOf(request.ID, port.Name), len(request.Inputs)+len(request.Outputs) > 0
		}
	}
	return all, nil
}

// start runs a call that is open, and has the input that came with it.
func (s *session) start(c *call) {
	for i, in := range c.inputs {
		switch port := in.port; {
		case in.fault != nil:
			c.cancel(in.fault)
		case port.Autofilled:
			in.seal(mesh.Errorf(mesh.FailedPrecondition, "input %q of action %q is autofilled, and takes no data", port.Name, c.action.Name()))
		case c.inputRoutes[i].unknown && port.Unary && !port.Required && !in.order.Touched():
			// A handler waits for all of its unary inputs, and the client will never end this one.
			in.seal(mesh.Errorf(mesh.FailedPrecondition, "input %q came after a call that does not list it", port.Name))
		}
	}
	s.running.Go(func() {
		defer c.release()
		c.run(func() { s.finished <- c })
	})
}
