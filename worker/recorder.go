package worker

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// A recorder moves the outputs and steps of an attempt to the log. One entry is on its
// way at a time, and the next holds all that was written meanwhile.
type recorder struct {
	*durableCall
	outputs []*job.Source
	// unended are the ports that have yet to end, with the log. held are those whose end
	// is not yet stored: a later attempt could not take it back.
	unended, held []*job.Source
	ready         wait.Signal
	frames        []byte
	// repeated is closed, by endRepeats, once the handler has written again all that stands.
	repeated   chan struct{}
	endRepeats func()
	// waits are the open waits for signals as they were last stored.
	waits []steps.Step

	// saves takes the book's requests until over is closed.
	saves chan save
	over  chan struct{}
}

// A save is a request for a checkpoint.
type save struct {
	suspend bool
	done    chan error
}

func newRecorder(d *durableCall) *recorder {
	r := &recorder{durableCall: d, ready: wait.NewSignal(), repeated: make(chan struct{}), saves: make(chan save), over: make(chan struct{})}
	r.endRepeats = sync.OnceFunc(func() { close(r.repeated) })
	return r
}

// open takes the ports of a run that has not begun. past is nil if the call has no steps,
// and delivered unless it resumes.
func (r *recorder) open(past *job.Past, delivered map[string]*queue.Past) {
	var repeats steps.Counts
	if past != nil {
		repeats = past.Repeats()
	}
	for _, port := range r.ports.Outputs {
		source, name := &job.Source{Queue: port, HoldsEnd: past != nil || r.stored.Retries > 0 || r.stored.Resumable}, port.Port().Name
		if past != nil && past.Ended[name] {
			port.Discard()
			continue
		} else if past != nil {
			port.SetTally(steps.Count)
			source.Repeats.Store(repeats[name])
		}
		if had := delivered[name]; had != nil {
			port.SetPast(had)
			if port.Port().Unary {
				source.Repeats.Store(1) // its reader may have it
			}
		}
		r.outputs = append(r.outputs, source)
	}
	r.unended = append(slices.Clone(r.outputs), &job.Source{Queue: &r.ports.Log.Queue})
}

// gather takes the next entry's frames, and reports whether they are all that was ready.
// The ports take turns at going first.
func (r *recorder) gather() (all bool) {
	r.frames = r.frames[:0]
	r.unended = slices.DeleteFunc(r.unended, func(port *job.Source) (ended bool) {
		if r.frames, ended = port.Gather(r.frames, r.ready); ended && port.HoldsEnd {
			r.held = append(r.held, port)
		}
		return ended
	})
	if !slices.ContainsFunc(r.unended, func(port *job.Source) bool { return port.Taken() < port.Repeats.Load() }) {
		r.endRepeats()
	}
	if len(r.unended) > 1 {
		r.unended = append(r.unended[1:], r.unended[0])
	}
	return len(r.frames) < job.GatherBytes
}

func (r *recorder) releaseEnds() {
	for _, port := range r.held {
		r.frames = port.AppendEnd(r.frames)
	}
	r.held = nil
}

// record stores the attempt up to its end. It returns once the handler has finished.
func (r *recorder) record(ctx context.Context) error {
	err := r.recordUntilFinished(ctx)
	if err != nil {
		r.stopFromOutside(err)
	}
	close(r.over)
	<-r.finished
	if err == steps.ErrSuspended {
		err = r.recordSuspension(ctx)
	}
	// A call whose output found no room ends. After other failures, the next worker finds
	// the attempt lost.
	if mesh.CodeOf(err) == mesh.ResourceExhausted {
		return r.stored.Finish(ctx, nil, err)
	}
	return err
}

// recordUntilFinished returns steps.ErrSuspended if the call is to be.
func (r *recorder) recordUntilFinished(ctx context.Context) (err error) {
	ticker := time.NewTicker(r.renewal)
	defer ticker.Stop()
	for err == nil {
		// If the handler had finished before the gathering, that has seen all it wrote.
		finished := r.hasFinished()
		all := r.gather()
		if r.cut.Load() {
			<-r.finished
			return r.stored.Requeue(ctx, r.stopCause)
		}
		if all && finished {
			return r.recordStatus(ctx)
		}
		if len(r.frames) > 0 {
			if err := r.stored.Append(ctx, r.frames, r.summary()); err != nil {
				return err
			}
			r.ready.Wake() // there may be more
		}
		select {
		case <-r.ready:
		case <-r.finished:
		case first := <-r.saves:
			err = r.checkpoint(ctx, first)
		case done := <-r.crowded:
			err = r.stored.Crowd(ctx)
			close(done)
		case <-ticker.C:
			r.poke()
			if r.stored.Check(ctx) == job.ErrReplaced {
				return job.ErrReplaced
			}
		}
	}
	return err
}

// summary returns the call as it is with the frames that have been gathered.
func (r *recorder) summary() job.Summary {
	if slices.ContainsFunc(r.outputs, func(port *job.Source) bool { return port.Taken() > port.Repeats.Load() }) {
		return r.stored.Progress()
	}
	return r.stored.Summary
}

// checkpoint serves a request, and all others that wait.
func (r *recorder) checkpoint(ctx context.Context, first save) error {
	requests := []save{first}
	for more := !first.suspend; more; {
		select {
		case next := <-r.saves:
			requests = append(requests, next)
		default:
			more = false
		}
	}
	err := r.storeCheckpoint(ctx)
	if first.suspend && !r.hasFinished() {
		err = cmp.Or(err, steps.ErrSuspended)
	}
	if err != nil {
		r.stopFromOutside(err) // before the handler can make anything of the error
	}
	for _, request := range requests {
		request.done <- err
	}
	return err
}

func (r *recorder) storeCheckpoint(ctx context.Context) error {
	var saved job.Checkpoint
	saved.Steps, saved.Waits = r.book.Unsaved()
	saved.WaitsChanged = !slices.EqualFunc(saved.Waits, r.waits, func(a, b steps.Step) bool { return a.Name == b.Name })
	written := map[*job.Source]int64{}
	for _, port := range r.outputs {
		written[port] = port.State().Written
	}
	isBehind := func(port *job.Source) bool { return port.Taken() < written[port] }
	for !r.gather() && slices.ContainsFunc(r.unended, isBehind) {
		if err := r.stored.Append(ctx, r.frames, r.stored.Summary); err != nil {
			return err
		}
	}
	// A handler that is being stopped ends its ports, and they are not complete.
	if r.run.Context().Err() == nil {
		r.releaseEnds()
	}
	r.waits = saved.Waits
	if len(r.frames) == 0 && len(saved.Steps) == 0 && !saved.WaitsChanged && r.stored.AtCheckpoint() {
		return nil
	}
	return r.stored.Save(ctx, r.frames, saved)
}

func (r *recorder) recordSuspension(ctx context.Context) error {
	waitsFor, hasty := r.book.Close()
	// A handler that succeeds all the same had other work than its steps.
	if err := r.stored.Suspend(ctx, waitsFor, hasty || r.status == nil); err != nil {
		return err
	}
	r.waitsFor = waitsFor
	return nil
}

func (r *recorder) recordStatus(ctx context.Context) error {
	c, status := r.stored, r.status
	if status != nil && r.wasInterrupted {
		if c.Idempotent || c.Resumable || mesh.NotStarted(status) {
			return c.Requeue(ctx, r.stopCause)
		}
		status = r.stopCause
	}
	if r.stopCause == nil && c.MayRetry(status) {
		slog.Info("actionmesh: a durable call has failed, and will be retried", "action", c.Action, "call_id", c.ID, "attempt", c.Attempt, "error", status)
		return c.Retry(ctx, r.frames, status)
	}
	r.releaseEnds()
	if r.book != nil {
		failed, _ := r.book.Unsaved()
		r.frames = job.AppendSteps(r.frames, failed)
	}
	if status == nil {
		return c.Finish(ctx, r.frames, nil)
	}
	failure := mesh.ErrorOf(status)
	failure.NotStarted = failure.NotStarted && c.Attempt == 1 && c.Turn == 0
	return c.Finish(ctx, r.frames, failure)
}
