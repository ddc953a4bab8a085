package worker

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
)

// attempt runs a durable call's handler, and stores what it writes.
func (d *durable) attempt(ctx context.Context, request *job.Request, schema *mesh.Schema) error {
	c := d.call
	d.grown = job.NewSignal()
	unlisten, err := c.Listen(func() { d.stop(job.ErrCancelled) }, d.grown)
	if err != nil {
		return err
	}
	defer unlisten()
	if err := c.Start(ctx, d.w.id, schema, schema.Idempotent && request.Idempotent); err != nil {
		return err
	}
	a := backstage.NewAction(schema, c.ID, d.w.config.Executor).(*mesh.Action)
	call := backstage.CallOf(a)
	call.Headers, call.Late, call.Log = request.Headers, c.Late, backstage.NewLog(slog.LevelInfo)
	r := &recorder{durable: d, open: append(slices.Clone(call.Outputs), &call.Log.Queue), ready: job.NewSignal(), result: make(chan error, 1)}
	deadline := c.Deadline
	now := d.w.peer.Lock()
	d.action, d.began, d.waited = a, now, time.Since(time.UnixMilli(c.Submitted))
	d.w.peer.Unlock()
	go func() { r.result <- d.handle(a, request, deadline) }()
	return r.record(ctx)
}

func (d *durable) handle(a *mesh.Action, request *job.Request, deadline int64) error {
	ctx, cancel := context.WithCancel(d.handling)
	var feeders sync.WaitGroup
	defer feeders.Wait()
	defer cancel()
	if deadline != 0 {
		var release func()
		ctx, release = context.WithDeadline(ctx, time.UnixMilli(deadline))
		defer release()
	}
	call := backstage.CallOf(a)
	for i, port := range a.Schema().Inputs {
		if at := slices.Index(request.Inputs, port.Name); at >= 0 {
			feeders.Go(func() { feed(ctx, request, at, port, call.Inputs[i]) })
		} else if port.Name == call.Late {
			feeders.Go(func() { d.w.jobs.FeedLate(ctx, a.ID(), d.grown, call.Inputs[i]) })
		} else {
			call.Inputs[i].Finish(queue.Closed, nil)
		}
	}
	err := d.w.registry.Execute(telemetry.Extract(ctx, call.Headers), a)
	endPorts(call, err)
	d.w.count(a.Name(), d.w.peer.Lock()-d.began, err)
	d.w.peer.Unlock()
	return err
}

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
	*durable
	open   []*queue.Queue
	ready  job.Signal
	result chan error
	frames []byte
}

// gather lets the ports take turns at going first.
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

func (r *recorder) record(ctx context.Context) (err error) {
	var status error
	for ticker, c, returned := time.Tick(r.renewal), r.call, false; err == nil; {
		select {
		case status = <-r.result:
			returned = true
		default:
		}
		if r.gather(); returned && len(r.frames) < job.GatherBytes {
			return r.finish(ctx, status)
		} else if len(r.frames) > 0 {
			if err = c.Append(ctx, r.frames, c.Summary); err != nil && returned {
				return r.fail(ctx, err)
			}
			continue
		}
		select {
		case <-r.ready:
		case status = <-r.result:
			returned = true
		case <-ticker:
			if c.Check(ctx) == job.ErrReplaced {
				err = job.ErrReplaced
			}
		}
	}
	r.stop(err)
	<-r.result //nolint:errcheck // err is why the handler was stopped
	return r.fail(ctx, err)
}

func (r *recorder) finish(ctx context.Context, status error) error {
	c := r.call
	if cause, ok := errors.AsType[interrupted](context.Cause(r.handling)); ok && status != nil {
		if c.Idempotent || mesh.NotStarted(status) {
			return c.Requeue(ctx, cause.error)
		}
		status = cause.error
	}
	if status != nil {
		ended := mesh.ErrorOf(status)
		ended.NotStarted, status = ended.NotStarted && c.Attempt == 1, ended
	}
	return r.fail(ctx, c.Finish(ctx, r.frames, status))
}

// fail ends a call whose output found no room, if there is room for that. After
// other failures, the next worker finds the attempt lost.
func (r *recorder) fail(ctx context.Context, err error) error {
	if mesh.CodeOf(err) == mesh.ResourceExhausted {
		return r.call.Finish(ctx, nil, err)
	}
	return err
}
