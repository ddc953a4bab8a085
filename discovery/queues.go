package discovery

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/transport"
)

// A Queue is the waiting calls of one action that are steered alike. The eight
// longest of an action are named, and the rest have the tenant "(others)".
type Queue struct {
	Action   string `json:"action"`
	Durable  bool   `json:"durable"`
	Priority int    `json:"priority"`
	// Tenant is empty for calls that have none. For durable calls it names the queue
	// that their tenants are hashed into.
	Tenant string `json:"tenant,omitempty"`
	// Version is the one that the calls are pinned or routed to.
	Version string `json:"version,omitempty"`
	Waiting int    `json:"waiting"`
}

func readQueues(ctx context.Context, meter *demand.Meter) ([]Queue, error) {
	_, found, err := meter.Read(ctx)
	queues := make([]Queue, len(found))
	for i, q := range found {
		queues[i] = Queue(q)
	}
	return queues, err
}

// Queues returns the queues in which calls wait, by action and then by priority.
// It is also the metric actionmesh.waiting.
func (s *Service) Queues(ctx context.Context) ([]Queue, error) { return readQueues(ctx, s.meter) }

// Queues is [Service.Queues] with no service. It listens to the callers for a second.
func Queues(ctx context.Context, conn *transport.Conn) ([]Queue, error) {
	meter, err := demand.Start(conn)
	if err != nil {
		return nil, err
	}
	defer meter.Close()
	return readQueues(ctx, meter)
}

func (s *Service) observeQueues(ctx context.Context, observe telemetry.QueueObserver) error {
	queues, err := s.Queues(ctx)
	for _, q := range queues {
		observe(q.Action, q.Durable, q.Priority, q.Tenant, q.Version, q.Waiting)
	}
	return err
}
