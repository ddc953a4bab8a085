// This worker is built against the released module. Its arguments are the brokers' URL,
// the journal and the lease.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type task struct {
	Number int                 `json:"number"`
	Input  mesh.Reader[[]byte] `json:"input"`
	Output mesh.Writer[[]byte] `json:"echo"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	journal := must(os.OpenFile(os.Args[2], os.O_APPEND|os.O_WRONLY, 0))
	echo := func(ctx context.Context, in task) (count int, _ error) {
		must(fmt.Fprintln(journal, in.Number))
		for value, err := range in.Input.All(ctx) {
			if err == nil {
				err = in.Output.Put(ctx, value)
			}
			if err != nil {
				return 0, err
			}
			count++
		}
		return count, nil
	}
	conn := must(transport.Connect(ctx, os.Args[1], transport.Config{Lease: must(time.ParseDuration(os.Args[3]))}))
	defer conn.Close()
	registry := mesh.NewRegistry(mesh.Func("once", echo), mesh.Func("again", echo, mesh.Idempotent()))
	w := must(worker.Start(ctx, conn, registry, worker.Config{Slots: 16}))
	fmt.Println("the worker is ready")
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.Drain(draining) // its calls say what became of them
}
