package job

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// Timers is the queue of the calls and schedules that wait for a time. No action has its
// name, and it counts in no demand. Whoever gets a timer early hands it back with a delay,
// so only the broker holds it.
const Timers = "~timers"

const (
	// timerCheck is how often a timer is checked for whether its call still needs it.
	timerCheck = time.Hour
	timerPull  = 256
	// guardTurn is the turn of a timer that [Store.guard] has set.
	guardTurn = -1
)

func (s *Store) setTimer(ctx context.Context, id string, turn int, due int64) error {
	if err := s.publishOnce(ctx, fmt.Sprintf("%squeue.%s.%s~%d~%d", s.subjects, Timers, id, turn, due)); err != nil {
		return err
	}
	return s.ensureQueue(ctx, Timers, "")
}

// guard comes before a write that another must follow, with no ticket to remind anybody of
// that. If the writer dies between the two, this timer makes the second. Nothing else needs it,
// so its failure stops nobody.
func (s *Store) guard(ctx context.Context, id string) {
	_ = s.setTimer(ctx, id, guardTurn, time.Now().Add(s.bus.Lease).UnixMilli())
}

// RunTimers serves the timers until ctx ends or their queue is gone. Any number of processes may.
func (s *Store) RunTimers(ctx context.Context) {
	var running errgroup.Group
	running.SetLimit(parallelRequests)
	defer running.Wait() //nolint:errcheck // they return none
	for ctx.Err() == nil {
		err := s.pullTimers(ctx, &running)
		if jet.IsMissing(err) {
			return
		}
		slog.Debug("actionmesh: cannot read the timers", "error", err)
		wait.Sleep(ctx, s.bus.Lease/10)
	}
}

func (s *Store) pullTimers(ctx context.Context, running *errgroup.Group) error {
	asking, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	consumer, err := s.js.Consumer(asking, s.queues, Timers)
	cancel()
	for err == nil {
		var batch jetstream.MessageBatch
		pulling, cancel := context.WithTimeout(ctx, 5*time.Second)
		if batch, err = consumer.Fetch(jet.PullSize(consumer, timerPull), jetstream.FetchContext(pulling), jetstream.FetchHeartbeat(time.Second)); err == nil {
			for msg := range batch.Messages() {
				running.Go(func() error {
					s.serveTimer(ctx, TicketOf(msg))
					return nil
				})
			}
			if pulling.Err() == nil {
				err = batch.Error()
			}
		}
		cancel()
		err = cmp.Or(ctx.Err(), err)
	}
	return err
}

// serveTimer settles a timer. If its answer is lost, the timer comes again.
func (s *Store) serveTimer(ctx context.Context, t Ticket) {
	meta, _ := t.Metadata() // the broker writes it
	needed, err := true, error(nil)
	switch name, isSchedule := strings.CutPrefix(t.ID, schedulePrefix); {
	case t.Turn == guardTurn && !t.isDue():
	case isSchedule:
		needed, err = s.tick(ctx, name, t)
	case meta.NumDelivered > 1 || t.isDue():
		needed, err = s.wakeByTimer(ctx, t)
	}
	switch {
	case ctx.Err() != nil:
		_ = t.Nak()
	case err != nil:
		slog.Warn("actionmesh: a timer goes back to its queue", "timer", t.ID, "error", err)
		_ = t.NakWithDelay(s.bus.Lease / 5)
	case needed:
		_ = t.NakWithDelay(min(max(time.Until(time.UnixMilli(t.due)), time.Millisecond), timerCheck))
	default:
		_ = t.Ack()
	}
}

func (t Ticket) isDue() bool { return time.Now().UnixMilli() >= t.due }

// wakeByTimer gives the timer's call a ticket if it is time, and reports whether the timer is still needed.
func (s *Store) wakeByTimer(ctx context.Context, t Ticket) (needed bool, _ error) {
	c, err := s.Status(ctx, t.ID)
	switch {
	case s.outruns(ctx, t, c, err):
		return true, errLagging
	case mesh.CodeOf(err) == mesh.NotFound:
		return false, nil
	case err != nil:
		return true, err
	case c.State.Final():
		return false, c.Arrange(ctx)
	case t.Turn == guardTurn && c.Suspended && c.answered:
		return false, c.Enqueue(ctx)
	case c.State != Waiting || c.Turn != t.Turn || c.due() != t.due:
		return false, nil
	case !t.isDue():
		return true, nil
	}
	return false, c.Enqueue(ctx)
}

// Tend sweeps the store and serves its timers until ctx ends, in a process that may have no
// worker. With it, a pool at zero gets the demand of a call that wakes.
func (s *Store) Tend(ctx context.Context) {
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	for {
		queues, _ := s.Queues(ctx) // it asks again
		if len(queues) > 0 {
			s.Sweep()
		}
		if slices.ContainsFunc(queues, func(q *jetstream.ConsumerInfo) bool { return q.Name == Timers }) {
			s.RunTimers(ctx)
		}
		if !wait.Sleep(ctx, s.bus.Lease) {
			return
		}
	}
}
