package records

import (
	"context"
	"encoding/json"

	"github.com/actionmesh/actionmesh/mesh"
)

// The ports by which an action is known as a record tool, or as a file tool.
const (
	portData, portResult   = "data", "result"
	portItems, portOutputs = "items", "outputs"
)

type (
	recordIn struct {
		Data json.RawMessage `json:"data" jsonschema:"The observed fields, under their namespaces."`
	}
	recordOut[T any] struct {
		Result T `json:"result" mime:"application/json" jsonschema:"The row, or the rows of a split."`
	}
	fileIn struct {
		Items   mesh.Reader[json.RawMessage] `json:"items" jsonschema:"The records of one file, an object each."`
		Outputs mesh.Writer[fileOutput]      `json:"outputs" jsonschema:"The rows, each {source_index, data}."`
	}
	fileOutput struct {
		SourceIndex []int `json:"source_index"`
		Data        any   `json:"data"`
	}
)

// Tool returns fn as a record tool. In is decoded from the observed fields,
// under their namespaces: {"source": {"text": "…"}}. Out is the row, which
// encodes as an object, or a slice of rows: several split the record, and none
// filter it out. An error with the code UNAVAILABLE or RESOURCE_EXHAUSTED is
// worth another attempt.
func Tool[In, Out any](name string, fn func(context.Context, In) (Out, error), opts ...mesh.Option) mesh.Binding {
	return mesh.Func(name, func(ctx context.Context, in recordIn) (out recordOut[Out], _ error) {
		record, err := decodeRecord[In](in.Data)
		if err == nil {
			out.Result, err = fn(ctx, record)
		}
		return out, err
	}, opts...)
}

func decodeRecord[T any](data json.RawMessage) (record T, _ error) {
	if err := json.Unmarshal(data, &record); err != nil {
		return record, mesh.Errorf(mesh.InvalidArgument, "the observed fields do not fit the tool: %w", err)
	}
	return record, nil
}

// A Row is one output of a [FileTool]. [Derived] and [Aggregate] make one.
type Row[T any] struct {
	data    T
	sources []int
}

// Derived returns a row that continues the input at the position parent, and
// takes in those at the positions folded.
func Derived[T any](data T, parent int, folded ...int) Row[T] {
	return Row[T]{data, append([]int{parent}, folded...)}
}

// Aggregate returns a row that no single input produced: a new record.
func Aggregate[T any](data T) Row[T] { return Row[T]{data: data} }

// FileTool returns fn as a file tool. It gets the records of one input file,
// each decoded from its observed fields by their bare names: {"text": "…"}.
// An input that no row names is dropped.
func FileTool[In, Out any](name string, fn func(context.Context, []In) ([]Row[Out], error), opts ...mesh.Option) mesh.Binding {
	return mesh.Func(name, func(ctx context.Context, in fileIn) (none struct{}, _ error) {
		var items []In
		for data, err := range in.Items.All(ctx) {
			if err != nil {
				return none, err
			}
			item, err := decodeRecord[In](data)
			if err != nil {
				return none, err
			}
			items = append(items, item)
		}
		rows, err := fn(ctx, items)
		for i := 0; err == nil && i < len(rows); i++ {
			err = in.Outputs.Put(ctx, fileOutput{rows[i].sources, rows[i].data})
		}
		return none, err
	}, opts...)
}
