//go:build unix

package faults

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/nats-io/nats.go/jetstream"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

type none = struct{}

func connect(t testing.TB, url string, cfg transport.Config) *transport.Conn {
	t.Helper()
	conn, err := transport.Connect(check.Context(t), url, cfg)
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func caller(t testing.TB, url string, cfg transport.Config) *dispatcher.Dispatcher {
	t.Helper()
	d, err := dispatcher.New(connect(t, url, cfg), dispatcher.Config{})
	check.OK(t, err)
	return d
}

func serve(t testing.TB, url string, cfg transport.Config, bindings ...mesh.Binding) *worker.Worker {
	t.Helper()
	w, err := worker.Start(check.Context(t), connect(t, url, cfg), mesh.NewRegistry(bindings...), worker.Config{})
	check.OK(t, err)
	return w
}

func proxyTo(t testing.TB, url string) *proxy.Proxy {
	t.Helper()
	p, err := proxy.Start(strings.TrimPrefix(url, "nats://"), 0)
	check.OK(t, err)
	t.Cleanup(p.Close)
	return p
}

// A conversation is an endless call of echo, which checks every value.
type conversation struct {
	t        *testing.T
	call     *mesh.Pending[none]
	stop     atomic.Bool
	sent     atomic.Int64
	received atomic.Int64
}

func numbered(n int64) mesh.Chunk {
	return mesh.Text(fmt.Sprint(n, strings.Repeat(".", int(n*n%5000))))
}

// converse sends 500 values a second.
func converse(t *testing.T, ex mesh.Executor) *conversation {
	ctx, c, ahead := check.Context(t), &conversation{t: t}, make(chan none, 300)
	values, say := mesh.Pipe[mesh.Chunk]()
	c.call = samples.Echo.Start(ctx, ex, samples.EchoIn{Input: values, Output: mesh.Each(func(_ context.Context, chunk mesh.Chunk) error {
		if n := c.received.Add(1); string(chunk.Data) != string(numbered(n).Data) {
			return fmt.Errorf("value %d is %.20q", n, chunk.Data)
		}
		<-ahead
		return nil
	})})
	go func() {
		for pace := time.Tick(2 * time.Millisecond); !c.stop.Load(); <-pace {
			select {
			case ahead <- none{}:
				_ = say.Put(ctx, numbered(c.sent.Add(1))) // a failure is the call's
			case <-c.call.Done():
				return
			}
		}
		_ = say.Finalize(ctx)
	}()
	c.goesOn()
	return c
}

// goesOn waits for values that were sent after now.
func (c *conversation) goesOn() {
	c.t.Helper()
	mark := c.sent.Load() + 50
	check.Eventually(c.t, "the stream goes on", func() bool {
		select {
		case <-c.call.Done():
			_, err := c.call.Wait(c.t.Context())
			c.t.Fatalf("the stream has ended: %v", err)
		default:
		}
		return c.received.Load() > mark
	})
}

func (c *conversation) endsExactly() {
	c.t.Helper()
	c.goesOn()
	c.stop.Store(true)
	_, err := c.call.Wait(c.t.Context())
	check.OK(c.t, err)
	check.Equal(c.t, c.received.Load(), c.sent.Load())
}

func awaitEmptyStore(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	for _, name := range []string{"am_job_main", "am_queue_main"} {
		check.Eventually(t, name+" is empty", func() bool {
			stream, err := js.Stream(t.Context(), name)
			return err == nil && stream.CachedInfo().State.Bytes == 0
		})
	}
}
