package gateway_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

type showIn struct {
	Frames mesh.Writer[[]byte] `json:"frames" mime:"image/png"`
	Words  mesh.Writer[string] `json:"words"`
}

func TestEventsCarryValuesLogsAndProgress(t *testing.T) {
	s := open(t, gateway.Config{}, mesh.Func("show", func(ctx context.Context, in showIn) (int, error) {
		mesh.Logger(ctx).Warn("careful", "step", 1)
		mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 2, Message: "half"})
		_ = in.Frames.Put(ctx, []byte{0, 255})
		return 7, in.Words.Put(ctx, "a\n\ndata: [DONE]\n")
	}))
	events := s.events("POST /invoke/show", "").rest()
	slices.Sort(events[1 : len(events)-2]) // ports keep no order among them
	varying := regexp.MustCompile(`"(id|time)":"[^"]+"`)
	check.Golden(t, "testdata/events.txt", varying.ReplaceAllString(strings.Join(events, "\n")+"\n", `"$1":"..."`))
}

func TestEventsArriveWhileTheCallRuns(t *testing.T) {
	g := newGate()
	s := open(t, gateway.Config{})
	s.mesh.AddWorker(worker.Config{Slots: 1}, g.bind())
	check.Eventually(t, "the action comes", func() bool { return s.do("GET /actions/gate", "").status == 200 })
	running := s.events("POST /invoke/gate", "")
	running.until(`"value":1`)
	check.Contains(t, s.events("POST /invoke/gate", "").next(), `"kind":"start"`) // it has no worker yet
	g.release <- none{}
	running.until(`{"type":"result","result":{"output":"through"}}`)
}

func TestALongStreamArrivesWholeAndInOrder(t *testing.T) {
	count := 100_000
	if testing.Short() {
		count = 10_000
	}
	events := open(t, gateway.Config{MaxResult: 100}).events("POST /invoke/tick", fmt.Sprintf(`{"arguments":{"count":%d,"every":"0s"}}`, count)).rest()
	check.Equal(t, len(events), count+4)
	for n := 1; n <= count; n++ {
		if !strings.HasSuffix(events[n], fmt.Sprintf(`"value":%d}}`, n)) {
			t.Fatalf("event %d is %s", n, events[n])
		}
	}
	check.Equal(t, events[count+2], `{"type":"result","result":{}}`)
}

func TestAFailedStreamEndsWithItsError(t *testing.T) {
	aborts := mesh.Func("aborts", func(ctx context.Context, in lines) (none, error) {
		_ = in.Lines.Put(ctx, "first")
		in.Lines.Abort(mesh.Errorf(mesh.DataLoss, "only the port fails"))
		return none{}, nil
	})
	s := open(t, gateway.Config{}, breaks, aborts)
	for _, name := range []string{"breaks", "aborts"} {
		id := s.submit(name, "{}")
		for _, events := range []*stream{s.events("POST /invoke/"+name, ""), s.events("GET /calls/"+id+"/events", "")} {
			events.until(`"value":"first"`)
			events.until(`{"type":"error","code":"DATA_LOSS","status":500`)
			check.Equal(t, events.rest(), []string{"[DONE]"})
		}
		read := s.events("GET /calls/"+id+"/events", "")
		read.rest()
		s.with("Last-Event-ID", read.lastID).events("GET /calls/"+id+"/events", "").until(`{"type":"error","code":"DATA_LOSS"`)
		s.invoke(name, "{}").is(500, "DATA_LOSS")
		s.do("GET /calls/"+id+"/result", "").is(500, "DATA_LOSS")
	}
}

func TestALostWorkerFailsTheStream(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	w := m.AddWorker(worker.Config{}, newGate().bind())
	events := join(t, m, gateway.Config{}).events("POST /invoke/gate", "")
	events.until(`"value":1`)
	w.Kill()
	events.until(`{"type":"error","code":"UNAVAILABLE"`)
}

func TestAnOutputOverTheResultLimitStillStreams(t *testing.T) {
	s := open(t, gateway.Config{MaxResult: 100}, constant("large", strings.Repeat("x", 200)))
	s.invoke("large", "{}").is(507, "limit of 100 bytes")
	events := s.events("POST /invoke/large", "")
	events.until(strings.Repeat("x", 200))
	events.until(`{"type":"result"}`)
}

func TestEachValueHasItsOwnTypeAndAttributes(t *testing.T) {
	type mixIn struct {
		Out mesh.Writer[mesh.Chunk] `json:"out"`
	}
	s := open(t, gateway.Config{}, mesh.Func("mix", func(ctx context.Context, in mixIn) (none, error) {
		for _, chunk := range []mesh.Chunk{
			{Type: mesh.TypeText, Data: []byte("a")},
			{Type: mesh.TypeText, Data: []byte("b"), Attributes: map[string]string{"k": "v"}},
			{Type: mesh.TypeText, Data: []byte(`"\é`)},
			{Type: mesh.TypeJSON, Data: []byte("1")},
		} {
			_ = in.Out.Put(ctx, chunk)
		}
		return none{}, nil
	}))
	events := s.events("POST /invoke/mix", "").rest()
	for i, want := range []string{`"text/plain","value":"a"}}`, `"value":"b","attributes":{"k":"v"}}}`, `"value":"\"\\é"}}`, `"application/json","value":1}}`} {
		check.Contains(t, events[i+1], want)
	}
}
