package job

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

// lateBytes bounds a late value, so that it fits in one record at any broker.
const lateBytes = 32 << 10

// A Late is the input of a call that takes values after the call was submitted,
// as of its last value. It never ends, and each attempt reads all of it.
type Late struct {
	// Last is the data of the last value, or nil.
	Last []byte

	id   string
	tape writer
}

func (s *Store) lateOf(id string) string { return s.inputOf(id, "late") }

// Late returns the late input of a call, or nil if it has none or has finished.
func (s *Store) Late(ctx context.Context, id string) (*Late, error) {
	if c, err := s.Load(ctx, id); err != nil || c.Late == "" || c.State.Final() {
		return nil, err
	}
	l := &Late{id: id, tape: s.writer(s.lateOf(id), Position{})}
	last, err := s.get(ctx, getRequest{Last: l.tape.subject})
	if err == errAbsent {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	l.tape.at = last.next()
	_, err = (&reader{store: s, subject: l.tape.subject}).values(last.body, 0, func(value queue.Segment) error {
		l.Last = value.Data
		return nil
	})
	return l, err
}

// Add stores the value that follows Last. If another does, the error is ErrReplaced.
func (l *Late) Add(ctx context.Context, mediaType string, data []byte) error {
	if len(data) > lateBytes {
		return mesh.Errorf(mesh.InvalidArgument, "a value for a call that is running is over the limit of %d bytes", lateBytes)
	}
	f := peer.DataFrame(0, queue.Segment{Type: mediaType, Data: data})
	if err := l.tape.write(ctx, f.Append(nil), Summary{}, Summary{}); err != nil {
		return err
	}
	p := l.tape.store.peer
	l.Last = data
	_ = p.NATS.Publish(p.Namespace.Control(l.id), []byte(lateRequest)) // the worker also polls
	return nil
}

// FeedLate fills port with the late values of a call, until ctx ends. grown is
// the signal of [Call.Listen].
func (s *Store) FeedLate(ctx context.Context, id string, grown Signal, port *queue.Queue) {
	poll := s.peer.Lease / 10
	tape := reader{store: s, subject: s.lateOf(id), wait: func(ctx context.Context) error {
		select {
		case <-grown:
			poll = firstPoll // a replica may not have it yet
		case <-time.After(poll):
			poll = min(2*poll, s.peer.Lease/10)
		case <-ctx.Done():
			return backstage.ContextError(ctx)
		}
		return nil
	}}
	for {
		e, err := tape.next(ctx)
		if err == nil {
			_, err = tape.values(e.body, 0, func(value queue.Segment) error { return port.Give(ctx, value.Type, value.Meta, value.Data) })
		}
		if err != nil {
			port.Finish(queue.Aborted, err)
			return
		}
	}
}
