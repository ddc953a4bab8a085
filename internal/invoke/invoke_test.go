package invoke_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// The tests of calls run under synctest, which fails them if a goroutine is left waiting.

func newAction() *mesh.Action {
	return mesh.NewAction(&mesh.Schema{
		Name:    "test",
		Inputs:  []mesh.Port{{Name: "in", Type: mesh.TypeText}},
		Outputs: []mesh.Port{{Name: "a", Type: mesh.TypeText}, {Name: "b", Type: mesh.TypeText}},
	})
}

func numbers(count int) (chunks []mesh.Chunk) {
	for i := range count {
		chunks = append(chunks, mesh.Text(fmt.Sprint(i)))
	}
	return chunks
}

func readAll(ctx context.Context, node *mesh.Node) (texts []string, _ error) {
	for chunk, err := range node.All(ctx) {
		if err != nil {
			return texts, err
		}
		texts = append(texts, string(chunk.Data))
	}
	return texts, nil
}

func ignore(string, mesh.Chunk) error { return nil }

func TestFeedWritesWhatFitsAtOnceAndTheRestLater(t *testing.T) {
	large := mesh.Text(strings.Repeat("x", 2*limit.BufferBytes))
	for name, c := range map[string]struct {
		values []mesh.Chunk
		atOnce bool
	}{
		"none":         {nil, true},
		"a few":        {numbers(3), true},
		"one large":    {[]mesh.Chunk{large}, true},
		"many":         {numbers(3 * limit.BufferChunks), false},
		"a few, large": {[]mesh.Chunk{large, large, large}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				input := newAction().Input("in")
				invoke.Feed(ctx, input, c.values)
				if c.atOnce {
					cancel() // it would stop a write in the background
				}
				texts, err := readAll(t.Context(), input)
				check.OK(t, err)
				check.True(t, slices.EqualFunc(texts, c.values, func(text string, value mesh.Chunk) bool { return text == string(value.Data) }), "the values have changed")
			})
		})
	}
}

func TestFeedStopsWithTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAction()
		invoke.Feed(context.Background(), a.Input("in"), numbers(3*limit.BufferChunks))
		check.OK(t, a.Run(t.Context(), func(context.Context, *mesh.Action) error { return nil }))
		check.OK(t, invoke.Read(a, invoke.Sink{Value: ignore}))
	})
}

func TestFeedAbortsAnInputThatRefusesAValue(t *testing.T) {
	input := newAction().Input("in")
	invoke.Feed(t.Context(), input, []mesh.Chunk{{Type: strings.Repeat("x", limit.MediaType+1)}})
	_, err := readAll(t.Context(), input)
	check.Fails(t, err, mesh.InvalidArgument, "media type")
}

func TestStreamJoinsSourcesAndNeverEndsACutOneCleanly(t *testing.T) {
	source := func(text string, err error) invoke.Source {
		return func(put func(mesh.Chunk) error) error { return errors.Join(put(mesh.Text(text)), err) }
	}
	input := newAction().Input("in")
	invoke.Stream(t.Context(), input, source("1", nil), source("2", nil))
	texts, err := readAll(t.Context(), input)
	check.OK(t, err)
	check.Equal(t, texts, []string{"1", "2"})

	input = newAction().Input("in")
	invoke.Stream(t.Context(), input, source("1", errors.New("disk failed")), source("2", nil))
	texts, err = readAll(t.Context(), input)
	check.Fails(t, err, mesh.InvalidArgument, `input "in": disk failed`)
	check.Equal(t, texts, []string{"1"})
}

func TestReadDeliversValuesEndsAndTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, values := newAction(), numbers(3*limit.BufferChunks)
		log := a.Logs()
		check.OK(t, a.Run(t.Context(), func(ctx context.Context, a *mesh.Action) error {
			mesh.Logger(ctx).Info("working")
			return errors.Join(a.Output("b").Finalize(ctx, values...), a.Output("a").Finalize(ctx, mesh.Text("last")))
		}))
		got := map[string]*[]string{"a": {}, "b": {}, "log": {}}
		note := func(port, text string) error {
			*got[port] = append(*got[port], text)
			return nil
		}
		check.OK(t, invoke.Read(a, invoke.Sink{
			Value:  func(output string, chunk mesh.Chunk) error { return note(output, string(chunk.Data)) },
			End:    func(output string, err error) error { return note(output, fmt.Sprint("end ", err)) },
			Log:    log,
			Record: func(chunk mesh.Chunk) error { return note("log", string(chunk.Data)) },
		}))
		check.Equal(t, *got["a"], []string{"last", "end <nil>"})
		check.Equal(t, (*got["b"])[len(values)-1:], []string{fmt.Sprint(len(values) - 1), "end <nil>"})
		check.Equal(t, *got["log"], []string{"working"})
	})
}

func TestASinkThatFailsCancelsTheCall(t *testing.T) {
	full := errors.New("the disk is full")
	for _, part := range []string{"value", "end", "record"} {
		t.Run(part, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, refusals := newAction(), 0
				log := a.Logs()
				check.OK(t, a.Run(t.Context(), func(ctx context.Context, a *mesh.Action) error {
					mesh.Logger(ctx).Info("working")
					_ = a.Output("a").Finalize(ctx, numbers(3)...)
					<-ctx.Done()
					return ctx.Err()
				}))
				failIf := func(mine bool) error {
					if !mine {
						return nil
					}
					refusals++
					return full
				}
				err := invoke.Read(a, invoke.Sink{
					Value:  func(string, mesh.Chunk) error { return failIf(part == "value") },
					End:    func(output string, _ error) error { return failIf(part == "end" && output == "a") },
					Log:    log,
					Record: func(mesh.Chunk) error { return failIf(part == "record") },
				})
				check.Equal(t, err, full)
				check.Equal(t, refusals, 1)
				check.Fails(t, a.Wait(t.Context()), mesh.Canceled)
			})
		})
	}
}

func TestTheStatusComesBeforeTheErrorOfAnOutput(t *testing.T) {
	for want, status := range map[mesh.Code]error{mesh.DataLoss: nil, mesh.NotFound: mesh.Errorf(mesh.NotFound, "gone")} {
		a := newAction()
		check.OK(t, a.Run(t.Context(), func(_ context.Context, a *mesh.Action) error {
			a.Output("b").Abort(mesh.Errorf(mesh.DataLoss, "torn"))
			return status
		}))
		check.Fails(t, invoke.Read(a, invoke.Sink{Value: ignore}), want)
	}
}

func TestReadDeliversWhatACancelledHandlerStillWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		a := newAction()
		check.OK(t, a.Run(ctx, func(ctx context.Context, a *mesh.Action) error {
			cancel()
			<-ctx.Done()
			return errors.Join(a.Output("a").Put(context.WithoutCancel(ctx), mesh.Text("bye")), ctx.Err())
		}))
		result := invoke.Result{Limit: invoke.NoLimit}
		check.Fails(t, invoke.Read(a, invoke.Sink{Value: result.Add}), mesh.Canceled)
		check.Equal(t, string(result.JSON(mesh.Port{Name: "a"})), `["bye"]`)
	})
}

func TestResultWritesOutputsAsJSON(t *testing.T) {
	result := invoke.Result{Limit: invoke.NoLimit}
	check.OK(t, result.Add("one", mesh.Text("<a>")))
	check.OK(t, result.Add("many", mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(`{ "n": 1 }`)}))
	check.OK(t, result.Add("many", mesh.Chunk{Type: mesh.TypeBytes, Data: []byte{0xff}}))
	err := result.Add("many", mesh.Chunk{Type: mesh.TypeJSON, Data: []byte("{")})
	check.True(t, err != nil && !errors.Is(err, invoke.ErrTooLarge), "broken JSON gave %v", err)

	check.Equal(t, string(result.JSON(mesh.Port{Name: "one", Unary: true})), `"<a>"`)
	check.Equal(t, string(result.JSON(mesh.Port{Name: "many"})), `[{"n":1},"/w=="]`)
	check.Equal(t, string(result.JSON(mesh.Port{Name: "none"})), `[]`)
	check.Equal(t, result.JSON(mesh.Port{Name: "none", Unary: true}), nil)
}

func TestResultHasOneLimitForAllOutputs(t *testing.T) {
	result := invoke.Result{Limit: int64(len(`"a","b",`))}
	check.OK(t, result.Add("a", mesh.Text("a")))
	check.OK(t, result.Add("b", mesh.Text("b")))
	check.Equal(t, result.Count(1), invoke.ErrTooLarge)
	check.Equal(t, result.Add("b", mesh.Text("c")), invoke.ErrTooLarge)
	check.Equal(t, string(result.JSON(mesh.Port{Name: "b"})), `["b"]`)

	result.Reset()
	check.OK(t, result.Add("b", mesh.Text("again")))
	check.Equal(t, string(result.JSON(mesh.Port{Name: "b"})), `["again"]`)
}
