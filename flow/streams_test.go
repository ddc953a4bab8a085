package flow_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type relay[T any] struct {
	Xs mesh.Reader[T] `json:"xs"`
	R  mesh.Writer[T] `json:"r"`
}

// generate yields value count times, and counts them in made.
func generate[T any](value T, count int64, made *atomic.Int64) mesh.Reader[T] {
	return mesh.From(func(context.Context) iter.Seq2[T, error] {
		return func(yield func(T, error) bool) {
			for made.Add(1) <= count && yield(value, nil) {
			}
		}
	})
}

func stream[T any](ctx context.Context, t testing.TB, body string, in relay[T]) *mesh.Pending[struct{}] {
	return mesh.Define[relay[T], struct{}]("main").Start(ctx, mesh.NewRegistry(compiled(t, inMain(body)).Binding()), in)
}

func last[T any](into *T) mesh.Writer[T] {
	return mesh.Each(func(_ context.Context, value T) error {
		*into = value
		return nil
	})
}

var block = make([]byte, 64<<10)

func TestAStalledCallerHoldsBackTheSource(t *testing.T) {
	for _, body := range []string{
		"xs -> r", "xs -> r\nskip xs | count", "e = run echo(v: xs)\ne.same -> r", "for x in xs { x -> r }",
		"if true { xs -> r } else { xs | sort -> r }", "xs | where true parallel 4 -> r", "interleave(xs, 1) -> r",
	} {
		synctest.Test(t, func(t *testing.T) {
			var made atomic.Int64
			_, unread := mesh.Pipe[[]byte]()
			call := stream(t.Context(), t, body, relay[[]byte]{generate(block, 1<<20, &made), unread})
			time.Sleep(5 * time.Minute) // on the test's own clock
			check.True(t, made.Load() < 100, "%q took %d values that nobody reads", body, made.Load())
			call.Cancel()
			_, err := call.Wait(t.Context())
			check.Fails(t, err, mesh.Canceled)
		})
	}
}

func TestReadersThatWaitForOneAnotherGetRoom(t *testing.T) {
	for body, want := range map[string]string{
		"xs then xs | count | text -> r":                             "200",
		"xs | where (xs | count) | count | text -> r":                "100",
		"n = node()\nw = try xs -> n\nn | count | text -> r after w": "100",
		"zip(xs, (xs | drop 90)) | count | text -> r":                "100",
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []byte
			_, err := stream(t.Context(), t, body, relay[[]byte]{generate(block, 100, new(atomic.Int64)), last(&got)}).Wait(t.Context())
			check.OK(t, err)
			check.Equal(t, string(got), `"`+want+`"`)
		})
	}
}

func TestHoldingTooMuchFails(t *testing.T) {
	// Every value is the same megabyte, so that the limits are met at no cost.
	const megabytes = "let big = strformat(\"%10000s\", 1) | map replace(it, \" \", strformat(\"%100s\", 1))\nn = node()\nw = repeat max 400 { big -> n }\n"
	for body, want := range map[string]string{
		"n | sort by 1 -> r":                    "limit of 256 MiB",
		"n | collect -> r":                      "limit of 128 MiB",
		"skip n\nn -> r after w":                "limit of 256 MiB",
		"n -> r after w":                        "limit of 64 MiB",
		"n | where (n | count) -> r":            "limit of 64 MiB",
		"skip n\nreplace(big, \" \", big) -> r": "limit of 128 MiB",
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := stream(t.Context(), t, megabytes+body, relay[[]byte]{}).Wait(t.Context())
			check.Fails(t, err, mesh.ResourceExhausted, want)
		})
	}
	for _, body := range []string{"n | count -> r", "let v = n\nif false { v -> r }\nskip n", "n | first 1 | count -> r", "if n { skip n }", "n | batch 2 | count -> r"} {
		synctest.Test(t, func(t *testing.T) {
			_, err := stream(t.Context(), t, megabytes+body, relay[[]byte]{}).Wait(t.Context())
			check.OK(t, err)
		})
	}
}

func TestPaceSpacesValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		example{"pace", "1, 2, 3", `"2s", "2s"`}.check(t, "xs | pace 2s | map now() | window 2 | map it[1] - it[0] -> r")
	})
}

func TestMovedValuesAreNotDecoded(t *testing.T) {
	sent := mesh.Chunk{Type: mesh.TypeJSON + "; v=2", Data: []byte("{not JSON"), Attributes: map[string]string{"k": "v"}}
	var got mesh.Chunk
	_, err := stream(check.Context(t), t, "n = node()\ne = run echo(v: xs | first 5 | last 1 | mime \"*json*\")\nfor x in e.same { x -> n }\nn -> r",
		relay[mesh.Chunk]{mesh.Values(sent), last(&got)}).Wait(t.Context())
	check.OK(t, err)
	check.Equal(t, got, sent)
	_, err = stream(check.Context(t), t, "xs | map it -> r", relay[mesh.Chunk]{Xs: mesh.Values(sent)}).Wait(t.Context())
	check.Fails(t, err, mesh.InvalidArgument, "not valid JSON")
}

func TestValuesBeforeAFailureAreDelivered(t *testing.T) {
	var got int
	_, err := stream(check.Context(t), t, "w = try xs -> r\nfail aborted after w", relay[int]{mesh.Values(1, 2), last(&got)}).Wait(t.Context())
	check.Fails(t, err, mesh.Aborted)
	check.Equal(t, got, 2)
}

func TestAnAmbiguousPatternFinishesOnALongText(t *testing.T) {
	example{"", `"` + strings.Repeat("1", 200_000) + `"`, ``}.check(t, `xs | match "{a}{b:word}{c}{d:int}{e}!" -> r`)
}

func TestPipelinesAgreeWithSlices(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		xs := rapid.SliceOfN(rapid.IntRange(-9, 9), 0, 20).Draw(r, "xs")
		want, body := slices.Clone(xs), "xs"
		for range rapid.IntRange(0, 6).Draw(r, "stages") {
			n := rapid.IntRange(1, 5).Draw(r, "n")
			stage := rapid.SampledFrom([]string{"first #", "drop #", "last #", "batch # | flatten", "where it < # parallel #", "then xs", "sort"}).Draw(r, "stage")
			switch cut := min(n, len(want)); stage[:4] {
			case "firs":
				want = want[:cut]
			case "drop":
				want = want[cut:]
			case "last":
				want = want[len(want)-cut:]
			case "wher":
				want = slices.DeleteFunc(want, func(x int) bool { return x >= n })
			case "then":
				want = append(want, xs...)
			case "sort":
				slices.Sort(want)
			}
			body += " | " + strings.ReplaceAll(stage, "#", fmt.Sprint(n))
		}
		var got struct{ R []int }
		err := compiled(t, inMain(body+" -> r")).Invoke(t.Context(), nil, map[string][]int{"xs": xs}, &got)
		if err != nil || !slices.Equal(got.R, want) {
			r.Fatalf("%s gave %v, %v; want %v", body, got.R, err, want)
		}
	})
}

// BenchmarkMapWhere counts the values that go in at a port. Each is decoded,
// mapped, tested, encoded, and read from another port.
func BenchmarkMapWhere(b *testing.B) {
	var got mesh.Chunk
	in := relay[mesh.Chunk]{generate(mesh.Chunk{Type: mesh.TypeJSON, Data: []byte("1000")}, int64(b.N), new(atomic.Int64)), last(&got)}
	_, err := stream(b.Context(), b, "xs | map it + 1 | where it > 0 -> r", in).Wait(b.Context())
	check.OK(b, err)
	check.Equal(b, string(got.Data), "1001")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "values/s")
}
