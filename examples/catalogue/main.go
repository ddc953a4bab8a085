// Command catalogue serves three Go functions, a Python tool and a flow to MCP
// clients at /mcp, over the broker at NATS_URL. The key in STAFF_KEY may restock,
// and that in VISITOR_KEY may not.
package main

import (
	"context"
	"crypto/ed25519"
	"flag"
	"log"
	"net/http"
	"os"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools"
)

func main() {
	address, folder := flag.String("http", "127.0.0.1:8081", "where to listen"), flag.String("tools", "examples/catalogue/tools", "the folder of tools")
	flag.Parse()
	ctx := context.Background()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	files, err := tools.Load(ctx, tools.Config{Dirs: []string{*folder}})
	if err != nil {
		log.Fatal(err)
	}
	doors, err := serve(ctx, conn, files, os.Getenv("VISITOR_KEY"), os.Getenv("STAFF_KEY"))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(*address, doors))
}

// serve starts a worker and a gateway. The gateway signs who each caller is, and
// the worker accepts no call without that.
func serve(ctx context.Context, conn *transport.Conn, files *tools.Set, visitorKey, staffKey string) (*gateway.Gateway, error) {
	public, private, _ := ed25519.GenerateKey(nil)
	registry := mesh.NewRegistry(append(files.Bindings(), (&shop{stock: map[string]int{}}).bindings()...)...)
	registry.Use(auth.NewVerifier(auth.Config{Keys: []auth.TrustedKey{{Key: public}}}).Intercept)
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return nil, err
	}
	if _, err := worker.Start(ctx, conn, registry, worker.Config{Executor: d}); err != nil {
		return nil, err
	}
	return gateway.New(ctx, conn, gateway.Config{SigningKey: private, APIKeys: []gateway.APIKey{
		{Name: "visitor", Key: visitorKey},
		{Name: "staff", Key: staffKey, Scopes: []string{"staff"}},
	}})
}
