package job

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Ticket is a message of a queue, which says that a call needs a worker. A call has
// at most one for each of its turns.
type Ticket struct {
	jetstream.Msg
	ID   string
	Turn int
	// due is, for a timer, in milliseconds since the Unix epoch.
	due int64
}

// TicketOf reads the subject of msg.
func TicketOf(msg jetstream.Msg) Ticket {
	t := Ticket{Msg: msg}
	var rest string
	t.ID, rest, _ = strings.Cut(IDOf(msg), "~")
	_, _ = fmt.Sscanf(rest, "%d~%d", &t.Turn, &t.due) // what is missing is 0
	return t
}

func (c *Call) ticket() string {
	subject := c.store.subjects + "queue." + c.Queue().Name() + "." + c.ID
	if c.Turn > 0 {
		return subject + "~" + strconv.Itoa(c.Turn)
	}
	return subject
}

// Enqueue puts a ticket for the call in its queue, unless one is there.
func (c *Call) Enqueue(ctx context.Context) error {
	if err := c.store.publishOnce(ctx, c.ticket()); err != nil {
		return err
	}
	return c.store.ensureQueue(ctx, c.Queue().Name(), c.Version)
}

func (s *Store) publishOnce(ctx context.Context, subject string) error {
	_, err := s.publish(ctx, &nats.Msg{Subject: subject, Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}}, true)
	if jet.IsConflict(err) {
		return nil
	}
	return err
}

// Arrange sees to what must follow the call's last record: a ticket, a timer or, at its
// end, the end of its children and the waking of its parent. It can be repeated.
func (c *Call) Arrange(ctx context.Context) error {
	switch due := c.due(); {
	case c.State.Final():
		return errors.Join(c.cancelChildren(ctx), c.wakeParent(ctx))
	case c.State == Running, c.Dormant() && due == 0:
		return nil
	case c.Dormant() && due > time.Now().UnixMilli():
		return c.store.setTimer(ctx, c.ID, c.Turn, due)
	}
	return c.Enqueue(ctx)
}

// due returns when a dormant call needs attention, or 0.
func (c *Call) due() int64 {
	if c.Wake == 0 || c.Deadline == 0 {
		return c.Wake + c.Deadline
	}
	return min(c.Wake, c.Deadline)
}

// conclude is Arrange for one who has no ticket of the call. It takes that of a
// finished call out of the demand. If that fails, the next worker drops it.
func (c *Call) conclude(ctx context.Context) error {
	if err := c.Arrange(ctx); err != nil {
		return err
	}
	if c.State.Final() {
		c.store.withdraw(ctx, c.ticket())
	}
	return nil
}

// withdraw deletes a ticket, if it can. A purge would do that in one request, but if the ticket
// has been delivered, nats-server then takes those before it for acknowledged too.
func (s *Store) withdraw(ctx context.Context, ticket string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), jet.RequestTimeout)
	defer cancel()
	_ = s.retry(ctx, func(ctx context.Context) error {
		var found struct{ Message struct{ Seq uint64 } }
		if err := s.js.Request(ctx, "STREAM.MSG.GET."+s.queues, getRequest{Last: ticket}, &found); err != nil {
			return err
		}
		return s.js.Request(ctx, "STREAM.MSG.DELETE."+s.queues, deleteRequest{Sequence: found.Message.Seq, NoErase: true}, nil)
	})
}

type deleteRequest struct {
	Sequence uint64 `json:"seq"`
	// NoErase spares the broker overwriting the message.
	NoErase bool `json:"no_erase"`
}

// VersionKey holds, in the metadata of a queue's consumer, the version that its calls are pinned to.
const VersionKey = "version"

// ensureQueue creates a queue's consumer, and the streams if they are missing.
func (s *Store) ensureQueue(ctx context.Context, name, version string) error {
	if at, ok := s.ensured.Load(name); ok && time.Since(at.(time.Time)) < s.bus.Lease {
		return nil
	}
	began := time.Now()
	cfg := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: s.subjects + "queue." + name + ".*", AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: s.ackWait(), MaxAckPending: -1, MaxWaiting: 1 << 14,
	}
	if version != "" {
		cfg.Metadata = map[string]string{VersionKey: version}
	}
	err := s.retry(ctx, func(ctx context.Context) error {
		_, err := s.js.CreateConsumer(ctx, s.queues, cfg)
		if jet.IsDuplicate(err) {
			return s.shortenAckWait(ctx, cfg)
		} else if jet.IsMissing(err) {
			if err = s.createStreams(ctx, time.Since(began)); err == nil {
				_, err = s.js.CreateConsumer(ctx, s.queues, cfg)
			}
		}
		return err
	})
	if err != nil && !jet.IsDuplicate(err) {
		if jet.IsRefusal(err) {
			return mesh.Errorf(mesh.FailedPrecondition, "the broker refuses a queue for %q: %w", name, err)
		}
		return err
	}
	s.ensured.Store(name, began)
	_ = s.bus.NATS.Publish(s.bus.Namespace.Queues(), []byte(name)) // workers also poll
	return nil
}

// ackWait is how long a ticket stays with a worker that is silent. It is under a lease,
// so that a frozen worker delays a new call by no more.
func (s *Store) ackWait() time.Duration { return s.bus.Lease * 4 / 5 }

// shortenAckWait updates a queue that an older release has made. One that refuses works as it is.
func (s *Store) shortenAckWait(ctx context.Context, cfg jetstream.ConsumerConfig) error {
	if _, err := s.js.UpdateConsumer(ctx, s.queues, cfg); !jet.IsPermanent(err) {
		return err
	}
	return nil
}

// Queues returns the state of each queue. It does not retry.
func (s *Store) Queues(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
	return listQueues(ctx, s, func(ctx context.Context, stream jetstream.Stream) (<-chan *jetstream.ConsumerInfo, func() error) {
		list := stream.ListConsumers(ctx)
		return list.Info(), list.Err
	})
}

// QueueNames is Queues for the names alone, which is cheaper in a cluster.
func (s *Store) QueueNames(ctx context.Context) ([]string, error) {
	return listQueues(ctx, s, func(ctx context.Context, stream jetstream.Stream) (<-chan string, func() error) {
		list := stream.ConsumerNames(ctx)
		return list.Name(), list.Err
	})
}

func listQueues[T any](ctx context.Context, s *Store, list func(context.Context, jetstream.Stream) (<-chan T, func() error)) (all []T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*jet.RequestTimeout)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.queues)
	if jet.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	items, failure := list(ctx, stream)
	for item := range items {
		all = append(all, item)
	}
	return all, failure()
}

// Consumer returns the consumer of a queue. It does not retry.
func (s *Store) Consumer(ctx context.Context, queue Queue) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, jet.RequestTimeout)
	defer cancel()
	return s.js.Consumer(ctx, s.queues, queue.Name())
}

// IDOf returns the id of the call that a ticket or a record belongs to.
func IDOf(msg jetstream.Msg) string {
	return msg.Subject()[strings.LastIndexByte(msg.Subject(), '.')+1:]
}
