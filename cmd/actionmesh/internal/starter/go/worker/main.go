// Command worker serves the action until it is told to stop. Run it more than once to get a pool.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/starter/go/words"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func main() {
	if err := serve(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	stopped, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(words.Action.Bind(words.Handle)), worker.Config{Slots: 8})
	if err != nil {
		return err
	}
	fmt.Println("worker", w.ID(), "is ready")
	<-stopped.Done()

	// The calls that are running get time to finish.
	ctx, cancel := context.WithTimeout(ctx, 25*time.Second)
	defer cancel()
	return w.Drain(ctx)
}
