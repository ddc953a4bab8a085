// Command temporal is the benchmark's caller and worker for Temporal. It is built in a
// module of its own, so that Temporal's SDK is no dependency of the product.
//
// Its arguments are a role and the server's address. It answers each line of its input
// with one line. The caller takes "KIND IN-FLIGHT STEPS MILLISECONDS", and answers with
// workflows a second and their median time in milliseconds.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const queue = "bench"

func Echo(_ context.Context, data []byte) ([]byte, error) { return data, nil }

// Steps passes data through count activities in turn, which are local if kind is.
func Steps(ctx workflow.Context, kind string, count int, data []byte) ([]byte, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
	execute := workflow.ExecuteActivity
	if kind == "local" {
		execute = workflow.ExecuteLocalActivity
	}
	for range count {
		if err := execute(ctx, Echo, data).Get(ctx, &data); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func ok(err error) {
	if err != nil {
		log.Fatal("temporal: ", err)
	}
}

func dial(address string) client.Client {
	logger := sdklog.NewStructuredLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		c, err := client.Dial(client.Options{HostPort: address, Logger: logger})
		if err == nil {
			if _, err = c.DescribeTaskQueue(context.Background(), queue, 1); err == nil {
				return c
			}
			c.Close()
		}
		if time.Since(began) > time.Minute {
			ok(err)
		}
	}
}

func main() {
	role, c := os.Args[1], dial(os.Args[2])
	defer c.Close()
	if role == "worker" {
		w := worker.New(c, queue, worker.Options{MaxConcurrentWorkflowTaskPollers: 16, MaxConcurrentActivityTaskPollers: 16})
		w.RegisterWorkflow(Steps)
		w.RegisterActivity(Echo)
		ok(w.Start())
		defer w.Stop()
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if role == "worker" {
			fmt.Println("ready")
			continue
		}
		var kind string
		var inFlight, steps, milliseconds int
		_, err := fmt.Sscan(lines.Text(), &kind, &inFlight, &steps, &milliseconds)
		ok(err)
		fmt.Println(measure(inFlight, time.Duration(milliseconds)*time.Millisecond, func() { run(c, kind, steps) }))
	}
}

func run(c client.Client, kind string, steps int) {
	ctx, request := context.Background(), make([]byte, 128)
	rand.Read(request)
	started, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, Steps, kind, steps, request)
	ok(err)
	var result []byte
	ok(started.Get(ctx, &result))
	if !bytes.Equal(result, request) {
		log.Fatal("temporal: an echo has changed")
	}
}

// measure is the benchmark's own measure, for which this program has no import.
func measure(inFlight int, span time.Duration, do func()) (perSecond, milliseconds float64) {
	var all sync.WaitGroup
	times, began := make([][]float64, inFlight), time.Now()
	for i := range times {
		all.Go(func() {
			for len(times[i]) == 0 || time.Since(began) < span {
				start := time.Now()
				do()
				times[i] = append(times[i], time.Since(start).Seconds()*1000)
			}
		})
	}
	all.Wait()
	sorted := slices.Sorted(slices.Values(slices.Concat(times...)))
	return float64(len(sorted)) / time.Since(began).Seconds(), sorted[len(sorted)/2]
}
