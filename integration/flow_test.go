package integration

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func flowWith(body string) string { return "flow main {\nout r: string stream\n" + body + "\n}" }

// runFlow runs a flow beside local, with remote as its mesh.
func runFlow(ctx context.Context, t *testing.T, local *mesh.Registry, remote mesh.Executor, body string, opts ...mesh.CallOption) ([]string, error) {
	program, err := flow.Compile("test.flow", []byte(flowWith(body)))
	check.OK(t, err)
	main, err := program.Flow("main")
	check.OK(t, err)
	var out struct{ R []string }
	err = main.Invoke(ctx, local, nil, &out, append(opts, mesh.WithNestedExecutor(remote))...)
	return out.R, err
}

// saying is an action that answers with text and two headers.
func saying(name, text string, opts ...mesh.Option) mesh.Binding {
	return mesh.Func(name, func(ctx context.Context, _ none) (string, error) {
		headers := mesh.FromContext(ctx).Headers()
		return text + headers["x-a11-user"] + headers["x-team"], nil
	}, opts...)
}

func TestFlowRunsHereAndCallsThere(t *testing.T) {
	t.Parallel()
	ctx := check.Context(t)
	id := mesh.Func("id", func(ctx context.Context, _ none) (string, error) { return mesh.FromContext(ctx).ID(), nil })
	m := meshtest.New(t, saying("who", "remote"), saying("far", ""), mesh.Func("same", identity[string]))
	local := mesh.NewRegistry(saying("who", "local"), id, mesh.Bind(saying("described", "").Schema(), nil))

	got, err := runFlow(ctx, t, local, m, `
		a = run who()
		b = call who() forward headers "x-t*"
		c = call who() with "x-team": 7
		d = run id() id "mine"
		e = call same(input: "a" then "b")
		f = try call same()
		a.output then b.output then c.output then d.output then [e.output, e.output] | flatten then f.status.code -> r`,
		mesh.WithHeader("x-a11-user", " ada"), mesh.WithHeader("x-team", " ops"))
	check.OK(t, err)
	check.Equal(t, got, []string{"local ada", "remote ada ops", "remote ada7", "mine", "ab", "ab", "INVALID_ARGUMENT"})

	for body, code := range map[string]mesh.Code{
		"try run far()":                                    mesh.FailedPrecondition,
		"try run described()":                              mesh.FailedPrecondition,
		"try call far(nope: 1)":                            mesh.NotFound,
		"n = node()\ntry call same(input: n.id)":           mesh.Unimplemented,
		"n = node()\ntry call far() with \"x-node\": n.id": mesh.Unimplemented,
	} {
		_, err := runFlow(ctx, t, local, m, body)
		check.Fails(t, err, code)
	}
}

func TestFlowStopsRemoteSteps(t *testing.T) {
	t.Parallel()
	started, stopped := make(chan none, 1), make(chan none, 1)
	m := meshtest.New(t, mesh.Func("hang", func(ctx context.Context, in relay[string]) (none, error) {
		started <- none{}
		_ = in.Out.Put(ctx, "running")
		<-ctx.Done()
		stopped <- none{}
		return none{}, ctx.Err()
	}))
	for ending, code := range map[string]mesh.Code{"if h.out { fail data_loss }": mesh.DataLoss, "if h.out { cancel h }": mesh.Canceled, "": mesh.Canceled} {
		ctx, cancel := context.WithCancel(check.Context(t))
		go func() {
			if <-started; ending == "" {
				cancel()
			}
		}()
		_, err := runFlow(ctx, t, mesh.NewRegistry(), m, "h = call hang()\n"+ending)
		check.Fails(t, err, code)
		check.Receive(t, stopped)
		cancel()
	}
}

func TestSentFlowsReachOnlyWhatTheCallerMay(t *testing.T) {
	t.Parallel()
	type sent struct {
		Source string `json:"source"`
	}
	type ran struct {
		Outputs struct {
			R []string `json:"r"`
		} `json:"outputs"`
	}
	type checked struct {
		OK          bool              `json:"ok"`
		Diagnostics []flow.Diagnostic `json:"diagnostics"`
	}
	type listed struct {
		Actions json.RawMessage `json:"actions"`
	}
	onlyRoot := mesh.WithInterceptors(func(next mesh.Handler) mesh.Handler {
		return func(ctx context.Context, a *mesh.Action) error {
			if user, _ := a.Header("x-a11-user"); user != "root" {
				return mesh.Errorf(mesh.PermissionDenied, "not for %s", user)
			}
			return next(ctx, a)
		}
	})
	ctx, ada := check.Context(t), mesh.WithHeader("x-a11-user", "ada")
	m := meshtest.New(t, saying("who", ""), saying("secret", "", mesh.InternalOnly()), saying("admin", "", onlyRoot), saying("barred", ""))
	m.AddWorker(worker.Config{}, append(flow.MetaActions(flow.MetaConfig{
		Mesh: m, Allow: func(_ context.Context, action *mesh.Schema) bool { return action.Name != "barred" },
	}), saying("near", "", onlyRoot))...)
	run := mesh.Define[sent, ran]("flow_run")

	out, err := run.Invoke(ctx, m, sent{flowWith("w = call who()\nw.output -> r")}, ada)
	check.OK(t, err)
	check.Equal(t, out.Outputs.R, []string{"ada"})
	for body, code := range map[string]mesh.Code{
		"call admin()": mesh.PermissionDenied, "run near()": mesh.PermissionDenied, "call barred()": mesh.PermissionDenied,
		"call secret()": mesh.PermissionDenied, "call secret()\n}\nflow secret {": mesh.PermissionDenied,
		"run __list_actions__()": mesh.PermissionDenied, "run flow_run()": mesh.PermissionDenied,
		`call admin() with "X-A11-User": "root"`: mesh.InvalidArgument, `header "x-a11-user"`: mesh.InvalidArgument,
	} {
		_, err := run.Invoke(ctx, m, sent{flowWith(body)}, ada)
		check.Fails(t, err, code)
	}

	report, err := mesh.Define[sent, checked]("flow_check").Invoke(ctx, m, sent{flowWith("call who()\ncall secret()")})
	check.OK(t, err)
	check.True(t, !report.OK && len(report.Diagnostics) == 1 && report.Diagnostics[0].Line == 4, "got %+v", report)
	list, err := mesh.Define[none, listed]("flow_actions").Invoke(ctx, m, none{})
	check.OK(t, err)
	check.Contains(t, string(list.Actions), `"who"`, `"near"`)
	check.True(t, !strings.Contains(string(list.Actions), "secret") && !strings.Contains(string(list.Actions), "barred"), "got %s", list.Actions)
}
