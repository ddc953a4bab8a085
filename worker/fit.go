package worker

import (
	"slices"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// fitsKeptBytes bounds the shapes whose fit is remembered.
const fitsKeptBytes = 1 << 20

// A fit says how the calls of one shape map to a registered action.
type fit struct {
	err      error // why they do not
	endpoint run.Endpoint
	// request is what every call of the shape needs.
	request sched.Request
	// version is the action's, and pinned says that the shape asks for it.
	version string
	pinned  bool
	// The positions in the schema of the shape's ports.
	inputs, outputs []int
	idempotent      bool
	// resumable is the action's, and moved says that the shape is that of a call which resumes.
	resumable, moved bool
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
		w.fits = fits{byShape: map[string]*fit{}, stale: backstage.Changed(w.registry)}
	}
	f := w.newFit(shape)
	if len(shape) < fitsKeptBytes/16 {
		w.fits.byShape[string(shape)] = f
		w.fits.bytes += len(shape) + 64
	}
	return f
}

func (w *Worker) newFit(encoded []byte) *fit {
	var shape wire.Shape
	if err := shape.Read(encoded); err != nil {
		return &fit{err: mesh.Errorf(mesh.InvalidArgument, "the call's action and ports are malformed: %v", err)}
	}
	endpoint, schema := backstage.Endpoint(w.registry, shape.Action, w.config.Executor)
	if endpoint == nil {
		return &fit{err: mesh.Errorf(mesh.NotFound, "worker %s does not serve the action %.140q", w.id, shape.Action)}
	}
	pin := shape.Unpin()
	if err := w.checkVersion(schema, pin); err != nil {
		return &fit{err: err}
	}
	moved := shape.Unresume()
	if moved && !schema.Resumable {
		return &fit{err: w.errNotResumable(shape.Action)}
	}
	if err := endpoint.Accepts(shape.Inputs, shape.Outputs); err != nil {
		return &fit{err: err}
	}
	request := sched.Request{Action: shape.Action, Kind: sched.Live, Cap: endpoint.Slots()}
	if naming.Reserved(shape.Action) && !w.service {
		request.Kind = sched.Builtin
	}
	return &fit{
		endpoint: endpoint, request: request, version: schema.Version, pinned: pin != "", idempotent: schema.Idempotent, resumable: schema.Resumable, moved: moved,
		inputs: positions(schema.Inputs, shape.Inputs), outputs: positions(schema.Outputs, shape.Outputs),
	}
}

func (w *Worker) errNotResumable(action string) error {
	return mesh.Errorf(mesh.Unavailable, "the call has lost its worker, and %q is not resumable at worker %s", action, w.id)
}

func (w *Worker) checkVersion(schema *mesh.Schema, pin string) error {
	if pin != "" && pin != schema.Version {
		return mesh.Errorf(mesh.NotFound, "worker %s serves version %q of the action %q, not %.140q", w.id, schema.Version, schema.Name, pin)
	}
	return nil
}

func positions(ports []mesh.Port, names []string) []int {
	at := make([]int, len(names))
	for i, name := range names {
		at[i] = slices.IndexFunc(ports, func(p mesh.Port) bool { return p.Name == name })
	}
	return at
}
