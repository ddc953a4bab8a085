package job

import (
	"context"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// Resumes reports whether a worker with schema carries on from the call's outputs so far.
func (s *Summary) Resumes(schema *mesh.Schema) bool { return s.Resumable && schema.Resumable }

// movable reports whether the call goes to another worker if its own is lost.
func (s *Summary) movable() bool { return s.Idempotent || s.Resumable }

// Progress returns the call as it is once it has stored more values. A resumable one that
// gets on has all of its attempts again, a limited number of times.
func (c *Call) Progress() Summary {
	next := c.Summary
	if next.Resumable && next.Lost > 0 && next.Moves+next.Lost+next.MaxAttempts <= limit.Moves {
		next.Moves, next.Lost, next.Strikes = next.Moves+next.Lost, 0, 0
	}
	return next
}

// Delivered returns, by output, what a resumable call has stored so far.
func (c *Call) Delivered(ctx context.Context) (map[string]*queue.Past, error) {
	log := reader{store: c.store, subject: c.subject, at: c.Begin, until: c.at.Number}
	pasts := map[string]*queue.Past{}
	err := log.scan(ctx, func(port string, run queue.Segment) bool {
		if pasts[port] == nil {
			pasts[port] = &queue.Past{Values: log.valuesOf(port)}
		}
		pasts[port].Count += int64(max(run.Packed, 1))
		return true
	})
	return pasts, err
}

// valuesOf reads the log anew each time, so that a long output is never held whole.
func (r reader) valuesOf(output string) func(context.Context) iter.Seq2[queue.Segment, error] {
	return func(ctx context.Context) iter.Seq2[queue.Segment, error] {
		return func(yield func(queue.Segment, error) bool) {
			more := true
			err := r.scan(ctx, func(port string, run queue.Segment) bool {
				if port == output {
					run.Values(func(value queue.Segment) bool {
						more = yield(value, nil)
						return more
					})
				}
				return more
			})
			if err != nil {
				yield(queue.Segment{}, err)
			}
		}
	}
}

// scan passes the values of all outputs to visit, for as long as that returns true. It does
// not move the reader.
func (r reader) scan(ctx context.Context, visit func(port string, run queue.Segment) bool) error {
	for {
		e, err := r.next(ctx)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for frames, f, port := e.body, new(wire.Frame), ""; len(frames) > 0; {
			if frames, err = f.Read(frames); err != nil {
				return r.lost(err.Error())
			}
			if f.Kind == wire.Select {
				port = f.Name
			}
			if f.Kind != wire.Data || port == LogPort {
				continue
			}
			run, err := exchange.SegmentOf(f, string(f.Type))
			if err != nil {
				return r.lost(err.Error())
			} else if !visit(port, run) {
				return nil
			}
		}
	}
}

// absencePause is the time between the two answers that make a worker absent, and how
// often a reader asks.
const absencePause = 200 * time.Millisecond

// Absent reports whether the call can move without waiting for its lease: the broker has no
// subscription of its worker. That may only be reconnecting, so the call must have an
// attempt to spare.
func (c *Call) Absent(ctx context.Context) bool {
	if _, settled := c.store.monitor.Clock(); !settled || c.State != Running || !c.movable() || c.Lost+1 >= c.MaxAttempts {
		return false
	}
	return jet.IsNoResponders(c.ask(ctx, "")) && wait.Sleep(ctx, absencePause) && jet.IsNoResponders(c.ask(ctx, ""))
}

// handBack returns the ticket of a lost worker to the front of its queue. Without that, it
// comes back within a lease.
func (c *Call) handBack() {
	if strings.HasPrefix(c.Ticket, "$JS.ACK.") && strings.Contains(c.Ticket, "."+c.store.queues+".") {
		_ = c.store.bus.NATS.Publish(c.Ticket, []byte("-NAK"))
	}
}
