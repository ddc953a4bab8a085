package wire

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

var (
	shape  = (&Shape{Action: "upper", Inputs: []string{"text"}, Outputs: []string{"result"}}).Append(nil)
	call   = Invocation{"id", 2, time.Second, map[string]string{"k": "v"}, true, -4, []byte{0x90}}
	status = Status{5, "gone", true, map[string]string{"d": "e"}}
	header = Header{From: []byte("a"), Instance: 7, To: 8, Home: []byte("local"), MaxPayload: 65536, Epoch: 1, Seq: 2, Ack: 3, More: true}

	// frames has every field of every kind.
	frames = []Frame{
		{Kind: Offer, Ref: 1, Worker: 2, Shape: shape, Ancestors: []string{"p"}, Call: call},
		{Kind: Want, Ref: 1, Worker: 2, Waiting: 3, Age: time.Millisecond, Shape: shape, Ancestors: []string{"p"}},
		{Kind: Claim, Ref: -1, Worker: 2, Token: 9, Idempotent: true},
		{Kind: Busy, Ref: -1},
		{Kind: Unfit, Ref: -1, Status: status},
		{Kind: Release, Ref: 1, Worker: 2, Token: 9},
		{Kind: Probe},
		{Kind: Reset, Status: status},
		{Kind: Start, Ref: 4, Worker: 2, Token: 9, Waiting: 3, Age: time.Millisecond, Shape: shape, Ancestors: []string{"p"}, Call: call},
		{Kind: Started, Ref: -4},
		{Kind: Data, Ref: 4, Port: 1, Type: []byte("text/plain"), Data: []byte("hi"), Packed: 1, More: true, Time: 6, Attributes: map[string]string{"a": "b"}},
		{Kind: End, Ref: 4, Port: 1, End: queue.Aborted, Status: status},
		{Kind: Credit, Ref: 4, Port: 1, Credit: queue.Amount{Bytes: 1024, Chunks: 2}},
		{Kind: Cancel, Ref: 4, Status: status},
		{Kind: Finish, Ref: -4, Outcome: Interrupted, Status: status},
		{Kind: Submitted, Shape: shape, Schema: []byte("{}"), Idempotent: true, Call: Invocation{ID: "id", Headers: call.Headers, Inputs: call.Inputs}},
		{Kind: Attempt, Schema: []byte("{}")},
		{Kind: Select, Name: "text"},
	}
	steering = Steering{steer.Share{Priority: 1, Tenant: "t", Weight: 2}, true, true}
	// steered has the fields and kinds of revision 1.
	steered = []Frame{
		{Kind: Offer, Ref: 1, Shape: shape, Steering: steering},
		{Kind: Want, Ref: 1, Shape: shape, Steering: steering},
		{Kind: Start, Ref: 1, Shape: shape, Steering: steering},
		{Kind: Present, Ref: -1, Worker: 2, Presence: &Presence{"v1", true, time.Second, []byte(`{"v1":9}`), 7}},
	}
	announcement = Announcement{Version, "a.2", "local", "f", 8, 1, map[string]int{"upper": 1}, map[string]Tally{"upper": {3, 1, 900}}, true, true, 10000, "main", "", 0, ""}
)

func message() []byte {
	data := Begin(nil)
	for _, f := range frames {
		data = f.Append(data)
	}
	return header.Seal(data)
}

// The golden file is the protocol. A change to it must keep old peers working.
func TestTheFormatIsPinnedAndPlainMessagePack(t *testing.T) {
	var text bytes.Buffer
	pin := func(name string, data []byte) {
		var generic any
		check.OK(t, msgpack.Unmarshal(data, &generic))
		fmt.Fprintf(&text, "%s %x\n", name, data)
	}
	for _, f := range frames {
		pin(fmt.Sprint("frame-", f.Kind), f.Append(nil))
		var read Frame
		_, err := read.Read(f.Append(nil))
		check.OK(t, err)
		check.Equal(t, read, f)
	}
	pin("message", header.Seal(Begin(nil)))
	pin("announcement", announcement.Encode())
	pin("inspection", Inspection{Calls: []CallView{{"id", "upper", "p", "w", true, true, 1, 2, []PortView{{"text", true, 3, 4, true, "caller"}}, 0, "", "", "", "", false}}}.Encode())
	pin("demand", Demand{Source: "a/1", Waiting: map[string]int{"upper": 2}}.Encode())
	for _, f := range steered {
		pin(fmt.Sprint("steered-frame-", f.Kind), f.Append(nil))
		var read Frame
		_, err := read.Read(f.Append(nil))
		check.OK(t, err)
		check.Equal(t, read, f)
	}
	revised := header
	revised.Window, revised.Lag, revised.Revision = 1<<20, time.Second, Revision
	pin("revised-message", revised.Seal(Begin(nil)))
	check.Golden(t, "testdata/v1.txt", text.String())
}

func TestUnknownFieldsAndKindsAreSkipped(t *testing.T) {
	future, _ := msgpack.Marshal([]any{99, 1, map[string]any{"x": []any{1.5, nil}}})
	longer, _ := msgpack.Marshal([]any{Release, 1, 2, 9, "extra", []any{1}})
	var f Frame
	rest, err := f.Read(append(future, longer...))
	check.OK(t, err)
	_, err = f.Read(rest)
	check.OK(t, err)
	check.Equal(t, f, Frame{Kind: Release, Ref: 1, Worker: 2, Token: 9})
}

func TestDataFramesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := Frame{
			Kind: Data, Ref: rapid.Int64().Draw(t, "ref"), Port: rapid.Int().Draw(t, "port"), More: rapid.Bool().Draw(t, "more"),
			Data: bytes.Repeat([]byte{7}, rapid.IntRange(0, 70000).Draw(t, "size")), Time: rapid.Int64().Draw(t, "time"),
			Attributes: rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "attributes"),
		}
		var read Frame
		rest, err := read.Read(append(f.Append(nil), 1))
		if err != nil || len(rest) != 1 || fmt.Sprint(read) != fmt.Sprint(f) {
			t.Fatalf("read %v, with %d bytes left: %v", read, len(rest), err)
		}
	})
}

func readAll(data []byte) {
	var a Announcement
	var h Header
	var s Shape
	_, _, _ = a.Read(data), s.Read(data), new(Demand).Read(data)
	body, err := h.Read(data)
	for f := new(Frame); err == nil && len(body) > 0; {
		body, err = f.Read(body)
		_ = s.Read(f.Shape)
	}
}

func TestDeclaredLengthsAllocateNothing(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, valid := range [][]byte{message(), announcement.Encode()} {
		for at := range valid {
			for _, code := range []byte{0xc6, 0xc9, 0xdb, 0xdd, 0xdf} {
				data := bytes.Clone(valid)
				copy(data[at:], []byte{code, 0x7f, 0xff, 0xff, 0xff})
				readAll(data)
			}
		}
	}
	readAll(bytes.Repeat([]byte{0x91}, 1<<20))
	runtime.ReadMemStats(&after)
	check.True(t, after.TotalAlloc-before.TotalAlloc < 16<<20, "all of them together allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
}

func FuzzMessage(f *testing.F) {
	f.Add(message())
	f.Add(announcement.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		readAll(data)
		var h Header
		body, err := h.Read(data)
		for first, second := new(Frame), new(Frame); err == nil && len(body) > 0; {
			if body, err = first.Read(body); err == nil {
				_, err = second.Read(first.Append(nil))
				check.OK(t, err)
				check.Equal(t, second.Append(nil), first.Append(nil))
			}
		}
	})
}

func TestARecordMayHaveAnyNumberOfFields(t *testing.T) {
	for _, count := range []int{1, 15, 16, 17, 300} {
		want := make([]int, count)
		c := writer([]byte{0xc0})
		for i := range want {
			want[i] = i + 1
			integer(&c, &want[i])
		}
		var got []int
		check.OK(t, msgpack.Unmarshal(c.written()[1:], &got))
		check.Equal(t, got, want)
	}
}

func TestAStartWithASixteenthFieldIsStillAStart(t *testing.T) {
	start := Frame{Kind: Start, Ref: 7, Call: Invocation{ID: "id", Inputs: []byte{1}}, Steering: steering}
	c := writer(nil)
	start.fields(&c)
	c.text(new("a field of a later release"))
	var read Frame
	rest, err := read.Read(c.written())
	check.OK(t, err)
	check.Equal(t, read, start)
	check.Equal(t, len(rest), 0)
}
