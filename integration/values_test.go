package integration

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(data)
	return data
}

// roundTrip sends values as a stream, and each as a unary value, at most once
// and idempotent.
func roundTrip[T any](t *testing.T, serve serve, values ...T) {
	t.Helper()
	type one struct {
		Value T `json:"value"`
	}
	stream := mesh.Define[relay[T], none]("stream")
	once, again := mesh.Define[one, one]("once"), mesh.Define[one, one]("again", mesh.Idempotent())
	ex := serve(stream.Bind(copyStream), once.Bind(identity), again.Bind(identity))
	var got []T
	_, err := stream.Invoke(check.Context(t), ex, relay[T]{mesh.Values(values...), into(&got)})
	check.OK(t, err)
	check.Equal(t, got, values)
	for _, value := range values {
		for _, contract := range []mesh.Contract[one, one]{once, again} {
			out, err := contract.Invoke(check.Context(t), ex, one{value})
			check.OK(t, err)
			check.Equal(t, out.Value, value)
		}
	}
}

func TestValuesArriveUnchanged(t *testing.T) {
	type tree struct {
		Name     string         `json:"name"`
		Big      int64          `json:"big"`
		When     time.Time      `json:"when"`
		Raw      []byte         `json:"raw"`
		Labels   map[string]int `json:"labels"`
		Children []tree         `json:"children,omitempty"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		roundTrip(t, serve, "", "a", "", "héllo\x00\r\n", "\xff not UTF-8", strings.Repeat("x", 70000), "")
		roundTrip(t, serve, []byte{}, []byte{0}, []byte{}, randomBytes(255), randomBytes(256), randomBytes(4097), []byte{})
		roundTrip(t, serve, 0, -1, 1<<62+1)
		roundTrip(t, serve, false, true)
		roundTrip(t, serve, tree{}, tree{"a", 1<<53 + 1, time.Unix(7, 9).UTC(), []byte{1}, map[string]int{"k": 1}, []tree{{Name: "b"}}})
		roundTrip(t, serve,
			mesh.Chunk{Type: "audio/wav", Data: []byte{1, 2}, Attributes: map[string]string{"rate": "16000"}, Time: time.Unix(5, 6)},
			mesh.Text("mixed"), mesh.Chunk{Type: "image/png", Data: randomBytes(700_000), Attributes: map[string]string{"page": "2"}})
	})
}

func TestATwentyMiBValueArrivesWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		big := randomBytes(20 << 20)
		unary, stream := mesh.Define[[]byte, []byte]("unary"), mesh.Define[relay[[]byte], none]("stream")
		ex := serve(unary.Bind(identity), stream.Bind(copyStream))
		out, err := unary.Invoke(check.Context(t), ex, big)
		check.OK(t, err)
		check.True(t, bytes.Equal(out, big), "the unary value changed")
		var got [][]byte
		_, err = stream.Invoke(check.Context(t), ex, relay[[]byte]{mesh.Values([]byte{1}, big, []byte{2}), into(&got)})
		check.OK(t, err)
		check.True(t, len(got) == 3 && bytes.Equal(got[1], big), "the streamed value changed")
	})
}

func TestAValueOverTheLimitIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		unary := mesh.Define[[]byte, []byte]("unary")
		grow := mesh.Define[none, []byte]("grow")
		huge := make([]byte, limit.Value+1)
		ex := serve(unary.Bind(identity), grow.Bind(func(context.Context, none) ([]byte, error) { return huge, nil }))
		_, err := unary.Invoke(check.Context(t), ex, huge)
		check.Refused(t, err, mesh.ResourceExhausted, `"input"`, "67108864")
		_, err = grow.Invoke(check.Context(t), ex, none{})
		check.Fails(t, err, mesh.ResourceExhausted, `"output"`)
	})
}

func TestALongStreamKeepsItsOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		stream := mesh.Define[relay[[]byte], none]("stream")
		data, sizes := randomBytes(6<<20), rand.New(rand.NewPCG(1, 2))
		var pieces, got [][]byte
		for len(data) > 0 {
			size := min(len(data), sizes.IntN(1<<sizes.IntN(12)))
			if len(pieces)%5000 == 0 {
				size = min(len(data), 600_000)
			}
			pieces, data = append(pieces, data[:size]), data[size:]
		}
		_, err := stream.Invoke(check.Context(t), serve(stream.Bind(copyStream)), relay[[]byte]{mesh.Values(pieces...), into(&got)})
		check.OK(t, err)
		check.Equal(t, got, pieces)
	})
}

func TestAWriterMayReuseItsValue(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		fill := mesh.Define[mesh.Writer[[]byte], none]("fill")
		ex := serve(fill.Bind(func(ctx context.Context, out mesh.Writer[[]byte]) (_ none, err error) {
			buffer := make([]byte, 10000)
			for i := 0; i < 100 && err == nil; i++ {
				copy(buffer, bytes.Repeat([]byte{byte(i)}, len(buffer)))
				err = out.Put(ctx, buffer[:1+i*100])
			}
			return none{}, err
		}))
		var got [][]byte
		_, err := fill.Invoke(check.Context(t), ex, into(&got))
		check.OK(t, err)
		check.Equal(t, len(got), 100)
		for i, value := range got {
			check.Equal(t, value, bytes.Repeat([]byte{byte(i)}, 1+i*100))
		}
	})
}

func TestDefaultsAndOptionalFields(t *testing.T) {
	type options struct {
		Lang  string `json:"lang" default:"en"`
		Limit *int   `json:"limit" default:"7"`
		Note  string `json:"note,omitempty"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		contract := mesh.Define[options, options]("options")
		ex := serve(contract.Bind(identity))
		out, err := contract.Invoke(check.Context(t), ex, options{})
		check.OK(t, err)
		check.Equal(t, out, options{"en", new(7), ""})
		out, err = contract.Invoke(check.Context(t), ex, options{"fr", new(0), "n"})
		check.OK(t, err)
		check.Equal(t, out, options{"fr", new(0), "n"})
	})
}

func TestTheSamples(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, ex := check.Context(t), serve(samples.Bindings()...)
		upper, err := samples.Upper.Invoke(ctx, ex, samples.UpperIn{Text: "héllo"})
		check.OK(t, err)
		check.Equal(t, upper.Result, "HÉLLO")
		count, err := samples.WordCount.Invoke(ctx, ex, samples.WordCountIn{Lines: mesh.Values("a b", "", " c\td ")})
		check.OK(t, err)
		check.Equal(t, count.Counts, samples.Counts{Lines: 3, Words: 4})
		sum, err := samples.SHA256.Invoke(ctx, ex, samples.SHA256In{Data: mesh.Values([]byte("a"), []byte("bc"))})
		check.OK(t, err)
		check.Equal(t, sum.Digest, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
		var ticks []int
		_, err = samples.Tick.Invoke(ctx, ex, samples.TickIn{Count: 3, Every: "1ms", Ticks: into(&ticks)})
		check.OK(t, err)
		check.Equal(t, ticks, []int{1, 2, 3})
		_, err = samples.Sleep.Invoke(ctx, ex, samples.SleepIn{Duration: "soon"})
		check.Fails(t, err, mesh.InvalidArgument, `"duration"`, "soon")
	})
}
