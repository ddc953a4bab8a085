// Command tokens is a worker that serves a model's answers as the action
// "generate", on the broker at NATS_URL. Without -model it uses a mock.
package main

import (
	"context"
	"flag"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func main() {
	url := flag.String("model", "", "the URL of a chat completions endpoint")
	pace := flag.Duration("pace", 100*time.Millisecond, "the mock's time for a token")
	flag.Parse()
	if *url == "" {
		*url = httptest.NewServer(mockModel(*pace)).URL
	}
	if err := serve(model(*url)); err != nil {
		log.Fatal(err)
	}
}

func serve(m model) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(Generate.Bind(m.generate)), worker.Config{Slots: 2})
	if err != nil {
		return err
	}
	log.Printf("worker %s serves generate", w.ID())
	<-ctx.Done()
	stop() // a second signal ends the process
	return w.Drain(context.Background())
}
