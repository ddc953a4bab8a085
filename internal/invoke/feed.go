// Package invoke feeds a call's inputs and gathers its outputs, for callers that
// have no Go types: the gateway, the command line, flows and record workflows.
//
//	invoke.Feed(ctx, a.Input(name), values) // for each input
//	err := a.Call(ctx, executor)
//	result := invoke.Result{Limit: limit}
//	err = invoke.Read(a, invoke.Sink{Value: result.Add})
package invoke

import (
	"context"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/mesh"
)

// Feed writes values to an input and ends it, or aborts it if one is refused.
//
// Call it before the call starts. It never waits for a reader. Values that fit
// the input's buffer are written at once, so that they ride with the call and a
// missing input is refused at its start. Others are written in the background,
// until the call or ctx ends.
func Feed(ctx context.Context, input *mesh.Node, values []mesh.Chunk) {
	if fitsBuffer(values) {
		finalize(ctx, input, values)
	} else {
		go finalize(ctx, input, values)
	}
}

// Give is [Feed] for values that nobody changes any more, which spares a lone one its copy.
func Give(ctx context.Context, input *mesh.Node, values []mesh.Chunk) {
	if len(values) != 1 {
		Feed(ctx, input, values)
	} else if err := backstage.Give(ctx, input, values[0]); err != nil {
		input.Abort(err)
	} else {
		finalize(ctx, input, nil)
	}
}

// fitsBuffer reports whether an empty node takes values with no reader.
func fitsBuffer(values []mesh.Chunk) bool {
	if len(values) <= 1 {
		return true // it takes one value of any size
	}
	size := 0
	for _, value := range values {
		size += len(value.Data) + len(value.Type)
	}
	return size <= limit.BufferBytes/2 && len(values) <= limit.BufferChunks/2
}

func finalize(ctx context.Context, input *mesh.Node, values []mesh.Chunk) {
	if err := input.Finalize(ctx, values...); err != nil {
		input.Abort(err)
	}
}

// A Source passes values to put, and stops at put's first error.
type Source func(put func(mesh.Chunk) error) error

// Stream writes the values of sources to an input, in order, and ends it. It
// waits for the reader. If a source or a write fails, the input is aborted, which
// fails the call: a stream that was cut never looks complete.
func Stream(ctx context.Context, input *mesh.Node, sources ...Source) {
	put := func(chunk mesh.Chunk) error { return input.Put(ctx, chunk) }
	for _, source := range sources {
		if err := source(put); err != nil {
			input.Abort(portfile.InputError(input.Name(), err))
			return
		}
	}
	if err := input.Finalize(ctx); err != nil {
		input.Abort(portfile.InputError(input.Name(), err))
	}
}
