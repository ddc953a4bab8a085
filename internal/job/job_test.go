package job

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/natstest"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connected is the monitor of a process that never loses its broker.
type connected struct{ test context.Context }

func (connected) Clock() (time.Duration, bool) { return 1, true }
func (c connected) Done() <-chan struct{}      { return c.test.Done() }
func (connected) Err() error                   { return nil }

func newStore(t *testing.T) *Store {
	return openStore(t, bus.Config{})
}

func openStore(t *testing.T, cfg bus.Config) *Store {
	conn := natstest.Start(t).Connect(cfg)
	recorder := history.NewRecorder(history.Open(conn))
	recorder.Close() // so it stores nothing
	return Open(conn, connected{t.Context()}, recorder)
}

func submit(t *testing.T, s *Store, key string, value []byte) (string, error) {
	input := new(queue.Queue)
	input.Init(queue.Port{Name: "data"})
	check.OK(t, input.Push(queue.Segment{Type: mesh.TypeBytes, Data: value}))
	input.Finish(queue.Final, nil)
	return s.Submit(check.Context(t), Submission{Key: key, Action: "work", Inputs: []*queue.Queue{input}})
}

func stored(t *testing.T, s *Store, key string, value []byte) *Call {
	id, err := submit(t, s, key, value)
	check.OK(t, err)
	c, err := s.Load(check.Context(t), id)
	check.OK(t, err)
	return c
}

func start(t *testing.T, c *Call, idempotent bool) {
	check.OK(t, c.Start(check.Context(t), Attempt{Worker: "worker", Schema: &mesh.Schema{Name: "work"}, Idempotent: idempotent}))
}

func TestInputsComeBackWholeWhateverTheirSize(t *testing.T) {
	s, ctx := newStore(t), check.Context(t)
	for _, size := range []int{0, limit.InlineInputs, 3 << 20} {
		value := bytes.Repeat([]byte{7}, size)
		request, err := stored(t, s, fmt.Sprint(size), value).Request(ctx)
		check.OK(t, err)
		var values [][]byte
		end, err := request.Read(ctx, 0, func(value queue.Segment) error {
			values = append(values, value.Data)
			return nil
		})
		check.OK(t, err)
		check.True(t, end == queue.Final && len(values) == 1 && bytes.Equal(values[0], value), "%d bytes came back as %d values", size, len(values))
	}
}

func TestAKeyStandsForOneCall(t *testing.T) {
	s := newStore(t)
	check.Equal(t, stored(t, s, "k", []byte("a")).ID, stored(t, s, "k", []byte("a")).ID)
	_, err := submit(t, s, "k", []byte("b"))
	check.Fails(t, err, mesh.AlreadyExists)
}

func TestAWriteShutsOutWhoeverKnewOnlyTheRecordsBefore(t *testing.T) {
	s, ctx := newStore(t), check.Context(t)
	replaced := stored(t, s, "k", nil)
	start(t, replaced, true)
	successor, err := s.Load(ctx, replaced.ID)
	check.OK(t, err)
	check.OK(t, successor.Lose(ctx))
	check.Equal(t, replaced.Check(ctx), ErrReplaced)
	check.Equal(t, replaced.Finish(ctx, nil, nil), ErrReplaced)
}

func TestALostCallWaitsAgainOnlyWhileItMay(t *testing.T) {
	s, ctx := newStore(t), check.Context(t)
	once := stored(t, s, "once", nil)
	start(t, once, false)
	check.OK(t, once.Lose(ctx))
	check.Fails(t, once.Err(), mesh.Unavailable, "not idempotent")

	again := stored(t, s, "again", nil)
	for _, want := range []State{Waiting, Waiting, Exhausted} {
		start(t, again, true)
		check.OK(t, again.Lose(ctx))
		check.Equal(t, again.State, want)
	}
}

func TestCancellingACallLeavesTheOthersInTheirQueue(t *testing.T) {
	s, ctx := quickStore(t), check.Context(t)
	kept, cancelled := stored(t, s, "kept", nil), stored(t, s, "cancelled", nil)
	stored(t, s, "finished", nil)
	consumer, err := s.Consumer(ctx, kept.Queue())
	check.OK(t, err)
	var last jetstream.Msg
	for range 3 {
		last, err = consumer.Next(jetstream.FetchContext(ctx))
		check.OK(t, err)
	}
	_, err = s.Cancel(ctx, cancelled.ID)
	check.OK(t, err)
	check.True(t, !hasTicket(ctx, cancelled), "the cancelled call counts as demand")
	check.OK(t, last.DoubleAck(ctx))
	info, err := consumer.Info(ctx)
	check.OK(t, err)
	check.Equal(t, info.AckFloor.Stream, 0) // the broker never delivers a ticket up to its floor again
}

func TestAFollowerBeginsAtTheLatestAttempt(t *testing.T) {
	s, ctx := newStore(t), check.Context(t)
	c := stored(t, s, "k", nil)
	start(t, c, true)
	check.OK(t, c.Lose(ctx))
	start(t, c, true)
	check.OK(t, c.Finish(ctx, nil, nil))

	f, err := s.Follow(ctx, c.ID, Place{})
	check.OK(t, err)
	defer f.Close()
	f.Bound()
	for _, want := range []State{Running, Succeeded} {
		entry, err := f.Next(ctx)
		check.OK(t, err)
		summary := entry.Call
		check.True(t, summary.Attempt == 2 && summary.State == want, "the entry is of attempt %d, %s", summary.Attempt, summary.State)
	}
	_, err = f.Next(ctx)
	check.Equal(t, err, io.EOF)
}

func TestAListedCallHasItsOwnError(t *testing.T) {
	s, ctx := newStore(t), check.Context(t)
	c := stored(t, s, "k", nil)
	check.OK(t, c.Finish(ctx, nil, mesh.Errorf(mesh.NotFound, "no such order")))
	calls, err := s.List(ctx, ledger.Query{Limit: 10}, s.Ledger().Page)
	check.OK(t, err)
	check.Fails(t, calls[0].Err(), mesh.NotFound, "no such order")
}
