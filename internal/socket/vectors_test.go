package socket

import (
	"encoding/hex"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
)

var (
	sampleShape = (&wire.Shape{
		Action: "chat", Inputs: []string{"prompt", "audio"}, Outputs: []string{"text", "usage"},
		StreamingInputs: []string{"audio"}, StreamingOutputs: []string{"text"}, Idempotent: true,
	}).Append(nil)
	sampleStatus = wire.Status{Code: 5, Message: "gone", NotStarted: true, Details: map[string]string{"why": "é"}}
)

// vectors has every frame of the socket protocol, with every field.
var vectors = []struct {
	name  string
	frame wire.Frame
}{
	{"hello", wire.Frame{Kind: wire.Hello, Version: Version, Options: []byte(`{"credential":"secret"}`)}},
	{"probe", wire.Frame{Kind: wire.Probe}},
	{"reset", wire.Frame{Kind: wire.Reset, Status: sampleStatus}},
	{"start, shortest", wire.Frame{Kind: wire.Start, Ref: 1, Shape: (&wire.Shape{Action: "ping"}).Append(nil)}},
	{"start, from an SDK", wire.Frame{Kind: wire.Start, Ref: 2, Shape: sampleShape, Options: []byte(`{"parent":7}`), Call: wire.Invocation{
		ID: "id", Timeout: 5 * time.Second, Headers: map[string]string{"k": "v"}, Log: true, LogLevel: -4,
	}}},
	{"start, from the engine", wire.Frame{
		Kind: wire.Start, Ref: 1 << 33, Worker: 3, Shape: sampleShape, Ancestors: []string{"root"},
		Options: []byte(`{"identity":{"subject":"ann","expires":"2030-01-01T00:00:00Z"}}`),
		Call:    wire.Invocation{ID: "id", Attempt: 2, Timeout: 24 * time.Hour},
	}},
	{"data", wire.Frame{Kind: wire.Data, Ref: 2, Type: []byte("text/plain"), Data: []byte("hi")}},
	{"data, empty", wire.Frame{Kind: wire.Data, Ref: 2, Type: []byte("text/plain")}},
	{"data, packed", wire.Frame{Kind: wire.Data, Ref: -2, Port: 1, Type: []byte("text/plain"), Data: []byte("\xc4\x01a\xc4\x00\xc4\x02bc"), Packed: 3}},
	{"data, a piece", wire.Frame{Kind: wire.Data, Ref: 2, Port: 1, Type: []byte("audio/wav"), Data: []byte{0, 255}, More: true}},
	{"data, a log record", wire.Frame{
		Kind: wire.Data, Ref: -2, Port: wire.LogPort, Type: []byte("text/plain"), Data: []byte("hi"),
		Time: 1 << 60, Attributes: map[string]string{"level": "info"},
	}},
	{"end", wire.Frame{Kind: wire.End, Ref: 2, Port: 1, End: queue.Final}},
	{"end, aborted", wire.Frame{Kind: wire.End, Ref: -2, End: queue.Aborted, Status: sampleStatus}},
	{"credit", wire.Frame{Kind: wire.Credit, Ref: 2, Port: 1, Credit: queue.Amount{Bytes: 65536, Chunks: 1024}}},
	{"cancel", wire.Frame{Kind: wire.Cancel, Ref: 2, Status: wire.Status{Code: 1, Message: "left"}}},
	{"finish", wire.Frame{Kind: wire.Finish, Ref: -2}},
	{"finish, failed", wire.Frame{Kind: wire.Finish, Ref: -2, Status: sampleStatus}},
	{"finish, of a submit", wire.Frame{Kind: wire.Finish, Ref: -2, Status: wire.Status{Details: map[string]string{"id": "abc"}}}},
}

// plain writes decoded MessagePack as JSON, with a bin as {"hex": "…"}.
func plain(value any) any {
	switch value := value.(type) {
	case []byte:
		return map[string]string{"hex": hex.EncodeToString(value)}
	case []any:
		for i := range value {
			value[i] = plain(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = plain(value[key])
		}
	}
	return value
}

// The SDKs' tests read the file that this one pins.
func TestTheFramesArePinnedForTheSDKs(t *testing.T) {
	var lines []string
	for _, v := range vectors {
		encoded := v.frame.Append(nil)
		var read wire.Frame
		_, err := read.Read(encoded)
		check.OK(t, err)
		check.Equal(t, read, v.frame)

		var fields any
		check.OK(t, msgpack.Unmarshal(encoded, &fields))
		line, err := json.Marshal(struct {
			Name   string `json:"name"`
			Hex    string `json:"hex"`
			Fields any    `json:"fields"`
		}{v.name, hex.EncodeToString(encoded), plain(fields)})
		check.OK(t, err)
		lines = append(lines, string(line))
	}
	check.Golden(t, filepath.Join(check.Root(), "sdk", "testdata", "frames.json"), "[\n"+strings.Join(lines, ",\n")+"\n]\n")
}
