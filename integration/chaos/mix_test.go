//go:build unix

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// A callKind is one way to call.
type callKind struct {
	name   string
	weight int
	call   func(ctx context.Context, number int) outcome
	// A resumable call must not fail while the mesh is reachable, from its gateway if it has one.
	durable, resumable bool
	gateway            *member
}

// mix returns each kind of call that is asked for, as often as its weight says.
func (w *world) mix() (mix []*callKind) {
	kinds := []*callKind{
		{name: "short", weight: 60, call: w.echo(3, 40, w.invoke)},
		{name: "long", weight: 2, call: w.echo(200, 40, w.invoke)},
		{name: "bulk", weight: 1, call: w.echo(3, 512<<10, w.invoke)},
		{name: "cancelled", weight: 2, call: w.echo(6, 40, w.invokeAndCancel)},
		{name: "durable", weight: 6, call: w.echo(6, 40, w.submitAndAwait), durable: true},
		{name: "stepwise", weight: 3, call: w.callStepwise, durable: true},
		{name: "resumable", weight: 12, call: w.callChain, resumable: true},
		{name: "resumable durable", weight: 3, call: w.submitChain, durable: true, resumable: true},
	}
	for _, g := range w.gateways {
		call := func(ctx context.Context, number int) outcome { return w.fetchChain(ctx, g, number) }
		kinds = append(kinds, &callKind{name: g.name, weight: 3, call: call, resumable: g.name != releasedGateway, gateway: g})
	}
	for _, kind := range kinds {
		if picks(*onlyCalls, kind.name) {
			mix = append(mix, slices.Repeat([]*callKind{kind}, kind.weight)...)
		}
	}
	return mix
}

// steering gives a third of the calls a priority and a tenant.
func steering(number int) []mesh.CallOption {
	switch rand.New(rand.NewPCG(uint64(number), 1)).IntN(6) {
	case 0:
		return []mesh.CallOption{mesh.WithPriority(2), mesh.WithTenant("first")}
	case 1:
		return []mesh.CallOption{mesh.WithPriority(4), mesh.WithTenant("second")}
	}
	return nil
}

type invoker func(context.Context, mesh.Contract[task, int], task) (count int, _ error)

// echo returns a call that sends up to most values of less than size, and expects them back.
func (w *world) echo(most, size int, invoke invoker) func(context.Context, int) outcome {
	return func(ctx context.Context, number int) outcome {
		source := rand.NewChaCha8([32]byte{byte(number), byte(number >> 8), byte(number >> 16)})
		random := rand.New(source)
		want := make([][]byte, random.IntN(most+1))
		for i := range want {
			want[i] = make([]byte, random.IntN(size))
			_, _ = source.Read(want[i])
		}
		var got [][]byte
		contract := []mesh.Contract[task, int]{once, again, once, again, forward}[random.IntN(5)]
		count, err := invoke(ctx, contract, task{number, mesh.Values(want...), mesh.Each(func(_ context.Context, value []byte) error {
			got = append(got, value)
			return nil
		})})
		prefix := len(got) <= len(want) && slices.EqualFunc(got, want[:len(got)], bytes.Equal)
		whole := len(got) == len(want) && count == len(want)
		return outcome{err: err, journalled: true, idempotent: contract.Schema().Idempotent, wrong: !prefix || err == nil && !whole}
	}
}

func (w *world) invoke(ctx context.Context, contract mesh.Contract[task, int], in task) (int, error) {
	return contract.Invoke(ctx, w.dispatcher, in, steering(in.Number)...)
}

func (w *world) invokeAndCancel(ctx context.Context, contract mesh.Contract[task, int], in task) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(time.Duration(in.Number%3000)*time.Microsecond, cancel).Stop()
	return w.invoke(ctx, contract, in)
}

func (w *world) submitAndAwait(ctx context.Context, contract mesh.Contract[task, int], in task) (int, error) {
	id, err := dispatcher.Submit(ctx, w.dispatcher, contract, in, dispatcher.SubmitOptions{Key: fmt.Sprint(in.Number)}, steering(in.Number)...)
	if err != nil {
		return 0, err
	}
	return dispatcher.Await(ctx, w.dispatcher, contract, id, in)
}

// submit stores a call that has no streaming input, and tries again while the store is away.
func submit[In, Out any](ctx context.Context, d *dispatcher.Dispatcher, contract mesh.Contract[In, Out], number int, in In) (string, error) {
	for {
		id, err := dispatcher.Submit(ctx, d, contract, in, dispatcher.SubmitOptions{Key: fmt.Sprint(number), Attempts: 100}, steering(number)...)
		if mesh.CodeOf(err) != mesh.Unavailable || !wait.Sleep(ctx, 100*time.Millisecond) {
			return id, err
		}
	}
}

// abandonIfFailed cancels a call whose reader has failed, so that it leaves the store.
func abandonIfFailed(ctx context.Context, d *dispatcher.Dispatcher, id string, err error) {
	for err != nil && wait.Sleep(ctx, 100*time.Millisecond) {
		if _, err := d.Cancel(ctx, id); mesh.CodeOf(err) != mesh.Unavailable {
			return
		}
	}
}
