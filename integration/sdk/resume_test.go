package sdk

import (
	"context"
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

// perWorker is how many values a worker writes to a stream. What three have written is past a window of credit.
const perWorker = 1500

// A resumed is one call that goes from worker to worker.
type resumed struct {
	action  *mesh.Action
	durable bool
	// streams gives, for each output, its nth value.
	streams map[string]func(n int) string
}

func number(n int) string { return fmt.Sprint(n) }

func startResumed(t *testing.T, s *site, name string, durable bool, to int, streams map[string]func(int) string) resumed {
	t.Helper()
	ctx := check.Context(t)
	schema, err := s.Schema(ctx, name)
	check.OK(t, err)
	newAction := func() *mesh.Action {
		a := mesh.NewAction(schema)
		check.OK(t, a.Input("to").Finalize(ctx, mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(number(to))}))
		return a
	}
	var ex mesh.Executor = s
	if durable {
		id, err := s.Submit(ctx, newAction(), dispatcher.SubmitOptions{})
		check.OK(t, err)
		ex = s.Stored(id)
	}
	a := newAction()
	check.OK(t, a.Call(ctx, ex))
	return resumed{a, durable, streams}
}

func (r resumed) expect(ctx context.Context, t *testing.T, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		for port, value := range r.streams {
			chunk, err := r.action.Output(port).Next(ctx)
			check.True(t, err == nil, "value %d of %s of %s, durable %t: %v", n, port, r.action.Name(), r.durable, err)
			check.Equal(t, string(chunk.Data), value(n))
		}
	}
}

func (r resumed) expectNoMore(ctx context.Context, t *testing.T) {
	t.Helper()
	for port := range r.streams {
		chunk, err := r.action.Output(port).Next(ctx)
		check.True(t, err != nil, "%s has one more value: %s", port, chunk.Data)
	}
}

func TestAStreamOutlivesItsWorkers(t *testing.T) {
	onEachCarrier(t, func(t *testing.T, l language, c carrier) {
		s, ctx := startSite(t, 0), check.Context(t)
		addWorker := func() *process.Process {
			p := l.resuming(t, s.urls[c])
			p.Env = append(p.Env, "MOST="+number(perWorker))
			return serve(p)
		}
		stops := []func(*process.Process){(*process.Process).Kill, func(p *process.Process) {
			p.Signal(syscall.SIGTERM)
			check.Equal(t, p.Exit(), 0)
			log := regexp.MustCompile(`.*action=forgetful.*`).ReplaceAllString(p.Err.String(), "") // that one is meant to fail
			complains := regexp.MustCompile(`(?i)fail|error|warn|traceback`).MatchString(log)
			check.True(t, !complains, "the worker has logged:\n%s", p.Err)
		}}
		if c == bridge {
			stops = append(stops, func(p *process.Process) {
				child := childOf(t, p)
				p.Freeze() // so that neither learns of the other's end
				check.OK(t, child.Kill())
				p.Kill()
			})
		}

		worker, total := addWorker(), (len(stops)+1)*perWorker
		var calls, forgetful []resumed
		for _, durable := range []bool{false, true} {
			numbers := map[string]func(int) string{"output": number}
			forgetful = append(forgetful, startResumed(t, s, "forgetful", durable, 0, numbers))
			calls = append(calls, startResumed(t, s, "tally", durable, total, numbers), startResumed(t, s, "recite", durable, total, map[string]func(int) string{
				"words": func(n int) string { return fmt.Sprintf(`{"n":%d}`, n) },
				"marks": func(n int) string { return string([]byte{byte(n)}) },
			}))
		}
		for _, call := range forgetful {
			call.expect(ctx, t, 0, 1)
		}
		for i := 0; i <= len(stops); i++ {
			for _, call := range calls {
				call.expect(ctx, t, i*perWorker, (i+1)*perWorker)
			}
			if i < len(stops) {
				next := addWorker()
				stops[i](worker)
				worker = next
			}
		}
		for _, call := range calls {
			call.expectNoMore(ctx, t)
			check.OK(t, call.action.Wait(ctx))
		}
		for _, call := range forgetful {
			call.expectNoMore(ctx, t)
			check.Fails(t, call.action.Wait(ctx), mesh.FailedPrecondition, `ctx.delivered("output")`)
		}
	})
}
