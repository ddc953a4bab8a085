package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	// pullTime is how long an idle worker's request for a durable call stands.
	pullTime   = 5 * time.Second
	retryDelay = 250 * time.Millisecond
)

// takeDurable takes calls from the queues of the worker's actions until ctx ends.
// Only submitters create queues, so an action that has none costs nothing.
func (w *Worker) takeDurable(ctx context.Context) {
	var pulling sync.Map // by action
	var pullers sync.WaitGroup
	defer pullers.Wait()
	wanted := func(action string) bool {
		_, busy := pulling.Load(action)
		return !busy && backstage.Runnable(w.registry, action)
	}
	sub, _ := w.bus.NATS.Subscribe(w.bus.Namespace.Queues(), func(msg *nats.Msg) {
		if wanted(string(msg.Data)) {
			w.queuesChanged.Wake()
		}
	})
	defer sub.Unsubscribe() //nolint:errcheck // without it, the poll below finds new queues
	for ctx.Err() == nil {
		changed, poll := backstage.Changed(w.registry), w.bus.Lease
		names, err := w.jobs.QueueNames(ctx)
		if err != nil {
			slog.Debug("actionmesh: the worker cannot list the queues", "worker", w.id, "error", err)
			poll /= 5
		}
		for _, action := range names {
			if wanted(action) {
				pulling.Store(action, true)
				pullers.Go(func() {
					defer pulling.Delete(action)
					newPuller(w, action).run(ctx)
				})
			}
		}
		select {
		case <-changed:
		case <-w.queuesChanged:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		wait.Sleep(ctx, announceGap)
	}
}

// A puller takes the durable calls of one action.
type puller struct {
	w       *Worker
	action  string
	request sched.Request
	claims  chan int64 // the tokens of slots that are held for it
}

func newPuller(w *Worker, action string) *puller {
	request := sched.Request{Class: sched.Class{Action: action, Kind: sched.Durable}}
	return &puller{w: w, action: action, request: request, claims: make(chan int64, 1)}
}

func (p *puller) run(ctx context.Context) {
	var queue jetstream.Consumer
	for ctx.Err() == nil && backstage.Runnable(p.w.registry, p.action) {
		var err error
		if queue == nil {
			queue, err = p.w.jobs.Queue(ctx, p.action)
		}
		if err == nil {
			err = p.pull(ctx, queue)
		}
		if jet.IsMissing(err) {
			return
		} else if err != nil {
			queue = nil
			wait.Sleep(ctx, retryDelay)
		}
	}
}

// pull waits for its turn at a slot, and takes a call. If the queue is empty it
// lets the slot go, and asks for the next call with none held.
func (p *puller) pull(ctx context.Context, queue jetstream.Consumer) error {
	w := p.w
	if endpoint, _ := backstage.Endpoint(w.registry, p.action, nil); endpoint != nil {
		p.request.Cap = endpoint.Slots()
	}
	w.peer.Do(func(now time.Duration) { w.slots.Want(now, wantKey{puller: p}, p.request, 1, 0) })
	var token int64
	select {
	case token = <-p.claims:
	case <-ctx.Done():
		return nil
	}
	ticket, err := first(queue.FetchNoWait(1))
	if ticket == nil {
		w.peer.Do(func(now time.Duration) { w.release(now, token) })
	}
	if ticket == nil && err == nil {
		waiting, cancel := context.WithTimeout(ctx, pullTime)
		defer cancel()
		ticket, err = first(queue.Fetch(1, jetstream.FetchContext(waiting), jetstream.FetchHeartbeat(time.Second)))
	}
	if ticket != nil {
		var started bool
		w.peer.Do(func(now time.Duration) { started = p.start(now, ticket, token, queue.CachedInfo().Config.AckWait) })
		if !started {
			return ticket.Nak() // a live call took the slot; another worker may have one
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

func first(batch jetstream.MessageBatch, err error) (jetstream.Msg, error) {
	if err != nil {
		return nil, err
	}
	if msg := <-batch.Messages(); msg != nil {
		return msg, nil
	}
	return nil, batch.Error()
}

// claimed runs under the peer's lock. It replaces a claim that has expired.
func (p *puller) claimed(token int64) {
	select {
	case <-p.claims:
	default:
	}
	p.claims <- token
}

// start runs a call on the slot held under token, or on any that is free, and
// reports whether there was one. Call it under the peer's lock.
func (p *puller) start(now time.Duration, ticket jetstream.Msg, token int64, ackWait time.Duration) bool {
	w := p.w
	if w.closed {
		return false
	}
	permit := w.slots.Redeem(now, token, p.request, 0, 0)
	if permit == nil {
		return false
	}
	d := &durableCall{ticket: ticket, renewal: ackWait / 5, settled: now >= w.peer.SettledAt(), finished: make(chan struct{})}
	w.admit(now, &d.task, d, p.request.Class, job.IDOf(ticket), permit)
	go d.process()
	return true
}
