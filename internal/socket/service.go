package socket

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/preflight"
	"github.com/actionmesh/actionmesh/internal/variant"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// schemaRetry is how often a schema is asked for while its action has no worker.
const schemaRetry = 250 * time.Millisecond

// A serveFunc answers one call of a reserved action.
type serveFunc func(context.Context, *service) error

// services are the reserved actions that the engine answers itself.
var services map[string]serveFunc

func init() { // a literal would be an initialization cycle, through the calls of a handler
	services = map[string]serveFunc{
		"__schema__": unary(schema), "__actions__": unary(actions),
		"__status__": unary(status), "__cancel__": unary(cancel), "__calls__": unary(calls), "__resubmit__": unary(resubmit),
		"__attach__": attach, "__serve__": serve, "__workspace__": useWorkspace, deliveredService: delivered,
		stepService: serveStep, "__signal__": unary(signal), "__steps__": unary(listSteps),
	}
}

// A service is one call of those, and the executor that runs it.
type service struct {
	Host
	call  *call
	serve serveFunc
}

func (s *service) Execute(ctx context.Context, _ *mesh.Action) error { return s.serve(ctx, s) }

// next reads a request. At the clean end of the requests, it returns io.EOF.
func next[T any](ctx context.Context, s *service) (request T, _ error) {
	chunk, err := s.call.action.Input("request").Next(ctx)
	if err != nil {
		return request, err
	}
	if err := json.Unmarshal(chunk.Data, &request); err != nil {
		return request, mesh.Errorf(mesh.InvalidArgument, "the request of %s: %w", s.call.action.Name(), err)
	}
	return request, nil
}

// first is next for a request that must be there.
func first[T any](ctx context.Context, s *service) (T, error) {
	request, err := next[T](ctx, s)
	if err == io.EOF {
		err = mesh.Errorf(mesh.InvalidArgument, "%s needs a request", s.call.action.Name())
	}
	return request, err
}

func (s *service) response() *mesh.Node { return s.call.action.Output("response") }

func respond[T any](ctx context.Context, s *service, response T) error {
	chunk, err := mesh.Encode(mesh.TypeJSON, response)
	if err != nil {
		return err
	}
	return s.response().Put(ctx, chunk)
}

// unary makes a service of a function with one request and one response.
func unary[In, Out any](fn func(context.Context, *service, In) (Out, error)) serveFunc {
	return func(ctx context.Context, s *service) error {
		request, err := first[In](ctx, s)
		if err != nil {
			return err
		}
		response, err := fn(ctx, s, request)
		if err != nil {
			return err
		}
		return respond(ctx, s, response)
	}
}

// A schemaRequest may say what the call will need, for an action that has variants.
type schemaRequest struct {
	Name, Version string
	Inputs        []string
	// Describe says that no call will follow.
	Describe bool
}

func (r *schemaRequest) fits(schema *mesh.Schema) error {
	if r.Version != "" && r.Version != schema.Version {
		return mesh.Errorf(mesh.NotFound, "no worker serves version %q of the action %q", r.Version, r.Name)
	}
	for _, name := range r.Inputs {
		if !slices.Contains(portNames(schema.Inputs), name) {
			return schema.Accepts([]string{name}, nil)
		}
	}
	return nil
}

// choose returns the variant that fits. If only the inputs fit none, it returns any of the
// version, with which the SDK says what is wrong with the call.
func (r *schemaRequest) choose(variants []*mesh.Schema) (*mesh.Schema, error) {
	chosen, _, err := variant.Choose(variants, r.Version, r.fits)
	if err != nil && len(r.Inputs) > 0 {
		return (&schemaRequest{Name: r.Name, Version: r.Version}).choose(variants)
	}
	return chosen, err
}

// findSchema asks any worker and, only if its answer does not fit, looks at them all.
func findSchema(ctx context.Context, s *service, request schemaRequest) (*mesh.Schema, error) {
	first, err := s.Schema(ctx, request.Name)
	if err != nil || request.fits(first) == nil {
		return first, err
	}
	others, err := s.Variants(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	return request.choose(append(others, first))
}

func schema(ctx context.Context, s *service, request schemaRequest) (mesh.Description, error) {
	if !request.Describe && !s.call.options.WaitForWorker {
		ctx = preflight.For(ctx, preflight.Call{})
	}
	for {
		schema, err := findSchema(ctx, s, request)
		// A call that waits is steered, and its inputs are checked, from its start.
		if mesh.CodeOf(err) == mesh.NotFound && s.call.options.WaitForWorker {
			if known, _ := s.Variants(ctx, request.Name); len(known) > 0 {
				schema, err = request.choose(known)
			}
		}
		if mesh.CodeOf(err) != mesh.NotFound || !s.call.options.WaitForWorker {
			return mesh.Description{Schema: schema, Runnable: true}, err
		}
		if wait.Sleep(ctx, schemaRetry) {
			_, awaited := s.Schema(preflight.For(ctx, preflight.Call{WaitsForWorker: true}), request.Name)
			if mesh.CodeOf(awaited) == mesh.Canceled {
				return mesh.Description{}, awaited
			}
		}
		if ctx.Err() != nil {
			status := mesh.ErrorOf(backstage.ContextError(ctx))
			status.Message += ": " + mesh.ErrorOf(err).Message
			status.NotStarted = true
			return mesh.Description{}, status
		}
	}
}

func actions(ctx context.Context, s *service, _ struct{}) (*mesh.Document, error) {
	document, err := s.Document(ctx)
	if err != nil {
		return nil, err
	}
	return document.Select(mesh.Filter{})
}
