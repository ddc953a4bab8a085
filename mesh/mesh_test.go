package mesh_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// What must hold on every executor is tested in integration/.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type none = struct{}

func identity[T any](_ context.Context, value T) (T, error) { return value, nil }

func TestTheSchemaIsDerivedFromTheTypes(t *testing.T) {
	type word struct {
		Text  string  `json:"text"`
		Start float64 `json:"start,omitempty"`
	}
	type in struct {
		Lang   string              `json:"lang" default:"en" jsonschema:"BCP 47 tag"`
		Tenant string              `header:"x-tenant" default:""`
		Audio  mesh.Reader[[]byte] `json:"audio" mime:"audio/wav"`
		Words  mesh.Writer[word]   `json:"words"`
		Skip   int                 `json:"-"`
	}
	type out struct {
		Count int `json:"count"`
	}
	schema := mesh.Define[in, out]("transcribe", mesh.WithDescription("Speech to words."), mesh.Idempotent()).Schema()
	text, err := json.MarshalIndent(mesh.Document{Actions: []mesh.Description{{Schema: schema, Runnable: true}}}, "", "  ")
	check.OK(t, err)
	check.Golden(t, "testdata/transcribe.json", string(text)+"\n")
}

func TestAContractThatCannotWorkPanics(t *testing.T) {
	type streamOut struct{ Words mesh.Writer[string] }
	type badDefault struct {
		Count int `default:"many"`
	}
	type twice struct {
		A int `json:"B"`
		B int
	}
	for want, define := range map[string]func(){
		"1 to 128 of":             func() { mesh.Define[none, none]("a.b") },
		"field of the input type": func() { mesh.Define[none, streamOut]("a") },
		`the default "many"`:      func() { mesh.Define[badDefault, none]("a") },
		"declared twice":          func() { mesh.Define[twice, none]("a") },
		"chan int":                func() { mesh.Define[chan int, none]("a") },
		"which is not an output":  func() { mesh.Define[none, none]("a", mesh.WithJSONField("x", "$")) },
	} {
		func() {
			defer func() { check.Contains(t, fmt.Sprint(recover()), want) }()
			define()
		}()
	}
}

func TestARegistryChangesWhollyOrNotAtAll(t *testing.T) {
	a, b := mesh.Func("a", identity[int]), mesh.Func("b", identity[int])
	registry := mesh.NewRegistry(a)
	check.Fails(t, registry.Register(b, a), mesh.AlreadyExists)
	check.Fails(t, registry.Register(b, mesh.Func("__mine", identity[int])), mesh.InvalidArgument, "reserved")
	check.Equal(t, registry.Names(), []string{"a"})
	check.OK(t, registry.Replace(a, b))
	copied := registry.Copy(false)
	check.Equal(t, []bool{registry.Unregister("a"), registry.Unregister("a"), registry.Unregister("__ping")}, []bool{true, false, false})
	check.Equal(t, copied.Names(), []string{"a", "b"})
}

func TestACopyLeavesAutofillsBehindUnlessAsked(t *testing.T) {
	secret := mesh.Define[*string, *string]("secret")
	registry := mesh.NewRegistry(secret.Bind(identity, mesh.WithAutofill("input", "key")))
	for keep, want := range map[bool]*string{true: new("key"), false: nil} {
		got, err := secret.Invoke(t.Context(), registry.Copy(keep), nil)
		check.OK(t, err)
		check.Equal(t, got, want)
	}
}

func TestConsumeTakesExactlyOneFinalValue(t *testing.T) {
	ctx, value := t.Context(), mesh.Text("v")
	for want, write := range map[string]func(*mesh.Node){
		"no value":            func(n *mesh.Node) { _ = n.Finalize(ctx) },
		"more than one value": func(n *mesh.Node) { _ = n.Finalize(ctx, value, value) },
		"before its value":    func(n *mesh.Node) { _ = n.Put(ctx, value); n.Close() },
		"EOF":                 func(n *mesh.Node) { _ = n.Put(ctx, value); n.Abort(mesh.Errorf(mesh.FailedPrecondition, "%w", io.EOF)) },
	} {
		node := mesh.NewAction(&mesh.Schema{Name: "a", Inputs: []mesh.Port{{Name: "in", Type: mesh.TypeText}}}).Input("in")
		write(node)
		_, err := node.Consume(ctx)
		check.Fails(t, err, mesh.FailedPrecondition, want)
		check.Fails(t, node.Put(ctx, value), mesh.FailedPrecondition)
	}
}

func TestEveryErrorHasACode(t *testing.T) {
	missing := mesh.Errorf(mesh.NotFound, "no %w", os.ErrNotExist)
	for err, want := range map[error]mesh.Code{
		nil: mesh.OK, io.EOF: mesh.Unknown, context.Canceled: mesh.Canceled, fmt.Errorf("x: %w", context.DeadlineExceeded): mesh.DeadlineExceeded,
		fmt.Errorf("x: %w", missing): mesh.NotFound, mesh.Errorf(mesh.OK, "not fine"): mesh.Unknown,
	} {
		check.Equal(t, mesh.CodeOf(err), want)
	}
	check.True(t, errors.Is(missing, os.ErrNotExist), "Errorf should wrap")
	check.Equal(t, mesh.ErrorOf(fmt.Errorf("x: %w", missing)).Error(), "NOT_FOUND: x: no file does not exist")
}

func TestTheDocumentAgreesWithA11(t *testing.T) {
	data, err := os.ReadFile(check.Shared(t, "vectors/a11/schema_document.json"))
	check.OK(t, err)
	var vector map[string]json.RawMessage
	check.OK(t, json.Unmarshal(data, &vector))
	var document mesh.Document
	check.OK(t, json.Unmarshal(vector["all_ports"], &document))
	registry := mesh.NewRegistry(mesh.Bind(document.Actions[0].Schema, nil))
	for name, filter := range map[string]mesh.Filter{"all_ports": {AllPorts: true}, "callable": {}} {
		described, err := registry.Describe(filter)
		check.OK(t, err)
		written, err := json.Marshal(described)
		check.OK(t, err)
		var got, want any
		check.OK(t, errors.Join(json.Unmarshal(written, &got), json.Unmarshal(vector[name], &want)))
		check.Equal(t, got, want)
	}
}

func FuzzDocument(f *testing.F) {
	golden, _ := os.ReadFile("testdata/transcribe.json")
	f.Add(golden)
	f.Add([]byte(`[null]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second mesh.Document
		if json.Unmarshal(data, &first) == nil {
			written, err := json.Marshal(first)
			check.OK(t, err)
			check.OK(t, json.Unmarshal(written, &second))
			check.Equal(t, len(second.Actions), len(first.Actions))
		}
	})
}
