package job

import (
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

type lateKey struct{}

// WithLate returns a context in which a submitted call gets the named input as
// its [Late]. That input must be empty.
func WithLate(ctx context.Context, input string) context.Context {
	return context.WithValue(ctx, lateKey{}, input)
}

// LateInput returns the name given to [WithLate], or "".
func LateInput(ctx context.Context) string {
	input, _ := ctx.Value(lateKey{}).(string)
	return input
}

// A Late is the input of a call that takes values after the call was submitted,
// as of its last value. It never ends, and each attempt reads all of it.
type Late struct {
	// Last is the data of the last value, or nil.
	Last []byte

	id      string
	journal writer
}

func (s *Store) lateOf(id string) string { return s.inputOf(id, "late") }

// Late returns the late input of a call, or nil if it has none or has finished.
func (s *Store) Late(ctx context.Context, id string) (*Late, error) {
	if c, err := s.Load(ctx, id); err != nil || c.Late == "" || c.State.Final() {
		return nil, err
	}
	l := &Late{id: id, journal: s.writer(s.lateOf(id), Position{})}
	l.journal.of = id
	last, err := s.get(ctx, getRequest{Last: l.journal.subject})
	if err == errAbsent {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	l.journal.at = last.next()
	_, err = (&reader{store: s, subject: l.journal.subject}).values(last.body, 0, func(value queue.Segment) error {
		l.Last = value.Data
		return nil
	})
	return l, err
}

// Add stores the value that follows Last. If another does, the error is ErrReplaced.
func (l *Late) Add(ctx context.Context, mediaType string, data []byte) error {
	if len(data) > limit.Signal {
		return mesh.Errorf(mesh.InvalidArgument, "a value for a call that is running is over the limit of %d bytes", limit.Signal)
	}
	f := exchange.DataFrame(0, queue.Segment{Type: mediaType, Data: data})
	if err := l.journal.write(ctx, forWork, f.Append(nil), Summary{}, Summary{}); err != nil {
		return err
	}
	l.Last = data
	l.journal.store.poke(l.id)
	return nil
}

// FeedLate fills port with the late values of a call, until ctx ends. grown is
// given when there may be another.
func (s *Store) FeedLate(ctx context.Context, id string, grown wait.Signal, port *queue.Queue) {
	poll := s.bus.Lease / 10
	journal := reader{store: s, subject: s.lateOf(id), wait: func(ctx context.Context) error {
		select {
		case <-grown:
			poll = firstPoll // a replica may not have it yet
		case <-time.After(poll):
			poll = min(2*poll, s.bus.Lease/10)
		case <-ctx.Done():
			return backstage.ContextError(ctx)
		}
		return nil
	}}
	for {
		e, err := journal.next(ctx)
		if err == nil {
			_, err = journal.values(e.body, 0, func(value queue.Segment) error { return port.Give(ctx, value.Type, value.Meta, value.Data) })
		}
		if err != nil {
			port.Finish(queue.Aborted, err)
			return
		}
	}
}
