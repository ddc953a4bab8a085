// Package sockettest is an SDK's end of a socket, which a test drives frame by frame.
package sockettest

import (
	"encoding/json"
	"testing"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Carrier is a socket.Carrier.
type Carrier interface {
	Read() ([]byte, error)
	Write([]byte) error
	Close() error
}

// An SDK ends its test if it cannot send, or waits in vain.
type SDK struct {
	Carrier
	t      *testing.T
	frames chan wire.Frame
}

// New reads from carrier until the test ends.
func New(t *testing.T, carrier Carrier) *SDK {
	s := &SDK{Carrier: carrier, t: t, frames: make(chan wire.Frame, 1<<12)}
	go s.read()
	t.Cleanup(func() { _ = carrier.Close() })
	return s
}

func (s *SDK) read() {
	for {
		batch, err := s.Read()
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

// Send sends one batch.
func (s *SDK) Send(frames ...wire.Frame) {
	var batch []byte
	for _, f := range frames {
		batch = f.Append(batch)
	}
	check.OK(s.t, s.Write(batch))
}

// Expect returns the next frame of a kind and ref, and skips all others.
func (s *SDK) Expect(kind wire.Kind, ref int64) wire.Frame {
	s.t.Helper()
	for {
		if f := check.Receive(s.t, s.frames); f.Kind == kind && f.Ref == ref {
			return f
		}
	}
}

// Finished returns the status of the SDK's call with ref.
func (s *SDK) Finished(ref int64) error {
	s.t.Helper()
	return exchange.ErrorOf(s.Expect(wire.Finish, -ref).Status)
}

// Reason returns why the engine ends the socket.
func (s *SDK) Reason() error {
	s.t.Helper()
	return exchange.ErrorOf(s.Expect(wire.Reset, 0).Status)
}

// Request calls a service, and leaves its request port open.
func (s *SDK) Request(ref int64, service, request string) {
	requests, responses := []string{"request"}, []string{"response"}
	shape := wire.Shape{Action: service, Inputs: requests, Outputs: responses, StreamingInputs: requests, StreamingOutputs: responses}
	s.Send(wire.Frame{Kind: wire.Start, Ref: ref, Shape: shape.Append(nil)}, Data(ref, mesh.TypeJSON, request))
}

// Register asks to serve an action.
func (s *SDK) Register(ref int64, schema *mesh.Schema) {
	described, err := json.Marshal(mesh.Description{Schema: schema})
	check.OK(s.t, err)
	s.Request(ref, "__serve__", `{"actions": [{"schema": `+string(described)+`}]}`)
}

// Serve registers an action under the ref 1, and waits until calls can reach it.
func (s *SDK) Serve(schema *mesh.Schema) {
	s.Register(1, schema)
	check.Contains(s.t, string(s.Expect(wire.Data, -1).Data), "worker")
}

// Hello is the first frame.
func Hello(credential string) wire.Frame {
	options, _ := json.Marshal(map[string]string{"credential": credential})
	return wire.Frame{Kind: wire.Hello, Version: 1, Options: options}
}

// Start begins a call with the unary ports "input" and "output".
func Start(ref int64, action string) wire.Frame {
	shape := wire.Shape{Action: action, Inputs: []string{"input"}, Outputs: []string{"output"}}
	return wire.Frame{Kind: wire.Start, Ref: ref, Shape: shape.Append(nil)}
}

// Data is a value of a call's first port.
func Data(ref int64, mediaType, value string) wire.Frame {
	return wire.Frame{Kind: wire.Data, Ref: ref, Type: []byte(mediaType), Data: []byte(value)}
}

// End completes a call's first port.
func End(ref int64) wire.Frame { return wire.Frame{Kind: wire.End, Ref: ref, End: queue.Final} }
