package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
)

func declareHTTP(command *cobra.Command, address *string, fallback string) {
	command.Flags().StringVar(address, "http", fallback, "`HOST:PORT` for /healthz, /readyz and /metrics")
}

// startHTTP serves the health endpoints, and all other paths with rest unless
// that is nil. It does nothing for an empty address. An empty host is loopback.
func (n *node) startHTTP(address string, rest http.Handler) error {
	if address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return usagef("--http must be HOST:PORT: %w", err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --http", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", n.answerReady)
	mux.Handle("GET /metrics", promhttp.HandlerFor(n.metrics, promhttp.HandlerOpts{}))
	if rest != nil {
		mux.Handle("/", rest)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	n.onClose(func() { _ = server.Close() })
	fmt.Fprintf(n.Out, "http is at http://%s\n", listener.Addr())
	return nil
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
