package mesh_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/mesh"
)

type SplitIn struct {
	Text  string              `json:"text"`
	Sep   string              `json:"sep" default:" "`
	Words mesh.Writer[string] `json:"words"`
}

type SplitOut struct {
	Count int `json:"count"`
}

var Split = mesh.Define[SplitIn, SplitOut]("split", mesh.WithDescription("Streams the words of a text."))

func split(ctx context.Context, in SplitIn) (out SplitOut, _ error) {
	for word := range strings.SplitSeq(in.Text, in.Sep) {
		if err := in.Words.Put(ctx, word); err != nil {
			return out, err
		}
		out.Count++
	}
	return out, nil
}

func Example() {
	registry := mesh.NewRegistry(Split.Bind(split))
	show := mesh.Each(func(_ context.Context, word string) error {
		fmt.Println(word)
		return nil
	})
	fmt.Println(Split.Invoke(context.Background(), registry, SplitIn{Text: "hello mesh", Words: show}))
	// Output:
	// hello
	// mesh
	// {2} <nil>
}

func ExamplePipe() {
	ctx := context.Background()
	words, sink := mesh.Pipe[string]()
	Split.Start(ctx, mesh.NewRegistry(Split.Bind(split)), SplitIn{Text: "a,b", Sep: ",", Words: sink})
	for word, err := range words.All(ctx) {
		fmt.Println(word, err)
	}
	// Output:
	// a <nil>
	// b <nil>
}

// A call made with a handler's context is nested: it inherits the "x-a11-"
// headers, the deadline, cancellation and the log.
func ExampleAction_Nested() {
	type Who struct {
		User string `header:"x-a11-user"`
	}
	whoAmI := mesh.Define[Who, string]("whoami")
	greet := mesh.Define[struct{}, string]("greet")
	registry := mesh.NewRegistry(
		whoAmI.Bind(func(_ context.Context, in Who) (string, error) { return in.User, nil }),
		greet.Bind(func(ctx context.Context, _ struct{}) (string, error) {
			user, err := whoAmI.Invoke(ctx, nil, Who{})
			return "hello, " + user, err
		}))
	fmt.Println(greet.Invoke(context.Background(), registry, struct{}{}, mesh.WithHeader("x-a11-user", "ann")))
	// Output: hello, ann <nil>
}

func ExampleWithAutofill() {
	type In struct {
		Query string `json:"query"`
		Key   string `json:"key,omitempty"`
	}
	search := mesh.Define[In, string]("search")
	registry := mesh.NewRegistry(search.Bind(func(_ context.Context, in In) (string, error) {
		return fmt.Sprintf("%s, with a key of %d bytes", in.Query, len(in.Key)), nil
	}, mesh.WithAutofill("key", "s3cret")))
	fmt.Println(search.Invoke(context.Background(), registry, In{Query: "nats"}))
	_, err := search.Invoke(context.Background(), registry, In{Query: "nats", Key: "mine"})
	fmt.Println(err)
	// Output:
	// nats, with a key of 6 bytes <nil>
	// FAILED_PRECONDITION: input "key" of action "search" is autofilled and cannot be set by a caller
}

func ExampleWithJSONSchema() {
	order := mesh.Define[int, int]("order", mesh.WithJSONSchema("input", `{"type":"integer","minimum":1}`))
	_, err := order.Invoke(context.Background(), mesh.NewRegistry(order.Bind(identity)), 0)
	fmt.Println(mesh.CodeOf(err))
	// Output: INVALID_ARGUMENT
}

func ExampleLogger() {
	train := mesh.Define[struct{}, struct{}]("train")
	registry := mesh.NewRegistry(train.Bind(func(ctx context.Context, _ struct{}) (struct{}, error) {
		mesh.Logger(ctx).Info("loaded", "rows", 100) // to the caller's handler
		mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 4, Message: "epoch"})
		return struct{}{}, nil
	}))
	_, err := train.Invoke(context.Background(), registry, struct{}{},
		mesh.WithLog(slog.NewTextHandler(&strings.Builder{}, nil)),
		mesh.WithProgress(func(p mesh.Progress) { fmt.Println(p.Message, p.Done, "of", p.Total) }))
	fmt.Println(err)
	// Output:
	// epoch 1 of 4
	// <nil>
}

func ExampleRegistry_Describe() {
	registry := mesh.NewRegistry(mesh.Func("noop", identity[struct{}], mesh.WithTitle("Nothing"), mesh.ReadOnly()))
	document, _ := registry.Describe(mesh.Filter{Names: []string{"no.*"}})
	text, _ := json.Marshal(document)
	fmt.Println(string(text))
	// Output: {"format":"a11.actions/v1","actions":[{"name":"noop","runnable":true,"actionmesh":{"title":"Nothing","read_only":true}}]}
}

// The untyped layer calls an action that is known only at run time.
func ExampleNewAction() {
	ctx := context.Background()
	var ex mesh.Executor = mesh.NewRegistry(Split.Bind(split))
	schema, _ := ex.Schema(ctx, "split")
	a := mesh.NewAction(schema)
	_ = a.Input("text").Finalize(ctx, mesh.Text("one two three"))
	a.Input("sep").Close()
	a.Output("words").Discard()
	_ = a.Call(ctx, ex)
	count, err := a.Output("count").Consume(ctx)
	fmt.Println(string(count.Data), err, a.Wait(ctx))
	// Output: 3 <nil> <nil>
}

func ExampleRegistry_Use() {
	registry := mesh.NewRegistry(Split.Bind(split))
	registry.Use(func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			err := next(ctx, a)
			fmt.Println(a.Name(), mesh.CodeOf(err))
			return err
		}
	})
	_, _ = Split.Invoke(context.Background(), registry, SplitIn{Text: "a"})
	// Output: split OK
}

// Spans go to the global tracer provider, once a program has installed one.
func ExampleSetSpanInput() {
	ask := mesh.Define[string, string]("ask")
	registry := mesh.NewRegistry(ask.Bind(func(ctx context.Context, prompt string) (string, error) {
		trace.SpanFromContext(ctx).SetName("ask small-model")
		mesh.SetSpanInput(ctx, prompt)
		mesh.SetSpanOutput(ctx, "42")
		return "42", nil
	}))
	fmt.Println(ask.Invoke(context.Background(), registry, "why?"))
	// Output: 42 <nil>
}
