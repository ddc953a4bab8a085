package main

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/socket"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// embeddedGoodbye is how long a private mesh that is ending waits for other peers
// to acknowledge its last results. One that was killed never will.
const embeddedGoodbye = 200 * time.Millisecond

// A watchedCarrier tells when the SDK's socket has ended, which is before its
// workers have.
type watchedCarrier struct {
	socket.Carrier
	closed func()
}

func (c watchedCarrier) Close() error {
	c.closed()
	return c.Carrier.Close()
}

// bridgeFlags say which mesh a bridge joins, and whose calls it serves.
type bridgeFlags struct {
	embedded, samples, wait bool
	trust                   trustFlags
}

func (a *app) bridgeCommand() *cobra.Command {
	var flags bridgeFlags
	command := &cobra.Command{
		Use: "bridge", Short: "Be the mesh's peer for an SDK, on standard input and output", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// A terminal signals the SDK's whole process group, and the SDK needs its
			// bridge while it drains. The bridge ends when its pipes do.
			signal.Ignore(os.Interrupt, syscall.SIGTERM)
			connected, hangUp := context.WithCancel(context.Background())
			defer hangUp()
			carrier := watchedCarrier{socket.Pipes(interruptible(os.Stdin), interruptible(os.Stdout)), hangUp}
			a.Out = io.Discard // standard output has the frames
			ctx, end := context.WithCancelCause(context.WithoutCancel(command.Context()))
			defer end(nil)
			go watchParent(ctx, end)
			return a.withNode(ctx, flags.embedded, func(n *node) error {
				return socket.Serve(ctx, carrier, func(token string) (socket.Config, error) {
					cfg, err := n.openBridge(ctx, flags, token)
					if err == nil {
						go n.watchConnection(ctx, end)
					}
					if err == nil && flags.embedded {
						context.AfterFunc(connected, func() { time.AfterFunc(embeddedGoodbye, connection.Peer(n.conn).Hurry) })
					}
					return cfg, err
				})
			})
		},
	}
	command.Flags().BoolVar(&flags.embedded, "embedded", false, "run a private broker, discovery and gateway")
	command.Flags().BoolVar(&flags.samples, "samples", false, "serve the sample actions")
	command.Flags().BoolVar(&flags.wait, "wait", false, "wait for a broker to answer, as a server does")
	flags.trust.declare(command.Flags())
	return command
}

func (n *node) watchConnection(ctx context.Context, end context.CancelCauseFunc) {
	select {
	case <-n.conn.Done():
		end(n.conn.Err())
	case <-ctx.Done():
	}
}

// openBridge joins the mesh. It runs after the SDK's Hello, so that a failure
// reaches the SDK as an error with a code.
func (n *node) openBridge(ctx context.Context, flags bridgeFlags, token string) (cfg socket.Config, _ error) {
	verifier, err := flags.trust.verifier()
	if err != nil {
		return cfg, err
	}
	if _, err := auth.ParseToken(token); token != "" && err != nil {
		return cfg, err
	}
	switch {
	case flags.embedded:
		err = n.startEmbedded(ctx, &cfg.Info)
	case flags.wait:
		_, err = n.awaitBroker(ctx)
		err = cmp.Or(err, ctx.Err())
	default:
		err = n.connect(ctx)
	}
	if err == nil && flags.samples {
		err = n.serveSamples(ctx)
	}
	if err != nil {
		return cfg, err
	}
	cfg.Host = &socket.Member{Dispatcher: n.dispatcher, Conn: n.conn, Verifier: verifier, Token: token}
	cfg.Budget = connection.Peer(n.conn).Budget()
	cfg.Info.Peer, cfg.Info.Version = n.conn.ID(), version()
	return cfg, nil
}

func (n *node) serveSamples(ctx context.Context) error {
	_, err := worker.Start(ctx, n.conn, mesh.NewRegistry(samples.Bindings()...), worker.Config{Executor: n.dispatcher})
	return err
}

// startEmbedded runs a private mesh on free ports of loopback, and says where.
func (n *node) startEmbedded(ctx context.Context, info *socket.Info) error {
	n.connection = connectionFlags{config: transport.Config{Lease: n.connection.config.Lease, MemoryBytes: n.connection.config.MemoryBytes}}
	doors := gatewayFlags{address: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	doors.config.MaxRequests = limit.GatewayRequests
	if err := n.startBroker(broker.Config{Listen: "127.0.0.1:0"}); err != nil {
		return err
	}
	if err := n.connect(ctx); err != nil {
		return err
	}
	if err := n.startDiscovery(ctx); err != nil {
		return err
	}
	if err := n.listenAsGateway(&doors); err != nil {
		return err
	}
	info.NATSURL, info.GatewayURL = n.broker.ClientURL(), "http://"+n.gatewayAddress.String()
	return n.startGateway(ctx, &doors)
}
