package dispatcher_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// The same contract makes a live call and a durable one.
func Example() {
	ctx, shout := context.Background(), mesh.Define[string, string]("shout")
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shout.Invoke(ctx, d, "now"))

	id, err := dispatcher.Submit(ctx, d, shout, "later", dispatcher.SubmitOptions{Key: "order-17"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dispatcher.Await(ctx, d, shout, id, "")) // in any process that has the id
}
