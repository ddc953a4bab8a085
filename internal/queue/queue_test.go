package queue

import (
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

type nobody struct{}

func (nobody) Wake() {}

// A queue is a list with a cursor, however its values are packed and read.
func TestAQueueFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue
		var model []Segment
		q.Init(Port{})
		q.Retain(1 << 30)
		ctx, read := context.Background(), 0
		expect := func(got Segment) {
			if want := model[read]; !bytes.Equal(got.Data, want.Data) || got.Type != want.Type {
				t.Fatalf("value %d is %d bytes of %s, not %d of %s", read, len(got.Data), got.Type, len(want.Data), want.Type)
			}
			read++
		}
		next := func(*rapid.T) {
			if read < len(model) {
				got, _ := q.Next(ctx)
				expect(got)
				clear(append(got.Data, 0)) // the reader owns it
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				size := rapid.SampledFrom([]int{0, 1, 2, 30, 255, 256, packLimit, packLimit + 1}).Draw(t, "size")
				value := Segment{Type: rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "type"), Data: bytes.Repeat([]byte{byte(len(model) + 1)}, size)}
				if !q.State().Held.Reaches(Buffer) && q.Put(ctx, value.Type, nil, value.Data) == nil {
					model = append(model, value)
				}
			},
			"next": next,
			"take": func(t *rapid.T) {
				if run, ok, _, _ := q.Take(nobody{}); ok && run.WellFormed() {
					for value := range run.Values {
						expect(value)
					}
				}
			},
			"rewind": func(t *rapid.T) {
				if read = 0; !q.Rewind() {
					t.Fatal("it cannot rewind")
				}
			},
		})
		for q.Finish(Final, nil); read < len(model); {
			next(t)
		}
		if _, err := q.Next(ctx); err != io.EOF || q.State().Held != (Amount{}) {
			t.Fatalf("at the end it gives %v, and holds %v", err, q.State().Held)
		}
	})
}

func FuzzRun(f *testing.F) {
	f.Add(pack(pack(nil, []byte("a")), make([]byte, 300)), 2)
	f.Fuzz(func(t *testing.T, data []byte, packed int) {
		if run := (Segment{Data: data, Packed: packed}); run.WellFormed() {
			values := 0
			for range run.Values {
				values++
			}
			if values != max(packed, 1) {
				t.Fatalf("a run of %d has %d values", packed, values)
			}
		}
	})
}
