package main

import (
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

var temporalPeers = flag.String("temporal-peers", "", "measure Temporal too, with the bin/temporal and the Go module that are in this `folder`")

// temporalSettings make the development server as fast as we could. Like the broker, it
// then does not wait for the disk. By default it looks for new tasks only 20 times a second.
var temporalSettings = []string{
	"--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF",
	"--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000",
	"--dynamic-config-value", "matching.numTaskqueueReadPartitions=1",
	"--dynamic-config-value", "matching.numTaskqueueWritePartitions=1",
}

// temporalRuns returns what measures workflows of activities of a kind, "local" or "activity".
// The server, the worker and the caller start at its first use.
func (r *rig) temporalRuns() func(kind string) runsFunc {
	caller := sync.OnceValue(func() func(string) string {
		peers, folder := must(filepath.Abs(*temporalPeers)), must(os.MkdirTemp("", "actionmesh-bench-"))
		r.closers = append(r.closers, func() { ok(os.RemoveAll(folder)) })
		program, address := buildTemporalPeer(peers, folder), r.startTemporal(peers, folder)
		r.converse(exec.Command(program, "worker", address), "Temporal's worker has ended")("ready?")
		return r.converse(exec.Command(program, "caller", address), "Temporal's caller has ended")
	})
	return func(kind string) runsFunc {
		return func(inFlight, steps int) (perSecond, milliseconds float64) {
			must(fmt.Sscan(caller()(fmt.Sprint(kind, " ", inFlight, " ", steps, " ", span.Milliseconds())), &perSecond, &milliseconds))
			return perSecond, milliseconds
		}
	}
}

func buildTemporalPeer(peers, folder string) (program string) {
	_, source, _, _ := runtime.Caller(0)
	ok(os.WriteFile(filepath.Join(peers, "main.go"), must(os.ReadFile(filepath.Join(filepath.Dir(source), "testdata", "temporal", "main.go"))), 0o600))
	program = filepath.Join(folder, "peer")
	build := exec.Command("go", "build", "-mod=mod", "-o", program, ".")
	build.Dir, build.Stderr = peers, os.Stderr
	ok(build.Run())
	return program
}

func (r *rig) startTemporal(peers, folder string) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ok(listener.Close())
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	// The shell ends the server when this process has gone, however it has ended.
	arguments := []string{
		"-c", `"$@" & cat >/dev/null; kill $!; wait`, "sh", filepath.Join(peers, "bin", "temporal"), "server", "start-dev",
		"--headless", "--ip", "127.0.0.1", "--port", port, "--db-filename", filepath.Join(folder, "temporal.db"), "--log-level", "never",
	}
	r.converse(exec.Command("sh", append(arguments, temporalSettings...)...), "Temporal's server has ended")
	return listener.Addr().String()
}
