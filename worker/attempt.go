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
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// attempt runs a durable call's handler, and stores what it writes.
func (d *durableCall) attempt(ctx context.Context, request *job.Request, endpoint run.Endpoint, start job.Attempt) (err error) {
	r, lateGrown := newRecorder(d), wait.NewSignal()
	if start.Schema.Steps {
		if start.Past, err = d.stored.Past(ctx); mesh.CodeOf(err) == mesh.DataLoss {
			return d.stored.Refuse(ctx, err)
		} else if err != nil {
			return err
		}
		d.book = steps.NewBook(&stepStore{recorder: r, parent: *d.stored}, start.Past.Steps, d.stored.Retried, d.stored.Hasty)
		defer d.book.Close()
	}
	var delivered map[string]*queue.Past
	moved := d.stored.Resumes(start.Schema)
	if moved {
		if delivered, err = d.stored.Delivered(ctx); mesh.CodeOf(err) == mesh.DataLoss {
			return d.stored.Refuse(ctx, err)
		} else if err != nil {
			return err
		}
	}
	poked := func() {
		lateGrown.Wake()
		d.poke()
	}
	unlisten, err := d.stored.Listen(func() { d.stopFromOutside(job.ErrCancelled) }, poked)
	if err != nil {
		return err
	}
	defer unlisten()
	// A call that wakes has not waited for a worker all that time.
	waited := time.Since(time.UnixMilli(d.stored.Submitted))
	if d.stored.Extended {
		meta, _ := d.ticket.Metadata() // the broker writes it
		waited = time.Since(meta.Timestamp)
	}
	d.noteMove()
	d.stored.Trace = telemetry.TraceID(request.Headers)
	if err := d.stored.Start(ctx, start); err != nil {
		return err
	}
	call := run.Invocation{ID: d.stored.ID, Attempt: d.stored.Attempt, Moved: moved, Headers: request.Headers, Share: d.stored.Steering().Share, Log: queue.NewLog(slog.LevelInfo)}
	if d.stored.Deadline != 0 {
		call.Deadline = time.UnixMilli(d.stored.Deadline)
	}
	d.w.peer.Do(func(now time.Duration) {
		d.waited = waited
		d.prepare(now, endpoint, call)
	})
	r.open(start.Past, delivered)
	var feeders sync.WaitGroup
	defer feeders.Wait() // they end with the handler's context
	for i, port := range start.Schema.Inputs {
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
		if start.Schema.Resumable {
			d.resumedShape = wire.Resumed(request.Shape())
		}
		if d.stopCause != nil {
			d.run.Stop(d.stopCause)
		} else if d.w.draining {
			d.leave()
		}
		d.start()
	})
	return r.record(ctx)
}

// noteMove is for a call that is about to begin.
func (d *durableCall) noteMove() {
	c := d.stored
	if c.Wake != 0 || c.Setback() == nil { // a retry is no move
		return
	}
	reason := "drained"
	if c.WasLost() {
		reason = "lost"
	}
	telemetry.Moved(c.Action, c.ID, c.Worker, reason)
}

// poke has the steps that wait look again.
func (d *durableCall) poke() {
	if d.book != nil {
		d.book.Poke()
	}
}

// feed fills a port with a stored input.
func feed(ctx context.Context, request *job.Request, input int, port mesh.Port, into *queue.Queue) {
	typed := portfile.NewTyper(port, func(chunk mesh.Chunk) error { return (*mesh.Node)(into).Put(ctx, chunk) })
	end, err := request.Read(ctx, input, func(value queue.Segment) error { return typed.Put(job.ChunkOf(value)) })
	if err = typed.Close(err); err != nil {
		end = queue.Aborted
	}
	into.Finish(end, err)
}
