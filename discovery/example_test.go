package discovery_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/transport"
)

func ExampleWatch() {
	ctx := context.Background()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	for catalog, err := range discovery.Watch(ctx, conn) {
		if err != nil {
			log.Fatal(err)
		}
		for _, action := range catalog.Actions {
			fmt.Printf("%s uses %d of %d slots\n", action.Schema.Name, action.Running, action.Slots)
		}
	}
}
