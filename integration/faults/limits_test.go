//go:build unix

package faults

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func TestASmallPayloadLimitCutsNothingShort(t *testing.T) {
	const payload = 64 << 10
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{MaxPayload: payload})
	same := mesh.Define[[]byte, []byte]("same", mesh.Idempotent())
	described := 3 << 20
	if testing.Short() {
		described = 3 * payload // the race detector takes longer over the JSON than meshtest waits
	}
	fail := mesh.Define[int, none]("fail", mesh.WithDescription(strings.Repeat("d", described)))
	wide := &mesh.Schema{Name: "wide"}
	for i := range limit.Ports / 2 {
		port := mesh.Port{Name: fmt.Sprintf("%0*d", limit.Name, i), Type: mesh.TypeText, Unary: true}
		wide.Inputs, wide.Outputs = append(wide.Inputs, port), append(wide.Outputs, port)
	}
	m.AddWorker(worker.Config{}, same.Bind(func(_ context.Context, data []byte) ([]byte, error) { return data, nil }),
		fail.Bind(func(ctx context.Context, size int) (none, error) {
			mesh.Logger(ctx).Info(strings.Repeat("l", size))
			return none{}, mesh.Errorf(mesh.Aborted, "%s", strings.Repeat("e", size))
		}),
		mesh.Bind(wide, func(ctx context.Context, a *mesh.Action) error {
			for _, port := range wide.Inputs {
				if chunk, err := a.Input(port.Name).Consume(ctx); err != nil || a.Output(port.Name).Finalize(ctx, chunk) != nil {
					return err
				}
			}
			return nil
		}))

	data := make([]byte, 50e6)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := []int{payload - 1, payload, payload + 1, len(data)}
	for size := 31 << 10; size < payload+2000; size += 131 {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		got, err := same.Invoke(ctx, m, data[:size], mesh.WithHeader("padding", strings.Repeat("h", size*7%(100<<10))))
		check.OK(t, err)
		check.True(t, bytes.Equal(got, data[:size]), "a value of %d bytes changed", size)
	}

	a := mesh.NewAction(fail.Schema())
	logs := a.Logs()
	check.OK(t, a.Input("input").Finalize(ctx, mesh.Chunk{Data: []byte("500000")}))
	check.OK(t, a.Call(ctx, m))
	check.Equal(t, len(mesh.ErrorOf(a.Wait(ctx)).Message), 500000)
	record, err := logs.Next(ctx)
	check.OK(t, err)
	check.Equal(t, len(record.Data), 500000)
	_, err = fail.Invoke(ctx, m, 5<<20)
	check.Fails(t, err, mesh.Aborted, "cut from 5242880 bytes to the limit of 1048576")

	catalog, err := discovery.Get(ctx, m.Connect())
	check.OK(t, err)
	check.Equal(t, len(catalog.Actions[0].Schema.Description), described)

	a = mesh.NewAction(wide)
	for _, port := range wide.Inputs {
		check.OK(t, a.Input(port.Name).Finalize(ctx, mesh.Text(strings.Repeat(port.Name, 10))))
	}
	check.OK(t, a.Call(ctx, m))
	for _, port := range wide.Outputs {
		chunk, err := a.Output(port.Name).Consume(ctx)
		check.OK(t, err)
		check.Equal(t, string(chunk.Data), strings.Repeat(port.Name, 10))
	}
}

func TestAFullStreamFailsCallsAndEvictsNothing(t *testing.T) {
	t.Parallel()
	ctx, c, cfg := check.Context(t), process.StartCluster(t, 1, ""), transport.Config{Lease: lease, StreamBytes: 1 << 20}
	serve(t, c.URL(), cfg, samples.Bindings()...)
	d, js := caller(t, c.URL(), cfg), c.JetStream()
	stuck, err := js.CreateConsumer(ctx, "am_port_local", jetstream.ConsumerConfig{Durable: "stuck", FilterSubject: "am.port.local.stuck.>"})
	check.OK(t, err)
	var stored uint64
	for size := 512 << 10; size > 0; {
		if _, err := js.Publish(ctx, "am.port.local.stuck.x", make([]byte, size)); err == nil {
			stored++
		} else {
			size /= 2
		}
	}
	_, err = samples.SHA256.Invoke(ctx, d, samples.SHA256In{Data: mesh.Values(make([]byte, 100<<10))})
	check.Fails(t, err, mesh.ResourceExhausted, "is full")
	info, err := stuck.Info(ctx)
	check.OK(t, err)
	check.Equal(t, info.NumPending, stored)
	check.OK(t, js.DeleteConsumer(ctx, "am_port_local", "stuck"))
	converse(t, d).endsExactly()
}

func TestTheDefaultStreamFitsASmallBroker(t *testing.T) {
	t.Parallel()
	small := filepath.Join(t.TempDir(), "small.conf")
	check.OK(t, os.WriteFile(small, []byte("jetstream { max_mem: 40MB }"), 0o600))
	_, url := process.Broker(t, "--config", small)
	_, err := transport.Connect(t.Context(), url, transport.Config{StreamBytes: 1 << 30})
	check.Fails(t, err, mesh.ResourceExhausted, "raise its JetStream limits")
	serve(t, url, transport.Config{}, samples.Bindings()...)
	newPeerCanCall(t, url)
}

func TestADeniedSubjectIsNamed(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, `authorization { users: [
		{user: all, password: p}
		{user: nocall, password: p, permissions: {publish: {deny: "am.call.sleep"}}}
		{user: noport, password: p, permissions: {publish: {deny: "am.port.>"}}}
		{user: nopeer, password: p, permissions: {publish: {deny: "am.peer.>"}}}
		{user: nojs, password: p, permissions: {publish: {deny: "$JS.API.>"}}}
		{user: noserve, password: p, permissions: {subscribe: {deny: "am.call.>"}}}
	] }`)
	as := func(user string) string { return "nats://" + user + ":p@" + c.URL() }
	serve(t, as("all"), short, samples.Bindings()...)
	nap := samples.SleepIn{Duration: "1h"}
	_, err := samples.Sleep.Invoke(ctx, caller(t, as("nocall"), short), nap)
	check.Refused(t, err, mesh.PermissionDenied, "am.call.sleep")
	_, err = samples.SHA256.Invoke(ctx, caller(t, as("noport"), short), samples.SHA256In{Data: mesh.Values(make([]byte, 100<<10))})
	check.Fails(t, err, mesh.PermissionDenied, "am.port.local.")
	_, err = samples.Sleep.Invoke(ctx, caller(t, as("nopeer"), short), nap)
	check.Fails(t, err, mesh.PermissionDenied, "am.peer.")
	_, err = transport.Connect(ctx, as("nojs"), short)
	check.Fails(t, err, mesh.PermissionDenied, "$JS.API.CONSUMER.CREATE")
	_, err = worker.Start(ctx, connect(t, as("noserve"), short), mesh.NewRegistry(samples.Bindings()...), worker.Config{})
	check.Fails(t, err, mesh.PermissionDenied, "subscribe to am.call.")
	_, err = transport.Connect(ctx, as("nobody"), short)
	check.Fails(t, err, mesh.Unauthenticated)
}

func TestMalformedMessagesAreDropped(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	w, id := process.Worker(t, url)
	service := process.Start(t, "discovery", "-s", url, "--id", "service")
	service.Await("is ready")
	stream := converse(t, caller(t, url, transport.Config{ID: "caller"}))
	nc, err := nats.Connect(url)
	check.OK(t, err)
	defer nc.Close()

	header := wire.Header{From: []byte("x"), Instance: 1, Home: []byte("local"), MaxPayload: 1 << 20, Epoch: 1}
	offer := wire.Frame{Kind: wire.Offer, Ref: 1, Worker: 1, Shape: (&wire.Shape{Action: "upper", Inputs: []string{"text"}}).Append(nil), Call: wire.Invocation{ID: "a", Inputs: []byte{0x93, 18, 0, 9}}}
	valid := [][]byte{header.Seal(offer.Append(wire.Begin(nil))), wire.Announcement{Worker: "x", Fingerprint: "f", LeaseMillis: 1}.Encode()}
	messages := [][]byte{nil, bytes.Repeat([]byte{0x91}, 1<<19)}
	for _, code := range []byte{0xc6, 0xdb, 0xdd, 0xdf, 0xc9} {
		bomb := []byte{code, 0x7f, 0xff, 0xff, 0xff}
		messages = append(messages, bomb, header.Seal(append(wire.Begin(nil), bomb...)), append([]byte{0x81, 0xa4, 'l', 'o', 'a', 'd'}, bomb...))
	}
	for random := rand.New(rand.NewPCG(1, 1)); len(messages) < 1000; {
		message := bytes.Clone(valid[random.IntN(2)])
		message[random.IntN(len(message))] = byte(random.Uint32())
		messages = append(messages, message)
	}
	subjects := []string{"am.call.upper", "am.want.upper", "am.call.__list_actions__", "am.announce", "am.survey"}
	for _, peer := range []string{id, "service", "caller"} {
		subjects = append(subjects, "am.peer."+peer+".x", "am.port.local."+peer+".x")
	}
	for _, subject := range subjects {
		for _, message := range messages {
			check.OK(t, nc.Publish(subject, message))
		}
	}
	check.OK(t, nc.Flush())
	stream.endsExactly()
	newPeerCanCall(t, url)
	stdout, _, _ := process.Run(t, nil, "list", "-s", url)
	check.Contains(t, stdout, "wordcount")
	check.True(t, w.PeakMiB() < 64 && service.PeakMiB() < 64, "the worker held %d MiB, and discovery %d", w.PeakMiB(), service.PeakMiB())
}
