package promises

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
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

var (
	ticks = samples.TickIn{Count: 3, Every: "0s"}
	// longText does not fit in a request, so it is stored apart.
	longText = strings.Repeat("word ", 4000)
)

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

// freezeStore makes a call in each state, and saves the streams.
func freezeStore(t *testing.T, path string) {
	ctx, m := check.Context(t), meshtest.New(t, samples.Bindings()...)
	store := frozenStore{IDs: map[string]string{
		"succeeded": submit(t, m, samples.Tick, ticks, "ticks"),
		"failed":    submit(t, m, samples.Sleep, samples.SleepIn{Duration: "soon"}, ""),
	}}
	_, _ = dispatcher.Await(ctx, m.Dispatcher(), samples.Tick, store.IDs["succeeded"], ticks)
	_, _ = dispatcher.Await(ctx, m.Dispatcher(), samples.Sleep, store.IDs["failed"], samples.SleepIn{})
	check.OK(t, m.Workers()[0].Drain(ctx))
	store.IDs["waiting"] = submit(t, m, samples.WordCount, samples.WordCountIn{Lines: mesh.Values(longText, "end")}, "")
	store.IDs["cancelled"] = submit(t, m, samples.Upper, samples.UpperIn{Text: "never"}, "")
	_, err := m.Dispatcher().Cancel(ctx, store.IDs["cancelled"])
	check.OK(t, err)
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
		for _, message := range frozen.Messages {
			label := nats.Header{"Am-Record": message.Header.Values("Am-Record")}
			_, err := js.PublishMsg(ctx, &nats.Msg{Subject: message.Subject, Header: label, Data: message.Data})
			check.OK(t, err)
		}
	}
	return store
}

func TestCallsStoredInFormat1(t *testing.T) {
	t.Parallel()
	if *freeze != "" {
		freezeStore(t, *freeze)
	}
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
