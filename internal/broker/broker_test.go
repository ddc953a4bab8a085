package broker_test

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A peer creates some streams in the background, and may leave before the answer comes.
func TestAStreamThatIsBeingCreatedStopsWithItsBroker(t *testing.T) {
	defer goleak.VerifyNone(t)
	for range 5 {
		b, err := broker.Start(broker.Config{})
		check.OK(t, err)
		conn, err := nats.Connect("", b.InProcess())
		check.OK(t, err)
		for i := range 4 {
			check.OK(t, conn.PublishRequest(fmt.Sprint("$JS.API.STREAM.CREATE.s", i), "nobody", fmt.Appendf(nil, `{"name":"s%d"}`, i)))
		}
		check.OK(t, conn.Flush())
		conn.Close()
		b.Close()
	}
}
