//go:build unix

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type (
	none    = struct{}
	floodIn struct {
		Values mesh.Writer[[]byte] `json:"values"`
	}
)

var (
	compute = mesh.Define[time.Duration, int]("compute")
	flood   = mesh.Define[floodIn, none]("flood")
	hold    = mesh.Define[string, none]("hold")
	pipe    = mesh.Define[task, none]("pipe")

	valueKiB = flag.Int("value-kib", 256, "the size of the values of bulk streams, in the overload run")
)

var bulkValue = sync.OnceValue(func() []byte { return make([]byte, *valueKiB<<10) })

func pour(ctx context.Context, into mesh.Writer[[]byte]) (err error) {
	for err == nil {
		err = into.Put(ctx, bulkValue())
	}
	return err
}

// runRole is a process of the overload run. It runs until it is killed.
func runRole(role, url, count string) error {
	ctx := context.Background()
	conn, err := transport.Connect(ctx, url, transport.Config{})
	if err != nil {
		return err
	}
	if role == "streams" {
		err = startStreams(ctx, conn, count)
	} else {
		bindings, cfg := workerOf(role)
		_, err = worker.Start(ctx, conn, mesh.NewRegistry(bindings...), cfg)
	}
	if err != nil {
		return err
	}
	fmt.Println(role, "is ready")
	<-conn.Done()
	return conn.Err()
}

func workerOf(role string) ([]mesh.Binding, worker.Config) {
	switch role {
	case "sick":
		broken := errors.New("its database is down")
		return []mesh.Binding{samples.Upper.Bind(func(context.Context, samples.UpperIn) (out samples.UpperOut, _ error) { return out, broken })},
			worker.Config{Health: func(context.Context) error { return broken }}
	case "flood":
		return []mesh.Binding{flood.Bind(func(ctx context.Context, in floodIn) (none, error) { return none{}, pour(ctx, in.Values) })}, worker.Config{}
	case "busy":
		return []mesh.Binding{compute.Bind(func(_ context.Context, length time.Duration) (turns int, _ error) {
			for began := time.Now(); time.Since(began) < length; {
				turns++
			}
			return turns, nil
		})}, worker.Config{}
	}
	return []mesh.Binding{
		hold.Bind(func(ctx context.Context, _ string) (none, error) {
			<-ctx.Done()
			return none{}, nil
		}, mesh.WithSlots(1)),
		pipe.Bind(func(ctx context.Context, in task) (none, error) {
			for value, err := range in.Input.All(ctx) {
				if err == nil {
					err = in.Output.Put(ctx, value)
				}
				if err != nil {
					return none{}, err
				}
			}
			return none{}, nil
		}),
	}, worker.Config{}
}

// startStreams sends and receives on so many streams, as fast as it can.
func startStreams(ctx context.Context, conn *transport.Conn, count string) error {
	streams, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return err
	}
	var received atomic.Int64
	go func() {
		for range time.Tick(200 * time.Millisecond) {
			fmt.Println("it has received", received.Load()>>20, "MiB")
		}
	}()
	note := mesh.Each(func(_ context.Context, value []byte) error {
		received.Add(int64(len(value)))
		return nil
	})
	for range streams {
		input, into := mesh.Pipe[[]byte]()
		call := pipe.Start(ctx, d, task{Input: input, Output: note})
		go func() {
			if call.WaitDispatch(ctx) == nil {
				_ = pour(ctx, into) // it ends with the process
			}
		}()
	}
	return nil
}
