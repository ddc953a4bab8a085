package main

import (
	"sync"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

var echoUnrecorded = mesh.Define[[]byte, []byte]("echo_unrecorded", mesh.Idempotent())

func runUnrecordedWorker(url string) {
	conn := must(transport.Connect(ctx, url, transport.Config{DisableHistory: true}))
	defer conn.Close()
	must(worker.Start(ctx, conn, mesh.NewRegistry(echoUnrecorded.Bind(echo)), worker.Config{Slots: 2 * idleCalls}))
	serveAt(url)
}

// historyWorkload compares calls with those of peers that keep no history.
func (r *rig) historyWorkload() workload {
	unrecorded := sync.OnceValue(func() callFunc {
		r.spawn("unrecorded", r.url)
		conn := must(transport.Connect(ctx, r.url, transport.Config{DisableHistory: true}))
		r.closers = append(r.closers, func() { ok(conn.Close()) })
		return calling(echoUnrecorded, must(dispatcher.New(conn, dispatcher.Config{})))
	})
	return workload{"history", "k/s", []contender{
		{"off", func() float64 { return rate(unrecorded())() }},
		{"on", rate(calling(echoAgain, r.mesh))},
	}}
}
