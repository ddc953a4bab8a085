// Package discovery gathers the schemas, workers and load of the whole mesh.
//
// It is soft state, and never on a call's path. The [Service] answers
// [mesh.ListActions] and [mesh.GetSchema] for the mesh, and any number of
// replicas may run. [Get] and [Watch] work with or without one.
package discovery

import (
	"context"
	"iter"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type catalogResult struct {
	Snapshot snapshot `json:"catalog"`
}

var getCatalog = mesh.Define[struct{}, catalogResult]("__catalog",
	mesh.WithDescription("Lists workers and their schemas."), mesh.Idempotent(), mesh.ReadOnly(), mesh.InternalOnly())

// A Service is one replica of the discovery service. It is safe for concurrent use.
type Service struct {
	aggregator *aggregator
	worker     *worker.Worker
	meter      *demand.Meter
	lists      *lister
	seen       *lru.Cache[string, struct{}] // the actions that have had a figure of demand
	unobserve  []func()
	// stopTending returns once the service no longer serves the timers of durable calls.
	stopTending func()
}

// Start runs a replica on conn. It fills within half a second, and answers
// wait for that. ctx bounds only the start. The service closes with conn.
func Start(ctx context.Context, conn *transport.Conn) (*Service, error) {
	g, err := newAggregator(ctx, conn)
	if err != nil {
		return nil, err
	}
	s := &Service{aggregator: g, lists: newLister(conn)}
	s.seen, _ = lru.New[string, struct{}](actionsKept) // fails only for a size under 1
	if s.meter, err = demand.Start(conn); err != nil {
		g.close()
		return nil, err
	}
	registry := backstage.NewServiceRegistry()
	err = registry.Register(mesh.ListActions.Bind(s.listActions), mesh.GetSchema.Bind(s.getSchema), getCatalog.Bind(s.getCatalog),
		ledger.PageAction.Bind(s.lists.page))
	if err == nil {
		s.worker, err = worker.Start(ctx, conn, registry, worker.Config{})
	}
	if err != nil {
		s.meter.Close()
		g.close()
		return nil, err
	}
	s.lists.start()
	connection.Peer(conn).History().Prepare()
	s.stopTending = tend(conn)
	s.unobserve = []func(){telemetry.ObserveDemand(s.observe), telemetry.ObserveQueues(s.observeQueues)}
	return s, nil
}

func tend(conn *transport.Conn) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var tending sync.WaitGroup
	tending.Go(func() { connection.Jobs(conn).Tend(ctx) })
	return func() {
		cancel()
		tending.Wait()
	}
}

func (s *Service) listActions(ctx context.Context, in mesh.ListRequest) (out mesh.ListResult, err error) {
	document, err := s.document(ctx)
	if err == nil {
		out.Document, err = document.Select(in.Filter)
	}
	return out, err
}

func (s *Service) getSchema(ctx context.Context, in mesh.SchemaRequest) (out mesh.SchemaResult, err error) {
	document, err := s.document(ctx)
	if err == nil {
		out.Document, err = document.Only(in.Action)
	}
	return out, err
}

// builtins are the actions of every registry.
var builtins, _ = mesh.NewRegistry().Describe(mesh.Filter{IncludeReserved: true}) // fails only for patterns

func (s *Service) document(ctx context.Context) (*mesh.Document, error) {
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	document := catalog.Document()
	document.Actions = append(document.Actions, builtins.Actions...)
	return document, nil
}

func (s *Service) getCatalog(ctx context.Context, _ struct{}) (out catalogResult, err error) {
	if err = s.aggregator.complete(ctx); err == nil {
		defer s.aggregator.mu.Unlock()
		out.Snapshot = *s.aggregator.snapshot()
	}
	return out, err
}

// Catalog returns what this replica knows.
func (s *Service) Catalog(ctx context.Context) (*Catalog, error) {
	catalog, _, err := s.aggregator.catalog(ctx)
	return catalog, err
}

// Watch is the package's [Watch] on what this replica knows.
func (s *Service) Watch(ctx context.Context) iter.Seq2[*Catalog, error] {
	return func(yield func(*Catalog, error) bool) { s.aggregator.watch(ctx, yield) }
}

// Ready returns nil if the replica can answer, and otherwise why not.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.worker.Ready(ctx); err != nil {
		return err
	}
	_, err := s.Catalog(ctx)
	return err
}

// Close stops the replica. Requests that it was answering move to another. The
// connection stays open. The error is always nil.
func (s *Service) Close() error {
	for _, unobserve := range s.unobserve {
		unobserve()
	}
	s.stopTending()
	s.meter.Close()
	s.lists.close()
	defer s.aggregator.close()
	return s.worker.Close()
}
