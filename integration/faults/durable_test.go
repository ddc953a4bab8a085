//go:build unix

package faults

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func TestAReplacedWorkerCanNeitherWriteNorFinish(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: lease})
	say, cable := mesh.Define[relay, none]("say", mesh.Idempotent()), proxyTo(t, m.URL())
	speak, stale := make(chan none), make(chan error, 1)
	serve(t, cable.Addr(), transport.Config{Lease: time.Hour}, say.Bind(func(ctx context.Context, in relay) (_ none, err error) {
		_ = in.Out.Put(ctx, "first")
		for <-speak; err == nil; {
			err = in.Out.Put(ctx, "stale")
		}
		stale <- err
		return none{}, nil
	}))
	id, err := dispatcher.Submit(ctx, m.Dispatcher(), say, relay{In: mesh.Values("replayed")}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	typedHeard := make(chan none)
	typed := say.Start(ctx, m.Dispatcher().Stored(id), relay{Out: mesh.Each(func(context.Context, string) error { close(typedHeard); return nil })})
	var story []string
	for event, err := range m.Dispatcher().Attach(ctx, id, dispatcher.Cursor{}) {
		check.OK(t, err)
		if story = append(story, fmt.Sprint(event.Kind, "/", event.Attempt, string(event.Chunk.Data))); len(story) == 2 {
			check.Receive(t, typedHeard)
			cable.Freeze()
			close(speak)
			m.AddWorker(worker.Config{}, say.Bind(func(ctx context.Context, in relay) (_ none, err error) {
				cable.Mend()
				check.Fails(t, <-stale, mesh.Canceled, "taken over")
				for word := range in.In.All(ctx) { //nolint:errcheck // a failed input fails the call
					err = in.Out.Put(ctx, word)
				}
				return none{}, err
			}))
		}
	}
	check.Equal(t, story, []string{"1/1", "2/1first", "1/2", "2/2replayed", "5/2"})
	_, err = typed.Wait(ctx)
	check.Fails(t, err, mesh.Aborted, "attempt 2 has begun")
	stdout, _, _ := process.Run(t, nil, "attach", "-s", m.URL(), id)
	check.Equal(t, stdout, "replayed\n")
}

type relay struct {
	In  mesh.Reader[string] `json:"in"`
	Out mesh.Writer[string] `json:"out"`
}

func TestACallThatLosesItsWorkers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		opts     []mesh.Option
		attempts int
		state    dispatcher.State
		message  string
	}{
		"at most once": {nil, 1, dispatcher.Failed, "may have run"},
		"idempotent":   {[]mesh.Option{mesh.Idempotent()}, 2, dispatcher.Exhausted, "out of attempts"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, m, doom := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: lease}), mesh.Define[string, string]("doom", c.opts...)
			d, started := m.Dispatcher(), make(chan none)
			id, err := dispatcher.Submit(ctx, d, doom, strings.Repeat("x", 1<<20), dispatcher.SubmitOptions{Attempts: 2})
			check.OK(t, err)
			for range c.attempts {
				w := m.AddWorker(worker.Config{}, doom.Bind(func(ctx context.Context, _ string) (string, error) {
					started <- none{}
					<-ctx.Done()
					return "", nil
				}))
				check.Receive(t, started)
				w.Kill()
			}
			_, err = dispatcher.Await(ctx, d, doom, id, "") // with no worker left
			check.Fails(t, err, mesh.Unavailable, c.message)
			check.True(t, !mesh.NotStarted(err), "the call had started")
			listed, err := d.List(ctx, dispatcher.ListFilter{State: c.state})
			check.OK(t, err)
			check.Equal(t, listed[0].Attempt, c.attempts)

			m.AddWorker(worker.Config{}, doom.Bind(func(_ context.Context, text string) (string, error) { return fmt.Sprint(len(text)), nil }))
			again, err := d.Resubmit(ctx, listed[0].ID)
			check.OK(t, err)
			out, err := dispatcher.Await(ctx, d, doom, again, "")
			check.OK(t, err)
			check.Equal(t, out, "1048576")
			_, err = d.Resubmit(ctx, again)
			check.Fails(t, err, mesh.FailedPrecondition)
		})
	}
}

func TestFiveHundredCallsEachEndOnceThroughKills(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d, workers := caller(t, c.URL(), short), make([]*process.Process, 3)
	replace := func(i int) {
		if workers[i] != nil {
			workers[i].Kill()
		}
		workers[i], _ = process.Worker(t, c.URL(), "--slots", "8", "--lease", lease.String())
	}
	ids := make([]string, 500)
	for n := range ids {
		var err error
		if n%2 == 0 {
			ids[n], err = dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: fmt.Sprint("call ", n)}, dispatcher.SubmitOptions{})
		} else {
			ids[n], err = dispatcher.Submit(ctx, d, samples.Tick, samples.TickIn{Count: 10, Every: "20ms"}, dispatcher.SubmitOptions{})
		}
		check.OK(t, err)
	}
	c.Restart(0)
	for i := range workers {
		replace(i)
	}
	lost := 0
	for n, id := range ids {
		if n%50 == 25 && n < 200 {
			replace(n % 3)
		} else if n == 50 {
			c.Restart(0)
		}
		var values []string
		var finishes int
		for event, err := range d.Attach(ctx, id, dispatcher.Cursor{}) {
			switch {
			case event.Kind == dispatcher.EventAttempt:
				values = nil
				check.True(t, n%2 == 0 || event.Attempt == 1, "call %d ran twice", n)
			case event.Kind == dispatcher.EventValue:
				values = append(values, string(event.Chunk.Data))
			case event.Kind == dispatcher.EventFinish && err == nil:
				finishes++
				check.Equal(t, strings.Join(values, " "), []string{fmt.Sprint("CALL ", n), "1 2 3 4 5 6 7 8 9 10"}[n%2])
			case err != nil:
				finishes, lost = finishes+1, lost+1
				check.True(t, n%2 == 1, "the idempotent call %d failed: %v", n, err)
				check.Fails(t, err, mesh.Unavailable, "may have run")
			}
		}
		check.Equal(t, finishes, 1)
	}
	check.True(t, lost <= 4*8, "%d calls were lost with four workers of 8 slots", lost)
}

func TestAFullStoreAndLostDataHaveTheirOwnErrors(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d, flood := caller(t, c.URL(), transport.Config{Lease: lease, JobBytes: 4 << 20}), mesh.Define[mesh.Writer[[]byte], none]("flood")
	_, err := dispatcher.Submit(ctx, d, samples.SHA256, samples.SHA256In{Data: mesh.Values(make([]byte, 5<<20))}, dispatcher.SubmitOptions{})
	check.Fails(t, err, mesh.ResourceExhausted, "is full")

	var written atomic.Int64
	serve(t, c.URL(), short, flood.Bind(func(ctx context.Context, out mesh.Writer[[]byte]) (_ none, err error) {
		for ; err == nil; written.Add(1) {
			err = out.Put(ctx, make([]byte, 300<<10))
		}
		return none{}, err
	}))
	id, err := dispatcher.Submit(ctx, d, flood, mesh.Writer[[]byte]{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	_, err = dispatcher.Await(ctx, d, flood, id, mesh.Writer[[]byte]{})
	check.Fails(t, err, mesh.ResourceExhausted, "is full")
	check.True(t, written.Load() > 10, "the refused input still takes room: %d values fitted", written.Load())

	stream, err := c.JetStream().Stream(ctx, "am_job_main")
	check.OK(t, err)
	check.OK(t, stream.DeleteMsg(ctx, stream.CachedInfo().State.LastSeq-3))
	_, err = dispatcher.Await(ctx, d, flood, id, mesh.Writer[[]byte]{})
	check.Fails(t, err, mesh.DataLoss, "is missing")

	waiting, err := dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	reader := samples.Upper.Start(ctx, d.Stored(waiting), samples.UpperIn{})
	check.OK(t, stream.Purge(ctx, jetstream.WithPurgeSubject("am.job.main.log.*")))
	_, err = reader.Wait(ctx)
	check.True(t, mesh.CodeOf(err) == mesh.DataLoss || mesh.CodeOf(err) == mesh.NotFound, "got %v", err)
}

func TestAFinishedCallLeavesNothingAfterItsRetention(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	serve(t, c.URL(), short, samples.Bindings()...)
	d, js := caller(t, c.URL(), transport.Config{Retention: 5 * time.Second}), c.JetStream()
	id, err := dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: strings.Repeat("a", 1<<20)}, dispatcher.SubmitOptions{Key: "k"})
	check.OK(t, err)
	awaitEmptyStore(t, js)
	_, err = d.Status(ctx, id)
	check.Fails(t, err, mesh.NotFound, "expired")
	_, err = dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: "other"}, dispatcher.SubmitOptions{Key: "k"})
	check.OK(t, err)
}
