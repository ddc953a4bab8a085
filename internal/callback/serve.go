package callback

import (
	"context"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

// Serve runs on handler the calls that the handler of a makes back. It returns when a,
// which has started, has ended, and has then cancelled those that are left.
func Serve(ctx context.Context, a *mesh.Action, handler mesh.Handler) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := &link[mesh.Action]{out: a.Input(Replies), calls: map[int]*mesh.Action{}}
	defer l.out.Close()
	_ = receive(ctx, a.Output(Requests), func(f frame) { // the status of a says why it has failed
		switch call := l.find(f.Call); {
		case call == nil && f.Start != nil:
			call = mesh.NewAction(f.Start.Schema)
			for name, value := range f.Headers {
				call.SetHeader(name, value)
			}
			l.add(f.Call, call)
			_ = call.Run(ctx, handler) // it has not run before
			running.Go(func() { reply(ctx, l, f.Call, call) })
		case call == nil:
		case f.Port != "":
			f.deliver(ctx, call.Schema().Inputs, call.Input)
		default:
			call.Cancel()
		}
	})
}

func reply(ctx context.Context, l *link[mesh.Action], id int, call *mesh.Action) {
	var outputs sync.WaitGroup
	for _, port := range call.Schema().Outputs {
		outputs.Go(func() { l.sendPort(ctx, id, call.Output(port.Name)) })
	}
	outputs.Wait()
	status := call.Wait(context.WithoutCancel(ctx))
	l.remove(id)
	_ = l.send(ctx, endFrame(id, "", status)) // it fails only if nobody waits for it
}
