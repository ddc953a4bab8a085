package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/connlimit"
	"github.com/actionmesh/actionmesh/internal/limit"
)

// lastWrite is how long answers that are on their way get when a server stops.
const lastWrite = time.Second

func declareHTTP(command *cobra.Command, address *string) {
	command.Flags().StringVar(address, "http", "", "`HOST:PORT` for /healthz, /readyz and /metrics")
}

// startHealth serves the health endpoints. It does nothing for an empty address.
func (n *node) startHealth(address string) error {
	if address == "" {
		return nil
	}
	at, err := resolveHTTP(address)
	if err != nil {
		return err
	}
	listener, err := listenHTTP(at)
	if err == nil {
		n.serveHTTP(listener, http.NotFoundHandler())
	}
	return err
}

// resolveHTTP reads the value of --http. An empty host is loopback.
func resolveHTTP(address string) (at *net.TCPAddr, _ error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		at, err = net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	}
	if err != nil {
		return nil, usagef("--http must be HOST:PORT: %w", err)
	}
	return at, nil
}

func listenHTTP(at *net.TCPAddr) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --http", err)
	}
	return listener, nil
}

// serveHTTP serves the health endpoints, and all other paths with rest.
func (n *node) serveHTTP(listener net.Listener, rest http.Handler) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", n.onceStarted(n.answerReady))
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(n.gather), promhttp.HandlerOpts{}))
	mux.Handle("/", rest)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: limit.Headers}
	connlimit.Configure(server)
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	n.closeHTTP = func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastWrite)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
	}
	fmt.Fprintf(n.Out, "http is at http://%s\n", listener.Addr())
}

// onceStarted answers 503 until the node has started, and then leaves it to handler.
func (n *node) onceStarted(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !n.started.Load() {
			http.Error(w, "the server is starting, or waiting for a broker", http.StatusServiceUnavailable)
			return
		}
		handler(w, r)
	}
}

func (n *node) answerReady(w http.ResponseWriter, r *http.Request) {
	for _, check := range n.checks {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ok")
}
