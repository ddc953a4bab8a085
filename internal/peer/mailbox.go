package peer

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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
	retryDelay   = 100 * time.Millisecond
)

// A mailbox is the peer's one JetStream consumer. It is made again whenever the
// broker may have lost it.
type mailbox struct {
	peer   *Peer
	js     jetstream.JetStream
	stream string

	ctx     context.Context
	cancel  context.CancelFunc
	doubt   chan struct{}
	ack     *time.Timer
	running sync.WaitGroup

	mu              sync.Mutex
	problem, denial error
	last            jetstream.Msg // not yet acknowledged
	bytes, messages int
}

func newMailbox(p *Peer) *mailbox {
	m := &mailbox{peer: p, stream: p.Namespace.Stream(p.Home), doubt: make(chan struct{}, 1)}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.ack = time.AfterFunc(time.Hour, m.acknowledge)
	return m
}

// open creates the mailbox, trying for as long as an election takes.
func (m *mailbox) open(ctx context.Context) (err error) {
	if m.js, err = m.peer.JetStream(m.peer.Domain); err != nil {
		return err
	}
	began := time.Now()
	for {
		consuming, err := m.consume(ctx, time.Since(began))
		if err == nil {
			m.running.Go(func() { m.keep(consuming) })
			return nil
		}
		code, waited := mesh.CodeOf(err), time.Since(began)
		if code != mesh.Unavailable || waited > openTimeout || m.peer.NATS.IsClosed() || !Pause(ctx, retryDelay) {
			return err
		}
	}
}

// Pause waits for delay, and reports whether ctx has outlasted that.
func Pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *mailbox) consume(ctx context.Context, waited time.Duration) (jetstream.ConsumeContext, error) {
	consumer, err := m.provision(ctx, waited)
	if err != nil {
		return nil, err
	}
	consuming, err := consumer.Consume(m.receive, jetstream.PullMaxMessages(PullSize(consumer, pullMessages)),
		jetstream.PullExpiry(5*time.Second), jetstream.PullHeartbeat(time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			if !errors.Is(err, jetstream.ErrConsumerLeadershipChanged) {
				m.suspect()
			}
		}))
	if err != nil {
		return nil, m.explain(err)
	}
	return consuming, nil
}

// suspect has the mailbox made again.
func (m *mailbox) suspect() {
	select {
	case m.doubt <- struct{}{}:
	default:
	}
}

func (m *mailbox) keep(consuming jetstream.ConsumeContext) {
	for {
		select {
		case <-m.doubt:
		case <-m.ctx.Done():
			consuming.Stop()
			return
		}
		// The old consumer may still work, so it runs until the new one does.
		for began := time.Now(); m.ctx.Err() == nil; Pause(m.ctx, retryDelay) {
			next, err := m.consume(m.ctx, time.Since(began))
			if m.report(err); err == nil {
				consuming.Drain()
				consuming = next
				break
			}
		}
		Pause(m.ctx, retryDelay)
	}
}

func (m *mailbox) report(problem error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if problem != nil && m.problem == nil && m.ctx.Err() == nil {
		slog.Debug("actionmesh: the mailbox is out of order", "peer", m.peer.ID, "error", problem)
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
	p, data := m.peer, msg.Data()
	p.receive(p.Lock(), msg.Subject(), data, nil)
	p.Unlock()

	m.mu.Lock()
	if m.last == nil {
		m.ack.Reset(ackDelay)
	}
	m.last, m.bytes, m.messages = msg, m.bytes+len(data), m.messages+1
	due := m.bytes >= ackBytes || m.messages >= ackMessages
	if m.mu.Unlock(); due {
		m.acknowledge()
	}
}

// acknowledge lets the stream drop everything that has been received.
func (m *mailbox) acknowledge() {
	m.mu.Lock()
	last := m.last
	m.last, m.bytes, m.messages = nil, 0, 0
	if m.mu.Unlock(); last != nil {
		_ = last.Ack() // a lost one is covered by the next, or by a redelivery
	}
}

func (m *mailbox) close() {
	m.cancel()
	m.running.Wait()
	m.ack.Stop()
	if m.js != nil && m.peer.NATS.IsConnected() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		_ = m.js.DeleteConsumer(ctx, m.stream, m.peer.ID) // else it expires
	}
}
