package mesh

import (
	"context"
	"io"

	"github.com/actionmesh/actionmesh/internal/suggest"
)

// ListRequest is the input of [ListActions].
type ListRequest struct {
	Filter Filter `json:"request,omitzero" jsonschema:"Which actions to list."`
}

// ListResult is the output of [ListActions].
type ListResult struct {
	Document *Document `json:"actions" jsonschema:"An a11.actions/v1 document."`
}

// SchemaRequest is the input of [GetSchema].
type SchemaRequest struct {
	Action string `json:"action" jsonschema:"The name of an action."`
}

// SchemaResult is the output of [GetSchema].
type SchemaResult struct {
	Document *Document `json:"schema" jsonschema:"An a11.actions/v1 document with that action."`
}

// The describing actions. A registry, or a worker that is addressed, answers
// them for itself; the discovery service answers them for the whole mesh.
var (
	// ListActions is "__list_actions__".
	ListActions = Define[ListRequest, ListResult]("__list_actions__",
		WithDescription("Lists actions."), Idempotent(), ReadOnly(), InternalOnly())
	// GetSchema is "__get_schema__". It shows all ports, autofilled ones flagged.
	GetSchema = Define[SchemaRequest, SchemaResult]("__get_schema__",
		WithDescription("Describes one action."), Idempotent(), ReadOnly(), InternalOnly())
)

var pingSchema = &Schema{
	Name: "__ping", Description: "Returns its first input.", Idempotent: true, ReadOnly: true, Internal: true,
	Inputs:  []Port{{Name: "input", Type: TypeText}},
	Outputs: []Port{{Name: "output", Type: TypeText, Unary: true}},
}

var builtins = map[string]*entry{}

func init() {
	for _, binding := range []Binding{ListActions.Bind(listOwnActions), GetSchema.Bind(getOwnSchema), Bind(pingSchema, ping)} {
		e, err := compile(binding)
		if err != nil {
			panic(err)
		}
		builtins[e.schema.Name] = e.chained(nil)
	}
}

func listOwnActions(ctx context.Context, in ListRequest) (ListResult, error) {
	document, err := FromContext(ctx).registry.Describe(in.Filter)
	return ListResult{document}, err
}

func getOwnSchema(ctx context.Context, in SchemaRequest) (SchemaResult, error) {
	registry := FromContext(ctx).registry
	if e := registry.lookup(in.Action); e != nil {
		return SchemaResult{&Document{[]Description{{e.schema.published(true), e.handler != nil}}}}, nil
	}
	all, err := registry.Describe(Filter{})
	if err == nil {
		all, err = all.Only(in.Action)
	}
	return SchemaResult{all}, err
}

// Only returns a document with just the named action, as [GetSchema] does. An
// unknown name is NOT_FOUND, with the nearest names in the message.
func (d *Document) Only(name string) (*Document, error) {
	if name == "" {
		return nil, errorf(InvalidArgument, "the action name is empty")
	}
	names := make([]string, len(d.Actions))
	for i, action := range d.Actions {
		if names[i] = action.Schema.Name; names[i] == name {
			return &Document{[]Description{{action.Schema.published(true), action.Runnable}}}, nil
		}
	}
	return nil, errorf(NotFound, "there is no action %.140q%s", name, suggest.Nearest(name, names))
}

func ping(ctx context.Context, a *Action) error {
	first, err := a.Input("input").Next(ctx)
	if err != nil && err != io.EOF {
		return err
	}
	return a.Output("output").Finalize(ctx, first)
}
