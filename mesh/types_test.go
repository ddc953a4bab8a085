package mesh_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type (
	Paging struct {
		Size int `json:"size"`
	}
	span  struct{ From, To int }
	level string
	fetch struct {
		*Paging
		Level  level             `json:"level,omitempty"`
		Spans  mesh.Reader[span] `json:"spans"`
		Extra  any               `json:"extra,omitempty"`
		Packed int               `json:"packed,omitempty" mime:"application/x-msgpack"`
	}
)

func (s span) Validate() error {
	if s.From > s.To {
		return errors.New("it ends before it begins")
	}
	return nil
}

func (l *level) UnmarshalText(text []byte) error {
	*l = level(strings.ToUpper(string(text)))
	return nil
}

func (f *fetch) Validate() error {
	if f.Paging != nil && f.Size > 100 {
		return errors.New("the size is over 100")
	}
	return nil
}

var fetching = mesh.Define[fetch, string]("fetch")

func serveFetch() *mesh.Registry {
	return mesh.NewRegistry(fetching.Bind(func(ctx context.Context, in fetch) (string, error) {
		for _, err := range in.Spans.All(ctx) {
			if err != nil {
				return "", err
			}
		}
		return fmt.Sprintf("%v %s %v %d", in.Paging, in.Level, in.Extra, in.Packed), nil
	}))
}

func TestAnInputIsDecodedAndValidatedByItsOwnMethods(t *testing.T) {
	ctx, registry := check.Context(t), serveFetch()
	got, err := fetching.Invoke(ctx, registry, fetch{Level: "low", Extra: int64(9007199254740993)})
	check.OK(t, err)
	check.Equal(t, got, "<nil> LOW 9007199254740993 0")
	_, err = fetching.Invoke(ctx, registry, fetch{Paging: &Paging{101}})
	check.Fails(t, err, mesh.InvalidArgument, "the size is over 100")
	_, err = fetching.Invoke(ctx, registry, fetch{Spans: mesh.Values(span{1, 2}, span{2, 1})})
	check.Fails(t, err, mesh.InvalidArgument, `"spans"`, "ends before")
}

func TestAnIntegerMayBeWrittenWithAFraction(t *testing.T) {
	ctx, a := check.Context(t), mesh.NewAction(fetching.Schema())
	packed, err := mesh.Encode(mesh.TypeMsgpack, 3.0)
	check.OK(t, err)
	check.OK(t, a.Input("packed").Put(ctx, packed))
	check.OK(t, a.Input("size").Put(ctx, mesh.Chunk{Type: mesh.TypeJSON, Data: []byte("2.0")}))
	for _, port := range fetching.Schema().Inputs {
		check.OK(t, a.Input(port.Name).Finalize(ctx))
	}
	check.OK(t, a.Call(ctx, serveFetch()))
	got, err := a.Output("output").Consume(ctx)
	check.OK(t, err)
	check.Equal(t, string(got.Data), "&{2}  <nil> 3")
}

func TestAStreamOfFlatStructsIsWhatEncodingJSONMakesOfIt(t *testing.T) {
	type piece struct {
		Text  string  `json:"text"`
		Count uint8   `json:"count,omitempty"`
		Score float64 `json:"score"`
	}
	type streams struct {
		In  mesh.Reader[piece] `json:"in"`
		Out mesh.Writer[piece] `json:"out"`
	}
	type chunks struct {
		In  mesh.Reader[mesh.Chunk] `json:"in"`
		Out mesh.Writer[mesh.Chunk] `json:"out"`
	}
	registry := mesh.NewRegistry(mesh.Func("echo", func(ctx context.Context, s streams) (struct{}, error) {
		for value, err := range s.In.All(ctx) {
			if err == nil {
				err = s.Out.Put(ctx, value)
			}
			if err != nil {
				return struct{}{}, err
			}
		}
		return struct{}{}, s.Out.Put(ctx, piece{Score: math.NaN()})
	}))
	var sent []mesh.Chunk
	var want, got []string
	for _, text := range []string{
		`{"text":"a","score":0}`, `{"text":"<é\n>","count":2,"score":1e-9}`, ` {"score":1, "count":2.0, "text":"` + strings.Repeat("x", 600) + `"}`,
	} {
		var value piece
		check.OK(t, json.Unmarshal([]byte(strings.Replace(text, "2.0", "2", 1)), &value))
		written, err := json.Marshal(value)
		check.OK(t, err)
		sent, want = append(sent, mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(text)}), append(want, string(written))
	}
	_, err := mesh.Define[chunks, struct{}]("echo").Invoke(t.Context(), registry, chunks{mesh.Values(sent...), mesh.Each(func(_ context.Context, c mesh.Chunk) error {
		got = append(got, string(c.Data))
		return nil
	})})
	check.Equal(t, got, want)
	check.Contains(t, err.Error(), "NaN")
}
