package a11wire_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/recording"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type recordedStatus struct {
	Number  int `json:"code"`
	Message string
	Details []map[string]string
}

func (s recordedStatus) check(t *testing.T, data []byte) *mesh.Error {
	t.Helper()
	status, err := a11wire.DecodeStatus(data)
	check.OK(t, err)
	var want *mesh.Error
	if s.Number != 0 {
		want = &mesh.Error{Code: mesh.Code(s.Number), Message: s.Message}
	}
	if len(s.Details) > 0 {
		want.Details = s.Details[0]
	}
	check.Equal(t, status, want)
	return status
}

type recordedHeaders map[string]struct{ Text, Hex string }

func (h recordedHeaders) check(t *testing.T, got map[string]string) {
	t.Helper()
	check.Equal(t, len(got), len(h))
	for name, want := range h {
		check.Equal(t, hex.EncodeToString([]byte(got[name])), want.Hex+hex.EncodeToString([]byte(want.Text)))
	}
}

type recordedFragment struct {
	ID, Mimetype, Kind, Text string
	Seq                      uint32
	Continued                bool
	Attributes               map[string]string
	Status                   *recordedStatus
	Timestamp                int64  `json:"timestamp_us"`
	Digest                   string `json:"data_sha256"`
}

var kinds = map[string]a11wire.Kind{"value": a11wire.Value, "null": a11wire.Null, "status": a11wire.Status, "abort": a11wire.Status, "close-marker": a11wire.Marker}

func (want recordedFragment) check(t *testing.T, f a11wire.Fragment) {
	t.Helper()
	check.Equal(t, []any{f.Node, *f.Seq, f.Continued, f.Chunk.Type, f.Chunk.Kind(), f.Chunk.Attributes, max(f.Chunk.Time.UnixMicro(), 0)},
		[]any{want.ID, want.Seq, want.Continued, want.Mimetype, kinds[want.Kind], want.Attributes, want.Timestamp})
	switch sum := sha256.Sum256(f.Chunk.Data); {
	case want.Status != nil:
		_ = want.Status.check(t, f.Chunk.Data)
	case want.Digest != "":
		check.Equal(t, hex.EncodeToString(sum[:]), want.Digest)
	default:
		check.Equal(t, string(f.Chunk.Data), want.Text)
	}
}

func checkMessage(t *testing.T, m *a11wire.Message, described json.RawMessage) {
	t.Helper()
	var want struct {
		Fragments []recordedFragment
		Actions   []struct {
			ID, Name        string
			Inputs, Outputs [][2]string
			Headers         recordedHeaders
		}
		Headers recordedHeaders
	}
	check.OK(t, json.Unmarshal(described, &want))
	check.Equal(t, [2]int{len(m.Fragments), len(m.Actions)}, [2]int{len(want.Fragments), len(want.Actions)})
	want.Headers.check(t, m.Headers)
	for i, f := range want.Fragments {
		f.check(t, m.Fragments[i])
	}
	ports := func(pairs [][2]string) (ports []a11wire.Port) {
		for _, pair := range pairs {
			ports = append(ports, a11wire.Port{Name: pair[0], Node: pair[1]})
		}
		return ports
	}
	for i, a := range want.Actions {
		a.Headers.check(t, m.Actions[i].Headers)
		check.Equal(t, m.Actions[i], a11wire.Action{ID: a.ID, Name: a.Name, Inputs: ports(a.Inputs), Outputs: ports(a.Outputs), Headers: m.Actions[i].Headers})
	}
}

func TestRecordedFramesDecodeAndAreCutTheSameWay(t *testing.T) {
	recording.Each(t, func(t *testing.T, frames []recording.Frame) {
		assemblers, packets := map[string]*a11wire.Assembler{"c2s": {}, "s2c": {}}, map[string][][]byte{}
		for _, f := range frames[:len(frames)-1] {
			data, err := assemblers[f.Dir].Add(f.Data)
			check.OK(t, err)
			check.Equal(t, data == nil, f.Message == nil)
			if packets[f.Dir] = append(packets[f.Dir], f.Data); data == nil {
				continue
			}
			m, err := a11wire.Decode(data)
			check.OK(t, err)
			checkMessage(t, m, f.Message)
			check.Equal(t, len(m.Encode()), len(data)) // only the order of a map may differ
			var cut [][]byte
			for packet := range a11wire.Packets(data, f.Packet.ID) {
				cut = append(cut, bytes.Clone(packet))
			}
			check.Equal(t, cut, packets[f.Dir])
			packets[f.Dir] = nil
		}
	})
}

func TestGoldenRecords(t *testing.T) {
	text := a11wire.Fragment{Node: "a1#text_output", Chunk: a11wire.Chunk{Type: mesh.TypeText, Data: []byte("hello")}, Seq: new(uint32)}
	call := a11wire.Action{
		ID: "a1", Name: "interact_with_llm", Headers: map[string]string{"x-a11-llm-provider": "claude"},
		Inputs: []a11wire.Port{{Name: "interactions", Node: "a1#interactions"}}, Outputs: []a11wire.Port{{Name: "text_output", Node: "a1#text_output"}},
	}
	messages := map[string]*a11wire.Message{
		"chunk_json":   {Fragments: []a11wire.Fragment{{Node: "n", Chunk: a11wire.Chunk{Type: "application/json;type=object", Data: []byte(`{"a":1}`)}}}},
		"chunk_text":   {Fragments: []a11wire.Fragment{text}},
		"fragment":     {Fragments: []a11wire.Fragment{text}},
		"wire_message": {Fragments: []a11wire.Fragment{text}, Actions: []a11wire.Action{call}},
	}
	lines := strings.Fields(string(recording.File(t, "golden_vectors.txt")))
	check.Equal(t, len(lines), len(messages))
	for _, line := range lines {
		name, encoded, _ := strings.Cut(line, "=")
		record, err := base64.StdEncoding.DecodeString(encoded)
		check.OK(t, err)
		written := messages[name].Encode()
		embedded := append([]byte{0xc4, byte(len(record))}, record...)
		check.True(t, bytes.Equal(written, record) || bytes.Contains(written, embedded), "%s: %x is not in %x", name, record, written)
	}
}

func TestGoldenStatuses(t *testing.T) {
	var golden struct {
		Mimetype  string
		Attribute string `json:"close_attribute"`
		Cases     []struct {
			recordedStatus
			Base64 []byte
		}
	}
	check.OK(t, json.Unmarshal(recording.File(t, "status_chunk.json"), &golden))
	check.Equal(t, a11wire.CloseMarker("n").Chunk, a11wire.Chunk{Type: golden.Mimetype, Attributes: map[string]string{golden.Attribute: "1"}, Data: golden.Cases[0].Base64})
	for _, c := range golden.Cases {
		if status := c.check(t, c.Base64); status != nil {
			check.Equal(t, a11wire.EncodeStatus(status), c.Base64)
		}
	}
}
