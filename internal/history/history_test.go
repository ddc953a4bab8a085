package history

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/natstest"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

var errBroken = mesh.Errorf(mesh.Internal, "broken")

func newStore(t *testing.T) *Store { return Open(natstest.Start(t).Connect(bus.Config{})) }

// recorded stores what add gives a recorder.
func recorded(s *Store, add func(func(Record, error))) {
	r := NewRecorder(s)
	add(func(call Record, status error) { r.Add(context.Background(), &call, status) })
	for r.holds() {
		time.Sleep(time.Millisecond) // closing gives up after a second
	}
	r.Close()
}

func (r *Recorder) holds() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.pending[failures])+len(r.pending[samples]) > 0
}

func search(t *testing.T, s *Store, q Query) []Record {
	t.Helper()
	found, _, err := s.Search(check.Context(t), q)
	check.OK(t, err)
	return found
}

func idsOf(records []Record) (ids []string) {
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestSuccessesAreSampledAndEveryCallIsCounted(t *testing.T) {
	s := newStore(t)
	recorded(s, func(add func(Record, error)) {
		for i := range 50_000 {
			add(Record{ID: fmt.Sprint("ok", i), Action: "busy", Ran: time.Millisecond}, nil)
			if i%50 == 0 {
				add(Record{ID: fmt.Sprint("bad", i), Action: "busy", Ran: time.Second}, errBroken)
			}
		}
		add(Record{ID: "rare", Action: "quiet"}, nil)
		add(Record{ID: "left", Action: "quiet"}, context.Canceled)
	})
	check.Equal(t, len(search(t, s, Query{State: "failed", Limit: 5000})), 1000)
	check.True(t, len(search(t, s, Query{State: "succeeded", Limit: 50_000})) < 5000, "successes were not sampled")
	check.Equal(t, fmt.Sprint(slices.Sorted(slices.Values(idsOf(search(t, s, Query{Action: "quiet", Limit: 5}))))), "[left rare]")

	chart, err := s.Chart(check.Context(t), 1, Span, func(action string) (string, bool) { return action, true })
	check.OK(t, err)
	busy, quiet := chart["busy"][0], chart["quiet"][0]
	check.Equal(t, fmt.Sprint(busy.Calls, busy.Failed, quiet.Calls, quiet.Failed, quiet.Cancelled), "51000 1000 2 0 1")
	check.Equal(t, fmt.Sprint(busy.Quantile(0.5).Round(100*time.Microsecond), busy.Quantile(0.99).Round(100*time.Millisecond)), "1ms 1s")
}

func TestAStormOfFailuresPushesOutNobodyElses(t *testing.T) {
	s := newStore(t)
	recorded(s, func(add func(Record, error)) {
		for i := range stormBurst + 2000 {
			add(Record{ID: fmt.Sprint(i), Action: "a", Owner: "key:noisy", Tenant: fmt.Sprint(i)}, errBroken)
		}
		add(Record{ID: "mine", Action: "a", Owner: "key:quiet"}, errBroken)
	})
	kept, err := s.searchStream(check.Context(t), failures, &Query{Limit: 10_000}, nil)
	check.OK(t, err)
	check.True(t, len(kept) < stormBurst+500 && slices.Contains(idsOf(kept), "mine"), "the stream of failures has %d", len(kept))
	check.Equal(t, len(search(t, s, Query{Caller: "noisy", Limit: 10_000})), stormBurst+2000)
}

func TestFailuresWithNoRoomAreCounted(t *testing.T) {
	r := NewRecorder(newStore(t))
	r.Close() // so nothing is sent
	for i := range limit.HistoryPending + 7 {
		r.Add(t.Context(), &Record{Action: "a", Tenant: fmt.Sprint(i % 8)}, errBroken)
	}
	check.Equal(t, r.takeTallies()["a"].Unrecorded, 7)
}

// TestASearchFindsWhatAScanWould holds the pages and their summaries to a plain filter.
func TestASearchFindsWhatAScanWould(t *testing.T) {
	ctx, s, random := check.Context(t), newStore(t), rand.New(rand.NewPCG(1, 2))
	pick := func(prefix string, count int) string { return fmt.Sprint(prefix, random.IntN(count)) }
	for i := range 4 * pageBatches {
		r := Record{ID: fmt.Sprint(i), Action: pick("a", 3), Owner: pick("key:o", 200), Parent: pick("p", 300), Ended: time.Now().Add(-time.Duration(random.IntN(50)) * time.Millisecond)}
		to := stream(random.IntN(2))
		r.Code = []mesh.Code{mesh.Internal, mesh.OK}[to]
		check.OK(t, s.send(ctx, &outgoing{id: r.ID, stream: to, records: []Record{r}}))
	}
	all := search(t, Open(s.bus), Query{Limit: 10_000})
	check.Equal(t, len(all), 4*pageBatches)
	for range 60 {
		q := Query{Limit: 1 + random.IntN(20)}
		for _, narrow := range []func(){
			func() { q.Action = pick("a", 3) }, func() { q.Caller = pick("o", 200) }, func() { q.Parent = pick("p", 300) }, func() { q.State = "failed" },
			func() { q.Before = all[random.IntN(len(all))].Ended }, func() { q.Since = all[random.IntN(len(all))].Ended },
			func() { q.Visible = func(action string) bool { return action != "a1" } },
		} {
			if random.IntN(4) == 0 {
				narrow()
			}
		}
		want := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return !q.selects(&r) })
		got, more, err := s.Search(ctx, q)
		check.OK(t, err)
		check.Equal(t, fmt.Sprint(idsOf(got), more), fmt.Sprint(idsOf(want[:min(len(want), q.Limit)]), len(want) > q.Limit))
	}
}

func TestAWorkersAccountStandsInOnlyForAMissingOne(t *testing.T) {
	s := newStore(t)
	recorded(s, func(add func(Record, error)) {
		add(Record{ID: "both", Action: "a", ByWorker: true}, errBroken)
		add(Record{ID: "both", Action: "a", Waited: time.Second}, errBroken)
		add(Record{ID: "orphan", Action: "a", ByWorker: true}, errBroken)
	})
	check.Equal(t, fmt.Sprint(idsOf(search(t, s, Query{Limit: 9}))), "[orphan both]")
	found, err := s.Find(check.Context(t), "both", "")
	check.OK(t, err)
	check.Equal(t, found.Waited, time.Second)
}

func TestTheLargestRecordsFitTheSmallestPayload(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	text := func(size int) string {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(random.IntN(256))
		}
		return string(data)
	}
	records, tallies := make([]Record, 500), map[string]*Tally{}
	for i := range records {
		records[i] = Record{ID: text(limit.Name), Action: text(limit.Name), Owner: text(256), Message: text(limit.HistoryMessage), Waited: time.Duration(random.Int64())}
	}
	for range talliesTogether {
		tally := new(Tally)
		for range 2000 {
			tally.count(mesh.OK, 1<<random.IntN(42)+time.Duration(random.Int64N(1<<random.IntN(42))))
		}
		tallies[text(limit.Name)] = tally
	}
	for _, data := range [][]byte{encode(firstBatch(records), nil, time.Now()), encode(nil, tallies, time.Now())} {
		check.True(t, len(data) < limit.MinPayload-1024, "a batch has %d bytes", len(data))
		check.Equal(t, decode(data, time.Now()).Format, Format)
	}
}

func TestFormat1StillOpens(t *testing.T) {
	stored := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	record := Record{
		ID: "id", Action: "a", Durable: true, Parent: "p", Trace: "t", Caller: "c", Owner: "key:o", Tenant: "n", Priority: 2, Worker: "w", Version: "v1", Attempts: 2,
		Moves: []Move{{"x", "lost", 1}}, ByWorker: true, Waited: 2, Ran: 3, Ended: stored.Add(-time.Second), Code: mesh.Internal, Message: "m", NotStarted: true, Exhausted: true,
	}
	tally := Tally{Calls: 3, Failed: 1, Cancelled: 1, Unrecorded: 1, Waiting: 5, Bins: [][2]uint32{{80, 3}}}
	const path = "testdata/format1.txt"
	if _, err := os.Stat(path); err != nil && os.Getenv("UPDATE_GOLDEN") != "" {
		data := encode([]Record{record}, map[string]*Tally{"a": &tally}, stored)
		check.OK(t, os.WriteFile(path, []byte(base64.StdEncoding.EncodeToString(data)+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	check.OK(t, err)
	data, err := base64.StdEncoding.DecodeString(string(text))
	check.OK(t, err)
	b := decode(data, stored)
	check.Equal(t, fmt.Sprint(b.Records[0].Record, *b.Tallies["a"]), fmt.Sprint(record, tally))
	check.Equal(t, len(decode(data[:len(data)/2], stored).Records), 0)
}

func TestEachFailureIsOneLineWithinARate(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	lines = newLineLimiter()
	recorded(newStore(t), func(add func(Record, error)) {
		for i := range 20 * lineBurst {
			add(Record{ID: fmt.Sprint(i), Action: "noisy"}, errBroken)
		}
		add(Record{ID: "twice", Action: "quiet", ByWorker: true}, errBroken)
		add(Record{ID: "twice", Action: "quiet"}, errBroken)
		add(Record{ID: "left", Action: "quiet"}, context.Canceled)
	})
	check.Equal(t, strings.Count(log.String(), "action=quiet"), 1)
	check.Contains(t, log.String(), "call_id=twice code=INTERNAL error=broken")
	check.True(t, strings.Count(log.String(), "action=noisy") < 2*lineBurst, "the lines were not limited")
	next, _ := lines.admit(Record{ID: "later", Action: "noisy", Ended: time.Now().Add(time.Minute)}, true)
	check.Equal(t, next.unlogged+strings.Count(log.String(), "action=noisy"), 20*lineBurst)
}
