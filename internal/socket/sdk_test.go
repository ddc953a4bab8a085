package socket

import (
	"context"
	"encoding/json"
	"io"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An sdk is the other end of a socket, driven frame by frame.
type sdk struct {
	t       *testing.T
	carrier Carrier
	frames  chan wire.Frame
	served  chan error
}

func dial(t *testing.T, m *meshtest.Mesh, hello wire.Frame) *sdk {
	toEngine, fromSDK := io.Pipe()
	toSDK, fromEngine := io.Pipe()
	s := &sdk{t: t, carrier: Pipes(toSDK, fromSDK), frames: make(chan wire.Frame, 1<<12), served: make(chan error, 1)}
	host := &Member{Dispatcher: m.Dispatcher(), Conn: m.Connect()}
	go func() {
		defer close(s.served)
		s.served <- Serve(context.Background(), Pipes(toEngine, fromEngine), func(string) (Config, error) {
			return Config{Host: host, Budget: exchange.NewBudget(limit.StreamMemory)}, nil
		})
	}()
	go s.read()
	t.Cleanup(func() {
		_ = s.carrier.Close()
		<-s.served
	})
	s.send(hello)
	return s
}

func connect(t *testing.T, m *meshtest.Mesh) *sdk {
	s := dial(t, m, wire.Frame{Kind: wire.Hello, Version: Version})
	s.expect(wire.Hello, 0)
	return s
}

func (s *sdk) read() {
	for {
		batch, err := s.carrier.Read()
		if err != nil {
			return
		}
		for len(batch) > 0 {
			var f wire.Frame
			batch, _ = f.Read(batch)
			s.frames <- f
		}
	}
}

func (s *sdk) send(frames ...wire.Frame) {
	var batch []byte
	for _, f := range frames {
		batch = f.Append(batch)
	}
	check.OK(s.t, s.carrier.Write(batch))
}

// expect returns the next frame of a kind and ref, and skips all others.
func (s *sdk) expect(kind wire.Kind, ref int64) wire.Frame {
	s.t.Helper()
	for {
		if f := check.Receive(s.t, s.frames); f.Kind == kind && f.Ref == ref {
			return f
		}
	}
}

func (s *sdk) finished(ref int64) error {
	s.t.Helper()
	return exchange.ErrorOf(s.expect(wire.Finish, -ref).Status)
}

func start(ref int64, action, input, output string) wire.Frame {
	shape := wire.Shape{Action: action, Inputs: []string{input}, Outputs: []string{output}}
	return wire.Frame{Kind: wire.Start, Ref: ref, Shape: shape.Append(nil)}
}

func data(ref int64, mediaType, value string) wire.Frame {
	return wire.Frame{Kind: wire.Data, Ref: ref, Type: []byte(mediaType), Data: []byte(value)}
}

func end(ref int64) wire.Frame { return wire.Frame{Kind: wire.End, Ref: ref, End: queue.Final} }

// request calls a service, and leaves its request port open.
func (s *sdk) request(ref int64, service, request string) {
	requests, responses := []string{"request"}, []string{"response"}
	shape := wire.Shape{Action: service, Inputs: requests, Outputs: responses, StreamingInputs: requests, StreamingOutputs: responses}
	s.send(wire.Frame{Kind: wire.Start, Ref: ref, Shape: shape.Append(nil)}, data(ref, mesh.TypeJSON, request))
}

// serve registers an action under the ref 1.
func (s *sdk) serve(schema *mesh.Schema) {
	described, err := json.Marshal(mesh.Description{Schema: schema})
	check.OK(s.t, err)
	s.request(1, "__serve__", `{"actions": [{"schema": `+string(described)+`}]}`)
	check.Contains(s.t, string(s.expect(wire.Data, -1).Data), "worker")
}
