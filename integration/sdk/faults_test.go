package sdk

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

// forever is a lease that outlasts a test, so that only a notice can end a call.
const forever = 10 * time.Minute

// childOf returns the one child of p, which is its bridge.
func childOf(t *testing.T, p *process.Process) *os.Process {
	t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid))
	if len(lists) == 0 {
		t.Skip("finding a process's children needs Linux's /proc")
	}
	var children []byte
	for _, path := range lists {
		list, _ := os.ReadFile(path) // its thread may have ended
		children = append(children, list...)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	check.OK(t, err)
	child, err := os.FindProcess(pid)
	check.OK(t, err)
	return child
}

func awaitEnd(t *testing.T, p *os.Process) {
	t.Helper()
	check.Eventually(t, "the bridge has ended", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
		return err != nil || bytes.Contains(status, []byte("zombie"))
	})
}

// startHolding returns a call of hold whose handler runs.
func startHolding(t *testing.T, s *site) *mesh.Pending[holdOut] {
	t.Helper()
	holding := make(chan none)
	call := holdAction.Start(check.Context(t), s, holdIn{Label: "held", State: mesh.Each(func(context.Context, string) error {
		close(holding)
		return nil
	})})
	check.Receive(t, holding)
	return call
}

func TestAKilledWorkersCallsFailAtOnce(t *testing.T) {
	onEachCarrier(t, func(t *testing.T, l language, c carrier) {
		s := startSite(t, forever)
		worker := l.fixtures(t, s.urls[c])
		worker.Env = append(worker.Env, "ACTIONMESH_LEASE="+forever.String())
		serve(worker)
		call := startHolding(t, s)
		if c == bridge {
			defer awaitEnd(t, childOf(t, worker))
		}
		worker.Kill()
		_, err := call.Wait(check.Context(t))
		check.Fails(t, err, mesh.Unavailable)
	})
}

func TestAKilledCallersHandlerIsCancelledAtOnce(t *testing.T) {
	onEachCarrier(t, func(t *testing.T, l language, c carrier) {
		s := startSite(t, forever)
		s.serveFixtures(t)
		caller := l.runner(t, s.urls[c])
		caller.Env = append(caller.Env, "ACTIONMESH_LEASE="+forever.String())
		run := processRunner(t, caller)
		run(t, []byte(`{"do": "start", "action": "hold", "inputs": {"label": "held"}}`))
		check.Contains(t, string(run(t, []byte(`{"do": "read", "port": "state", "take": 1}`))), "holding")
		if c == bridge {
			defer awaitEnd(t, childOf(t, caller))
		}
		caller.Kill()
		_, err := mesh.Define[labelled, bool]("released").Invoke(check.Context(t), s, labelled{"held"})
		check.OK(t, err)
	})
}

func TestAWorkerEndsWithItsBridge(t *testing.T) {
	t.Parallel()
	s := startSite(t, time.Second)
	worker := pythonProgram("fixtures.py")(t, s.urls[bridge])
	worker.Env = append(worker.Env, "ACTIONMESH_LEASE=1s")
	serve(worker)
	call := startHolding(t, s)
	check.OK(t, childOf(t, worker).Kill())
	check.Equal(t, worker.Exit(), 1)
	check.Contains(t, worker.Err.String(), "UNAVAILABLE: the connection to the mesh was lost")
	_, err := call.Wait(check.Context(t))
	check.Fails(t, err, mesh.Unavailable)
}

func TestABlockedLoopLosesNoCall(t *testing.T) {
	t.Parallel()
	type stallIn struct {
		Seconds int                 `json:"seconds"`
		Output  mesh.Writer[string] `json:"output"`
	}
	for _, c := range []carrier{bridge, webSocket} {
		t.Run(string(c), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, time.Second)
			worker := pythonProgram("stalls.py")(t, s.urls[c])
			worker.Env = append(worker.Env, "ACTIONMESH_LEASE=1s")
			serve(worker)
			var got []string
			_, err := mesh.Define[stallIn, none]("stall").Invoke(check.Context(t), s, stallIn{3, mesh.Each(func(_ context.Context, word string) error {
				got = append(got, word)
				return nil
			})})
			check.OK(t, err)
			check.Equal(t, got, []string{"before", "after"})
		})
	}
}

func TestALongStreamPassesThroughAHandlerInLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs no Go that other tests do not")
	}
	const size = 256 << 20 // twice what a process may hold
	t.Parallel()
	s := startSite(t, 0)
	worker := serve(pythonProgram("fixtures.py")(t, s.urls[bridge]))
	piece, received := make([]byte, 256<<10), 0
	_, err := relayAction.Invoke(t.Context(), s, relayIn{
		Input: mesh.From(func(context.Context) iter.Seq2[[]byte, error] {
			return func(yield func([]byte, error) bool) {
				for sent := 0; sent < size && yield(piece, nil); {
					sent += len(piece)
				}
			}
		}),
		Output: mesh.Each(func(_ context.Context, value []byte) error {
			received += len(value)
			return nil
		}),
	})
	check.OK(t, err)
	check.Equal(t, received, size)
	for name, pid := range map[string]int{"worker": worker.Process.Pid, "bridge": childOf(t, worker).Pid} {
		peak := process.PeakMiB(t, pid)
		t.Logf("the %s held %d MiB", name, peak)
		check.True(t, peak < 128, "the %s held %d MiB", name, peak)
	}
}
