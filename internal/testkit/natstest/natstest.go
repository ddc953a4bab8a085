// Package natstest gives the tests of the packages below transport a broker that
// is reached in memory.
package natstest

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A Broker stops with its test.
type Broker struct {
	*broker.Broker
	t testing.TB
}

// Start returns a broker with JetStream.
func Start(t testing.TB) Broker {
	t.Helper()
	b, err := broker.Start(broker.Config{})
	check.OK(t, err)
	t.Cleanup(b.Close)
	return Broker{b, t}
}

// Connect returns a new connection.
func (b Broker) Connect(cfg bus.Config) *bus.Conn {
	b.t.Helper()
	nc, err := nats.Connect("", b.InProcess())
	check.OK(b.t, err)
	b.t.Cleanup(nc.Close)
	conn, err := bus.New(check.Context(b.t), nc, cfg)
	check.OK(b.t, err)
	return conn
}
