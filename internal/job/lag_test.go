package job

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// A lone broker stands for a leader that lags: these tests know of a record before it is written.

// replicatedCall returns a stored call whose store believes that it has replicas.
func replicatedCall(t *testing.T) *Call {
	s := openStore(t, bus.Config{Lease: time.Hour})
	c := stored(t, s, "key", nil)
	s.settings.latest.Store(&settings{replicated: true, read: time.Now()})
	return c
}

func TestALeaderThatIsBehindAReaderHasLostNothing(t *testing.T) {
	for name, read := range map[string]func(*Call, Position) error{
		"while it reads": func(c *Call, at Position) error {
			_, err := (&reader{store: c.store, subject: c.subject, at: at}).last(check.Context(t))
			return err
		},
		"when it comes back": func(c *Call, at Position) error {
			f, err := c.store.Follow(check.Context(t), c.ID, Place{Begin: at, At: at})
			if err == nil {
				f.Close()
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := replicatedCall(t)
			doubts, err := c.store.bus.NATS.SubscribeSync(c.store.js.API("STREAM.INFO.>"))
			check.OK(t, err)
			seen, before, result := Position{c.at.After + 2, c.at.Number + 1}, *c, make(chan error, 1)
			go func() { result <- read(&before, seen) }()
			_, err = doubts.NextMsgWithContext(check.Context(t))
			check.OK(t, err)
			stored(t, c.store, "another", nil)
			start(t, c, true)
			check.OK(t, c.Finish(check.Context(t), nil, nil))
			check.OK(t, check.Receive(t, result))
		})
	}
}

func TestAReaderOfADeletedCallDoesNotWaitForTheLeader(t *testing.T) {
	c, ctx := replicatedCall(t), check.Context(t)
	check.True(t, !c.store.hasDeleted(ctx, c.subject, c.at.After), "the call is there")
	check.OK(t, c.erase(ctx))
	check.True(t, c.store.hasDeleted(ctx, c.subject, c.at.After), "the call is gone")
	check.True(t, !c.store.hasDeleted(ctx, c.subject, c.at.After+1), "the server has not come that far")
	_, err := (&reader{store: c.store, subject: c.subject, at: c.at}).last(ctx)
	check.Fails(t, err, mesh.DataLoss)
}

// aged is a message of a queue that was stored at a time.
type aged struct {
	jetstream.Msg
	stored time.Time
}

func (a aged) Metadata() (*jetstream.MsgMetadata, error) {
	return &jetstream.MsgMetadata{Timestamp: a.stored}, nil
}

func TestAYoungTicketThatIsAheadOfItsCallIsKept(t *testing.T) {
	c, ctx := replicatedCall(t), check.Context(t)
	for _, ticket := range []Ticket{{ID: "unknown"}, {ID: c.ID, Turn: 1}} {
		ticket.Msg = aged{stored: time.Now()}
		_, err := c.store.LoadFor(ctx, ticket)
		check.Fails(t, err, mesh.Unavailable)
		needed, _ := c.store.wakeByTimer(ctx, ticket)
		check.True(t, needed, "the timer of %s is dropped", ticket.ID)

		ticket.Msg = aged{stored: time.Now().Add(-longestLag)}
		needed, err = c.store.wakeByTimer(ctx, ticket)
		check.True(t, !needed && err == nil, "the old timer of %s is kept: %v", ticket.ID, err)
	}
}
