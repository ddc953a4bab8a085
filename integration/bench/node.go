package main

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/transport"
)

var nodePeers = flag.String("node-peers", "", "measure Node too, against the @grpc/grpc-js that is installed in this `folder`")

// nodeWorkloads have a caller in Node. Its worker is in Go, or in a second Node.
func (r *rig) nodeWorkloads() []workload {
	if *nodePeers == "" {
		return nil
	}
	gatewayURL := sync.OnceValue(func() string { return r.spawn("gateway", r.url) })
	// Callers and workers stay up between rounds, so that they stay compiled.
	caller := sync.OnceValue(func() func(string) string { return r.spawnNode("caller", gatewayURL()) })
	nodeGRPC := sync.OnceValue(func() string { return r.spawnNode("worker", gatewayURL())("address") })
	tokens := func(stream string, grpcAddress func() string) func() float64 {
		return func() float64 {
			return must(strconv.ParseFloat(caller()(fmt.Sprint(stream, " ", span.Milliseconds(), " ", grpcAddress())), 64)) / 1e6
		}
	}
	return []workload{
		{"tokens in Node", "M/s", []contender{{"grpc-js", tokens("grpcText", nodeGRPC)}, {"actionmesh", tokens("meshText", nodeGRPC)}}},
		{"tokens from Go to Node", "M/s", []contender{{"grpc-js", tokens("grpcBytes", r.grpc.Target)}, {"actionmesh", tokens("meshBytes", r.grpc.Target)}}},
	}
}

// spawnNode starts node.mjs in a role, and returns what sends it a line and reads its answer.
func (r *rig) spawnNode(role, gatewayURL string) func(string) string {
	_, source, _, _ := runtime.Caller(0)
	command := exec.Command("node", filepath.Join(filepath.Dir(source), "node.mjs"), role, gatewayURL, must(filepath.Abs(*nodePeers)))
	return r.converse(command, "Node has ended. It needs `npm ci && npm run build` in sdk/typescript, and @grpc/grpc-js in "+*nodePeers)
}

func runGateway(url string) {
	conn := must(transport.Connect(ctx, url, transport.Config{}))
	defer conn.Close()
	server := httptest.NewServer(must(gateway.New(ctx, conn, gateway.Config{})))
	serveAt(server.URL)
}
