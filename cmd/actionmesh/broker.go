package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/actionmesh/actionmesh/internal/broker"
)

// runBroker runs a broker that follows the signals of nats-server, until it has stopped.
func (n *node) runBroker(ctx context.Context, cfg broker.Config, lameDuckOnStop bool) error {
	reload, lameDuck := make(chan os.Signal, 1), make(chan os.Signal, 1)
	notifyOfBrokerSignals(reload, lameDuck)
	defer signal.Stop(reload)
	defer signal.Stop(lameDuck)
	if err := n.startBroker(cfg); err != nil {
		return err
	}
	fmt.Fprintf(n.Out, "broker is ready at %s\n", n.broker.ClientURL())
	for {
		select {
		case <-reload:
			n.reloadBroker()
			continue
		case <-lameDuck:
		case <-ctx.Done():
			if !lameDuckOnStop {
				return nil
			}
		}
		n.log.Info("the broker is in lame duck mode, and stops once its clients have left")
		n.broker.LameDuckShutdown()
		return nil
	}
}

func (n *node) reloadBroker() {
	if err := n.broker.Reload(); err != nil {
		n.log.Error("the broker was not reloaded, and runs on as it was", "error", err)
		return
	}
	n.log.Info("the broker was reloaded")
}
