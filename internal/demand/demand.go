// Package demand counts the calls that no worker knows of: those that wait in
// their callers, and those in the queues of durable calls.
package demand

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// maxSources bounds the dispatchers whose reports are kept.
const maxSources = 1 << 16

// listenTime is enough to hear from every dispatcher that has waiting calls.
const listenTime = wire.DemandInterval + wire.DemandInterval/4

// Counts are those of one action.
type Counts struct{ LiveWaiting, DurableWaiting, DurableRunning int }

// A Meter is safe for concurrent use.
type Meter struct {
	jobs *job.Store
	nc   *nats.Conn
	sub  *nats.Subscription

	mu      sync.Mutex
	reports map[string]report // by source
	// informed is when every dispatcher has had the time to report, since the
	// connection had that many reconnects.
	informed   time.Time
	reconnects uint64
}

// A report is what a dispatcher last said of its waiting calls.
type report struct {
	waiting map[string]int
	queues  []wire.Queue
	expires time.Time
}

// Start listens to the dispatchers of conn's mesh.
func Start(conn *transport.Conn) (m *Meter, err error) {
	b := connection.Bus(conn)
	m = &Meter{
		jobs: connection.Jobs(conn), nc: b.NATS, reports: map[string]report{},
		informed: time.Now().Add(listenTime), reconnects: b.NATS.Stats().Reconnects,
	}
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

// listen waits until the meter has been connected for long enough to have every report.
func (m *Meter) listen(ctx context.Context) {
	m.mu.Lock()
	if reconnects := m.nc.Stats().Reconnects; reconnects != m.reconnects {
		m.informed, m.reconnects = time.Now().Add(listenTime), reconnects
	}
	left := time.Until(m.informed)
	m.mu.Unlock()
	if left > 0 {
		wait.Sleep(ctx, left)
	}
}

// consumers returns the state of every queue by its name, or fails. A cluster leaves
// a queue that has no leader out of its list of states, or gives zeros for it.
func (m *Meter) consumers(ctx context.Context) (map[string]*jetstream.ConsumerInfo, error) {
	names, err := m.jobs.QueueNames(ctx)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	states, err := m.jobs.Queues(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]*jetstream.ConsumerInfo{}
	for _, state := range states {
		if state.Cluster == nil || state.Cluster.Leader != "" {
			byName[state.Name] = state
		}
	}
	for _, name := range names {
		if _, holdsCalls := job.ParseQueue(name); holdsCalls && byName[name] == nil {
			return nil, fmt.Errorf("the queue %s has no leader", name)
		}
	}
	return byName, nil
}

// Read returns the counts by action, and the queues in which calls wait. With an
// error, they lack durable calls. After the start or a reconnect, it first listens
// for a second.
func (m *Meter) Read(ctx context.Context) (map[string]Counts, []Queue, error) {
	byAction, queues := map[string]Counts{}, tally{}
	m.listen(ctx)
	consumers, err := m.consumers(ctx)
	if err != nil {
		err = mesh.Errorf(mesh.Unavailable, "read the queues of durable calls: %w", err)
	}
	for _, consumer := range consumers {
		q, holdsCalls := job.ParseQueue(consumer.Name)
		if !holdsCalls {
			continue
		}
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
