package worker_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/example"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// A worker serves until it is drained, which lets its calls finish.
func Example() {
	url, stopBroker := example.Broker() // stands for your NATS server
	defer stopBroker()

	ctx := context.Background()
	conn, err := transport.Connect(ctx, url, transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	shout := mesh.Func("shout", func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(shout), worker.Config{Slots: 8})
	if err != nil {
		log.Fatal(err)
	}

	// Any process on the mesh can now call it.
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	fmt.Println(mesh.Define[string, string]("shout").Invoke(ctx, d, "hello"))

	// A server would first wait for SIGTERM, with signal.NotifyContext.
	draining, cancel := context.WithTimeout(ctx, 25*time.Second)
	defer cancel()
	if err := w.Drain(draining); err != nil {
		fmt.Println("some calls did not finish:", err)
	}
	// Output: HELLO <nil>
}
