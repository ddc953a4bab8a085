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
	"github.com/actionmesh/actionmesh/internal/claim"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/peer"
)

const (
	// pullTime is how long an idle worker's request for a durable call stands.
	pullTime   = 5 * time.Second
	retryDelay = 250 * time.Millisecond
)

var durably = claim.Request{Durable: true}

// takeDurable takes calls from the queues of the worker's actions until ctx ends.
// Only submitters create queues, so an action that has none costs nothing.
func (w *Worker) takeDurable(ctx context.Context) {
	var pulling sync.Map // by action
	var pullers sync.WaitGroup
	defer pullers.Wait()
	wanted := func(action string) bool {
		_, busy := pulling.Load(action)
		return !busy && w.catalog.Runnable(action)
	}
	sub, _ := w.peer.NATS.Subscribe(w.peer.Namespace.Queues(), func(msg *nats.Msg) {
		if wanted(string(msg.Data)) {
			w.queuesChanged.Wake()
		}
	})
	defer sub.Unsubscribe() //nolint:errcheck // without it, the poll below finds new queues
	for ctx.Err() == nil {
		changed, poll := w.catalog.Changed(), w.peer.Lease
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
					(&puller{w: w, action: action, claims: make(chan int64, 1)}).run(ctx)
				})
			}
		}
		select {
		case <-changed:
		case <-w.queuesChanged:
		case <-time.After(poll):
		case <-ctx.Done():
		}
		peer.Pause(ctx, announceGap)
	}
}

// A puller takes the durable calls of one action.
type puller struct {
	w      *Worker
	action string
	claims chan int64 // the tokens of slots that are held for it
}

func (p *puller) run(ctx context.Context) {
	var queue jetstream.Consumer
	for ctx.Err() == nil && p.w.catalog.Runnable(p.action) {
		var err error
		if queue == nil {
			queue, err = p.w.jobs.Queue(ctx, p.action)
		}
		if err == nil {
			err = p.pull(ctx, queue)
		}
		if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			return
		} else if err != nil {
			queue = nil
			peer.Pause(ctx, retryDelay)
		}
	}
}

// pull waits for its turn at a slot, and takes a call. If the queue is empty it
// lets the slot go, and asks for the next call with none held.
func (p *puller) pull(ctx context.Context, queue jetstream.Consumer) error {
	w := p.w
	w.slots.Want(w.peer.Lock(), wantKey{puller: p}, durably, 1, 0)
	w.peer.Unlock()
	var token int64
	select {
	case token = <-p.claims:
	case <-ctx.Done():
		return nil
	}
	ticket, err := first(queue.FetchNoWait(1))
	if ticket == nil {
		w.slots.Release(w.peer.Lock(), token)
		w.checkIdle()
		w.peer.Unlock()
	}
	if ticket == nil && err == nil {
		waiting, cancel := context.WithTimeout(ctx, pullTime)
		defer cancel()
		ticket, err = first(queue.Fetch(1, jetstream.FetchContext(waiting), jetstream.FetchHeartbeat(time.Second)))
	}
	if ticket != nil && !w.startDurable(ticket, token, queue.CachedInfo().Config.AckWait) {
		return ticket.Nak() // a live call took the slot; another worker may have one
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

// startDurable runs a call on the slot held under token, or on any that is free.
func (w *Worker) startDurable(ticket jetstream.Msg, token int64, ackWait time.Duration) bool {
	now := w.peer.Lock()
	defer w.peer.Unlock()
	if w.closed {
		return false
	}
	seat := w.slots.Redeem(now, token, durably, 0, 0)
	if seat == nil {
		return false
	}
	d := &durable{w: w, ticket: ticket, renewal: ackWait / 5, calm: now >= w.peer.CalmAt()}
	d.handling, d.stop = context.WithCancelCause(w.base)
	w.durables[d] = struct{}{}
	w.slots.Run(seat, job.IDOf(ticket))
	go func() {
		d.run()
		now := w.peer.Lock()
		defer w.peer.Unlock()
		delete(w.durables, d)
		w.checkIdle()
		if d.action != nil && backstage.CallOf(d.action).Abandoned != nil {
			// A handler that ignores its context keeps its seat, as in a live call.
			w.peer.Unlock()
			<-backstage.CallOf(d.action).Abandoned //nolint:errcheck // the call has ended without it
			now = w.peer.Lock()
		}
		w.slots.Free(now, seat)
	}()
	return true
}
