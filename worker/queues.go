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
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	// pullTime is how long an idle worker's request for a durable call stands.
	pullTime   = 5 * time.Second
	retryDelay = 250 * time.Millisecond
	// maxPull is the most slots that one queue asks for at a time.
	maxPull = 32
)

// takeDurable takes calls from the queues of the worker's actions until ctx ends.
// Only submitters create queues, so an action that has none costs nothing.
func (w *Worker) takeDurable(ctx context.Context) {
	defer close(w.pulled)
	var pulling sync.Map // by queue
	var pullers sync.WaitGroup
	defer pullers.Wait()
	wanted := func(name string) bool {
		_, busy := pulling.Load(name)
		queue, known := job.ParseQueue(name)
		return !busy && (name == job.Timers || known && w.endpointOf(queue) != nil)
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
		for _, name := range names {
			if wanted(name) {
				w.jobs.Sweep()
				pulling.Store(name, true)
				pullers.Go(func() {
					defer pulling.Delete(name)
					if queue, known := job.ParseQueue(name); known {
						newPuller(w, queue).run(ctx)
					} else {
						w.jobs.RunTimers(ctx)
					}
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

// beat stores signs of life while the worker runs durable calls, so that whoever finds
// one of them later can tell how long it has been gone.
func (w *Worker) beat() {
	ticker := time.NewTicker(w.bus.Lease / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-w.quit:
			return
		}
		if w.quarantine.runsAny() {
			ctx, cancel := context.WithTimeout(context.Background(), min(w.bus.Lease/2, jet.RequestTimeout))
			w.jobs.Beat(ctx, w.id)
			cancel()
		}
	}
}

// endpointOf returns what serves the calls of a queue, or nil if the worker does not.
func (w *Worker) endpointOf(queue job.Queue) run.Endpoint {
	endpoint, schema := backstage.Endpoint(w.registry, queue.Action, nil)
	if endpoint == nil || queue.Version != 0 && queue.Version != job.VersionHash(schema.Version) {
		return nil
	}
	return endpoint
}

// A puller takes the durable calls of one queue. It stands in the scheduler as a
// caller does, with a want for as many calls as it knows to be waiting.
type puller struct {
	w       *Worker
	queue   job.Queue
	request sched.Request
	// backlog is how many more tickets the queue had when it gave the last one.
	backlog int

	// tokens are those of the slots that are held for it. They are under the peer's lock.
	tokens []int64
	held   wait.Signal
}

func newPuller(w *Worker, queue job.Queue) *puller {
	request := sched.Request{Action: queue.Action, Kind: sched.Durable, Share: queue.Share()}
	return &puller{w: w, queue: queue, request: request, held: wait.NewSignal()}
}

func (p *puller) run(ctx context.Context) {
	var consumer jetstream.Consumer
	for ctx.Err() == nil {
		endpoint := p.w.endpointOf(p.queue)
		if endpoint == nil {
			return
		}
		p.request.Cap = endpoint.Slots()
		var err error
		if consumer == nil {
			consumer, err = p.w.jobs.Consumer(ctx, p.queue)
		}
		if err == nil {
			err = p.pull(ctx, consumer)
		}
		if jet.IsMissing(err) {
			return
		} else if err != nil {
			consumer = nil
			wait.Sleep(ctx, retryDelay)
		}
	}
}

// pull waits for its turn at the slots, and takes a call for each that it gets. If the
// queue is empty it lets them go, and asks for the next call with none held.
func (p *puller) pull(ctx context.Context, consumer jetstream.Consumer) error {
	tokens := p.awaitSlots(ctx)
	if len(tokens) == 0 {
		return nil
	}
	tickets, err := gather(consumer.FetchNoWait(jet.PullSize(consumer, len(tokens))))
	ackWait := consumer.CachedInfo().Config.AckWait
	p.start(tickets, tokens, ackWait)
	if len(tickets) > 0 || err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, pullTime)
	defer cancel()
	tickets, err = gather(consumer.Fetch(1, jetstream.FetchContext(waiting), jetstream.FetchHeartbeat(time.Second)))
	p.start(tickets, nil, ackWait)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// awaitSlots returns the tokens of at least one claim, unless ctx ends.
func (p *puller) awaitSlots(ctx context.Context) (tokens []int64) {
	w := p.w
	for len(tokens) == 0 && ctx.Err() == nil {
		w.peer.Do(func(now time.Duration) {
			w.slots.Want(now, wantKey{puller: p}, p.request, max(p.backlog, 1), 0)
			tokens, p.tokens = p.tokens, nil
		})
		if len(tokens) == 0 {
			select {
			case <-p.held:
			case <-ctx.Done():
			}
		}
	}
	return tokens
}

func gather(batch jetstream.MessageBatch, err error) (tickets []jetstream.Msg, _ error) {
	if err != nil {
		return nil, err
	}
	for ticket := range batch.Messages() {
		tickets = append(tickets, ticket)
	}
	return tickets, batch.Error()
}

// claimed runs under the peer's lock.
func (p *puller) claimed(token int64) {
	p.tokens = append(p.tokens, token)
	p.held.Wake()
}

// start runs each ticket's call on the slot held under a token, or on any that is
// free. It gives back the tickets that get no slot, and the slots that get no ticket.
func (p *puller) start(tickets []jetstream.Msg, tokens []int64, ackWait time.Duration) {
	w := p.w
	p.backlog = 0
	if len(tickets) > 0 {
		meta, _ := tickets[len(tickets)-1].Metadata() // the broker writes it
		p.backlog = int(min(meta.NumPending, maxPull))
	}
	var spare []jetstream.Msg
	w.peer.Do(func(now time.Duration) {
		for _, ticket := range tickets {
			var token int64
			if len(tokens) > 0 {
				token, tokens = tokens[0], tokens[1:]
			}
			if !p.startOne(now, ticket, token, ackWait) {
				spare = append(spare, ticket)
			}
		}
		if len(tickets) == 0 { // claims have gone on coming while the queue was asked
			tokens, p.tokens = append(tokens, p.tokens...), nil
		}
		for _, token := range tokens {
			w.release(now, token)
		}
	})
	for _, ticket := range spare {
		_ = ticket.Nak() // another worker may have a slot; if this is lost, the ticket expires
	}
}

// startOne reports whether there was a slot. Call it under the peer's lock.
func (p *puller) startOne(now time.Duration, ticket jetstream.Msg, token int64, ackWait time.Duration) bool {
	w := p.w
	if w.closed {
		return false
	}
	permit := w.slots.Redeem(now, token, p.request, p.backlog, 0)
	if permit == nil {
		return false
	}
	d := newDurableCall(job.TicketOf(ticket), p.queue, ackWait)
	w.admit(now, &d.task, d, p.request, d.ticket.ID, permit)
	go d.process()
	return true
}
