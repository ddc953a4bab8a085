package transport_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/transport"
)

func ExampleConnect() {
	conn, err := transport.Connect(context.Background(), "tls://broker-1:4222,tls://broker-2:4222", transport.Config{
		Namespace: "staging",
		Options:   []nats.Option{nats.UserCredentials("worker.creds")},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Println("peer", conn.ID(), "is at home in", conn.Home())
}
