package integration

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

var (
	copyInts = mesh.Define[relay[int], none]("copy")
	produce  = mesh.Define[mesh.Writer[int], none]("produce")
)

// countTo writes 1 to n, and then ends with err.
func countTo(n int, end error) func(context.Context, mesh.Writer[int]) (none, error) {
	return func(ctx context.Context, out mesh.Writer[int]) (none, error) {
		for i := 1; i <= n; i++ {
			if err := out.Put(ctx, i); err != nil {
				return none{}, err
			}
		}
		return none{}, end
	}
}

func TestDataIsDeliveredBeforeAnError(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		failure := &mesh.Error{Code: mesh.NotFound, Message: "no more", Details: map[string]string{"at": "10000"}}
		var got []int
		_, err := produce.Invoke(check.Context(t), serve(produce.Bind(countTo(10000, failure))), into(&got))
		check.Fails(t, err, mesh.NotFound, "no more")
		check.Equal(t, len(got), 10000)
		check.Equal(t, mesh.ErrorOf(err).Details, failure.Details)
		check.True(t, errors.Is(err, failure) && !mesh.NotStarted(err), "the error lost its identity: %#v", err)
	})
}

func TestAPanicIsInternalAndTheWorkerLivesOn(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		divide := mesh.Define[int, int]("divide")
		ex := serve(divide.Bind(func(_ context.Context, n int) (int, error) { return 6 / n, nil }))
		_, err := divide.Invoke(check.Context(t), ex, 0)
		check.Fails(t, err, mesh.Internal, "panicked", "divide by zero")
		out, err := divide.Invoke(check.Context(t), ex, 2)
		check.OK(t, err)
		check.Equal(t, out, 3)
	})
}

func TestForgottenPortsNeverHangACall(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ex := serve(produce.Bind(countTo(10*limit.BufferChunks, nil)), copyInts.Bind(copyStream))
		_, err := produce.Invoke(check.Context(t), ex, mesh.Writer[int]{})
		check.OK(t, err)
		var got []int
		_, err = copyInts.Invoke(check.Context(t), ex, relay[int]{Out: into(&got)})
		check.OK(t, err)
		check.Equal(t, len(got), 0)
	})
}

func TestAnOutputThatTheCallerDoesNotKnowIsDropped(t *testing.T) {
	type newer struct {
		Text  string           `json:"text"`
		Extra mesh.Writer[int] `json:"extra"`
	}
	type older struct {
		Text string `json:"text"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		ex := serve(mesh.Func("act", func(ctx context.Context, in newer) (string, error) {
			_, err := countTo(10*limit.BufferChunks, nil)(ctx, in.Extra)
			return in.Text, err
		}))
		out, err := mesh.Define[older, string]("act").Invoke(check.Context(t), ex, older{"hi"})
		check.OK(t, err)
		check.Equal(t, out, "hi")
	})
}

func TestAPortThatTheHandlerLacksIsRefused(t *testing.T) {
	type misspelt struct {
		Inn mesh.Reader[int] `json:"inn"`
	}
	onBoth(t, func(t *testing.T, serve serve) {
		_, err := mesh.Define[misspelt, none]("copy").Invoke(check.Context(t), serve(copyInts.Bind(copyStream)), misspelt{mesh.Values(1)})
		check.Refused(t, err, mesh.FailedPrecondition, `no input "inn"`, `"in"`)
	})
}

func TestAnUnknownActionIsNotFound(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ex := serve()
		reader, writer := mesh.Pipe[int]()
		_, err := produce.Invoke(check.Context(t), ex, writer)
		check.Refused(t, err, mesh.NotFound, `"produce"`)
		_, err = drain(reader.All(check.Context(t)))
		check.Fails(t, err, mesh.NotFound)
		_, err = ex.Schema(check.Context(t), "produce")
		check.Refused(t, err, mesh.NotFound)
	})
}

func TestStreamsAreFullDuplex(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx := check.Context(t)
		requests, ask := mesh.Pipe[int]()
		answers, answer := mesh.Pipe[int]()
		call := copyInts.Start(ctx, serve(copyInts.Bind(copyStream)), relay[int]{requests, answer})
		check.OK(t, call.WaitDispatch(ctx))
		next, stop := iter.Pull2(answers.All(ctx))
		defer stop()
		for i := range 50 {
			check.OK(t, ask.Put(ctx, i))
			got, err, _ := next()
			check.OK(t, err)
			check.Equal(t, got, i)
		}
		check.OK(t, ask.Finalize(ctx))
		_, err := call.Wait(ctx)
		check.OK(t, err)
		_, _, more := next()
		check.True(t, !more, "the pipe should have ended")
	})
}

func TestPipesChainCallsAndTheirErrors(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx := check.Context(t)
		ex := serve(produce.Bind(countTo(3, mesh.Errorf(mesh.DataLoss, "the tape broke"))), copyInts.Bind(copyStream))
		reader, writer := mesh.Pipe[int]()
		first := produce.Start(ctx, ex, writer)
		_, err := copyInts.Invoke(ctx, ex, relay[int]{In: reader})
		check.Fails(t, err, mesh.DataLoss, "the tape broke")
		_, err = first.Wait(ctx)
		check.Fails(t, err, mesh.DataLoss)
	})
}

func TestAFailedInputFailsTheCallEvenIfIgnored(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		sum := mesh.Define[mesh.Reader[int], int]("sum")
		ex := serve(sum.Bind(func(ctx context.Context, in mesh.Reader[int]) (total int, _ error) {
			for n, err := range in.All(ctx) {
				if err == nil {
					total += n
				}
			}
			return total, nil
		}))
		total, err := sum.Invoke(check.Context(t), ex, mesh.From(func(context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) { _ = yield(5, nil) && yield(0, errors.New("disk failed")) }
		}))
		check.Fails(t, err, mesh.Unknown, "disk failed")
		check.Equal(t, total, 0)
	})
}

func TestAHandlerMayFinishBeforeItsInput(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		first := mesh.Define[mesh.Reader[int], int]("first")
		ex := serve(first.Bind(func(ctx context.Context, in mesh.Reader[int]) (n int, err error) {
			for n, err = range in.All(ctx) {
				break
			}
			return n, err
		}))
		stopped := make(chan none)
		out, err := first.Invoke(check.Context(t), ex, mesh.From(func(context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				defer close(stopped)
				for n := 1; yield(n, nil); n++ {
				}
			}
		}))
		check.OK(t, err)
		check.Equal(t, out, 1)
		check.Receive(t, stopped)
	})
}

func TestACallbackErrorCancelsTheCall(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ended := make(chan error, 1)
		ex := serve(produce.Bind(func(ctx context.Context, out mesh.Writer[int]) (none, error) {
			_, err := countTo(1<<60, nil)(ctx, out)
			ended <- err
			return none{}, err
		}))
		enough := errors.New("enough")
		_, err := produce.Invoke(check.Context(t), ex, mesh.Each(func(context.Context, int) error { return enough }))
		check.True(t, errors.Is(err, enough), "got %v", err)
		check.Fails(t, check.Receive(t, ended), mesh.Canceled)
	})
}

func TestAStalledPortBlocksOnlyItsWriter(t *testing.T) {
	type two struct {
		Bulk   mesh.Writer[[]byte] `json:"bulk"`
		Tokens mesh.Writer[int]    `json:"tokens"`
	}
	const pieces, pieceSize, tokens = 600, 64 << 10, 50000
	onBoth(t, func(t *testing.T, serve serve) {
		var written atomic.Int64
		contract := mesh.Define[two, none]("two")
		ex := serve(contract.Bind(func(ctx context.Context, in two) (_ none, err error) {
			done := make(chan error)
			go func() {
				_, err := countTo(tokens, nil)(ctx, in.Tokens)
				done <- err
			}()
			for piece := make([]byte, pieceSize); written.Load() < pieces && err == nil; written.Add(1) {
				err = in.Bulk.Put(ctx, piece)
			}
			return none{}, errors.Join(err, <-done)
		}))
		var ahead int64
		allTokens, got := make(chan none), 0
		_, err := contract.Invoke(check.Context(t), ex, two{
			Bulk: mesh.Each(func(context.Context, []byte) error {
				if got++; got == 1 {
					<-allTokens
					ahead = written.Load() * pieceSize
				}
				return nil
			}),
			Tokens: mesh.Each(func(_ context.Context, n int) error {
				if n == tokens {
					close(allTokens)
				}
				return nil
			}),
		})
		check.OK(t, err)
		check.Equal(t, got, pieces)
		check.True(t, ahead <= 8*limit.BufferBytes, "the writer ran %d bytes ahead of a stalled reader", ahead)
	})
}
