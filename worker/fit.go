package worker

import (
	"context"
	"slices"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// fitsKeptBytes bounds the shapes whose fit is remembered.
const fitsKeptBytes = 1 << 20

// A fit says how the calls of one shape map to a registered action.
type fit struct {
	err    error // why they do not
	schema *mesh.Schema
	// The positions in the schema of the shape's ports.
	inputs, outputs []int
	// spare calls, the built-in ones, take no slot.
	idempotent, spare bool
}

// fits remembers fits by the encoded shape, until the registry changes.
type fits struct {
	byShape map[string]*fit
	bytes   int
	stale   <-chan struct{}
}

func (w *Worker) fit(shape []byte) *fit {
	select {
	case <-w.fits.stale:
		w.fits.byShape = nil
	default:
	}
	if f := w.fits.byShape[string(shape)]; f != nil {
		return f
	}
	if w.fits.byShape == nil || w.fits.bytes > fitsKeptBytes {
		w.fits = fits{byShape: map[string]*fit{}, stale: w.catalog.Changed()}
	}
	f := w.newFit(shape)
	if len(shape) < fitsKeptBytes/16 {
		w.fits.byShape[string(shape)], w.fits.bytes = f, w.fits.bytes+len(shape)+64
	}
	return f
}

func (w *Worker) newFit(encoded []byte) *fit {
	var shape wire.Shape
	if err := shape.Read(encoded); err != nil {
		return &fit{err: mesh.Errorf(mesh.InvalidArgument, "the call's action and ports are malformed: %v", err)}
	}
	if !w.catalog.Runnable(shape.Action) {
		return &fit{err: mesh.Errorf(mesh.NotFound, "worker %s does not serve the action %.140q", w.id, shape.Action)}
	}
	schema, err := w.registry.Schema(context.Background(), shape.Action)
	if err == nil {
		err = w.catalog.Accepts(shape.Action, shape.Inputs, shape.Outputs)
	}
	if err == nil { // the action may have been replaced in between
		err = schema.Accepts(shape.Inputs, shape.Outputs)
	}
	if err != nil {
		return &fit{err: err}
	}
	return &fit{
		schema: schema, inputs: positions(schema.Inputs, shape.Inputs), outputs: positions(schema.Outputs, shape.Outputs),
		idempotent: schema.Idempotent, spare: naming.Reserved(shape.Action) && !w.catalog.Service,
	}
}

func positions(ports []mesh.Port, names []string) []int {
	at := make([]int, len(names))
	for i, name := range names {
		at[i] = slices.IndexFunc(ports, func(p mesh.Port) bool { return p.Name == name })
	}
	return at
}
