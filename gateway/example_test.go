package gateway_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/transport"
)

func ExampleNew() {
	ctx, mux := context.Background(), http.NewServeMux()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	keys := []gateway.APIKey{{Name: "ops", Key: os.Getenv("OPS_KEY")}}

	g, err := gateway.New(ctx, conn, gateway.Config{APIKeys: keys})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/mesh/", http.StripPrefix("/mesh", g))

	server := http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
