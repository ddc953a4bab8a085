package worker_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

var (
	who      = mesh.Define[struct{}, string]("who")
	serveWho = who.Bind(func(ctx context.Context, _ struct{}) (string, error) { return worker.ID(ctx), nil })
)

func TestAnUnhealthyWorkerTakesNoCallsUntilItRecovers(t *testing.T) {
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	var recovered atomic.Bool
	sick := m.AddWorker(worker.Config{Health: func(context.Context) error {
		if recovered.Load() {
			return nil
		}
		return errors.New("the database is down")
	}}, serveWho)
	_, err := who.Invoke(ctx, m, struct{}{})
	check.Refused(t, err, mesh.Unavailable, "is unhealthy: the database is down")

	well := m.AddWorker(worker.Config{}, serveWho)
	for range 40 {
		got, err := who.Invoke(ctx, m, struct{}{})
		check.OK(t, err)
		check.Equal(t, got, well.ID())
	}

	check.OK(t, well.Drain(ctx))
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), who, struct{}{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	_, err = who.Invoke(ctx, m, struct{}{})
	check.Refused(t, err, mesh.Unavailable)
	status, err := m.Dispatcher().Status(ctx, id)
	check.OK(t, err)
	check.Equal(t, status.State, dispatcher.Waiting)

	recovered.Store(true)
	got, err := dispatcher.Await(ctx, m.Dispatcher(), who, id, struct{}{})
	check.OK(t, err)
	check.Equal(t, got, sick.ID())
}

func TestAHealthCheckThatHangsCountsAsFailed(t *testing.T) {
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	var checks atomic.Int64
	m.AddWorker(worker.Config{Health: func(context.Context) error {
		if checks.Add(1) > 1 {
			<-ctx.Done()
		}
		return nil
	}}, serveWho)
	for catalog, err := range m.Discovery().Watch(ctx) {
		check.OK(t, err)
		if len(catalog.Workers) > 0 && catalog.Workers[0].Unhealthy != "" {
			check.Contains(t, catalog.Workers[0].Unhealthy, "has not answered")
			return
		}
	}
}
