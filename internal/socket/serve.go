package socket

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// A workerRequest is the first request of "__serve__".
type workerRequest struct {
	Slots         int            `json:"slots"`
	ReservedSlots int            `json:"reserved_slots"`
	LiveOnly      bool           `json:"live_only"`
	Health        string         `json:"health"`
	Actions       []registration `json:"actions"`
}

// A registration is one action of an SDK.
type registration struct {
	Schema      mesh.Description  `json:"schema"`
	Slots       int               `json:"slots"`
	MaxChildren int               `json:"max_children"`
	Workspace   *workspaceRequest `json:"workspace"`
	Asking      bool              `json:"asking"`
	File        string            `json:"file"`
}

// A serving is one worker of an SDK.
type serving struct {
	conn *conn
	ref  int64 // of the "__serve__" call
	// closed is closed once the worker has.
	closed chan struct{}
	// problem is why the SDK is unhealthy, or empty.
	problem atomic.Pointer[string]
}

func (s *serving) health(context.Context) error {
	if problem := *s.problem.Load(); problem != "" {
		return errors.New(problem)
	}
	return nil
}

type workerResponse struct {
	Worker   string `json:"worker"`
	Draining bool   `json:"draining,omitempty"`
}

// serve runs a worker for as long as the SDK keeps its request port open.
func serve(ctx context.Context, s *service) error {
	request, err := first[workerRequest](ctx, s)
	if err != nil {
		return err
	}
	v := &serving{conn: s.call.conn, ref: s.call.ref, closed: make(chan struct{})}
	defer close(v.closed)
	v.problem.Store(&request.Health)
	w, err := v.start(request)
	if err != nil {
		return err
	}
	defer w.Close()
	err = respond(ctx, s, workerResponse{Worker: w.ID()})
	if draining := s.call.conn.Draining; draining != nil {
		stop := context.AfterFunc(draining, func() {
			_ = respond(ctx, s, workerResponse{Worker: w.ID(), Draining: true}) // the call may just have ended
		})
		defer stop()
	}
	for err == nil {
		var update struct{ Health string }
		if update, err = next[struct{ Health string }](ctx, s); err == nil {
			v.problem.Store(&update.Health)
			_ = w.Ready(ctx) // it makes the worker look at its health now
		}
	}
	if err != io.EOF {
		return err
	}
	return w.Drain(ctx)
}

func (s *serving) start(request workerRequest) (Worker, error) {
	bindings := make([]mesh.Binding, len(request.Actions))
	for i, action := range request.Actions {
		var err error
		if bindings[i], err = s.bind(action); err != nil {
			return nil, err
		}
	}
	// The context of the "__serve__" call would make every handler seem nested in its parent.
	return s.conn.Host.Serve(s.conn.base, bindings, worker.Config{Slots: request.Slots, ReservedSlots: request.ReservedSlots, LiveOnly: request.LiveOnly, Health: s.health})
}

func (s *serving) bind(r registration) (mesh.Binding, error) {
	schema := r.Schema.Schema
	if schema == nil {
		return mesh.Binding{}, mesh.Errorf(mesh.InvalidArgument, "an action to serve has no schema")
	}
	var opts []mesh.Option
	if r.Slots != 0 {
		opts = append(opts, mesh.WithSlots(r.Slots))
	}
	if r.MaxChildren != 0 {
		opts = append(opts, mesh.WithMaxChildren(r.MaxChildren))
	}
	action := &served{serving: s, shape: shapeOf(schema), inputs: len(schema.Inputs), outputs: len(schema.Outputs)}
	handle := action.handle
	if relay := s.conn.Relay; relay != nil {
		handle = relay(schema.Name, r.File, handle)
	}
	if schema.Agent != nil {
		return s.bindToAgent(r, handle, opts)
	}
	return mesh.Bind(schema, handle, opts...), nil
}
