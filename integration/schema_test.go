package integration

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// callRaw calls an action that is known only from its executor, and returns
// the text of its output "output".
func callRaw(t *testing.T, ex mesh.Executor, name string, inputs map[string]mesh.Chunk) (string, error) {
	t.Helper()
	ctx := check.Context(t)
	schema, err := ex.Schema(ctx, name)
	check.OK(t, err)
	a := mesh.NewAction(schema)
	for _, port := range schema.Inputs {
		if chunk, ok := inputs[port.Name]; ok {
			check.OK(t, a.Input(port.Name).Put(ctx, chunk))
		}
		check.OK(t, a.Input(port.Name).Finalize(ctx))
	}
	check.OK(t, a.Call(ctx, ex))
	if err := a.Wait(ctx); err != nil {
		return "", err
	}
	out, err := a.Output("output").Consume(ctx)
	return string(out.Data), err
}

func jsonChunk(text string) mesh.Chunk { return mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(text)} }

func TestHeadersBindToTypedFields(t *testing.T) {
	type headed struct {
		Tenant string        `header:"X-Tenant"`
		Budget time.Duration `header:"x-budget" default:"2s"`
		Level  int           `header:"x-level" default:"3"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, contract := check.Context(t), mesh.Define[headed, []string]("headed")
		ex := serve(contract.Bind(func(_ context.Context, in headed) ([]string, error) {
			return []string{strings.ToValidUTF8(in.Tenant, "?"), in.Budget.String(), strings.Repeat("*", in.Level)}, nil
		}))
		got, err := contract.Invoke(ctx, ex, headed{Tenant: "a\r\nb\xff"})
		check.OK(t, err)
		check.Equal(t, got, []string{"a\r\nb?", "2s", "***"})
		got, err = contract.Invoke(ctx, ex, headed{"a", time.Minute, 1}, mesh.WithHeader("x-tenant", strings.Repeat("t", 64<<10)))
		check.OK(t, err)
		check.Equal(t, got, []string{strings.Repeat("t", 64<<10), "1m0s", "*"})
		_, err = contract.Invoke(ctx, ex, headed{})
		check.Refused(t, err, mesh.InvalidArgument, `requires the header "x-tenant"`)
		_, err = contract.Invoke(ctx, ex, headed{Tenant: "a"}, mesh.WithHeader("x-level", "high"))
		check.Fails(t, err, mesh.InvalidArgument, `"x-level"`)
		_, err = contract.Invoke(ctx, ex, headed{Tenant: strings.Repeat("t", limit.Headers)})
		check.Refused(t, err, mesh.ResourceExhausted, "headers")
		_, err = contract.Invoke(ctx, ex, headed{Tenant: "a"}, mesh.WithHeader("x-a11-deadline", "1"))
		check.Refused(t, err, mesh.DeadlineExceeded)
	})
}

func TestAnAutofillIsHiddenAndCannotBeOverridden(t *testing.T) {
	type secured struct {
		Query string `json:"query"`
		Key   string `json:"key,omitempty"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, contract := check.Context(t), mesh.Define[secured, string]("secured")
		ex := serve(contract.Bind(func(_ context.Context, in secured) (string, error) { return in.Query + in.Key, nil }, mesh.WithAutofill("key", "s3cret")))
		got, err := contract.Invoke(ctx, ex, secured{Query: "q:"})
		check.OK(t, err)
		check.Equal(t, got, "q:s3cret")
		_, err = contract.Invoke(ctx, ex, secured{"q:", "mine"})
		check.Refused(t, err, mesh.FailedPrecondition, `"key"`, "autofilled")
		schema, err := ex.Schema(ctx, "secured")
		check.OK(t, err)
		check.Equal(t, len(schema.Inputs), 1)
		all, err := mesh.GetSchema.Invoke(ctx, ex, mesh.SchemaRequest{Action: "secured"})
		check.OK(t, err)
		key := all.Document.Actions[0].Schema.Inputs[0]
		check.True(t, key.Name == "key" && key.Autofilled && key.Autofill == nil, "got %+v", key)
	})
}

func TestValuesAreValidatedAgainstTheirJSONSchema(t *testing.T) {
	type order struct {
		Items []struct {
			Count int `json:"count"`
		} `json:"items"`
	}
	type request struct {
		Order order  `json:"order"`
		Size  string `json:"size" default:"S"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ex := serve(mesh.Func("order", func(_ context.Context, in request) (int, error) { return in.Order.Items[0].Count, nil },
			mesh.WithJSONSchema("size", `{"enum":["S","L"]}`), mesh.WithJSONSchema("output", `{"minimum":0}`)))
		got, err := callRaw(t, ex, "order", map[string]mesh.Chunk{"order": jsonChunk(`{"items":[{"count":2}]}`)})
		check.OK(t, err)
		check.Equal(t, got, "2")
		_, err = callRaw(t, ex, "order", map[string]mesh.Chunk{"order": jsonChunk(`{"items":[{"count":"two"}]}`)})
		check.Fails(t, err, mesh.InvalidArgument, `input "order"`, `field "items[].count"`)
		_, err = callRaw(t, ex, "order", map[string]mesh.Chunk{"order": jsonChunk(`{"items":[{"count":2}]}`), "size": mesh.Text("XL")})
		check.Fails(t, err, mesh.InvalidArgument, `input "size"`, "XL")
		_, err = callRaw(t, ex, "order", map[string]mesh.Chunk{"order": jsonChunk(`{"items":[{"count":-1}]}`)})
		check.Fails(t, err, mesh.Internal, `output "output"`, "at least")
		_, err = callRaw(t, ex, "order", map[string]mesh.Chunk{"order": {Type: mesh.TypeMsgpack, Data: []byte{0xdd, 0x7f, 0xff, 0xff, 0xff}}})
		check.Fails(t, err, mesh.InvalidArgument, `"order"`, "cut short")
	})
}

type xmlCodec struct{}

func (xmlCodec) Marshal(value any) ([]byte, error)       { return xml.Marshal(value) }
func (xmlCodec) Unmarshal(data []byte, target any) error { return xml.Unmarshal(data, target) }

func TestCodecsFollowTheMimeTag(t *testing.T) {
	type Point struct {
		X int `json:"x"`
	}
	type coded struct {
		Packed Point `json:"packed" mime:"application/x-msgpack"`
		Marked Point `json:"marked" mime:"application/xml"`
	}
	mesh.RegisterCodec("application/xml", xmlCodec{})
	onBoth(t, func(t *testing.T, serve serve) {
		contract := mesh.Define[coded, int]("coded")
		ex := serve(contract.Bind(func(_ context.Context, in coded) (int, error) { return 10*in.Packed.X + in.Marked.X, nil }))
		sum, err := contract.Invoke(check.Context(t), ex, coded{Point{1}, Point{2}})
		check.OK(t, err)
		check.Equal(t, sum, 12)
		raw, err := callRaw(t, ex, "coded", map[string]mesh.Chunk{"packed": {Data: []byte("\x81\xa1x\x03")}, "marked": {Data: []byte("<Point><X>4</X></Point>")}})
		check.OK(t, err)
		check.Equal(t, raw, "34")
	})
}

func TestActionsAreDescribedWithTheirToolMetadata(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx := check.Context(t)
		tool := mesh.Func("search_web", identity[string], mesh.WithDescription("Searches."), mesh.WithTitle("Search"), mesh.WithToolName("search"),
			mesh.WithTags("web"), mesh.WithVersion("2"), mesh.WithTimeout(1500*time.Millisecond), mesh.ReadOnly(), mesh.Idempotent(),
			mesh.Destructive(false), mesh.OpenWorld(true), mesh.InternalOnly(), mesh.WithJSONField("output", "$"))
		ex := serve(tool, wait.Bind(nil), produce.Bind(countTo(0, nil)))
		names := func(request string) (names []string) {
			var filter mesh.Filter
			check.OK(t, json.Unmarshal([]byte(request), &filter))
			out, err := mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{Filter: filter})
			check.OK(t, err)
			for _, action := range out.Document.Actions {
				names = append(names, action.Schema.Name)
			}
			return names
		}
		check.Equal(t, names(`null`), []string{"produce", "search_web", "wait"})
		check.Equal(t, names(`["search", "w.*"]`), []string{"wait"})
		check.Equal(t, names(`{"runnable_only":true}`), []string{"produce", "search_web"})
		check.Equal(t, names(`{"exact":["__ping","wait"]}`), []string{"__ping", "wait"})
		check.Equal(t, names(`{"names":["__.*__"],"include_reserved":true}`), []string{"__get_schema__", "__list_actions__"})
		_, err := mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{Filter: mesh.Filter{Names: []string{"("}}})
		check.Fails(t, err, mesh.InvalidArgument, "pattern")
		_, err = mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{Filter: mesh.Filter{Names: slices.Repeat([]string{"a{999}"}, 20)}})
		check.Fails(t, err, mesh.InvalidArgument, "over the limit")

		out, err := mesh.GetSchema.Invoke(ctx, ex, mesh.SchemaRequest{Action: "search_web"})
		check.OK(t, err)
		check.Equal(t, out.Document.Actions[0].Schema, tool.Schema())
		_, err = mesh.GetSchema.Invoke(ctx, ex, mesh.SchemaRequest{Action: "search_wed"})
		check.Fails(t, err, mesh.NotFound, `did you mean "search_web"`)
		_, err = wait.Invoke(ctx, ex, none{})
		check.Refused(t, err, mesh.NotFound)
		pong, err := callRaw(t, ex, "__ping", map[string]mesh.Chunk{"input": mesh.Text("pong")})
		check.OK(t, err)
		check.Equal(t, pong, "pong")
	})
}

func TestANodeCanBeReadFromAnOffsetOrCleared(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, ex := check.Context(t), serve(produce.Bind(countTo(4, nil)))
		from := func(a *mesh.Action, offset int64) (text string, _ error) {
			chunks, err := drain(a.Output("output").AllFrom(ctx, offset))
			for _, chunk := range chunks {
				text += string(chunk.Data)
			}
			return text, err
		}
		retained, plain, cleared := mesh.NewAction(produce.Schema()), mesh.NewAction(produce.Schema()), mesh.NewAction(produce.Schema(), mesh.ClearOutputs())
		retained.Output("output").Retain(1 << 20)
		for _, a := range []*mesh.Action{retained, plain, cleared} {
			check.OK(t, a.Call(ctx, ex))
			check.OK(t, a.Wait(ctx))
		}
		for _, a := range []*mesh.Action{retained, plain} {
			text, err := from(a, 2)
			check.OK(t, err)
			check.Equal(t, text, "34")
		}
		text, err := from(retained, 1)
		check.OK(t, err)
		check.Equal(t, text, "234")
		_, err = from(plain, 1)
		check.Fails(t, err, mesh.OutOfRange)
		_, err = cleared.Output("output").Next(ctx)
		check.Fails(t, err, mesh.FailedPrecondition, "cleared")
	})
}

func TestInputsCanBeClearedAfterARun(t *testing.T) {
	ctx, ignore := check.Context(t), mesh.Define[mesh.Reader[string], none]("ignore")
	registry := mesh.NewRegistry(ignore.Bind(func(context.Context, mesh.Reader[string]) (none, error) { return none{}, nil }))
	for want, opts := range [][]mesh.CallOption{{mesh.ClearInputs()}, nil} {
		a := mesh.NewAction(ignore.Schema(), opts...)
		check.OK(t, a.Input("input").Put(ctx, mesh.Text("unread")))
		check.OK(t, a.Input("input").Finalize(ctx))
		check.OK(t, a.Call(ctx, registry))
		check.OK(t, a.Wait(ctx))
		left, _ := drain(a.Input("input").All(ctx))
		check.Equal(t, len(left), want)
	}
}
