package a11_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/a11/recording"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

type result struct {
	Result string `json:"result"`
}

// recordedActions are those of the server in the recordings.
func recordedActions() []mesh.Binding {
	unary := func(name string) []mesh.Port {
		return []mesh.Port{{Name: name, Type: mesh.TypeText, Unary: true, Required: true}}
	}
	stream := func(name string) []mesh.Port { return []mesh.Port{{Name: name, Type: mesh.TypeText}} }
	return []mesh.Binding{
		mesh.Bind(&mesh.Schema{Name: "upper", Inputs: unary("text"), Outputs: unary("result")}, func(ctx context.Context, a *mesh.Action) error {
			chunk, err := a.Input("text").Consume(ctx)
			if err != nil {
				return err
			}
			return a.Output("result").Finalize(ctx, mesh.Text(strings.ToUpper(string(chunk.Data))))
		}),
		mesh.Bind(&mesh.Schema{Name: "echo", Inputs: stream("input"), Outputs: stream("output")}, func(ctx context.Context, a *mesh.Action) error {
			for chunk, err := range a.Input("input").All(ctx) {
				if err == nil {
					err = a.Output("output").Put(ctx, chunk)
				}
				if err != nil {
					return err
				}
			}
			return a.Output("output").Finalize(ctx)
		}),
		mesh.Bind(&mesh.Schema{Name: "fail", Inputs: unary("text"), Outputs: unary("result")}, func(context.Context, *mesh.Action) error {
			return &mesh.Error{Code: mesh.InvalidArgument, Message: "bad text", Details: map[string]string{"field": "text"}}
		}),
		mesh.Func("hang", func(ctx context.Context, _ none) (result, error) {
			<-ctx.Done()
			return result{}, ctx.Err()
		}),
		mesh.Func("chatty", func(ctx context.Context, _ none) (result, error) {
			mesh.Logger(ctx).Info("working")
			return result{"done"}, nil
		}),
	}
}

// The client's frames are sent byte for byte, each once the door has answered as
// far as the recorded server had. Both must then have said the same.
func TestRecordings(t *testing.T) {
	t.Parallel()
	check.Shared(t, "vectors/a11")
	url, _ := serve(t, gateway.Config{}, recordedActions()...)
	recording.Each(t, func(t *testing.T, frames []recording.Frame) {
		c, recorded := dial(t, url), newView(t)
		for _, f := range frames {
			switch f.Dir {
			case "c2s":
				c.until(func() bool { return c.caughtUpWith(recorded) })
				check.OK(t, c.socket.Write(c.ctx, websocket.MessageBinary, f.Data))
			case "s2c":
				recorded.add(f.Data)
			}
		}
		if recorded.trailers != nil {
			check.OK(t, c.ended())
		} else {
			_, _, err := c.socket.Read(c.ctx)
			check.Equal(t, int(websocket.CloseStatus(err)), frames[len(frames)-1].Close.Code)
		}
		check.Equal(t, len(c.statuses), len(recorded.statuses))
		for id, want := range recorded.statuses {
			sameStatus(t, mesh.ErrorOf(c.statuses[id]), mesh.ErrorOf(want))
		}
		for id, want := range recorded.nodes {
			sameNode(t, id, c.node(id), want)
		}
		for id, got := range c.nodes {
			check.True(t, got.End != a11wire.Open && (recorded.nodes[id] != nil || len(got.values) == 0), "%s is left open, or has values of its own", id)
		}
	})
}

func (v *view) caughtUpWith(other *view) bool {
	for id := range other.statuses {
		if !v.has(id) {
			return false
		}
	}
	for id, n := range other.nodes {
		if len(v.node(id).values) < len(n.values) {
			return false
		}
	}
	return true
}

func sameStatus(t *testing.T, got, want *mesh.Error) {
	t.Helper()
	if check.Equal(t, got == nil, want == nil); got != nil {
		check.Equal(t, []any{got.Code, got.Details}, []any{want.Code, want.Details})
	}
}

func sameNode(t *testing.T, id string, got, want *node) {
	t.Helper()
	check.Equal(t, []any{id, got.End, got.finalValue, len(got.values)}, []any{id, want.End, want.finalValue, len(want.values)})
	sameStatus(t, got.Status, want.Status)
	for i, value := range want.values {
		check.Equal(t, []any{got.values[i].Type, got.values[i].Time.IsZero(), got.values[i].Attributes["level"]}, []any{value.Type, value.Time.IsZero(), value.Attributes["level"]})
		if value.Type == mesh.TypeJSON {
			check.Equal(t, parsed(t, got.values[i].Data), parsed(t, value.Data))
		} else {
			check.Equal(t, got.values[i].Data, value.Data)
		}
	}
}

func parsed(t *testing.T, data []byte) (value any) {
	check.OK(t, json.Unmarshal(data, &value))
	return value
}

func TestTheGoldenDocumentIsServedUnchanged(t *testing.T) {
	t.Parallel()
	var golden struct{ Callable json.RawMessage }
	var document mesh.Document
	check.OK(t, json.Unmarshal(recording.File(t, "schema_document.json"), &golden))
	check.OK(t, json.Unmarshal(golden.Callable, &document))
	url, _ := serve(t, gateway.Config{}, mesh.Bind(document.Actions[0].Schema, func(context.Context, *mesh.Action) error { return nil }))
	c := dial(t, url)
	check.OK(t, c.run(action("a", "__list_actions__"), a11wire.CloseMarker("a#request")))
	check.Equal(t, parsed(t, c.node("a#actions").values[0].Data), parsed(t, []byte(strings.Replace(string(golden.Callable), `"runnable": false`, `"runnable": true`, 1))))
}

func TestTheLogHasTheGoldenLevels(t *testing.T) {
	t.Parallel()
	var golden struct {
		Port       string
		Levels     []string
		Attributes struct{ Level string }
	}
	check.OK(t, json.Unmarshal(recording.File(t, "log_chunk.json"), &golden))
	url, _ := serve(t, gateway.Config{}, mesh.Func("levels", func(ctx context.Context, _ none) (none, error) {
		for level := slog.LevelDebug; level <= slog.LevelError+4; level += 4 {
			mesh.Logger(ctx).Log(ctx, level, "said", "not.a name", 1)
		}
		return none{}, nil
	}))
	c := dial(t, url)
	check.OK(t, c.run(action("a", "levels")))
	check.True(t, slices.EqualFunc(c.node("a#"+golden.Port).values, golden.Levels, func(record a11wire.Chunk, level string) bool {
		return record.Attributes[golden.Attributes.Level] == level && record.Attributes["not_a_name"] == "1"
	}), "the log is %v", c.node("a#"+golden.Port).values)
}
