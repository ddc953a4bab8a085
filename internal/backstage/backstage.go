// Package backstage reaches the parts of package mesh that the rest of the module
// needs, and that are not promised to users. It holds accessors and no state.
package backstage

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/actionmesh/actionmesh/internal/backstage/hook"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// accessors is implemented in mesh/backstage.go.
var accessors = hook.Mesh.(interface {
	Ports(*mesh.Action) *queue.Ports
	Ancestors(*mesh.Action) []string
	Headers(*mesh.Action) map[string]string
	WaitsForWorker(*mesh.Action) bool
	Serving(*mesh.Action) bool
	Verified(*mesh.Action) bool
	MarkVerified(*mesh.Action)
	NotIdempotent(*mesh.Action) bool
	MarkNotIdempotent(*mesh.Action)
	Steering(*mesh.Action) steer.Options
	SetSteering(*mesh.Action, steer.Options)
	SetWaitsForWorker(*mesh.Action)
	Client(*mesh.Action) string
	SetClient(*mesh.Action, string)
	MarkStored(*mesh.Action)
	Park(a *mesh.Action, wholeAction bool) (resume func())
	Owner(*mesh.Action) run.Owner
	NameStep(a *mesh.Action, name string) (count int, repeated bool)

	NewServiceRegistry() *mesh.Registry
	IsService(*mesh.Registry) bool
	Changed(*mesh.Registry) <-chan struct{}
	Runnable(r *mesh.Registry, name string) bool
	Endpoint(r *mesh.Registry, name string, nested mesh.Executor) (run.Endpoint, *mesh.Schema)

	ContextError(context.Context) error
	Portable(error) *mesh.Error
	Give(context.Context, *mesh.Node, mesh.Chunk) error
	InputCheck(action string, port *mesh.Port) (func(mediaType string, data []byte) error, error)
	SignalCheck(action, name string, jsonSchema json.RawMessage) (func(mediaType string, data []byte) error, error)
	JSONSchemaOf(reflect.Type) (json.RawMessage, error)
})

// Of an action.
var (
	// Ports returns its queues.
	Ports = accessors.Ports
	// Ancestors returns the ids of the calls above it, the root first.
	Ancestors = accessors.Ancestors
	// Headers returns its headers without a copy. Do not change them.
	Headers = accessors.Headers
	// WaitsForWorker reports whether it was given mesh.WaitForWorker.
	WaitsForWorker, SetWaitsForWorker = accessors.WaitsForWorker, accessors.SetWaitsForWorker
	// Steering is what its options say of where and when it runs. Set it only before
	// the action reaches a dispatcher.
	Steering, SetSteering = accessors.Steering, accessors.SetSteering
	// Client is the owner of a call that a gateway makes, or "". Set it before the call starts.
	Client, SetClient = accessors.Client, accessors.SetClient
	// MarkStored says, from its executor, that it has become a durable call.
	MarkStored = accessors.MarkStored
	// Park is run.Parker.Park for the handler's side of a call on a worker. For any
	// other action it does nothing.
	Park = accessors.Park
	// Owner returns what runs its handler on a worker, or nil.
	Owner = accessors.Owner
	// NameStep notes that its handler begins a step, and returns how many it has begun.
	NameStep = accessors.NameStep
	// Serving reports whether it is the handler's side of a call.
	Serving = accessors.Serving
	// Verified reports whether a verifier has checked its scopes.
	Verified, MarkVerified = accessors.Verified, accessors.MarkVerified
	// NotIdempotent reports whether a handler has had the call whose own schema is
	// not idempotent, whatever the caller's says.
	NotIdempotent, MarkNotIdempotent = accessors.NotIdempotent, accessors.MarkNotIdempotent
)

// Of a registry.
var (
	// NewServiceRegistry returns the registry for the discovery service. It may hold
	// reserved names. Its worker serves them for the whole mesh, and is not announced.
	NewServiceRegistry, IsService = accessors.NewServiceRegistry, accessors.IsService
	// Changed returns a channel that is closed by the registry's next change.
	Changed = accessors.Changed
	// Runnable reports whether it has a handler for an action.
	Runnable = accessors.Runnable
	// Endpoint returns an action with its published schema, or nil if it has no
	// handler. nested, which may be nil, takes nested calls that the registry lacks.
	Endpoint = accessors.Endpoint
)

var (
	// ContextError returns the status of work ended by ctx, which must be done.
	ContextError = accessors.ContextError
	// Portable returns an error as it would arrive from another process.
	Portable = accessors.Portable
	// Give is a node's Put for data that nobody changes any more, and makes no copy.
	Give = accessors.Give
	// InputCheck returns the check that a worker makes of each value of an input,
	// or nil if there is none.
	InputCheck = accessors.InputCheck
	// SignalCheck is InputCheck for a signal.
	SignalCheck = accessors.SignalCheck
	// JSONSchemaOf returns the JSON Schema of a type's JSON, or nil for any.
	JSONSchemaOf = accessors.JSONSchemaOf
)
