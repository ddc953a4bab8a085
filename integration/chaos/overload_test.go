//go:build unix

package chaos

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/transport"
)

var (
	scale    = flag.Float64("scale", 0.25, "multiplies the numbers of clients in the overload run")
	duration = flag.Duration("duration", 6*time.Second, "how long the abuses of the overload run last")
	only     = flag.String("abuses", "", "the abuses to run, separated by commas, by default all")
)

func scaled(count int) int { return max(int(float64(count)**scale), 1) }

// A siege is a mesh of real processes, and what abuses it.
type siege struct {
	t               *testing.T
	ctx             context.Context // ends with the abuses
	url, gateway    string
	dispatcher      *dispatcher.Dispatcher
	servers         map[string]*process.Process
	client          *http.Client
	abusers, checks sync.WaitGroup
	stalled         atomic.Int64 // readers that got as far as stalling
}

func newSiege(t *testing.T) *siege {
	s := &siege{t: t, servers: map[string]*process.Process{}, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	s.servers["broker"], s.url = process.Broker(t)
	s.servers["worker"], _ = process.Worker(t, s.url)
	for _, name := range []string{"bulk worker 1", "bulk worker 2"} {
		s.servers[name] = s.start("bulk")
	}
	for n := range scaled(100)/limit.Slots + 1 {
		s.servers[fmt.Sprint("flood worker ", n+1)] = s.start("flood")
	}
	s.start("sick")
	gateway := process.Command(t, "gateway", "-s", s.url, "--http", "127.0.0.1:0")
	gateway.Env = append(gateway.Env, "ACTIONMESH_API_KEYS=good:good,large:large,stalled:stalled")
	s.gateway = gateway.Begin().Await(`gateway is at http://(\S+)/;`)
	s.servers["gateway"] = gateway
	conn, err := transport.Connect(t.Context(), s.url, transport.Config{})
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s.dispatcher, err = dispatcher.New(conn, dispatcher.Config{})
	check.OK(t, err)
	return s
}

// start runs this test's program in one of the roles of abuser_test.go.
func (s *siege) start(role string, args ...string) *process.Process {
	p := process.Other(s.t, os.Args[0], append([]string{"-role", role, "-value-kib", fmt.Sprint(*valueKiB), s.url}, args...)...)
	p.Env = append(p.Env, "GOMEMLIMIT=384MiB") // as the binary sets for itself
	p.Begin().Await("is ready")
	return p
}

func (s *siege) post(ctx context.Context, key, path string, body []byte) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.gateway+path, bytes.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
	if path == "/mcp" {
		request.Header.Set("Accept", "application/json, text/event-stream")
	}
	return s.client.Do(request)
}

// each runs count copies of an abuse.
func (s *siege) each(count int, abuse func()) {
	for range scaled(count) {
		s.abusers.Go(abuse)
	}
}

// largeRequests wait for the one slot of an action, over HTTP and MCP.
func (s *siege) largeRequests() {
	arguments := fmt.Sprintf(`{"input": %q}`, strings.Repeat("x", 15_700<<10))
	send := func(path string, body []byte) func() {
		return func() {
			response, err := s.post(s.ctx, "large", path, body)
			if err != nil {
				return
			}
			defer response.Body.Close()
			if answer, _ := io.ReadAll(response.Body); s.ctx.Err() == nil && !bytes.Contains(answer, []byte("RESOURCE_EXHAUSTED")) {
				s.t.Errorf("a large request should wait, or be refused for lack of room: %s: %.300s", response.Status, answer)
			}
		}
	}
	s.each(24, send("/invoke/hold", []byte(`{"arguments": `+arguments+`}`)))
	s.each(12, send("/mcp", []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hold", "arguments": `+arguments+`}}`)))
}

// stalledReaders read enough for their windows to grow, and stop.
func (s *siege) stalledReaders() {
	var reading sync.WaitGroup
	reading.Add(scaled(100))
	defer reading.Wait()
	s.each(100, func() {
		done := sync.OnceFunc(reading.Done)
		defer done()
		response, err := s.post(s.ctx, "stalled", "/invoke/flood?download=values", []byte("{}"))
		if err == nil {
			defer response.Body.Close()
			if _, err := io.CopyN(io.Discard, response.Body, 6<<20); err == nil {
				s.stalled.Add(1)
			}
			done()
			<-s.ctx.Done()
		}
	})
}

func (s *siege) idleConnections() {
	s.abusers.Go(func() {
		for range limit.GatewayRequests*limit.GatewayConnections + 64 {
			if conn, err := net.Dial("tcp", s.gateway); err == nil {
				defer conn.Close()
			}
		}
		<-s.ctx.Done()
	})
}

// bulkStreams come from a caller that is then killed.
func (s *siege) bulkStreams() {
	caller := s.start("streams", fmt.Sprint(scaled(320)))
	s.abusers.Go(func() {
		time.Sleep(*duration * 2 / 3)
		reports := strings.Split(strings.TrimSpace(caller.Out.String()), "\n")
		s.t.Logf("%-14s %4d MiB; %s", "bulk caller", caller.PeakMiB(), reports[len(reports)-1])
		caller.Kill()
	})
}

// computing fills every slot of a worker with handlers that never yield. Those
// calls must succeed too.
func (s *siege) computing() {
	s.start("busy")
	for range limit.Slots {
		s.checks.Go(func() {
			if _, err := compute.Invoke(check.Context(s.t), s.dispatcher, *duration); err != nil {
				s.t.Errorf("a call that only computes: %v", err)
			}
		})
	}
}

const forkingTool = `
import os, sys
from agent_actions import udf_tool

@udf_tool
def mirror(data):
    if data["fork"] and os.fork() == 0:
        sys.exit(0)
    return {"n": data["n"]}
`

// forking calls a tool that leaves a child behind, which must never answer for it.
func (s *siege) forking() {
	if _, err := exec.LookPath("python3"); err != nil {
		s.t.Log("the forking tool is left out, since there is no python3")
		return
	}
	dir := s.t.TempDir()
	check.OK(s.t, os.WriteFile(filepath.Join(dir, "mirror.py"), []byte(forkingTool), 0o600))
	process.Start(s.t, "worker", "-s", s.url, "--tools", dir).Await("is ready")
	call := func(n int) error {
		response, err := s.post(check.Context(s.t), "good", "/invoke/mirror", fmt.Appendf(nil, `{"arguments": {"data": {"n": %d, "fork": %t}}}`, n, n%3 == 0))
		return expect(response, err, fmt.Sprintf(`{"n":%d}`, n))
	}
	check.Eventually(s.t, "the gateway knows the tool", func() bool { return call(1) == nil })
	s.behave("the tool", call)
}

func expect(response *http.Response, err error, want string) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || !bytes.Contains(body, []byte(want)) {
		return fmt.Errorf("%s: %.300s (%v)", response.Status, body, err) //nolint:errorlint // err may be nil
	}
	return nil
}

// behave makes one call after another until the abuses end. All must succeed.
func (s *siege) behave(who string, call func(n int) error) {
	s.checks.Go(func() {
		var slowest time.Duration
		n := 0
		for ; n == 0 || s.ctx.Err() == nil; n++ {
			began := time.Now()
			if err := call(n); err != nil {
				s.t.Errorf("%s, call %d: %v", who, n, err)
				return
			}
			slowest = max(slowest, time.Since(began))
			time.Sleep(20 * time.Millisecond)
		}
		s.t.Logf("%-14s %4d calls succeeded, the slowest in %v", who, n, slowest.Round(time.Millisecond))
	})
}

func (s *siege) behaveWell() {
	ctx := check.Context(s.t)
	s.behave("the library", func(n int) error {
		text := strings.Repeat("a", n%2*100<<10) // every other call goes through the mailboxes
		out, err := samples.Upper.Invoke(ctx, s.dispatcher, samples.UpperIn{Text: text})
		if err == nil && out.Result != strings.ToUpper(text) {
			err = fmt.Errorf("a wrong result of %d bytes", len(out.Result))
		}
		return err
	})
	s.behave("HTTP", func(n int) error {
		response, err := s.post(ctx, "good", "/invoke/upper", fmt.Appendf(nil, `{"arguments": {"text": "a%d"}}`, n))
		return expect(response, err, fmt.Sprintf(`"A%d"`, n))
	})
	s.behave("/healthz", func(int) error {
		response, err := s.client.Get("http://" + s.gateway + "/healthz")
		return expect(response, err, "ok")
	})
}

func TestOverload(t *testing.T) {
	check.Long(t, "it fills the machine for some seconds")
	s := newSiege(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.ctx = ctx
	s.behaveWell()
	for _, abuse := range []struct {
		name  string
		begin func()
	}{
		{"fork", s.forking}, {"stalled", s.stalledReaders}, {"bulk", s.bulkStreams}, {"large", s.largeRequests},
		{"idle", s.idleConnections}, {"compute", s.computing},
	} {
		if *only == "" || slices.Contains(strings.Split(*only, ","), abuse.name) {
			abuse.begin()
		}
	}
	time.Sleep(*duration)
	stop()
	s.checks.Wait()
	s.abusers.Wait()
	t.Logf("%d readers stalled", s.stalled.Load())
	for _, name := range slices.Sorted(maps.Keys(s.servers)) {
		peak := s.servers[name].PeakMiB()
		t.Logf("%-14s %4d MiB", name, peak)
		if peak >= limit.ProcessMemory>>20 {
			t.Errorf("the %s took %d MiB", name, peak)
		}
	}
}
