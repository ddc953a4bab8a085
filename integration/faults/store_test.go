//go:build unix

package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func awaitEnd(t *testing.T, d *dispatcher.Dispatcher, id string) (status dispatcher.Status) {
	t.Helper()
	check.Eventually(t, "the call has ended", func() bool {
		var err error
		status, err = d.Status(t.Context(), id)
		check.OK(t, err)
		return status.State.Final()
	})
	return status
}

func TestACursorDoesNotJoinTwoRunsOfARestoredStore(t *testing.T) {
	t.Parallel()
	ctx, c, backup := check.Context(t), process.StartCluster(t, 1, ""), t.TempDir()
	d, tell := caller(t, c.URL(), short), mesh.Define[mesh.Writer[string], none]("tell")
	replaceStore := func(to, from string) {
		c.Nodes[0].Signal(syscall.SIGTERM)
		c.Nodes[0].Exit()
		check.OK(t, os.RemoveAll(to))
		check.OK(t, os.CopyFS(to, os.DirFS(from)))
		c.Restart(0)
	}
	id, err := dispatcher.Submit(ctx, d, tell, mesh.Writer[string]{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	// Each line is stored before the next is written, so that both runs have the same records.
	run := func(name string) (cursors []dispatcher.Cursor) {
		read := make(chan none)
		w := serve(t, c.URL(), short, tell.Bind(func(ctx context.Context, out mesh.Writer[string]) (_ none, err error) {
			for range 4 {
				err = out.Put(ctx, name)
				<-read
			}
			return none{}, err
		}))
		defer w.Close()
		for event, err := range d.Attach(ctx, id, dispatcher.Cursor{}) {
			if check.OK(t, err); event.Kind == dispatcher.EventValue {
				cursors = append(cursors, event.Cursor)
				read <- none{}
			}
		}
		return cursors
	}
	replaceStore(backup, c.Stores[0])
	forgotten := run("first")[1]
	replaceStore(c.Stores[0], backup)
	current := run("second")[1]

	rest := func(from dispatcher.Cursor) (values []string, _ error) {
		for event, err := range d.Attach(ctx, id, from) {
			if err != nil {
				return values, err
			} else if event.Kind == dispatcher.EventValue {
				values = append(values, string(event.Chunk.Data))
			}
		}
		return values, nil
	}
	values, err := rest(forgotten)
	check.Fails(t, err, mesh.DataLoss, "has run again")
	check.Equal(t, values, nil)
	values, err = rest(current)
	check.OK(t, err)
	check.Equal(t, values, []string{"second", "second"})
}

func TestWhatAFullStoreHasAcceptedStartsEndsAndIsCancelled(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	var ids []string
	var mu sync.Mutex
	var submitters sync.WaitGroup
	for range 4 {
		d := caller(t, c.URL(), transport.Config{Lease: lease, JobBytes: 1 << 20})
		submitters.Go(func() {
			for {
				id, err := dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: strings.Repeat("a", 100)}, dispatcher.SubmitOptions{})
				if err != nil {
					check.Fails(t, err, mesh.ResourceExhausted, "is full")
					return
				}
				mu.Lock()
				ids = append(ids, id)
				mu.Unlock()
			}
		})
	}
	submitters.Wait()
	check.True(t, len(ids) > 100, "the store took only %d calls", len(ids))
	d := caller(t, c.URL(), short)
	status, err := d.Cancel(ctx, ids[0])
	check.OK(t, err)
	check.Equal(t, status.State, dispatcher.Cancelled)
	serve(t, c.URL(), short, samples.Bindings()...)
	for _, id := range ids[1:] {
		out, err := dispatcher.Await(ctx, d, samples.Upper, id, samples.UpperIn{})
		check.OK(t, err)
		check.Equal(t, out.Result, strings.Repeat("A", 100))
	}
}

func TestOnlyTheCallThatKillsItsWorkersIsExhausted(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 500 * time.Millisecond})
	d, eat := m.Dispatcher(), mesh.Define[bool, none]("eat", mesh.Idempotent())
	ids := make([]string, 13)
	for n := range ids {
		var err error
		ids[n], err = dispatcher.Submit(ctx, d, eat, n == 6, dispatcher.SubmitOptions{})
		check.OK(t, err)
	}
	// The healthy calls outlast every attempt of the poisoned one.
	poisoned, over := make(chan none, 1), make(chan none)
	handler := eat.Bind(func(ctx context.Context, poison bool) (none, error) {
		if poison {
			poisoned <- none{}
			<-ctx.Done()
		}
		select {
		case <-over:
		case <-ctx.Done():
		}
		return none{}, ctx.Err()
	})
	go func() {
		_, _ = dispatcher.Await(ctx, d, eat, ids[6], false)
		close(over)
	}()
	for killed := true; killed; {
		w := m.AddWorker(worker.Config{}, handler)
		select {
		case <-poisoned:
			w.Kill()
		case <-over:
			killed = false
		}
	}
	for n, id := range ids {
		check.Equal(t, awaitEnd(t, d, id).State, map[bool]dispatcher.State{true: dispatcher.Exhausted, false: dispatcher.Succeeded}[n == 6])
	}
}

func TestAStatusFindsOutThatTheOnlyWorkerIsLost(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d := caller(t, c.URL(), short)
	w, _ := process.Worker(t, c.URL(), "--lease", lease.String())
	id, err := dispatcher.Submit(ctx, d, samples.Sleep, samples.SleepIn{Duration: "1h"}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	check.Eventually(t, "the call runs", func() bool {
		status, _ := d.Status(ctx, id)
		return status.State == dispatcher.Running
	})
	w.Kill()
	check.Fails(t, awaitEnd(t, d, id).Err, mesh.Unavailable, "may have run")
}

func TestATicketComesBackFromAFrozenWorkerWithinALease(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d := caller(t, c.URL(), short)
	upper := func() string {
		id, err := dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: "a"}, dispatcher.SubmitOptions{})
		check.OK(t, err)
		return id
	}
	frozen, _ := process.Worker(t, c.URL(), "--lease", lease.String())
	awaitEnd(t, d, upper())
	queue, err := c.JetStream().Consumer(ctx, "am_queue_main", "upper")
	check.OK(t, err)
	check.True(t, queue.CachedInfo().Config.AckWait < lease, "a ticket stays with a silent worker for %v", queue.CachedInfo().Config.AckWait)
	frozen.Freeze()
	id := upper()
	serve(t, c.URL(), short, samples.Bindings()...)
	status := awaitEnd(t, d, id)
	check.Equal(t, fmt.Sprint(status.State, status.Attempt), fmt.Sprint(dispatcher.Succeeded, 1))
}

func TestRetentionCountsFromTheEndOfACall(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d, js := caller(t, c.URL(), transport.Config{Lease: lease, Retention: time.Second}), c.JetStream()
	var runs atomic.Int64
	long, patient, release := mesh.Define[string, int]("long"), mesh.Define[none, string]("patient", mesh.WithSteps()), make(chan none)
	serve(t, c.URL(), short, append(samples.Bindings(), long.Bind(func(_ context.Context, text string) (int, error) {
		runs.Add(1)
		<-release
		return len(text), nil
	}), patient.Bind(func(ctx context.Context, _ none) (string, error) {
		child, err := step.Call(ctx, "child", samples.Upper, samples.UpperIn{Text: "kept"})
		if err == nil {
			_, err = step.Wait[bool](ctx, "go")
		}
		return child.Result, err
	}))...)
	submitLong := func() string {
		id, err := dispatcher.Submit(ctx, d, long, strings.Repeat("x", 100<<10), dispatcher.SubmitOptions{Key: "k"})
		check.OK(t, err)
		return id
	}
	running := submitLong()
	waiting, err := dispatcher.Submit(ctx, d, patient, none{}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	stream, err := js.Stream(ctx, "am_job_main")
	check.OK(t, err)
	for range 2 { // the second is later than the child, too
		brief, err := dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{}, dispatcher.SubmitOptions{})
		check.OK(t, err)
		check.Eventually(t, "a later call has been deleted", func() bool {
			_, err := stream.GetLastMsgForSubject(ctx, "am.job.main.log."+brief)
			return err != nil
		})
	}

	check.Equal(t, submitLong(), running)
	close(release)
	size, err := dispatcher.Await(ctx, d, long, running, "")
	check.OK(t, err)
	check.Equal(t, []int{size, int(runs.Load())}, []int{100 << 10, 1})
	check.OK(t, d.Signal(ctx, waiting, "go", true))
	kept, err := dispatcher.Await(ctx, d, patient, waiting, none{})
	check.OK(t, err)
	check.Equal(t, kept, "KEPT")
	awaitEmptyStore(t, js)
}

func TestAScheduleMakesUpForAShortOutageOnly(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d := caller(t, c.URL(), short)
	for name, catchUp := range map[string]time.Duration{"patient": time.Hour, "hasty": time.Second} {
		a := mesh.NewAction(samples.Upper.Schema())
		check.OK(t, a.Input("text").Finalize(ctx, mesh.Text(name)))
		check.OK(t, d.AddSchedule(ctx, name, a, dispatcher.ScheduleOptions{Cron: "@every 1s", CatchUp: catchUp}))
	}
	before, err := d.Schedules(ctx)
	check.OK(t, err)
	c.Restart(0)
	time.Sleep(time.Until(before[0].Next.Add(2100 * time.Millisecond))) // the outage
	serve(t, c.URL(), short, samples.Bindings()...)
	var after []dispatcher.Schedule
	check.Eventually(t, "both are up to date", func() bool {
		after, err = d.Schedules(ctx)
		return err == nil && !slices.ContainsFunc(after, func(s dispatcher.Schedule) bool { return s.Made == 0 || time.Since(s.Last) > time.Second })
	})
	for i, s := range after {
		check.Equal(t, s.Made+s.Missed, int(s.Last.Sub(before[i].Next)/time.Second)+1)
	}
	check.True(t, after[0].Missed >= 2 && after[1].Missed == 0, "they missed %d and %d ticks", after[0].Missed, after[1].Missed)
}
