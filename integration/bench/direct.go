package main

import (
	"context"
	"crypto/tls"
	"net/http/httptest"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

var streamDirectly = mesh.Define[streamIn[[]byte], none]("stream_directly")

// runDirectWorker serves bulk on the direct path, and with gRPC over TLS.
func runDirectWorker(url string) {
	conn := must(transport.Connect(ctx, url, transport.Config{Direct: "127.0.0.1:0"}))
	defer conn.Close()
	must(worker.Start(ctx, conn, mesh.NewRegistry(streamDirectly.Bind(func(ctx context.Context, in streamIn[[]byte]) (none, error) {
		return none{}, in.Order.produce(ctx, func(chunk []byte) error { return in.Chunks.Put(ctx, chunk) })
	})), worker.Config{}))
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	serveAt(serveGRPC(grpc.Creds(credentials.NewServerTLSFromCert(&certified.TLS.Certificates[0]))))
}

func (r *rig) directWorkload() workload {
	secure := sync.OnceValue(func() *rig {
		anyServer := credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})
		conn := must(grpc.NewClient(r.spawn("direct", r.url), grpc.WithTransportCredentials(anyServer)))
		r.closers = append(r.closers, func() { ok(conn.Close()) })
		return &rig{grpc: conn}
	})
	measure := func(stream streamFunc) func() float64 {
		return func() float64 {
			secure()
			return bulk(stream)()
		}
	}
	return workload{"bulk with TLS", "MB/s", []contender{
		{"gRPC", measure(func(t *tally) { secure().grpcStream(t) })},
		{"direct", measure(func(t *tally) { must(streamDirectly.Invoke(ctx, r.mesh, t.bytesIn())) })},
	}}
}
