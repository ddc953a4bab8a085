package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// attempt runs a durable call's handler, and stores what it writes.
func (d *durableCall) attempt(ctx context.Context, request *job.Request, endpoint run.Endpoint, schema *mesh.Schema) error {
	lateGrown := wait.NewSignal()
	unlisten, err := d.stored.Listen(func() { d.stopFromOutside(job.ErrCancelled) }, lateGrown)
	if err != nil {
		return err
	}
	defer unlisten()
	if err := d.stored.Start(ctx, d.w.id, schema, schema.Idempotent && request.Idempotent); err != nil {
		return err
	}

	call := run.Invocation{ID: d.stored.ID, Attempt: d.stored.Attempt, Headers: request.Headers, Share: d.stored.Steering().Share, Log: queue.NewLog(slog.LevelInfo)}
	if d.stored.Deadline != 0 {
		call.Deadline = time.UnixMilli(d.stored.Deadline)
	}
	d.w.peer.Do(func(now time.Duration) {
		d.waited = time.Since(time.UnixMilli(d.stored.Submitted))
		d.prepare(now, endpoint, call)
	})
	var feeders sync.WaitGroup
	defer feeders.Wait() // they end with the handler's context
	for i, port := range schema.Inputs {
		input := d.ports.Inputs[i]
		if at := slices.Index(request.Inputs, port.Name); at >= 0 {
			feeders.Go(func() { feed(d.run.Context(), request, at, port, input) })
		} else if port.Name == d.stored.Late {
			feeders.Go(func() { d.w.jobs.FeedLate(d.run.Context(), call.ID, lateGrown, input) })
		} else {
			input.Finish(queue.Closed, nil)
		}
	}
	d.w.peer.Do(func(time.Duration) {
		if d.stopCause != nil {
			d.run.Stop(d.stopCause)
		}
		d.start()
	})
	r := &recorder{durableCall: d, open: append(slices.Clone(d.ports.Outputs), &call.Log.Queue), ready: wait.NewSignal()}
	return r.record(ctx)
}

// feed fills a port with a stored input.
func feed(ctx context.Context, request *job.Request, input int, port mesh.Port, into *queue.Queue) {
	typed := portfile.NewTyper(port, func(chunk mesh.Chunk) error { return (*mesh.Node)(into).Put(ctx, chunk) })
	end, err := request.Read(ctx, input, func(value queue.Segment) error {
		chunk := mesh.Chunk{Type: value.Type, Data: value.Data}
		if value.Meta != nil {
			chunk.Time, chunk.Attributes = value.Meta.Time, value.Meta.Attributes
		}
		return typed.Put(chunk)
	})
	if err = typed.Close(err); err != nil {
		end = queue.Aborted
	}
	into.Finish(end, err)
}

// A recorder moves the outputs of an attempt to the log. One entry is on its way
// at a time, and the next holds all that was written meanwhile.
type recorder struct {
	*durableCall
	open   []*queue.Queue // the ports that have yet to end
	ready  wait.Signal
	frames []byte
}

// gather takes the next entry's frames. The ports take turns at going first.
func (r *recorder) gather() {
	r.frames = r.frames[:0]
	r.open = slices.DeleteFunc(r.open, func(port *queue.Queue) (ended bool) {
		r.frames, ended = job.Gather(r.frames, port, r.ready, nil)
		return ended
	})
	if len(r.open) > 1 {
		r.open = append(r.open[1:], r.open[0])
	}
}

// record stores the attempt up to its end. It returns once the handler has finished.
func (r *recorder) record(ctx context.Context) error {
	err := r.recordUntilFinished(ctx)
	if err != nil {
		r.stopFromOutside(err)
		<-r.finished
	}
	// A call whose output found no room ends, if there is room for that. After other
	// failures, the next worker finds the attempt lost.
	if mesh.CodeOf(err) == mesh.ResourceExhausted {
		return r.stored.Finish(ctx, nil, err)
	}
	return err
}

func (r *recorder) recordUntilFinished(ctx context.Context) error {
	for ticker := time.Tick(r.renewal); ; {
		// If the handler had finished before the gathering, that has seen all it wrote.
		finished := r.hasFinished()
		r.gather()
		if finished && len(r.frames) < job.GatherBytes {
			return r.recordStatus(ctx)
		}
		if len(r.frames) > 0 {
			if err := r.stored.Append(ctx, r.frames, r.stored.Summary); err != nil {
				return err
			}
			continue
		}
		select {
		case <-r.ready:
		case <-r.finished:
		case <-ticker:
			if r.stored.Check(ctx) == job.ErrReplaced {
				return job.ErrReplaced
			}
		}
	}
}

func (r *recorder) recordStatus(ctx context.Context) error {
	c, status := r.stored, r.status
	if status == nil {
		return c.Finish(ctx, r.frames, nil)
	}
	if r.wasInterrupted {
		if c.Idempotent || mesh.NotStarted(status) {
			return c.Requeue(ctx, r.stopCause)
		}
		status = r.stopCause
	}
	failure := mesh.ErrorOf(status)
	failure.NotStarted = failure.NotStarted && c.Attempt == 1
	return c.Finish(ctx, r.frames, failure)
}
