package job

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// Answer gives a the outputs of the durable call with id, as they come, and returns its
// status. It fails with ABORTED if an attempt voids what a reader has had.
func (s *Store) Answer(ctx context.Context, id string, a *mesh.Action) error {
	log, err := s.Follow(ctx, id, Place{})
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		entry, err := log.Next(ctx)
		if err != nil {
			return err
		}
		if log.Schema != nil && log.Schema.Name != a.Name() {
			return mesh.Errorf(mesh.FailedPrecondition, "call %s is of the action %q, not %q", id, log.Schema.Name, a.Name())
		}
		if over, err := answerWith(ctx, log, &entry, a); over || err != nil {
			return err
		}
	}
}

// answerWith gives a the frames of one entry, and reports whether they end the call.
func answerWith(ctx context.Context, log *Follower, entry *Entry, a *mesh.Action) (over bool, err error) {
	ports, port := backstage.Ports(a), ""
	for frames, f := entry.Frames, new(wire.Frame); len(frames) > 0 && err == nil; {
		if frames, err = f.Read(frames); err != nil {
			return false, log.Malformed(err)
		}
		output := outputNamed(ports, port)
		switch {
		case f.Kind == wire.Attempt:
			a.Accept()
			err = beginAttempt(ports, entry, log.Schema)
		case f.Kind == wire.Select:
			port = f.Name
		case f.Kind == wire.Finish && f.Outcome == wire.Ended:
			return true, exchange.ErrorOf(f.Status)
		case f.Kind == wire.End && output != nil:
			output.Finish(f.End, exchange.ErrorOf(f.Status))
		case f.Kind == wire.Data:
			run, malformed := exchange.SegmentOf(f, string(f.Type))
			if malformed != nil {
				return false, log.Malformed(malformed)
			} else if port == LogPort && ports.Log != nil {
				ports.Log.Add(run)
			} else if output != nil {
				err = putAll(ctx, (*mesh.Node)(output), run)
			}
		}
	}
	return false, err
}

func outputNamed(ports *queue.Ports, name string) *queue.Queue {
	if at := slices.IndexFunc(ports.Outputs, func(port *queue.Queue) bool { return port.Port().Name == name }); at >= 0 {
		return ports.Outputs[at]
	}
	return nil
}

func putAll(ctx context.Context, output *mesh.Node, run queue.Segment) error {
	for value := range run.Values {
		if err := output.Put(ctx, ChunkOf(value)); err != nil {
			return err
		}
	}
	return nil
}

// beginAttempt takes back what the attempt voids, and keeps an output that its worker
// lacks from passing for an empty one.
func beginAttempt(ports *queue.Ports, entry *Entry, served *mesh.Schema) error {
	if entry.Continues && entry.Kept == nil {
		return nil
	}
	if len(entry.Kept) > 0 || slices.ContainsFunc(ports.Outputs, func(port *queue.Queue) bool { return !port.Unwrite() }) {
		return ErrVoided(entry.Call.Attempt)
	}
	_, outputs := ports.InUse(nil, nil)
	for _, name := range queue.Names(nil, outputs) {
		if served != nil && !slices.ContainsFunc(served.Outputs, func(port mesh.Port) bool { return port.Name == name }) {
			return mesh.Errorf(mesh.FailedPrecondition, "the worker that took the call has no output %q; submit it with a writer for that port", name)
		}
	}
	return nil
}

// ErrVoided is the error of a reader that cannot take back what an attempt has voided.
func ErrVoided(attempt int) error {
	return mesh.Errorf(mesh.Aborted, "the worker was lost or the call has failed, and attempt %d has begun; drop the output so far, and attach again", attempt)
}
