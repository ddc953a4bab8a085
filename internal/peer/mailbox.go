package peer

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// The mailbox tells the stream what it has received after this much, or
	// after ackDelay.
	ackBytes, ackMessages = 1 << 20, 512
	ackDelay              = 100 * time.Millisecond
	// pullMessages is how many batches the broker may send ahead. Links bound
	// their bytes.
	pullMessages = 4096
	// arrivedMessages is how many of them are delivered under one hold of the peer's lock.
	arrivedMessages = 1024
)

// A mailbox is the peer's one JetStream consumer. It is made again whenever the
// broker may have lost it.
type mailbox struct {
	bus    *bus.Conn
	js     *jet.Client
	stream string
	// arrived has the messages that wait for the peer's loop.
	arrived chan jetstream.Msg

	ctx    context.Context
	cancel context.CancelFunc
	// suspected has the consumer made again.
	suspected wait.Signal
	ack       *time.Timer
	running   sync.WaitGroup

	// mu is a leaf lock: the peer takes it while it holds its own.
	mu              sync.Mutex
	problem, denial error
	// The last message that is not yet acknowledged, and the sum of all of those.
	last            jetstream.Msg
	bytes, messages int
}

func newMailbox(conn *bus.Conn) *mailbox {
	m := &mailbox{bus: conn, js: conn.JetStream(conn.Domain), stream: conn.Namespace.Stream(conn.Home), suspected: wait.NewSignal()}
	m.arrived = make(chan jetstream.Msg, arrivedMessages)
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.ack = time.AfterFunc(time.Hour, m.acknowledge)
	return m
}

// open creates the mailbox, trying for as long as an election takes.
func (m *mailbox) open(ctx context.Context) error {
	for began := time.Now(); ; {
		consuming, err := m.consume(ctx, time.Since(began))
		if err == nil {
			m.running.Go(func() { m.keep(consuming) })
			return nil
		}
		mayPass := mesh.CodeOf(err) == mesh.Unavailable && time.Since(began) <= openTimeout && !m.bus.NATS.IsClosed()
		if !mayPass || !wait.Sleep(ctx, jet.RetryDelay) {
			return err
		}
	}
}

func (m *mailbox) consume(ctx context.Context, waited time.Duration) (jetstream.ConsumeContext, error) {
	consumer, err := m.provision(ctx, waited)
	if err != nil {
		return nil, m.explain(err)
	}
	consuming, err := consumer.Consume(m.receive, jetstream.PullMaxMessages(jet.PullSize(consumer, pullMessages)),
		jetstream.PullExpiry(5*time.Second), jetstream.PullHeartbeat(time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			if !jet.IsLeaderChange(err) {
				m.suspected.Wake()
			}
		}))
	if err != nil {
		return nil, m.explain(err)
	}
	return consuming, nil
}

// keep replaces the consumer whenever it is suspected, until the mailbox closes.
func (m *mailbox) keep(consuming jetstream.ConsumeContext) {
	for {
		select {
		case <-m.suspected:
		case <-m.ctx.Done():
			consuming.Stop()
			return
		}
		// The old consumer may still work, so it runs until the new one does.
		for began := time.Now(); m.ctx.Err() == nil; wait.Sleep(m.ctx, jet.RetryDelay) {
			next, err := m.consume(m.ctx, time.Since(began))
			m.report(err)
			if err == nil {
				consuming.Drain()
				consuming = next
				break
			}
		}
		wait.Sleep(m.ctx, jet.RetryDelay)
	}
}

func (m *mailbox) report(problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem != nil && m.problem == nil && m.ctx.Err() == nil {
		slog.Debug("actionmesh: the mailbox is out of order", "peer", m.bus.ID, "error", problem)
	}
	m.problem = problem
}

func (m *mailbox) err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.problem
}

// denied notes a refused request, which otherwise looks like a timeout.
func (m *mailbox) denied(subject string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.HasPrefix(subject, "$JS.") && strings.Contains(subject, "."+m.stream) {
		m.denial = err
	}
}

func (m *mailbox) receive(msg jetstream.Msg) {
	select {
	case m.arrived <- msg:
	case <-m.ctx.Done():
		return
	}

	m.mu.Lock()
	if m.last == nil {
		m.ack.Reset(ackDelay)
	}
	m.last = msg
	m.bytes += len(msg.Data())
	m.messages++
	due := m.bytes >= ackBytes || m.messages >= ackMessages
	m.mu.Unlock()
	if due {
		m.acknowledge()
	}
}

// acknowledge lets the stream drop everything that has been received.
func (m *mailbox) acknowledge() {
	m.mu.Lock()
	last := m.last
	m.last, m.bytes, m.messages = nil, 0, 0
	m.mu.Unlock()
	if last != nil {
		_ = last.Ack() // a lost one is covered by the next, or by a redelivery
	}
}

func (m *mailbox) close() {
	m.cancel()
	m.running.Wait()
	m.ack.Stop()
	if m.bus.NATS.IsConnected() {
		ctx, cancel := context.WithTimeout(context.Background(), consumerTimeout)
		defer cancel()
		_ = m.js.DeleteConsumer(ctx, m.stream, m.bus.ID) // else it expires
	}
}
