package mesh_test

import (
	"context"
	"errors"
	"fmt"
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
