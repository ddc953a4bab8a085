package socket

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/sockettest"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

var (
	upper = mesh.Define[string, string]("upper", mesh.Idempotent())
	shout = upper.Bind(func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })
)

var start, data, end = sockettest.Start, sockettest.Data, sockettest.End

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type sdk struct {
	*sockettest.SDK
	served chan error
}

func dial(t *testing.T, m *meshtest.Mesh, hello wire.Frame) sdk {
	toEngine, fromSDK := io.Pipe()
	toSDK, fromEngine := io.Pipe()
	host, served := &Member{Dispatcher: m.Dispatcher(), Conn: m.Connect()}, make(chan error, 1)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		served <- Serve(context.Background(), Pipes(toEngine, fromEngine), func(string) (Config, error) {
			return Config{Host: host, Budget: exchange.NewBudget(limit.StreamMemory)}, nil
		})
	}()
	t.Cleanup(func() { <-ended })
	s := sdk{sockettest.New(t, Pipes(toSDK, fromSDK)), served}
	s.Send(hello)
	return s
}

func connect(t *testing.T, m *meshtest.Mesh) sdk {
	s := dial(t, m, sockettest.Hello(""))
	s.Expect(wire.Hello, 0)
	return s
}

func TestAnSDKCalls(t *testing.T) {
	s := connect(t, meshtest.New(t, shout))
	s.Send(start(1, "upper"), data(1, mesh.TypeText, "hi"), end(1))
	check.Equal(t, string(s.Expect(wire.Data, -1).Data), "HI")
	check.OK(t, s.Finished(1))

	s.Send(start(2, "no such name"))
	check.Refused(t, s.Finished(2), mesh.InvalidArgument, "action name")
	s.Request(3, "__schema__", `{"name": "upper"}`)
	check.Contains(t, string(s.Expect(wire.Data, -3).Data), `"idempotent":true`)
}

func TestAnSDKServesAndDrains(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	s := connect(t, m)
	s.Serve(upper.Schema())
	call := upper.Start(check.Context(t), m, "hi")
	check.Equal(t, s.Expect(wire.Start, 1).Worker, int64(1))
	check.Equal(t, string(s.Expect(wire.Data, 1).Data), "hi")

	s.Send(end(1)) // the drain waits for the call
	s.Send(data(-1, mesh.TypeText, "HI"), end(-1), wire.Frame{Kind: wire.Finish, Ref: -1})
	got, err := call.Wait(check.Context(t))
	check.OK(t, err)
	check.Equal(t, got, "HI")
	check.OK(t, s.Finished(1))
}

func TestTheCallsOfAnSDKThatDiesMoveOrFail(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	s := connect(t, m)
	s.Serve(upper.Schema())
	moving := upper.Start(check.Context(t), m, "hi")
	s.Expect(wire.Start, 1)
	once := mesh.Define[string, string]("upper").Start(check.Context(t), m, "hi")
	s.Expect(wire.Start, 2)
	m.AddWorker(worker.Config{}, shout)

	check.OK(t, s.Close())
	got, err := moving.Wait(check.Context(t))
	check.OK(t, err)
	check.Equal(t, got, "HI")
	_, err = once.Wait(check.Context(t))
	check.Fails(t, err, mesh.Unavailable)
}

func TestAnUnhealthySDKTakesNoCalls(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	s := connect(t, m)
	s.Serve(upper.Schema())
	s.Send(data(1, mesh.TypeJSON, `{"health": "no GPU"}`))
	for catalog, err := range m.Discovery().Watch(check.Context(t)) {
		check.OK(t, err)
		if len(catalog.Workers) == 1 && catalog.Workers[0].Unhealthy == "no GPU" {
			break
		}
	}
	_, err := upper.Invoke(check.Context(t), m, "hi")
	check.Refused(t, err, mesh.Unavailable, "no GPU")
}

func TestANestedCallFollowsItsParent(t *testing.T) {
	entered, cancelled := make(chan string, 1), make(chan error, 1)
	inner := mesh.Func("inner", func(ctx context.Context, _ string) (string, error) {
		header, _ := mesh.FromContext(ctx).Header("x-a11-tag")
		entered <- header
		<-ctx.Done()
		cancelled <- ctx.Err()
		return "", nil
	})
	m := meshtest.New(t, inner)
	s := connect(t, m)
	s.Serve(upper.Schema())
	ctx, cancel := context.WithCancel(check.Context(t))
	upper.Start(ctx, m, "hi", mesh.WithHeader("x-a11-tag", "inherited"))
	s.Expect(wire.Start, 1)
	nested := start(2, "inner")
	nested.Options = []byte(`{"parent": 1}`)
	s.Send(nested, data(2, mesh.TypeText, ""), end(2))
	check.Equal(t, check.Receive(t, entered), "inherited")

	cancel()
	check.Equal(t, check.Receive(t, cancelled), context.Canceled)
	check.Fails(t, s.Finished(2), mesh.Canceled)
	s.Send(wire.Frame{Kind: wire.Finish, Ref: -1})
	nested.Ref = 3
	s.Send(nested)
	check.Refused(t, s.Finished(3), mesh.FailedPrecondition, "has finished")
}

func TestAnSDKSubmitsWithNoSchemaAndAttaches(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	s := connect(t, m)
	submit := wire.Frame{Kind: wire.Start, Ref: 1, Options: []byte(`{"submit": {"untyped": true}}`)}
	submit.Shape = (&wire.Shape{Action: "upper", Inputs: []string{"input"}}).Append(nil)
	s.Send(submit, data(1, portfile.Member, `"hi"`), end(1))
	id := s.Expect(wire.Finish, -1).Status.Details["id"]
	m.AddWorker(worker.Config{}, shout)

	s.Request(2, "__attach__", `{"id": "`+id+`"}`)
	var events []string
	for !slices.Contains(events, "finish null") {
		f := s.Expect(wire.Data, -2)
		events = append(events, f.Attributes["@event"]+" "+string(f.Data))
	}
	check.Equal(t, events[1:], []string{"value HI", "end null", "finish null"})
	check.OK(t, s.Finished(2))
}

func TestASocketThatBreaksTheProtocolIsToldWhy(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	check.Fails(t, dial(t, m, wire.Frame{Kind: wire.Hello, Version: 2}).Reason(), mesh.FailedPrecondition, "version 2")
	check.Fails(t, dial(t, m, start(1, "upper")).Reason(), mesh.InvalidArgument, "Hello")

	s := connect(t, m)
	waiting := start(1, "upper")
	waiting.Options = []byte(`{"wait_for_worker": true}`)
	s.Send(waiting, waiting)
	check.Fails(t, s.Reason(), mesh.InvalidArgument, "is in use")
	check.Fails(t, check.Receive(t, s.served), mesh.InvalidArgument)
}

// script is a carrier that delivers its batches, and then leaves.
type script struct{ batches [][]byte }

func (s *script) Read() (batch []byte, _ error) {
	if len(s.batches) == 0 {
		return nil, io.EOF
	}
	batch, s.batches = s.batches[0], s.batches[1:]
	return batch, nil
}

func (*script) Write([]byte) error { return nil }
func (*script) Close() error       { return nil }

// Whatever a client sends, its socket ends, with no panic and nothing left running.
func FuzzSocket(f *testing.F) {
	for _, v := range vectors {
		f.Add(v.frame.Append(nil))
	}
	for _, service := range []string{"upper", "__serve__", "__attach__", "__schema__", "__workspace__"} {
		var batch []byte
		shape := wire.Shape{Action: service, Inputs: []string{"request"}, Outputs: []string{"response"}}
		request := `{"name": "upper", "id": "a", "actions": [{"schema": {"name": "a"}}]}`
		for _, frame := range []wire.Frame{{Kind: wire.Start, Ref: 1, Shape: shape.Append(nil)}, data(1, mesh.TypeJSON, request), end(1)} {
			batch = frame.Append(batch)
		}
		f.Add(batch)
	}
	m := meshtest.Start(f, meshtest.Config{Lease: time.Second})
	m.AddWorker(worker.Config{}, shout)
	cfg := Config{Host: &Member{Dispatcher: m.Dispatcher(), Conn: m.Connect()}, Budget: exchange.NewBudget(limit.StreamMemory), MaxValue: 1 << 10}
	hello := (&wire.Frame{Kind: wire.Hello, Version: Version}).Append(nil)
	f.Fuzz(func(t *testing.T, batch []byte) {
		err := Serve(t.Context(), &script{[][]byte{hello, batch}}, func(string) (Config, error) { return cfg, nil })
		if err != nil {
			check.Fails(t, err, mesh.InvalidArgument)
		}
	})
}
