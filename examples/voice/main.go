// Command voice serves a page that streams its microphone into an action while text
// comes out, and whose chat answer goes on after a reload. It uses the broker at NATS_URL.
//
//	(cd sdk/typescript && npm ci && npm run build)
//	actionmesh dev &
//	go run ./examples/voice
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

var (
	address = flag.String("http", "127.0.0.1:8090", "the address of the page")
	sdk     = flag.String("sdk", "sdk/typescript/dist", "the folder of the built TypeScript SDK")
)

func main() {
	flag.Parse()
	log.Fatal(run(context.Background()))
}

func run(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(*sdk, "index.js")); err != nil {
		return fmt.Errorf("build the SDK with `npm ci && npm run build` in sdk/typescript: %w", err)
	}
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	pace := func() <-chan time.Time { return time.After(300 * time.Millisecond) }
	if _, err := worker.Start(ctx, conn, mesh.NewRegistry(listenAction, chatAction(pace)), worker.Config{}); err != nil {
		return err
	}
	site, err := newSite(ctx, conn, *sdk)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	fmt.Printf("the page is at http://%s/\n", listener.Addr())
	return (&http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}
