package transport_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/testkit/example"
	"github.com/actionmesh/actionmesh/transport"
)

func ExampleConnect() {
	url, stopBroker := example.Broker() // stands for "tls://broker-1:4222,tls://broker-2:4222"
	defer stopBroker()

	conn, err := transport.Connect(context.Background(), url, transport.Config{
		Namespace: "staging",
		Options:   []nats.Option{nats.Name("billing")}, // also credentials, such as nats.UserCredentials
	})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Println("home:", conn.Home())
	fmt.Println("error:", conn.Err())
	// Output:
	// home: local
	// error: <nil>
}
