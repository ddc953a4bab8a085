// Witness is a user's worker, which the tests build against each release. It has
// one slot, does what the samples do not, and prints what its handlers see.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func report(ctx context.Context, name string) (string, error) {
	mesh.Logger(ctx).Warn("looking for " + name)
	mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 4, Message: "the first shelf"})
	tenant, _ := mesh.FromContext(ctx).Header("tenant")
	return name + " of " + tenant, nil
}

func fail(_ context.Context, name string) (string, error) {
	return "", &mesh.Error{Code: mesh.OutOfRange, Message: name + " is too far", Details: map[string]string{"shelf": "9"}}
}

func hold(ctx context.Context, name string) (string, error) {
	_, hasDeadline := ctx.Deadline()
	fmt.Printf("holding %s, deadline %t\n", name, hasDeadline)
	<-ctx.Done()
	fmt.Println("released", name)
	return "", ctx.Err()
}

func main() {
	ctx := context.Background()
	conn, err := transport.Connect(ctx, os.Args[1], transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	actions := mesh.NewRegistry(mesh.Func("report", report), mesh.Func("fail", fail), mesh.Func("hold", hold))
	if _, err := worker.Start(ctx, conn, actions, worker.Config{Slots: 1}); err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	<-conn.Done()
}
