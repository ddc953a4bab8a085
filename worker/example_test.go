package worker_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// A worker serves until it gets a signal, and then lets its calls finish.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	shout := mesh.Func("shout", func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(shout), worker.Config{Slots: 8})
	if err != nil {
		log.Fatal(err)
	}
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	if err := w.Drain(draining); err != nil {
		log.Print("some calls did not finish: ", err)
	}
}
