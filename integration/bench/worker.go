package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type none = struct{}

type streamIn[T any] struct {
	Order  order          `json:"order"`
	Chunks mesh.Writer[T] `json:"chunks"`
}

// A poolSize replaces the pool of workers that serve nap0, nap1 and so on.
type poolSize struct{ Workers, Slots, Actions int }

var (
	echoOnce    = mesh.Define[[]byte, []byte]("echo_once")
	echoAgain   = mesh.Define[[]byte, []byte]("echo_again", mesh.Idempotent())
	streamBytes = mesh.Define[streamIn[[]byte], none]("stream_bytes")
	streamText  = mesh.Define[streamIn[string], none]("stream_text")
	idle        = mesh.Define[streamIn[string], none]("idle")
	memory      = mesh.Define[none, float64]("memory")
	resize      = mesh.Define[poolSize, none]("resize")
)

// nap returns how long it has really slept.
func nap(n int) mesh.Contract[time.Duration, time.Duration] {
	return mesh.Define[time.Duration, time.Duration](fmt.Sprint("nap", n))
}

func echo(_ context.Context, data []byte) ([]byte, error) { return data, nil }

// inUse returns the KiB of live heap and of stacks.
func inUse(context.Context, none) (float64, error) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / 1024, nil
}

func runWorker(url string) {
	conn, pool := must(transport.Connect(ctx, url, transport.Config{})), &pool{url: url}
	defer conn.Close()
	registry := mesh.NewRegistry(echoOnce.Bind(echo), echoAgain.Bind(echo), memory.Bind(inUse), resize.Bind(pool.resize),
		echoInSteps.Bind(echoThroughSteps),
		streamBytes.Bind(func(ctx context.Context, in streamIn[[]byte]) (none, error) {
			return none{}, in.Order.produce(ctx, func(chunk []byte) error { return in.Chunks.Put(ctx, chunk) })
		}),
		streamText.Bind(func(ctx context.Context, in streamIn[string]) (none, error) {
			return none{}, in.Order.produce(ctx, func(chunk []byte) error { return in.Chunks.Put(ctx, string(chunk)) })
		}),
		idle.Bind(func(ctx context.Context, _ streamIn[string]) (none, error) { return <-ctx.Done(), nil }))
	ok(registry.Register(append(structBindings(), streamWords.Bind(writeWords))...))
	// Every setting is the default, but that there are slots for the idle calls.
	must(worker.Start(ctx, conn, registry, worker.Config{Slots: 2 * idleCalls}))
	must(worker.Start(ctx, conn, mesh.NewRegistry(sleep.Bind(sleepForADay)), worker.Config{}))
	serveRivals(must(nats.Connect(url)))
	serveAt(serveGRPC())
}

// A pool is workers in this process, each with a connection of its own.
type pool struct {
	url   string
	conns []*transport.Conn
}

func (p *pool) resize(ctx context.Context, size poolSize) (none, error) {
	for _, conn := range p.conns {
		ok(conn.Close())
	}
	registry := mesh.NewRegistry()
	for n := range size.Actions {
		ok(registry.Register(nap(n).Bind(func(_ context.Context, length time.Duration) (time.Duration, error) {
			began := time.Now()
			time.Sleep(length)
			return time.Since(began), nil
		})))
	}
	for p.conns = nil; len(p.conns) < size.Workers; {
		p.conns = append(p.conns, must(transport.Connect(ctx, p.url, transport.Config{})))
		must(worker.Start(ctx, p.conns[len(p.conns)-1], registry, worker.Config{Slots: size.Slots}))
	}
	return none{}, nil
}
