//go:build unix

package chaos

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// A task is echoed. Its number goes into the journal.
type task struct {
	Number int                 `json:"number"`
	Input  mesh.Reader[[]byte] `json:"input"`
	Output mesh.Writer[[]byte] `json:"echo"`
}

type usage struct{ Goroutines, HeapKiB int }

var (
	once    = mesh.Define[task, int]("once")
	again   = mesh.Define[task, int]("again", mesh.Idempotent())
	forward = mesh.Define[task, int]("forward")
	measure = mesh.Define[struct{}, usage]("measure")
)

// useOf returns what the process holds once its garbage is gone.
func useOf(context.Context, struct{}) (usage, error) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return usage{runtime.NumGoroutine(), int(stats.HeapAlloc >> 10)}, nil
}

// runWorker notes each start in the journal before it does any work.
func runWorker(url, journalPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	journal, err := os.OpenFile(journalPath, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	echo := func(ctx context.Context, in task) (count int, _ error) {
		if _, err := fmt.Fprintln(journal, in.Number); err != nil {
			return 0, err
		}
		for value, err := range in.Input.All(ctx) {
			if count++; err == nil {
				err = in.Output.Put(ctx, value)
			}
			if err != nil {
				return 0, err
			}
			if count > 3 {
				time.Sleep(2 * time.Millisecond) // long enough for faults to land in it
			}
		}
		return count, nil
	}
	conn, err := transport.Connect(ctx, url, transport.Config{Lease: *lease, Direct: *direct})
	if err != nil {
		return err
	}
	defer conn.Close()
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return err
	}
	registry := mesh.NewRegistry(once.Bind(echo), again.Bind(echo), measure.Bind(useOf), stepwise.Bind(teller(journal)), chain.Bind(extend),
		double.Bind(func(_ context.Context, n int) (int, error) { return 2 * n, nil }),
		forward.Bind(func(ctx context.Context, in task) (int, error) { return once.Invoke(ctx, d, in) }))
	w, err := worker.Start(ctx, conn, registry, worker.Config{Slots: 48})
	if err != nil {
		return err
	}
	fmt.Println("worker", w.ID(), "is ready")
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = w.Drain(draining) // its calls say what became of them
	return nil
}
