package promises

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/worker"
)

var freeze = flag.String("freeze", "", "write a store of durable calls to this new file in testdata")

// A frozenStore is the streams of durable calls as a release left them.
type frozenStore struct {
	IDs     map[string]string
	Streams []frozenStream
}

type frozenStream struct {
	Config    jetstream.StreamConfig
	Consumers []jetstream.ConsumerConfig
	Messages  []*jetstream.RawStreamMsg
}

var ticks = samples.TickIn{Count: 3, Every: "0s"}

func jetStream(t *testing.T, m *meshtest.Mesh) jetstream.JetStream {
	nc, err := nats.Connect(m.URL())
	check.OK(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	check.OK(t, err)
	return js
}

func submit[In, Out any](t *testing.T, m *meshtest.Mesh, contract mesh.Contract[In, Out], in In, key string) string {
	id, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), contract, in, dispatcher.SubmitOptions{Key: key, Owner: "ann"})
	check.OK(t, err)
	return id
}

var approval = mesh.Define[mesh.Writer[string], struct{}]("approval", mesh.WithSteps())

// approve writes the name of its run in its first step, and then what a signal gives it.
func approve(run string) mesh.Binding {
	return approval.Bind(func(ctx context.Context, out mesh.Writer[string]) (none struct{}, _ error) {
		_, err := step.Run(ctx, "first", func(ctx context.Context) (bool, error) { return true, out.Put(ctx, run) })
		if err != nil {
			return none, err
		}
		child, err := step.Call(ctx, "child", samples.Upper, samples.UpperIn{Text: run})
		if err != nil {
			return none, err
		}
		answer, err := step.Wait[string](ctx, "answer", step.WithPrompt("Well?"))
		if err != nil {
			return none, err
		}
		return none, out.Put(ctx, child.Result+" "+answer)
	})
}

// freezeStore stores what the latest format adds, and saves the streams.
func freezeStore(t *testing.T, path string) {
	ctx, m := check.Context(t), meshtest.New(t, append(samples.Bindings(), approve("frozen"))...)
	d, store := m.Dispatcher(), frozenStore{IDs: map[string]string{}}
	for _, name := range []string{"asking", "answered"} {
		store.IDs[name] = submit(t, m, approval, mesh.Writer[string]{}, name)
		check.Eventually(t, "the call waits", func() bool {
			status, _ := d.Status(ctx, store.IDs[name])
			return status.Dormant && len(status.Waits()) == 1
		})
	}
	check.OK(t, m.Workers()[0].Drain(ctx))
	check.OK(t, d.Signal(ctx, store.IDs["answered"], "answer", "early"))
	var err error
	store.IDs["later"], err = dispatcher.Submit(ctx, d, samples.Upper, samples.UpperIn{Text: "later"}, dispatcher.SubmitOptions{NotBefore: time.Now().Add(5 * time.Second), Retries: 2})
	check.OK(t, err)
	scheduled := mesh.NewAction(samples.Upper.Schema())
	check.OK(t, scheduled.Input("text").Finalize(ctx, mesh.Text("tick")))
	check.OK(t, d.AddSchedule(ctx, "often", scheduled, dispatcher.ScheduleOptions{Cron: "@every 1s", Zone: "Europe/Paris"}))
	check.OK(t, d.PauseSchedule(ctx, "often"))
	for _, name := range []string{"am_job_main", "am_queue_main"} {
		stream, err := jetStream(t, m).Stream(ctx, name)
		check.OK(t, err)
		frozen := frozenStream{Config: stream.CachedInfo().Config}
		for consumer := range stream.ListConsumers(ctx).Info() {
			if consumer.Config.Durable != "" {
				frozen.Consumers = append(frozen.Consumers, consumer.Config)
			}
		}
		for sequence := range stream.CachedInfo().State.LastSeq {
			if message, err := stream.GetMsg(ctx, sequence+1); err == nil {
				frozen.Messages = append(frozen.Messages, message)
			}
		}
		store.Streams = append(store.Streams, frozen)
	}
	text, err := json.MarshalIndent(store, "", " ")
	check.OK(t, err)
	check.OK(t, os.WriteFile(path, append(text, '\n'), 0o644))
}

func thaw(t *testing.T, m *meshtest.Mesh, path string) (store frozenStore) {
	text, err := os.ReadFile(path)
	check.OK(t, err)
	check.OK(t, json.Unmarshal(text, &store))
	ctx, js := check.Context(t), jetStream(t, m)
	for _, frozen := range store.Streams {
		stream, err := js.CreateStream(ctx, frozen.Config)
		check.OK(t, err)
		for _, consumer := range frozen.Consumers {
			_, err := stream.CreateConsumer(ctx, consumer)
			check.OK(t, err)
		}
		// A label holds the sequences of earlier records, so the gaps must be there again.
		var last uint64
		for _, message := range frozen.Messages {
			for last++; last < message.Sequence; last++ {
				_, err := js.Publish(ctx, message.Subject, nil)
				check.OK(t, err)
				check.OK(t, stream.DeleteMsg(ctx, last))
			}
			label := nats.Header{"Am-Record": message.Header.Values("Am-Record")}
			_, err := js.PublishMsg(ctx, &nats.Msg{Subject: message.Subject, Header: label, Data: message.Data})
			check.OK(t, err)
		}
	}
	return store
}

func TestCallsStoredInFormat1(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	ids, d := thaw(t, m, "testdata/durable-1.json").IDs, m.Dispatcher()
	listed, err := d.List(ctx, dispatcher.ListFilter{Owner: "ann"})
	check.OK(t, err)
	check.Equal(t, len(listed), 4)
	for _, status := range listed {
		check.Equal(t, status.ID, ids[string(status.State)])
	}

	var values []int
	_, err = dispatcher.Await(ctx, d, samples.Tick, ids["succeeded"], samples.TickIn{Ticks: mesh.Each(func(_ context.Context, value int) error {
		values = append(values, value)
		return nil
	})})
	check.OK(t, err)
	check.Equal(t, values, []int{1, 2, 3})
	check.Equal(t, submit(t, m, samples.Tick, ticks, "ticks"), ids["succeeded"])
	_, err = dispatcher.Await(ctx, d, samples.Sleep, ids["failed"], samples.SleepIn{})
	check.Fails(t, err, mesh.InvalidArgument, `"soon"`)

	m.AddWorker(worker.Config{}, samples.Bindings()...)
	out, err := dispatcher.Await(ctx, d, samples.WordCount, ids["waiting"], samples.WordCountIn{})
	check.OK(t, err)
	check.Equal(t, out.Counts, samples.Counts{Lines: 2, Words: 4001})
}

func TestCallsStoredInFormat2(t *testing.T) {
	t.Parallel()
	if *freeze != "" {
		freezeStore(t, *freeze)
	}
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	ids, d := thaw(t, m, "testdata/durable-2.json").IDs, m.Dispatcher()
	status, err := d.Status(ctx, ids["asking"])
	check.OK(t, err)
	check.Equal(t, status.Waits()[0].Prompt, "Well?")
	check.OK(t, d.Signal(ctx, ids["asking"], "answer", "late"))
	check.OK(t, d.ResumeSchedule(ctx, "often"))

	m.AddWorker(worker.Config{}, append(samples.Bindings(), approve("thawed"))...)
	for name, last := range map[string]string{"asking": "FROZEN late", "answered": "FROZEN early"} {
		var values []string
		_, err := dispatcher.Await(ctx, d, approval, ids[name], mesh.Each(func(_ context.Context, value string) error {
			values = append(values, value)
			return nil
		}))
		check.OK(t, err)
		check.Equal(t, values, []string{"frozen", last})
	}
	var schedules []dispatcher.Schedule
	check.Eventually(t, "the schedule has ticked", func() bool {
		schedules, _ = d.Schedules(ctx)
		return len(schedules) == 1 && schedules[0].Made > 0
	})
	for id, want := range map[string]string{ids["later"]: "LATER", schedules[0].LastCall: "TICK"} {
		out, err := dispatcher.Await(ctx, d, samples.Upper, id, samples.UpperIn{})
		check.OK(t, err)
		check.Equal(t, out.Result, want)
	}
}
