// Package demand counts the calls that no worker knows of: those that wait in
// their callers, and those in the queues of durable calls.
package demand

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// maxSources bounds the dispatchers whose reports are kept.
const maxSources = 1 << 16

// Counts are those of one action.
type Counts struct{ LiveWaiting, DurableWaiting, DurableRunning int }

// A Meter is safe for concurrent use.
type Meter struct {
	jobs *job.Store
	sub  *nats.Subscription

	mu      sync.Mutex
	reports map[string]report // by source
}

// A report is what a dispatcher last said of its waiting calls.
type report struct {
	waiting map[string]int
	queues  []wire.Queue
	expires time.Time
}

// Start listens to the dispatchers of conn's mesh.
func Start(conn *transport.Conn) (m *Meter, err error) {
	m = &Meter{jobs: connection.Jobs(conn), reports: map[string]report{}}
	b := connection.Bus(conn)
	if m.sub, err = b.NATS.Subscribe(b.Namespace.Demand(), m.receive); err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "subscribe to %s: %w", b.Namespace.Demand(), err)
	}
	return m, nil
}

// Close stops listening.
func (m *Meter) Close() { _ = m.sub.Unsubscribe() } // fails only on a closed connection

func (m *Meter) receive(msg *nats.Msg) {
	var demand wire.Demand
	if demand.Read(msg.Data) != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.reports) >= maxSources {
		clear(m.reports) // the live ones are back within a second
	}
	m.reports[demand.Source] = report{demand.Waiting, demand.Queues, time.Now().Add(3 * wire.DemandInterval)}
	if len(demand.Waiting) == 0 {
		delete(m.reports, demand.Source)
	}
}

// Read returns the counts by action, and the queues in which calls wait. With an
// error, they lack durable calls.
func (m *Meter) Read(ctx context.Context) (map[string]Counts, []Queue, error) {
	byAction, queues := map[string]Counts{}, tally{}
	consumers, err := m.jobs.Queues(ctx)
	if err != nil {
		consumers, err = nil, mesh.Errorf(mesh.Unavailable, "read the queues of durable calls: %w", err)
	}
	for _, consumer := range consumers {
		q, _ := job.ParseQueue(consumer.Name)
		counts := byAction[q.Action]
		counts.DurableWaiting += int(consumer.NumPending)
		counts.DurableRunning += consumer.NumAckPending
		byAction[q.Action] = counts
		queues[Queue{q.Action, true, q.Priority, q.Share().Tenant, consumer.Config.Metadata[job.VersionKey], 0}] += int(consumer.NumPending)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.reports, func(_ string, r report) bool { return time.Now().After(r.expires) })
	for _, r := range m.reports {
		for action, calls := range r.waiting {
			counts := byAction[action]
			counts.LiveWaiting += calls
			byAction[action] = counts
		}
		queues.addReport(r)
	}
	return byAction, queues.bounded(), err
}
