package socket

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

const deliveredService = "__delivered__"

// admitReading counts a call of "__delivered__". One for each output is part of the handler's
// own call, so that a host which is full cannot fail a call that has just moved to it.
// Hold the connection's mu.
func (h *handler) admitReading() (release func(), _ error) {
	if h.readings >= len(backstage.Ports(h.action).Outputs) {
		return h.conn.Host.Admit()
	}
	h.readings++
	return func() { h.readings-- }, nil
}

// delivered streams what the reader of a handler's output has had from earlier workers.
func delivered(ctx context.Context, s *service) error {
	if s.call.parent == nil {
		return mesh.Errorf(mesh.InvalidArgument, `%s needs the option "parent"`, deliveredService)
	}
	request, err := first[struct{ Port string }](ctx, s)
	if err != nil {
		return err
	}
	action := s.call.parent.action
	if !slices.Contains(portNames(action.Schema().Outputs), request.Port) {
		return mesh.Errorf(mesh.InvalidArgument, "action %q has no output %.140q", action.Name(), request.Port)
	}
	for chunk, err := range action.Output(request.Port).Delivered(ctx) {
		if err != nil {
			return err
		}
		if err := s.response().Put(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}
