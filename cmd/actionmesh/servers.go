package main

import (
	"context"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/internal/broker"
)

const brokerAddress = "127.0.0.1:4222"

func (a *app) devCommand() *cobra.Command {
	var (
		cfg   broker.Config
		flags = workerFlags{samples: true, reload: true}
		doors gatewayFlags
	)
	command := &cobra.Command{
		Use: "dev", Short: "Run a broker, a worker with the samples, discovery and the gateway", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if err := flags.check(); err != nil {
				return err
			}
			if err := doors.load(flags.trust); err != nil {
				return err
			}
			a.reportsDemand = true
			return a.withNode(ctx, doors.http != "", func(n *node) error {
				if err := n.startAll(ctx, cfg, flags); err != nil {
					return err
				}
				if err := n.listenAsGateway(&doors); err != nil {
					return err
				}
				if err := n.startGateway(ctx, &doors); err != nil {
					return err
				}
				url := n.broker.ClientURL()
				return n.serve(ctx, flags.drain, "mesh is ready at %s; try: actionmesh call -s %s upper text=hello", url, url)
			})
		},
	}
	command.Flags().StringVar(&cfg.Listen, "listen", brokerAddress, "`HOST:PORT` of the broker")
	command.Flags().StringVar(&cfg.Store, "store", "", "`DIR` for JetStream's files, by default a temporary one")
	doors.declare(command.Flags())
	flags.declare(command.Flags())
	return command
}

func (a *app) brokerCommand() *cobra.Command {
	var (
		cfg                   broker.Config
		lameDuck, requireUser bool
	)
	command := &cobra.Command{
		Use: "broker", Short: "Run a nats-server with JetStream", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if cfg.File != "" && !command.Flags().Changed("listen") {
				cfg.Listen = ""
			}
			if requireUser {
				if a.connection.user == "" || a.connection.password == "" {
					return usagef("--require-user needs --user and --password")
				}
				cfg.User = url.UserPassword(a.connection.user, a.connection.password)
			}
			ctx := command.Context()
			return a.withNode(ctx, false, func(n *node) error { return n.runBroker(ctx, cfg, lameDuck) })
		},
	}
	command.Flags().StringVar(&cfg.Listen, "listen", brokerAddress, "`HOST:PORT` for clients")
	command.Flags().StringVar(&cfg.Store, "store", "", "`DIR` for JetStream's files, by default a temporary one")
	command.Flags().StringVar(&cfg.File, "config", "", "a nats-server configuration `FILE`, which SIGHUP reloads")
	command.Flags().BoolVar(&requireUser, "require-user", false, "admit only clients and brokers that have --user and --password, and give those on routes")
	command.Flags().BoolVar(&lameDuck, "lame-duck", false, "on SIGTERM, as on SIGUSR2, hand over leadership and close clients gradually")
	return command
}

func (a *app) workerCommand() *cobra.Command {
	var (
		flags workerFlags
		http  string
	)
	command := &cobra.Command{
		Use: "worker", Short: "Serve actions", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if err := flags.check(); err != nil {
				return err
			}
			return a.withService(ctx, http, func(n *node) error { return n.startWorker(ctx, flags) }, func(n *node) error {
				return n.serve(ctx, flags.drain, "worker %s is ready with %d slots", n.worker.ID(), flags.slots)
			})
		},
	}
	command.Flags().BoolVar(&flags.samples, "samples", false, "serve the sample actions")
	flags.declare(command.Flags())
	declareHTTP(command, &http)
	return command
}

func (a *app) discoveryCommand() *cobra.Command {
	var http string
	command := &cobra.Command{
		Use: "discovery", Short: "Gather the schemas and load of all workers", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			a.reportsDemand = true
			return a.withService(ctx, http, func(n *node) error { return n.startDiscovery(ctx) }, func(n *node) error {
				return n.serve(ctx, 0, "discovery %s is ready", n.conn.ID())
			})
		},
	}
	declareHTTP(command, &http)
	return command
}

// withService opens a node's health endpoints if http is set, waits for a broker,
// starts the node's service, and runs it.
func (a *app) withService(ctx context.Context, http string, start, run func(*node) error) error {
	return a.withNode(ctx, http != "", func(n *node) error {
		if err := n.startHealth(http); err != nil {
			return err
		}
		if connected, err := n.awaitBroker(ctx); !connected {
			return err
		}
		if err := start(n); err != nil {
			return err
		}
		return run(n)
	})
}
