package discovery

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

const (
	// followInterval is the pause between two updates of the ledger.
	followInterval = time.Second
	// deniedInterval is that pause while the broker forbids them.
	deniedInterval = time.Minute
	// buildPatience is how long a list waits for the ledger before its caller is told to ask again.
	buildPatience = 2 * time.Second
)

// A lister keeps a ledger of the durable calls up to date, and answers lists from it.
type lister struct {
	bus    *bus.Conn
	closed <-chan struct{} // with the connection
	jobs   *job.Store
	// wake says that there may be a store now.
	wake wait.Signal
	// failure is that of the last update, or nil.
	failure atomic.Pointer[error]

	stop     context.CancelFunc
	routines sync.WaitGroup
}

func newLister(conn *transport.Conn) *lister {
	return &lister{bus: connection.Bus(conn), closed: conn.Done(), jobs: connection.Jobs(conn), wake: wait.NewSignal()}
}

func (l *lister) start() {
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.routines.Go(func() { l.follow(ctx) })
	l.routines.Go(func() {
		select {
		case <-l.closed:
			stop()
		case <-ctx.Done():
		}
	})
}

func (l *lister) close() {
	l.stop()
	l.routines.Wait()
}

// follow asks nothing of the broker while the store is unused, until a submitter
// announces a queue or somebody lists.
func (l *lister) follow(ctx context.Context) {
	defer l.jobs.Ledger().Follow()()
	if sub, err := l.bus.NATS.Subscribe(l.bus.Namespace.Queues(), func(*nats.Msg) { l.wake.Wake() }); err == nil {
		defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	}
	for ctx.Err() == nil {
		used, err := l.jobs.Ledger().Update(ctx)
		l.failure.Store(&err)
		pause := followInterval
		if mesh.CodeOf(err) == mesh.PermissionDenied {
			slog.Warn("actionmesh: discovery may not read the durable calls, so whoever lists them reads them all", "error", err)
			pause = deniedInterval
		} else if err == nil && !used {
			select {
			case <-l.wake:
			case <-ctx.Done():
			}
		}
		wait.Sleep(ctx, pause)
	}
}

func (l *lister) page(ctx context.Context, in ledger.Request) (out ledger.Response, err error) {
	if in.Store != l.jobs.Name() || in.Query.Limit < 1 || in.Query.Limit > job.MostAsked {
		return out, mesh.Errorf(mesh.InvalidArgument, "this service lists 1 to %d calls of the store %s", job.MostAsked, l.jobs.Name())
	}
	if failure := l.failure.Load(); failure != nil && *failure != nil {
		return out, *failure
	}
	l.wake.Wake()
	patient, cancel := context.WithTimeout(ctx, buildPatience)
	defer cancel()
	out.Page.Sequences, err = l.jobs.Ledger().Page(patient, in.Query)
	if err != nil && patient.Err() != nil {
		return ledger.Response{Page: ledger.Answer{Building: true}}, nil
	}
	return out, err
}
