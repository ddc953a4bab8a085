package main

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"
)

// serveRivals serves an echo with NATS micro, and fills orders by asynchronous
// publishes to JetStream, a message for each chunk and an empty one at the end.
func serveRivals(nc *nats.Conn) {
	service := must(micro.AddService(nc, micro.Config{Name: "bench", Version: "1.0.0"}))
	ok(service.AddEndpoint("echo", micro.HandlerFunc(func(request micro.Request) { ok(request.Respond(request.Data())) })))
	must(nc.Subscribe("order", func(msg *nats.Msg) {
		var o order
		ok(json.Unmarshal(msg.Data, &o))
		js := must(jetstream.New(nc, jetstream.WithPublishAsyncMaxPending(min(4000, 8<<20/o.Size))))
		publish := func(chunk []byte) error {
			_, err := js.PublishAsync("chunks", bytes.Clone(chunk), jetstream.WithStallWait(time.Minute))
			return err
		}
		ok(o.produce(ctx, publish))
		ok(publish(nil))
		<-js.PublishAsyncComplete()
		js.CleanupPublisher()
	}))
	ok(nc.Flush())
}

func (r *rig) microCall(data []byte) ([]byte, error) {
	reply, err := r.nats.Request("echo", data, time.Minute)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}

func (r *rig) jetStream(t *tally) {
	js := must(jetstream.New(r.nats))
	stream := must(js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: "chunks", Storage: jetstream.MemoryStorage, Retention: jetstream.InterestPolicy, Replicas: *brokers,
	}))
	consumer := must(stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "reader", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1}))
	messages := must(consumer.Messages(jetstream.PullMaxBytes(8 << 20)))
	defer messages.Stop()
	ok(r.nats.Publish("order", must(json.Marshal(t.order))))
	for {
		msg := must(messages.Next())
		if len(msg.Data()) == 0 {
			ok(msg.DoubleAck(ctx))
			return
		}
		if ok(t.take(msg.Data())); t.chunks%min(512, 1<<20/t.Size) == 0 {
			ok(msg.Ack())
		}
	}
}
