package mesh

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/actionmesh/actionmesh/internal/backstage/hook"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/steer"
)

func init() { hook.Mesh = accessors{} }

// accessors are what package backstage offers, and documents.
type accessors struct{}

func (accessors) Ports(a *Action) *queue.Ports        { return &a.ports }
func (accessors) Ancestors(a *Action) []string        { return a.ancestors }
func (accessors) Headers(a *Action) map[string]string { return a.currentHeaders() }
func (accessors) WaitsForWorker(a *Action) bool       { return a.settings.waitForWorker }
func (accessors) Serving(a *Action) bool              { return a.registry != nil }
func (accessors) Verified(a *Action) bool             { return a.verified }
func (accessors) MarkVerified(a *Action)              { a.verified = true }
func (accessors) NotIdempotent(a *Action) bool        { return a.notIdempotent }
func (accessors) MarkNotIdempotent(a *Action)         { a.notIdempotent = true }

func (accessors) Steering(a *Action) steer.Options       { return a.settings.steering }
func (accessors) SetSteering(a *Action, o steer.Options) { a.editSettings().steering = o }
func (accessors) SetWaitsForWorker(a *Action)            { a.editSettings().waitForWorker = true }

func (accessors) Client(a *Action) string           { return a.settings.client }
func (accessors) SetClient(a *Action, owner string) { a.editSettings().client = owner }
func (accessors) MarkStored(a *Action)              { a.stored = true }

func (accessors) Park(a *Action, wholeAction bool) (resume func()) {
	if parker, ok := a.owner.(run.Parker); ok {
		return parker.Park(wholeAction)
	}
	return func() {}
}

func (accessors) Owner(a *Action) run.Owner { return a.owner }

func (accessors) NameStep(a *Action, name string) (count int, repeated bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stepNames == nil {
		a.stepNames = map[string]bool{}
	}
	repeated = a.stepNames[name]
	a.stepNames[name] = true
	return len(a.stepNames), repeated
}

func (accessors) IsService(r *Registry) bool          { return r.service }
func (accessors) Changed(r *Registry) <-chan struct{} { return r.nextChange() }

func (accessors) NewServiceRegistry() *Registry {
	r := NewRegistry()
	r.service = true
	return r
}

func (accessors) Runnable(r *Registry, name string) bool {
	e := r.lookup(name)
	return e != nil && e.handler != nil
}

func (accessors) Endpoint(r *Registry, name string, nested Executor) (run.Endpoint, *Schema) {
	e := r.lookup(name)
	if e == nil || e.handler == nil {
		return nil, nil
	}
	return &endpoint{e, r, nested}, e.schema.published(false)
}

func (accessors) ContextError(ctx context.Context) error { return contextError(ctx) }
func (accessors) Portable(err error) *Error              { return portable(err) }

func (accessors) Give(ctx context.Context, n *Node, chunk Chunk) error {
	return n.put(ctx, chunk, true)
}

func (accessors) InputCheck(action string, port *Port) (func(string, []byte) error, error) {
	return newValidator(action, "input", port, InvalidArgument)
}

func (accessors) SignalCheck(action, name string, jsonSchema json.RawMessage) (func(string, []byte) error, error) {
	return newValidator(action, "signal", &Port{Name: name, JSONSchema: jsonSchema}, InvalidArgument)
}

func (accessors) JSONSchemaOf(t reflect.Type) (json.RawMessage, error) {
	return jsonSchemaOf(t, reflect.Value{}, TypeJSON, true)
}
