package integration

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// A gate is a handler that says when it has started and how its context ended,
// and waits until it is opened.
type gate struct {
	started, open chan none
	ended         chan error
}

var wait = mesh.Define[none, none]("wait")

func newGate() *gate { return &gate{make(chan none, 1024), make(chan none), make(chan error, 1024)} }

func (g *gate) handle(ctx context.Context, _ none) (none, error) {
	g.started <- none{}
	select {
	case <-g.open:
	case <-ctx.Done():
		g.ended <- ctx.Err()
	}
	return none{}, ctx.Err()
}

func TestDispatchAndCompletionAreSeparateBarriers(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, g := check.Context(t), newGate()
		call := wait.Start(ctx, serve(wait.Bind(g.handle)), none{})
		check.OK(t, call.WaitDispatch(ctx))
		impatient, cancel := context.WithCancel(ctx)
		cancel()
		_, err := call.Wait(impatient)
		check.Fails(t, err, mesh.Canceled)
		close(g.open)
		_, err = call.Wait(ctx)
		check.OK(t, err) // the first wait's context did not own the call
	})
}

func TestCancelReachesTheHandler(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, g := check.Context(t), newGate()
		call := wait.Start(ctx, serve(wait.Bind(g.handle)), none{})
		check.Receive(t, g.started)
		call.Cancel()
		check.Equal(t, check.Receive(t, g.ended), context.Canceled)
		_, err := call.Wait(ctx)
		check.True(t, errors.Is(err, context.Canceled) && !mesh.NotStarted(err), "got %#v", err)
	})
}

func TestTheDeadlineReachesTheHandler(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		left := mesh.Define[none, time.Duration]("left")
		ex := serve(wait.Bind(newGate().handle), left.Bind(func(ctx context.Context, _ none) (time.Duration, error) {
			deadline, _ := ctx.Deadline()
			return time.Until(deadline), nil
		}))
		ctx, cancel := context.WithTimeout(check.Context(t), time.Hour)
		defer cancel()
		got, err := left.Invoke(ctx, ex, none{})
		check.OK(t, err)
		check.True(t, got > 58*time.Minute && got <= time.Hour, "the handler had %v left", got)
		ctx, cancel = context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err = wait.Invoke(ctx, ex, none{})
		check.Fails(t, err, mesh.DeadlineExceeded)
	})
}

func TestACallThatIsAlreadyCancelledNeverStarts(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		g := newGate()
		ctx, cancel := context.WithCancel(check.Context(t))
		cancel()
		_, err := wait.Invoke(ctx, serve(wait.Bind(g.handle)), none{})
		check.Refused(t, err, mesh.Canceled)
		check.Equal(t, len(g.started), 0)
	})
}

func TestACancelledHandlerCanStillWriteItsUsage(t *testing.T) {
	type generate struct {
		Tokens mesh.Writer[int]    `json:"tokens"`
		Usage  mesh.Writer[string] `json:"usage"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		contract := mesh.Define[generate, int]("generate")
		ex := serve(contract.Bind(func(ctx context.Context, in generate) (int, error) {
			_ = in.Tokens.Put(ctx, 1)
			<-ctx.Done()
			return 42, in.Usage.Put(context.WithoutCancel(ctx), "1 token")
		}))
		ctx, cancel := context.WithCancel(check.Context(t))
		defer cancel()
		var usage []string
		out, err := contract.Invoke(ctx, ex, generate{mesh.Each(func(context.Context, int) error { cancel(); return nil }), into(&usage)})
		check.Fails(t, err, mesh.Canceled)
		check.Equal(t, usage, []string{"1 token"})
		check.Equal(t, out, 42)
	})
}

func TestAHandlerThatIgnoresCancelIsLeftBehind(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		begun, release, late := make(chan none), make(chan none), make(chan error)
		call := produce.Start(check.Context(t), serve(produce.Bind(func(ctx context.Context, out mesh.Writer[int]) (none, error) {
			close(begun)
			<-release
			late <- out.Put(context.WithoutCancel(ctx), 1)
			return none{}, nil
		})), into(new([]int)))
		check.Receive(t, begun)
		call.Cancel()
		_, err := call.Wait(check.Context(t))
		check.Fails(t, err, mesh.Canceled)
		close(release)
		check.Fails(t, check.Receive(t, late), mesh.Canceled)
	})
}

func TestASchemasTimeoutIsEnforced(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		release := make(chan none)
		defer close(release)
		stuck := mesh.Define[none, none]("stuck", mesh.WithTimeout(20*time.Millisecond))
		ex := serve(wait.Bind(newGate().handle, mesh.WithTimeout(20*time.Millisecond)),
			stuck.Bind(func(context.Context, none) (none, error) { return <-release, nil }))
		for _, contract := range []mesh.Contract[none, none]{wait, stuck} {
			_, err := contract.Invoke(check.Context(t), ex, none{})
			check.Fails(t, err, mesh.DeadlineExceeded, "timeout of 20ms")
		}
	})
}

func TestAHandlerThatEndsItsGoroutineFailsTheCall(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		_, err := wait.Invoke(check.Context(t), serve(wait.Bind(func(context.Context, none) (none, error) {
			runtime.Goexit()
			return none{}, nil
		})), none{})
		check.Fails(t, err, mesh.Internal)
	})
}

func TestAnUntypedActionRunsOnce(t *testing.T) {
	schema := &mesh.Schema{
		Name:    "shout",
		Inputs:  []mesh.Port{{Name: "text", Type: mesh.TypeText, Unary: true, Required: true}},
		Outputs: []mesh.Port{{Name: "loud", Type: mesh.TypeText, Unary: true}, {Name: "unused", Type: mesh.TypeText}},
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ctx := check.Context(t)
		ex := serve(mesh.Bind(schema, func(ctx context.Context, a *mesh.Action) error {
			text, err := a.Input("text").Consume(ctx)
			if err != nil {
				return err
			}
			return a.Output("loud").Finalize(ctx, mesh.Text(string(text.Data)+"! from "+a.ID()))
		}))
		a := mesh.NewAction(schema, mesh.WithID("call-7"))
		done := make(chan error, 1)
		a.OnDone(func(err error) { done <- err })
		check.OK(t, a.Call(ctx, ex))
		check.OK(t, a.WaitDispatch(ctx))
		check.OK(t, a.Input("text").Finalize(ctx, mesh.Text("hey")))
		loud, err := a.Output("loud").Consume(ctx)
		check.OK(t, err)
		check.Equal(t, string(loud.Data), "hey! from call-7")
		check.OK(t, a.Wait(ctx))
		check.OK(t, check.Receive(t, done))
		_, err = a.Output("unused").Consume(ctx)
		check.True(t, errors.Is(err, mesh.ErrNoValue), "got %v", err)
		check.Fails(t, a.Call(ctx, ex), mesh.FailedPrecondition, "runs once")

		empty := mesh.NewAction(schema)
		empty.Input("text").Close()
		check.OK(t, empty.Call(ctx, ex))
		check.Refused(t, empty.Wait(ctx), mesh.InvalidArgument, `requires the input "text"`)
	})
}
