package dispatcher_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/example"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// The same contract makes a live call and a durable one.
func Example() {
	url, stopBroker := example.Broker() // stands for your NATS server
	defer stopBroker()

	ctx, shout := context.Background(), mesh.Define[string, string]("shout")
	conn, err := transport.Connect(ctx, url, transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	// The worker is usually another process.
	upper := shout.Bind(func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(upper), worker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close()

	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()
	fmt.Println(shout.Invoke(ctx, d, "now"))

	id, err := dispatcher.Submit(ctx, d, shout, "later", dispatcher.SubmitOptions{Key: "order-17"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dispatcher.Await(ctx, d, shout, id, "")) // in any process that has the id
	// Output:
	// NOW <nil>
	// LATER <nil>
}
