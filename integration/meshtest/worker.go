package meshtest

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// A Worker is a worker with a connection of its own.
type Worker struct {
	*worker.Worker
	// Registry is what the worker serves, and follows.
	Registry *mesh.Registry

	conn *transport.Conn
}

// AddWorker starts a worker that serves bindings, and returns once discovery
// lists it. Unless cfg has an executor, its nested calls go over the mesh.
func (m *Mesh) AddWorker(cfg worker.Config, bindings ...mesh.Binding) *Worker {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w := &Worker{Registry: mesh.NewRegistry(), conn: m.Connect()}
	err := w.Registry.Register(bindings...)
	m.must("register the actions", err)
	if cfg.Executor == nil {
		cfg.Executor, err = dispatcher.New(w.conn, dispatcher.Config{})
		m.must("start a worker's dispatcher", err)
	}
	w.Worker, err = worker.Start(ctx, w.conn, w.Registry, cfg)
	m.must("start a worker", err)
	for catalog, err := range m.discovery.Watch(ctx) {
		m.must("wait for discovery to list a worker", err)
		if slices.ContainsFunc(catalog.Workers, func(listed discovery.Worker) bool { return listed.ID == w.ID() }) {
			break
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.workers = append(m.workers, w)
	return w
}

// Kill drops the worker's connection without a word, as the death of its
// process would, and cancels its handlers. Its callers find out within the lease.
func (w *Worker) Kill() {
	connection.Bus(w.conn).NATS.Close()
	_ = w.conn.Close()
}
